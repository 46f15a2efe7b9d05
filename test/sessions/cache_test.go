package sessions

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestLeastRecentlyUsedStatementGoesFirst(t *testing.T) {
	f := open(t, 1, "pool_statement_cache=3")
	db := f.dbs[0]
	for _, n := range []int{0, 1, 2, 1, 0, 2, 0} {
		f.readNumbered(db, n, n+1)
	}
	f.wantPrepares(1, func() { f.readNumbered(db, 3, 4) })
	f.wantPrepares(0, func() { f.readNumbered(db, 0, 1); f.readNumbered(db, 2, 4) })
	f.wantPrepares(1, func() { f.readNumbered(db, 1, 2) })
	f.awaitServerStatements(3)
}

func TestOneOffSQLDoesNotPushOutHotStatements(t *testing.T) {
	for name, run := range map[string]func(*fleet, string, []any){
		"sent with its arguments": func(f *fleet, query string, args []any) { f.run(f.dbs[0], query, args...) },
		"prepared by the caller": func(f *fleet, query string, args []any) {
			stmt := harness.Must(f.dbs[0].Prepare(query))(f.t)
			defer stmt.Close()
			harness.Must(stmt.Exec(args...))(f.t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, 1, "pool_statement_cache=20")
			f.readNumbered(f.dbs[0], 0, 15)
			f.readNumbered(f.dbs[0], 0, 15)
			for n := range 100 {
				run(f, "SELECT v FROM t WHERE id IN (?"+strings.Repeat(",?", n)+")", slices.Repeat([]any{1}, n+1))
			}
			f.wantPrepares(0, func() { f.readNumbered(f.dbs[0], 0, 15) })
			f.awaitServerStatements(20)
		})
	}
}

func TestNewWorkingSetDisplacesTheOld(t *testing.T) {
	t.Parallel()
	f := open(t, 1, "pool_statement_cache=20")
	for range 3 {
		f.readNumbered(f.dbs[0], 0, 20)
	}
	for range 10 {
		f.readNumbered(f.dbs[0], 100, 115)
	}
	f.wantPrepares(0, func() { f.readNumbered(f.dbs[0], 100, 115) })
}

func TestKeptStatementsShareTheCache(t *testing.T) {
	f := open(t, 2, cacheAll, "pool_reset_sessions=seen")
	harness.Check(t, f.dbs[0].Ping())
	var first, second, routed *sql.Stmt
	f.wantTrips(func() { routed = harness.Must(f.routed.Prepare(bump))(t) })
	f.wantTrips(func() { first = harness.Must(f.dbs[0].Prepare(bump))(t) }, prepare(bump))
	f.wantTrips(func() { second = harness.Must(f.dbs[0].Prepare(bump))(t); harness.Check(t, first.Close()) })
	f.wantTrips(func() {
		harness.Must(second.Exec(1))(t)
		harness.Must(routed.ExecContext(caelus.WithShard(t.Context(), 0), 1))(t)
		f.run(f.dbs[0], bump, 1)
		tx := f.begin(f.dbs[0], nil)
		harness.Must(tx.Stmt(second).Exec(1))(t)
		harness.Must(tx.Stmt(second).Exec(2))(t)
		harness.Check(t, tx.Commit())
	}, execute(bump), execute(bump), execute(bump), together(begin, fresh(bump)), execute(bump), commit)
	harness.Must(routed.ExecContext(caelus.WithShard(t.Context(), 1), 1))(t)
	f.wantCommitted(0, 1, 4)
	f.wantCommitted(1, 1, 1)
}

func TestKeptStatementOutlivesItsEviction(t *testing.T) {
	t.Parallel()
	f := open(t, 1, "pool_statement_cache=1")
	conn := f.conn(0)
	stmt := harness.Must(conn.PrepareContext(t.Context(), bump))(t)
	for n := range 3 {
		f.readNumbered(conn, n, n+1)
		harness.Must(stmt.Exec(1))(t)
	}
	f.wantCommitted(0, 1, 3)
}

func TestCachedStatementFollowsItsTablesColumns(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	for _, c := range []struct{ change, columns string }{
		{"DO 1", "[id v who]"},
		{"ALTER TABLE t ADD extra INT FIRST", "[extra id v who]"},
		{"DROP TABLE t; CREATE TABLE t (id TEXT)", "[id]"},
	} {
		f.define(0, c.change)
		rows := harness.Must(f.dbs[0].Query("SELECT * FROM t WHERE id=?", 1))(t)
		if got := fmt.Sprint(harness.Must(rows.Columns())(t)); got != c.columns {
			t.Errorf("after %s the columns are %s; want %s", c.change, got, c.columns)
		}
		harness.Check(t, rows.Close())
	}
}

