package sessions

import (
	"database/sql"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// On the servers here, a connection's fair share is limit / max_connections.
const limit, fairShare = 200, 2

func openLimited(t *testing.T, maxConns int, params ...string) *fleet {
	t.Helper()
	r := dbtest.New(t, 1)
	r.SetGlobal("max_prepared_stmt_count", fmt.Sprint(limit))
	r.SetGlobal("max_connections", fmt.Sprint(limit/fairShare))
	f := openOn(t, r, maxConns, params...)
	f.awaitServerStatements(0)
	return f
}

// otherClient holds n statements on the server until it leaves.
func (f *fleet) otherClient(n int) (leave func()) {
	f.t.Helper()
	db := harness.Open(f.t, "mysql", f.DSNAt(f.Server.Addr, ""))
	for range n {
		harness.Must(db.Prepare("DO 1"))(f.t)
	}
	return func() { harness.Check(f.t, db.Close()) }
}

// keepNumbered is readNumbered through a *sql.Stmt, which auto caches on every server.
func (f *fleet) keepNumbered(first, end int) {
	for n := first; n < end; n++ {
		stmt, err := f.dbs[0].Prepare(numbered(n))
		if err == nil {
			_, err = stmt.Exec(1)
			_ = stmt.Close() // which sends nothing
		}
		if err != nil {
			f.t.Error(err)
		}
	}
}

func TestAutoKeeps256StatementsOnAConnection(t *testing.T) {
	f := open(t, 1)
	f.keepNumbered(0, 256)
	f.wantPrepares(0, func() { f.keepNumbered(0, 256) })
	f.keepNumbered(256, 300)
	f.awaitServerStatements(256)
}

func TestAutoStopsAtHalfTheServersLimit(t *testing.T) {
	f := openLimited(t, 4)
	f.otherClient(30)
	harness.Parallel(4, func(worker int) { f.keepNumbered(worker*60, (worker+1)*60) })
	if got := serverStatements(t, f.Server); got > limit/2+4 || got < limit/4 {
		t.Errorf("the server holds %d statements; want about %d", got, limit/2)
	}
}

func TestAutoShrinksWhileIdleWhenAnotherClientFillsTheServerAndThenGrowsAgain(t *testing.T) {
	harness.Slow(t)
	f := openLimited(t, 1)
	f.keepNumbered(0, 60)
	f.awaitServerStatements(60)
	leave := f.otherClient(130)
	f.awaitServerStatements(130 + fairShare)

	leave()
	dbtest.Eventually(t, "the cache grows again", func() bool {
		f.keepNumbered(0, 60)
		return f.stats().Prepared == 60
	})
}

func TestAutoShrinksUnderLoadWhenAnotherClientFillsTheServer(t *testing.T) {
	harness.Slow(t)
	f := openLimited(t, 1)
	f.keepNumbered(0, 60)
	f.otherClient(130)
	harness.Parallel(3, func(worker int) {
		for ctx := harness.Within(t, 30*time.Second); ctx.Err() == nil && f.stats().Prepared > fairShare+1; {
			if err := bumpInTransaction(f.dbs[0], worker+1); err != nil {
				t.Error(err)
				return
			}
		}
	})
	if got := f.stats().Prepared; got > fairShare+1 {
		t.Errorf("the pool still holds %d statements", got)
	}
}

func TestConnectionFreesItsOwnStatementsOnError1461(t *testing.T) {
	f := openLimited(t, 1, "pool_statement_cache=100")
	f.readNumbered(f.dbs[0], 0, 50)
	f.otherClient(limit - 50)
	tx := f.begin(f.dbs[0], nil)
	f.readNumbered(tx, 0, 1)
	f.run(tx, bump, 1)
	f.readNumbered(tx, 50, 80)
	harness.Check(t, tx.Commit())
	f.wantCommitted(0, 1, 1)
	f.awaitServerStatements(limit - 50 + fairShare)
}

// crowd has one borrower hold all of the room that another client has left.
func crowd(t *testing.T) (f *fleet, hoarder, latecomer *sql.Conn) {
	f = openLimited(t, 2, "pool_statement_cache=100")
	hoarder, latecomer = f.conn(0), f.conn(0)
	harness.Check(t, latecomer.PingContext(t.Context()))
	f.readNumbered(hoarder, 0, 50)
	f.otherClient(limit - 50)
	return f, hoarder, latecomer
}

func TestStatementsOfAnIdleConnectionAreFreedOnError1461(t *testing.T) {
	f, hoarder, latecomer := crowd(t)
	harness.Check(t, hoarder.Close())
	f.run(latecomer, bump, 1)
	f.wantCommitted(0, 1, 1)
}

// atSecondPrepare runs do when a refused statement is tried again, and holds that back meanwhile.
func (f *fleet) atSecondPrepare(query string, do func()) {
	var prepares atomic.Int64
	f.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if c.Code == testdb.ComStmtPrepare && c.Text == query && prepares.Add(1) == 2 {
			do()
		}
		return testdb.Action{}
	})
}

func TestStatementsOfABorrowerThatEndsAreFreedOnError1461(t *testing.T) {
	f, hoarder, latecomer := crowd(t)
	f.atSecondPrepare(bump, func() { _ = hoarder.Close() })
	f.run(latecomer, bump, 1)
	f.wantCommitted(0, 1, 1)
}

func TestStatementsOfABusyBorrowerAreFreedOnError1461(t *testing.T) {
	f, hoarder, latecomer := crowd(t)
	f.atSecondPrepare(bump, func() { f.readNumbered(hoarder, 0, 1) })
	f.run(latecomer, bump, 1)
	f.wantCommitted(0, 1, 1)
}

func TestError1461IsReturnedWhenNoStatementIsThePools(t *testing.T) {
	f := openLimited(t, 1)
	leave := f.otherClient(limit)
	f.wantNumber(f.try(f.dbs[0], bump, 1), 1461)
	f.want(f.dbs[0], f.Schemas[0], readWhoAsText)
	leave()
	f.awaitServerStatements(0)
	f.run(f.dbs[0], bump, 1)
	f.wantCommitted(0, 1, 1)
}

func TestCacheLargerThanTheServersLimitFailsNoCall(t *testing.T) {
	f := openLimited(t, 4, "pool_statement_cache=1000")
	harness.Parallel(8, func(worker int) { f.readNumbered(f.dbs[0], worker*60, (worker+1)*60) })
}
