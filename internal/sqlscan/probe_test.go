package sqlscan

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/testdb/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// probe is one root connection to a real server, which can describe its own state.
type probe struct {
	t    *testing.T
	rig  *dbtest.Rig
	db   *sql.DB
	conn *sql.Conn
}

func newProbe(t *testing.T) *probe {
	t.Helper()
	rig := dbtest.New(t, 2)
	schema := rig.Schemas[0]
	rig.Exec("CREATE TABLE " + schema + ".witness (n INT); CREATE PROCEDURE " + schema + ".give(OUT n INT) SET n = 1")
	db, err := sql.Open("mysql", "root@tcp("+rig.Server.Addr+")/"+schema+"?multiStatements=true")
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxIdleConns(0)
	p := &probe{t: t, rig: rig, db: db}
	p.connect()
	t.Cleanup(func() {
		_ = p.conn.Close()
		_ = db.Close()
	})
	return p
}

func (p *probe) connect() {
	var err error
	if p.conn, err = p.db.Conn(p.t.Context()); err != nil {
		p.t.Fatal(err)
	}
}

// reconnect replaces the connection once the server has let go of its locks.
func (p *probe) reconnect() {
	id := p.rows("SELECT CONNECTION_ID()")
	_ = p.conn.Close()
	dbtest.Eventually(p.t, "the old connection to end", func() bool {
		return p.rig.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE id = "+id[0]) == 0
	})
	p.connect()
}

// try runs a text and returns the server's error, if any.
func (p *probe) try(text string) error {
	p.t.Helper()
	_, err := p.conn.ExecContext(p.t.Context(), text)
	if refusal := new(mysql.MySQLError); err != nil && !errors.As(err, &refusal) {
		p.t.Fatalf("%q: %v", text, err)
	}
	return err
}

func (p *probe) must(text string) {
	p.t.Helper()
	if err := p.try(text); err != nil {
		p.t.Fatalf("%q: %v", text, err)
	}
}

// rows returns each row of a query as one string.
func (p *probe) rows(query string) []string {
	p.t.Helper()
	rows, err := p.conn.QueryContext(p.t.Context(), query)
	if err != nil {
		p.t.Fatalf("%q: %v", query, err)
	}
	defer func() { _ = rows.Close() }()
	columns, _ := rows.Columns()
	values := make([]sql.NullString, len(columns))
	dest := make([]any, len(columns))
	for i := range values {
		dest[i] = &values[i]
	}
	var all []string
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			p.t.Fatal(err)
		}
		var row []string
		for _, v := range values {
			row = append(row, v.String)
		}
		all = append(all, strings.Join(row, ","))
	}
	if err := rows.Err(); err != nil {
		p.t.Fatal(err)
	}
	return all
}

// state describes all that the next borrower could notice.
func (p *probe) state() []string {
	p.t.Helper()
	var state []string
	for _, check := range []string{
		"DELETE FROM witness",                      // fails under table locks, or in a read-only transaction
		"SAVEPOINT probe; RELEASE SAVEPOINT probe", // succeeds only in a transaction
		"SELECT 1 FROM scratch", "HANDLER t READ FIRST", "EXECUTE s",
	} {
		state = append(state, fmt.Sprint(check, ": ", p.try(check)))
	}
	state = append(state, p.rows("SELECT DATABASE(), @x, @y, IS_USED_LOCK('l') IS NULL")...)
	for _, variable := range p.rows("SHOW SESSION VARIABLES") {
		if name, _, _ := strings.Cut(variable, ","); !volatile[name] {
			state = append(state, variable)
		}
	}
	return state
}

// volatile names the variables that ordinary statements move.
var volatile = map[string]bool{
	"timestamp": true, "statement_id": true, "rand_seed1": true, "rand_seed2": true,
	"last_insert_id": true, "identity": true, "warning_count": true, "error_count": true,
}