func TestWithNoCacheAStatementLastsForItsLease(t *testing.T) {
	f := open(t, 1, "pool_statement_cache=0")
	f.wantPrepares(2, func() { f.run(f.dbs[0], bump, 1); f.run(f.dbs[0], bump, 1) })
	f.awaitServerStatements(0)
	tx := f.begin(f.dbs[0], nil)
	f.run(tx, "DO 1")
	f.wantPrepares(1, func() { f.readNumbered(tx, 0, 1); f.readNumbered(tx, 0, 1) })
	harness.Check(t, tx.Commit())
	f.awaitServerStatements(0)
}

func TestSQLOver32KBIsNotCached(t *testing.T) {
	f := open(t, 1, cacheAll)
	for size, prepares := range map[int]int{32 << 10: 1, 32<<10 + 1: 2} {
		query := readV + strings.Repeat(" ", size-len(readV))
		f.wantPrepares(prepares, func() { f.run(f.dbs[0], query, 1); f.run(f.dbs[0], query, 1) })
	}
	f.run(f.dbs[0], "DO 1")
	f.awaitServerStatements(1)
}

func TestAutoKeepsOnlyWhatIsCertainToEqualANewPrepare(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	for query, bare := range map[string]bool{
		readV: true, "UPDATE t SET v=? WHERE id IN (1, 2)": true, "SELECT v FROM t LIMIT ?": true,
		"SELECT id+? FROM t": false, "SELECT v FROM t WHERE who REGEXP 'a' AND id=?": false, "SELECT v FROM t WHERE id=COALESCE(?, 1)": false,
	} {
		twice := func(by caller) func() { return func() { f.run(by, query, 1); f.run(by, query, 1) } }
		alone, inTx := 2, 2
		if bare && f.Server.IsMySQL() { // a migration could come between two calls
			inTx = 1
		} else if bare {
			alone, inTx = 1, 0
		}
		f.run(f.dbs[0], "DO 1")
		f.wantPrepares(alone, twice(f.dbs[0]))
		tx := f.begin(f.dbs[0], nil)
		f.run(tx, "DO 1")
		f.wantPrepares(inTx, twice(tx))
		harness.Check(t, tx.Commit())
	}
}

func TestAStatementThatRaisesAnErrorOfThePoolsOwnRunsOnce(t *testing.T) {
	eachPath(t, 1, func(_ *testing.T, f *fleet) {
		f.define(0, `CREATE TABLE runs (n INT) ENGINE=MEMORY;
			CREATE PROCEDURE fail(number INT) BEGIN INSERT INTO runs VALUES (number); SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO=number; END;
			CREATE TRIGGER refuse BEFORE UPDATE ON t FOR EACH ROW CALL fail(NEW.v)`)
		for _, number := range []int{1243, 1615, 1046, 1049, 1047, 1064, 1146, 1290, 1461} {
			if number == 1615 && f.Server.IsMySQL() { // which itself runs the trigger again
				continue
			}
			for _, query := range []string{"UPDATE t SET v=? WHERE id=1", "CALL fail(?)"} {
				f.wantNumber(f.try(f.dbs[0], query, number), number)
				f.wantNumber(f.try(f.dbs[0], query, number), number)
			}
			f.want(f.dbs[0], "4", fmt.Sprint("SELECT COUNT(*) FROM runs WHERE n=", number))
		}
	}, cacheAll)
}

func TestStatementThatAnOversizedArgumentSpoiltIsDropped(t *testing.T) {
	r := dbtest.New(t, 1)
	r.SetGlobal("max_allowed_packet", "1048576")
	f := openOn(t, r, 1, "maxAllowedPacket=65536")
	const length = "SELECT LENGTH(?)"
	f.want(f.dbs[0], "1", length, "x")
	f.wantNumber(f.try(f.dbs[0], length, strings.Repeat("x", 2<<20)), 1105)
	f.want(f.dbs[0], "2", length, "xx")
}

func TestKeptStatementIsReadAgainAfterAChangeOfSQLMode(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	conn := f.conn(0)
	stmt := harness.Must(conn.PrepareContext(t.Context(), "SELECT 1 || 2"))(t)
	f.run(conn, "SET sql_mode='PIPES_AS_CONCAT'")
	var got string
	if err := stmt.QueryRow().Scan(&got); err != nil || got != "12" {
		t.Errorf("got %q, %v; want 12", got, err)
	}
}

func TestCachedStatementsDoNotFillASessionWhoseMemoryIsLimited(t *testing.T) {
	onlyMariaDB(t)
	t.Parallel()
	f := open(t, 1, "max_session_mem_used=2000000")
	args := make([]any, 0, 250)
	for len(args) < cap(args) {
		args = append(args, len(args))
		for range 2 {
			f.run(f.dbs[0], "UPDATE t SET v=1 WHERE id IN (?"+strings.Repeat(",?", len(args)-1)+")", args...)
		}
	}
}
