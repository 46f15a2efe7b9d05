// Package sessions tests what a statement costs in round trips, and that nothing
// passes from one borrower of a connection to the next.
//
// The tests share a server, so those that change its variables are not parallel.
package sessions

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	readWho = harness.ReadWho
	readV   = "SELECT v FROM t WHERE id=?"
	bump    = "UPDATE t SET v=v+1 WHERE id=?"

	autocommitOn  = "SET autocommit=1"
	autocommitOff = "SET autocommit=0"
	begin         = "START TRANSACTION"
	reset         = "reset" // with the SET that restores the login
	commit        = "COMMIT AND NO CHAIN NO RELEASE"
	rollback      = "ROLLBACK AND NO CHAIN NO RELEASE"
)

// cacheAll has every statement cached, as a *sql.Stmt is.
const cacheAll = "pool_statement_cache=256"

func fresh(sql string) string   { return together(prepare(sql), execute(sql)) }
func prepare(sql string) string { return "prepare " + sql }
func execute(sql string) string { return "execute " + sql }

// A fleet is a pool on a rig. Its methods fail the test on an error.
type fleet struct {
	*dbtest.Rig
	t      *testing.T
	pool   *caelus.Pool
	routed *sql.DB
	dbs    []*sql.DB // one for each schema
	log    harness.Log
}

// open has one connection, so every borrower gets what the last one left.
func open(t *testing.T, schemas int, params ...string) *fleet {
	t.Helper()
	return openOn(t, dbtest.New(t, schemas), 1, params...)
}

func openOn(t *testing.T, r *dbtest.Rig, maxConns int, params ...string) *fleet {
	t.Helper()
	f := &fleet{Rig: r, t: t}
	cfg := harness.Config(r, maxConns, slices.Concat(params, slowerPath(t))...)
	cfg.Logger = f.log.Logger()
	f.pool, f.routed = harness.Pool(t, cfg)
	for i := range r.Schemas {
		db := f.shard(i).OpenDB()
		t.Cleanup(func() { harness.Check(t, db.Close()) })
		f.dbs = append(f.dbs, db)
	}
	return f
}

func (f *fleet) shard(i int) *caelus.Shard { return harness.Must(f.pool.Shard(i))(f.t) }
func (f *fleet) stats() caelus.ServerStats { return f.pool.Stats().Servers[0] }
func (f *fleet) use(i int) string          { return "USE " + dbtest.Quote(f.Schemas[i]) }

// define runs statements as root in one of the schemas.
func (f *fleet) define(i int, statements string) {
	f.t.Helper()
	f.Exec(f.use(i) + ";" + statements)
}

