// Package harness opens Caelus on a dbtest rig, for the tests beside it, which
// all use the pool from outside and on real servers.
package harness

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// ReadWho reads the name of the schema in which it runs, given a row's id.
const ReadWho = "SELECT who FROM t WHERE id=?"

// Main is dbtest.Main without the driver's log of the connections that tests break.
func Main(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it fails only for nil
	dbtest.Main(m)
}

// Slow leaves a test that takes many seconds out of make test-quick.
func Slow(t testing.TB) {
	if testing.Short() {
		t.Skip("slow")
	}
}

// Soak returns how long CAELUS_SOAK, such as "10m", asks the random tests to go on. It is zero if unset.
func Soak(t testing.TB) time.Duration {
	t.Helper()
	return Must(time.ParseDuration(cmp.Or(os.Getenv("CAELUS_SOAK"), "0")))(t)
}

// Open returns a handle that closes when the test ends.
func Open(t testing.TB, driverName, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driverName, dsn)
	Check(t, err)
	t.Cleanup(func() { Check(t, db.Close()) })
	return db
}

// DropIns returns a drop-in handle for each of the rig's schemas, through its relay.
func DropIns(t testing.TB, r *dbtest.Rig, params ...string) (dbs []*sql.DB) {
	t.Helper()
	for _, schema := range r.Schemas {
		dbs = append(dbs, Open(t, "caelus", r.DSN(schema, params...)))
	}
	return dbs
}

// Config makes the rig's schemas the shards of one host, db1, behind its relay.
func Config(r *dbtest.Rig, maxConns int, params ...string) caelus.Config {
	return caelus.Config{
		Settings: caelus.Settings{DSN: r.FleetDSN(params...), MaxConns: maxConns},
		Shards:   slices.Clone(r.Schemas),
		Hosts:    []caelus.Host{{Name: "db1", Addr: r.Relay.Addr, Schemas: slices.Clone(r.Schemas)}},
	}
}

// Pool returns a pool and its routed handle. Both close when the test ends.
func Pool(t testing.TB, cfg caelus.Config) (*caelus.Pool, *sql.DB) {
	t.Helper()
	pool, err := caelus.Open(t.Context(), cfg)
	Check(t, err)
	db := pool.OpenDB()
	t.Cleanup(func() { Check(t, errors.Join(db.Close(), pool.Close())) })
	return pool, db
}

// ConnThatSent returns the relay's number for the connection on which it has recorded that text. The
// last command need not be the caller's, since a control connection may still be at work on an earlier cancel.
func ConnThatSent(t testing.TB, r *dbtest.Rig, text string) int {
	t.Helper()
	for _, c := range r.Relay.Commands() {
		if c.Text == text {
			return c.Conn
		}
	}
	t.Fatalf("the relay has not recorded %q", text)
	return 0
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must takes a call's results, as in Must(db.Begin())(t), and ends the test on an error.
func Must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return v
	}
}

// A Queryer is a *sql.DB, *sql.Conn or *sql.Tx.
type Queryer interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Want checks a query's one value, as text. NULL reads as "". Any goroutine may call it.
func Want(ctx context.Context, t testing.TB, q Queryer, want, query string, args ...any) {
	t.Helper()
	var got sql.NullString
	if err := q.QueryRowContext(ctx, query, args...).Scan(&got); err != nil || got.String != want {
		t.Errorf("%s = %q, %v; want %q", query, got.String, err, want)
	}
}

// WantError checks that err matches target.
func WantError(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got error %v; want %v", err, target)
	}
}

// Number returns the number of a server's error that came back unwrapped, and otherwise zero.
func Number(err error) int {
	if e, ok := err.(*mysql.MySQLError); ok { //nolint:errorlint // ORMs assert the type, so it must be bare
		return int(e.Number)
	}
	return 0
}

// Within returns a context that ends after d, or with the test.
func Within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// Parallel runs f on n goroutines and waits for them.
func Parallel(n int, f func(worker int)) {
	var workers sync.WaitGroup
	for i := range n {
		workers.Go(func() { f(i) })
	}
	workers.Wait()
}

// A Log collects what a pool logs, at every level.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// Logger returns a logger for Config.Logger.
func (l *Log) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
