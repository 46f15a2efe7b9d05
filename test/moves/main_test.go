// Package moves tests the fence and the copy, through one process's Shard.Move.
package moves

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// secondServer has other defaults than the first, which a copy must not take.
var secondServer = sync.OnceValues(func() (*testdb.Server, error) {
	return testdb.Start(context.Background(), testdb.Options{Flags: []string{"--character-set-server=latin1", "--default-time-zone=+05:00"}})
})

// password has all that an option file or a shell could mistake.
const password = `s3 #cret\"'$x;`

// A scene is one tenant on db1 with a table log(id), and a db2 that could take it.
type scene struct {
	*testing.T
	db1, db2     *testdb.Server
	user, schema string
	cfg          caelus.Config
}

var lastScene atomic.Int64

func newScene(t *testing.T) *scene { return newSceneOn(t, dbtest.Shared(t), h.Must(secondServer())(t)) }

func newSceneOn(t *testing.T, db1, db2 *testdb.Server) *scene {
	user := fmt.Sprint("m", lastScene.Add(1))
	s := &scene{T: t, db1: db1, db2: db2, user: user, schema: user + "_acme"}
	for _, server := range []*testdb.Server{db1, db2} {
		h.Must(server.Admin.Exec("CREATE USER "+user+" IDENTIFIED BY ?; GRANT ALL ON *.* TO "+user, password))(t)
	}
	h.Must(db1.Admin.Exec("CREATE DATABASE " + s.schema + " CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"))(t)
	s.exec(db1, "CREATE TABLE log (id BIGINT PRIMARY KEY); INSERT INTO log VALUES (-1), (-2)")
	s.cfg = caelus.Config{
		Settings: caelus.Settings{DSN: user + ":" + password + "@/"},
		Hosts: []caelus.Host{
			{Name: "db1", Addr: db1.Addr, Schemas: []string{user + "_*"}},
			{Name: "db2", Addr: db2.Addr, Schemas: []string{"other_*"}},
		},
	}
	return s
}

// process returns the tenant as one more process sees it.
func (s *scene) process() *caelus.Shard {
	pool, _ := h.Pool(s, s.cfg)
	return h.Must(pool.Schema(s.schema))(s)
}

// session is root's, in the tenant's schema.
func (s *scene) session(server *testdb.Server) *sql.Conn {
	s.Helper()
	conn := h.Must(server.Admin.Conn(s.Context()))(s)
	h.Must(conn.ExecContext(s.Context(), "USE "+dbtest.Quote(s.schema)+"; SET time_zone='+00:00', sql_mode=DEFAULT"))(s)
	return conn
}

func (s *scene) exec(server *testdb.Server, statements string) {
	s.Helper()
	conn := s.session(server)
	defer conn.Close()
	h.Must(conn.ExecContext(s.Context(), statements))(s)
}

// text returns a whole result, a row to a line.
func (s *scene) text(server *testdb.Server, query string) string {
	s.Helper()
	conn := s.session(server)
	defer conn.Close()
	rows := h.Must(conn.QueryContext(s.Context(), query))(s)
	defer rows.Close()
	var lines []string
	for rows.Next() {
		values := make([]sql.NullString, len(h.Must(rows.Columns())(s)))
		targets, texts := make([]any, len(values)), make([]string, len(values))
		for i := range values {
			targets[i] = &values[i]
		}
		h.Check(s, rows.Scan(targets...))
		for i, value := range values {
			texts[i] = "NULL"
			if value.Valid {
				texts[i] = value.String
			}
		}
		lines = append(lines, strings.Join(texts, " "))
	}
	h.Check(s, rows.Err())
	return strings.Join(lines, "\n")
}

func (s *scene) want(server *testdb.Server, query, want string) {
	s.Helper()
	if got := s.text(server, query); got != want {
		s.Errorf("%s = %q; want %q", query, got, want)
	}
}

// wantUntouched checks that the tenant is on db1 alone, with no trace of a move.
func (s *scene) wantUntouched() {
	s.Helper()
	s.want(s.db1, `SHOW TABLES LIKE '\_caelus%'`, "")
	s.exec(s.db1, "CREATE TABLE spare (id INT); DROP TABLE spare; DELETE FROM log WHERE id = 0")
	s.want(s.db1, "SELECT COUNT(*) FROM log WHERE id < 0", "2")
	h.Want(s.Context(), s, s.db2.Admin, "0", "SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = ?", s.schema)
}

func wantErrorWith(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v; want one with %q", err, words)
	}
}

// at returns options that call fn when a step first begins.
func at(step string, fn func()) *caelus.MoveOptions {
	once := sync.OnceFunc(fn)
	return &caelus.MoveOptions{Progress: func(p caelus.MoveProgress) {
		if p.Step == step {
			once()
		}
	}}
}

// copyLog is a copy function for a tenant whose only table is log.
func copyLog(ctx context.Context, tables caelus.MoveTables) error {
	var rows string
	err := tables.From.QueryRowContext(ctx, "SELECT GROUP_CONCAT('(', id, ')') FROM "+tables.Names[0]).Scan(&rows)
	if err == nil {
		_, err = tables.To.ExecContext(ctx, "INSERT INTO "+tables.Names[0]+" VALUES "+rows)
	}
	return err
}
