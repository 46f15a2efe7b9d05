package chaos

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/test/harness"
)

const (
	tenantCount = 6

	// A table of notes begins with narrow columns, which cannot hold all that clerks
	// send. The default of "wide" changes with them, so each row says which it met.
	narrowColumns = "wide BOOL DEFAULT FALSE, code INT, amount DOUBLE, body VARCHAR(20) CHARACTER SET utf8mb3"
	wideColumns   = "wide BOOL DEFAULT TRUE, code VARCHAR(20), amount DECIMAL(30,20), body VARCHAR(20) CHARACTER SET utf8mb4"

	// archive keeps the notes of dropped tenants for the audit. It is also a tenant
	// that nobody calls on, so that a statement which strays there succeeds and is found.
	archive = "archive"
)

// A period is a time in which something holds of a tenant. Its count is odd meanwhile.
type period struct{ count atomic.Int64 }

func (p *period) set(holds bool) {
	if p.holds() != holds {
		p.count.Add(1)
	}
}

func (p *period) holds() bool { return p.count.Load()%2 == 1 }

// watch returns a function that reports whether the period has held all the time since.
func (p *period) watch() (held func() bool) {
	then := p.count.Load()
	return func() bool { return then%2 == 1 && p.count.Load() == then }
}

type tenant struct {
	schema        string
	present, wide period
	changing      sync.Mutex // held by the one fault that is at work on it
}

// An estate is one server's tenants, and the operator who changes them under the pools.
type estate struct {
	*trial
	server  *node
	tenants [tenantCount]tenant
	retired atomic.Int64 // tables that were moved to the archive
}

func (e *estate) lanes() []lane {
	return []lane{{400 * time.Millisecond, []fault{
		{"tenant dropped and restored", e.onTenant(anyTenant, e.dropAndRestore)},
		{"columns widened by ALTER TABLE", e.onTenant(isNarrow, e.widen)},
		{"columns widened by a swap of tables", e.onTenant(isNarrow, func(tn *tenant) error { return e.swap(tn, wideColumns) })},
		{"columns narrowed by a swap of tables", e.onTenant(anyTenant, func(tn *tenant) error { return e.swap(tn, narrowColumns) })},
	}}, {time.Second, []fault{
		{"DROP DATABASE waits and gives up", e.onTenant(anyTenant, e.blocked("DROP DATABASE %s"))},
		{"ALTER DATABASE, behind a reader", e.onTenant(anyTenant, e.blocked("ALTER DATABASE %s CHARACTER SET latin1"))},
		{"ALTER DATABASE", e.onTenant(anyTenant, func(tn *tenant) error { return e.alter("ALTER DATABASE " + tn.schema + " CHARACTER SET utf8mb4") })},
	}}, {time.Second, []fault{
		{"connections killed on the server", e.killing("CONNECTION")},
		{"statements killed on the server", e.killing("QUERY")},
		{"a switch of schema dropped", e.striking(switches, testdb.Action{Fault: testdb.DropCommand})},
		{"a switch's reply lost", e.striking(switches, testdb.Action{Fault: testdb.LoseReply})},
		{"a switch delayed", e.striking(switches, testdb.Action{Delay: 150 * time.Millisecond})},
		{"any command's reply lost", e.striking(testdb.Command.IsTrip, testdb.Action{Fault: testdb.LoseReply})},
	}}}
}

func switches(c testdb.Command) bool {
	return c.Code == testdb.ComInitDB || strings.HasPrefix(c.Text, "USE ")
}

func anyTenant(*tenant) bool   { return true }
func isNarrow(tn *tenant) bool { return !tn.wide.holds() }

func (e *estate) onTenant(suits func(*tenant) bool, change func(*tenant) error) func(*rand.Rand) error {
	return func(rng *rand.Rand) error {
		for _, i := range rng.Perm(tenantCount) {
			if tn := &e.tenants[i]; suits(tn) && tn.changing.TryLock() {
				defer tn.changing.Unlock()
				return change(tn)
			}
		}
		return errMissed
	}
}