// A caller is a *sql.DB, *sql.Conn or *sql.Tx.
type caller interface {
	harness.Queryer
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

func (f *fleet) try(by caller, query string, args ...any) error {
	_, err := by.ExecContext(f.t.Context(), query, args...)
	return err
}

func (f *fleet) run(by caller, query string, args ...any) {
	f.t.Helper()
	if err := f.try(by, query, args...); err != nil {
		f.t.Fatalf("%.200s: %v", query, err)
	}
}

func (f *fleet) want(by caller, want, query string, args ...any) {
	f.t.Helper()
	harness.Want(f.t.Context(), f.t, by, want, query, args...)
}

func (f *fleet) text(by caller, query string, args ...any) string {
	f.t.Helper()
	var got sql.NullString
	harness.Check(f.t, by.QueryRowContext(f.t.Context(), query, args...).Scan(&got))
	return got.String
}

func (f *fleet) conn(i int) *sql.Conn {
	f.t.Helper()
	conn := harness.Must(f.dbs[i].Conn(f.t.Context()))(f.t)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

type beginner interface {
	BeginTx(context.Context, *sql.TxOptions) (*sql.Tx, error)
}

func (f *fleet) begin(on beginner, options *sql.TxOptions) *sql.Tx {
	f.t.Helper()
	tx := harness.Must(on.BeginTx(f.t.Context(), options))(f.t)
	f.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// transact commits one statement.
func (f *fleet) transact(on beginner, query string, args ...any) {
	f.t.Helper()
	tx := f.begin(on, nil)
	f.run(tx, query, args...)
	harness.Check(f.t, tx.Commit())
}

// wantCommitted checks a row's v as other sessions see it.
func (f *fleet) wantCommitted(schema, id, want int) {
	f.t.Helper()
	if got := f.Int("SELECT v FROM "+f.Schemas[schema]+".t WHERE id=?", id); got != want {
		f.t.Errorf("row %d has v = %d committed; want %d", id, got, want)
	}
}

// wantUnlocked checks that no session holds a lock of any kind on a schema's table.
func (f *fleet) wantUnlocked(schema int) {
	f.t.Helper()
	conn := harness.Must(f.Server.Admin.Conn(f.t.Context()))(f.t)
	defer conn.Close()
	defer f.run(conn, "UNLOCK TABLES; SET lock_wait_timeout=30")
	if err := f.try(conn, "SET lock_wait_timeout=1; LOCK TABLES "+f.Schemas[schema]+".t WRITE; ALTER TABLE "+f.Schemas[schema]+".t COMMENT ''"); err != nil {
		f.t.Errorf("the table is still locked: %v", err)
	}
}

var textForPrepare = regexp.MustCompile(`,?@caelus_sql=X'\w*'`)

// flights returns, for each round trip while do ran, the commands that had a reply. It leaves
// out those that only serve another, which test/flights looks at.
func (f *fleet) flights(do func()) (flights [][]string) {
	f.Relay.Record()
	do()
	for _, c := range f.Relay.Commands() {
		text := cmp.Or(c.Text, fmt.Sprintf("command %#x", c.Code))
		switch c.Code {
		case testdb.ComStmtPrepare:
			text = prepare(c.Text)
		case testdb.ComStmtExecute:
			text = execute(c.Text)
		case testdb.ComReset:
			text = reset
		}
		text = textForPrepare.ReplaceAllString(text, "")
		if c.IsTrip() {
			flights = append(flights, nil)
		}
		plumbing := text == "SET " || c.Code == testdb.ComStmtReset || c.Code == testdb.ComStmtLongData || c.Code == testdb.ComStmtClose ||
			strings.HasPrefix(text, "SET autocommit=1,") && strings.Contains(text, "sql_mode=") && c.Behind || strings.Contains(text, " AS caelus") ||
			text == "DO 0" && c.Guard && c.Behind // it clears FOUND_ROWS()
		if (c.IsTrip() || c.Behind) && !plumbing {
			flights[len(flights)-1] = append(flights[len(flights)-1], text)
		}
	}
	return flights
}

// together is several commands in one round trip.
func together(commands ...string) string { return strings.Join(commands, " + ") }

// trips returns the round trips while do ran.
func (f *fleet) trips(do func()) (trips []string) {
	for _, flight := range f.flights(do) {
		trips = append(trips, together(flight...))
	}
	return trips
}

func (f *fleet) wantTrips(do func(), want ...string) {
	f.t.Helper()
	if got := f.trips(do); !slices.Equal(got, want) && slowerPath(f.t) == nil {
		f.t.Errorf("sent %.300q\nwant %.300q", got, want)
	}
}

func (f *fleet) wantPrepares(want int, do func()) {
	f.t.Helper()
	got := slices.DeleteFunc(slices.Concat(f.flights(do)...), func(c string) bool { return !strings.HasPrefix(c, prepare("")) })
	if len(got) != want && slowerPath(f.t) == nil {
		f.t.Errorf("prepared %d statements; want %d: %.60q", len(got), want, got[:min(len(got), 5)])
	}
}

func (f *fleet) wantDials(want int) {
	f.t.Helper()
	if got := f.Relay.Dials(); got != want && slowerPath(f.t) == nil {
		f.t.Errorf("dialled %d times; want %d", got, want)
	}
}

// paths are the DSN parameters for each way in which statements can travel.
var paths = map[string][]string{
	"prepared": nil, "interpolated": {"pool_prepare=client"},
	"behind a proxy": {"pool_behind_proxy=true"}, "compressed": {"compress=true"},
}

// eachPath runs a test on a pool of one connection for each of the paths.
func eachPath(t *testing.T, schemas int, test func(*testing.T, *fleet), params ...string) {
	t.Parallel()
	for name, path := range paths {
		t.Run(name, func(t *testing.T) { test(t, open(t, schemas, slices.Concat(path, params)...)) })
	}
}

func (f *fleet) wantNumber(err error, want int) {
	f.t.Helper()
	if harness.Number(err) != want {
		f.t.Errorf("got error %v; want the server's %d", err, want)
	}
}

// serverStatements counts the prepared statements of all the server's clients.
func serverStatements(t *testing.T, s *testdb.Server) (n int) {
	t.Helper()
	var name string
	harness.Check(t, s.Admin.QueryRow("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(&name, &n))
	return n
}

func (f *fleet) awaitServerStatements(want int) {
	f.t.Helper()
	dbtest.Eventually(f.t, fmt.Sprint("the server holds ", want, " statements"), func() bool {
		return serverStatements(f.t, f.Server) == want
	})
}

// numbered returns the nth of a family of statements that read who.
func numbered(n int) string { return fmt.Sprintf("SELECT who /* %d */ FROM t WHERE id=?", n) }

// readNumbered runs the statements from first up to, but not including, end, in schema 0.
func (f *fleet) readNumbered(by caller, first, end int) {
	f.t.Helper()
	for n := first; n < end; n++ {
		f.want(by, f.Schemas[0], numbered(n), 1)
	}
}