// alter runs an operator's statements, and repeats one that loses a deadlock to a clerk.
func (e *estate) alter(statements ...string) error {
	for _, statement := range statements {
		_, err := e.server.Admin.Exec(statement)
		for harness.Number(err) == 1213 {
			_, err = e.server.Admin.Exec(statement)
		}
		if err != nil {
			return fmt.Errorf("%.60s: %w", statement, err)
		}
	}
	return nil
}

// createNotes makes a table with no unique key, so that a statement that ran twice shows.
func createNotes(table, columns string) string {
	return fmt.Sprintf("CREATE TABLE %s (id INT, ran_in VARCHAR(16), author VARCHAR(32), %s)", table, columns)
}

// traceOf returns a number of the schema's own.
func traceOf(schema string) int { return 10000 + int(schema[len(schema)-1]) }

func (e *estate) create(schema string) error {
	statements := []string{
		"CREATE DATABASE %[1]s",
		"CREATE TABLE %[1]s.anchor (id INT PRIMARY KEY, home VARCHAR(16)) SELECT 1 AS id, '%[1]s' AS home",
		createNotes("%[1]s.notes", narrowColumns),
		`CREATE PROCEDURE %[1]s.add_note(n INT, c VARCHAR(20), a VARCHAR(40), b VARCHAR(20) CHARACTER SET utf8mb4)
			INSERT INTO notes (id, ran_in, code, amount, body) VALUES (n, DATABASE(), c, a, b)`,
		"CREATE PROCEDURE %[1]s.sign_in(who VARCHAR(16)) SET @visitor = who",
		`CREATE PROCEDURE %[1]s.add_prepared_note(n INT, c VARCHAR(20), a VARCHAR(40), b VARCHAR(20) CHARACTER SET utf8mb4) BEGIN
			SET @n = n, @c = c, @a = a, @b = b;
			PREPARE own FROM '` + addNote + `';
			EXECUTE own USING @n, @c, @a, @b;
			PREPARE decoy FROM '` + addDecoyNote + `';
		END`,
		"CREATE PROCEDURE %[1]s.leave_prepared(n INT) WHILE n > 0 DO PREPARE decoy FROM '" + addDecoyNote + "'; SET n = n - 1; END WHILE",
		`CREATE PROCEDURE %[1]s.add_note_and_fail(n INT, c VARCHAR(20), a VARCHAR(40), b VARCHAR(20) CHARACTER SET utf8mb4) BEGIN
			CALL add_note(n, c, a, b);
			SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1243, MESSAGE_TEXT = 'Unknown prepared statement handler (1) given to mysqld_stmt_execute';
		END`,
		// Nothing in a statement's text shows that these leave a variable, a setting, a lock and an id in its session.
		`CREATE FUNCTION %[1]s.leave_traces() RETURNS INT BEGIN
			SET @visitor = '%[1]s', SESSION group_concat_max_len = ` + fmt.Sprint(traceOf(schema)) + `;
			RETURN GET_LOCK(CONCAT('trace ', CONNECTION_ID(), ' %[1]s'), 0);
		END`,
		"CREATE VIEW %[1]s.latest AS SELECT LAST_INSERT_ID() AS last_id", // which the pool refuses in a lease's first statement
		"CREATE VIEW %[1]s.tracing AS SELECT %[1]s.leave_traces() AS locked",
		"CREATE TABLE %[1]s.visits (id BIGINT AUTO_INCREMENT PRIMARY KEY, locked INT) AUTO_INCREMENT = " + fmt.Sprint(traceOf(schema), "000000000"),
		"CREATE TRIGGER %[1]s.on_visit BEFORE INSERT ON %[1]s.visits FOR EACH ROW SET NEW.locked = leave_traces()",
	}
	if !e.server.IsMySQL() {
		statements = append(statements, "CREATE PROCEDURE %[1]s.wander() EXECUTE IMMEDIATE 'USE "+archive+"'")
	}
	for i := range statements {
		statements[i] = fmt.Sprintf(statements[i], schema)
	}
	return e.alter(statements...)
}

// retire is the part of a RENAME TABLE that moves a tenant's notes to the archive, under a name that says whose they were.
func (e *estate) retire(tn *tenant) string {
	return fmt.Sprintf("%[1]s.notes TO %[2]s.`%[1]s %[3]d`", tn.schema, archive, e.retired.Add(1))
}

func (e *estate) dropAndRestore(tn *tenant) error {
	tn.present.set(false)
	tn.wide.set(false)
	if err := e.alter("RENAME TABLE "+e.retire(tn), "DROP DATABASE "+tn.schema); err != nil {
		return err
	}
	time.Sleep(200 * time.Millisecond)
	defer tn.present.set(true)
	return e.create(tn.schema)
}

func (e *estate) widen(tn *tenant) error {
	defer tn.wide.set(true)
	return e.alter("ALTER TABLE " + tn.schema + ".notes MODIFY " + strings.ReplaceAll(wideColumns, ", ", ", MODIFY "))
}

// swap does as an online migration does at its end.
func (e *estate) swap(tn *tenant, columns string) error {
	tn.wide.set(false)
	defer tn.wide.set(columns == wideColumns)
	return e.alter(createNotes(tn.schema+".next", columns), fmt.Sprintf("RENAME TABLE %s, %[2]s.next TO %[2]s.notes", e.retire(tn), tn.schema))
}

// blocked has a statement wait behind a reader for a second, with the schema's own lock held.
func (e *estate) blocked(format string) func(*tenant) error {
	return func(tn *tenant) error {
		ctx := context.Background()
		reader, err := e.server.Admin.Begin()
		if err != nil {
			return err
		}
		defer reader.Rollback()
		if _, err := reader.Exec("SELECT * FROM " + tn.schema + ".anchor"); err != nil {
			return err
		}
		operator, err := e.server.Admin.Conn(ctx)
		if err != nil {
			return err
		}
		defer operator.Close()
		_, err = operator.ExecContext(ctx, "SET lock_wait_timeout = 1; "+fmt.Sprintf(format, tn.schema))
		if n := harness.Number(err); n == 1205 || n == 1213 {
			err = nil
		}
		return errors.Join(err, errorOf(operator.ExecContext(ctx, "SET lock_wait_timeout = 30")))
	}
}

// readNotes reads every table of notes, in the tenants and in the archive.
func (e *estate) readNotes() (stored []storedNote) {
	tables := harness.Must(e.server.Admin.Query("SELECT table_schema, table_name FROM information_schema.tables "+
		"WHERE table_name = 'notes' OR table_schema = ? AND table_name LIKE '% %'", archive))(e.t)
	defer tables.Close()
	for tables.Next() {
		var schema, table string
		harness.Check(e.t, tables.Scan(&schema, &table))
		rows := harness.Must(e.server.Admin.Query(fmt.Sprintf("SELECT id, ran_in, author, wide, code, amount, body FROM %s.`%s`", schema, table)))(e.t)
		if owner, _, retired := strings.Cut(table, " "); retired {
			schema = owner
		}
		stored = append(stored, e.scanNotes(schema, rows)...)
	}
	harness.Check(e.t, tables.Err())
	return stored
}

func (e *estate) scanNotes(schema string, rows *sql.Rows) (stored []storedNote) {
	defer rows.Close()
	for rows.Next() {
		var ranIn, author sql.NullString
		n := storedNote{schema: schema}
		harness.Check(e.t, rows.Scan(&n.id, &ranIn, &author, &n.wide, &n.code, &n.amount, &n.body))
		n.ranIn, n.author = ranIn.String, author.String
		stored = append(stored, n)
	}
	harness.Check(e.t, rows.Err())
	return stored
}
