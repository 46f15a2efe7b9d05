package sessions

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestTransactionSendsOnlyItsStatementsAndItsEnd(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	db, first := f.dbs[0], together(begin, fresh(bump))
	f.run(db, bump, 1)
	f.wantTrips(func() { f.transact(db, bump, 1) }, first, commit)
	f.wantTrips(func() {
		tx := f.begin(db, nil)
		f.run(tx, bump, 1)
		f.want(tx, "1", "SELECT @@autocommit")
		harness.Check(t, tx.Rollback())
	}, first, "SELECT @@autocommit", rollback)
	f.wantTrips(func() {
		tx := harness.Must(f.shard(0).Begin(t.Context()))(t)
		harness.Must(tx.Exec(t.Context(), bump, 1))(t)
		harness.Check(t, tx.Commit(t.Context()))
	}, first, commit)
	f.wantTrips(func() { f.run(db, "UPDATE t SET v=v+? WHERE id=1", 1) }, fresh("UPDATE t SET v=v+? WHERE id=1"))
	f.wantCommitted(0, 1, 4)
}

func TestAutocommitGroupsSpareATransactionItsStart(t *testing.T) {
	t.Parallel()
	f := open(t, 2, "pool_autocommit_groups=true", cacheAll)
	db := f.dbs[0]
	f.run(db, bump, 1)
	f.wantTrips(func() { f.transact(db, bump, 1) }, together(autocommitOff, fresh(bump)), commit)
	f.wantTrips(func() { f.transact(db, bump, 1) }, execute(bump), commit)
	f.wantTrips(func() { f.run(db, bump, 1) }, together(autocommitOn, fresh(bump)))
	f.wantCommitted(0, 1, 4)
	for i, options := range []*sql.TxOptions{nil, {Isolation: sql.LevelSerializable}} { // each after a reset
		tx := f.begin(f.dbs[1-i], options)
		f.run(tx, bump, 2)
		f.run(tx, "CREATE TABLE other (id INT)")
		f.run(tx, bump, 3)
		harness.Check(t, tx.Rollback())
		f.run(f.dbs[1-i], bump, 4)
		f.wantCommitted(1-i, 2, 1)
		f.wantCommitted(1-i, 3, 0)
		f.wantCommitted(1-i, 4, 1)
	}
}

func TestEmptyTransactionSendsNothing(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	harness.Check(t, f.dbs[1].Ping())
	f.wantTrips(func() {
		for _, options := range []*sql.TxOptions{nil, {ReadOnly: true}, {Isolation: sql.LevelSerializable}} {
			harness.Check(t, f.begin(f.dbs[0], options).Commit())
			harness.Check(t, f.begin(f.dbs[0], options).Rollback())
		}
	})
}

func TestIdleConnectionOfTheRightGroupIsPreferred(t *testing.T) {
	t.Parallel()
	f := openOn(t, dbtest.New(t, 1), 2, "pool_autocommit_groups=true", cacheAll)
	tx := f.begin(f.dbs[0], nil)
	f.run(tx, bump, 1)
	f.run(f.dbs[0], bump, 2)
	harness.Check(t, tx.Commit())
	for range 3 {
		f.wantTrips(func() { f.transact(f.dbs[0], bump, 1) }, execute(bump), commit)
		f.wantTrips(func() { f.run(f.dbs[0], bump, 2) }, execute(bump))
	}
}

func TestSavepointsCostNoConnection(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	tx := f.begin(f.dbs[0], nil)
	f.run(tx, "SAVEPOINT first")
	f.run(tx, bump, 1)
	f.run(tx, "ROLLBACK TO first")
	f.run(tx, bump, 2)
	harness.Check(t, tx.Commit())
	f.wantCommitted(0, 1, 0)
	f.wantCommitted(0, 2, 1)
	f.wantNumber(f.try(f.begin(f.dbs[0], nil), "ROLLBACK TO first"), 1305)
	if got := f.Relay.Dials(); got != 1 {
		t.Errorf("dialled %d times", got)
	}
}

func TestWriteOutsideATransactionIsCommittedWhenItReturns(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	db, ctx := f.dbs[0], t.Context()
	stmt := harness.Must(db.Prepare(bump))(t)
	for i, write := range []func(id int){
		func(id int) { f.run(db, bump, id) },
		func(id int) { f.run(db, fmt.Sprint("UPDATE t SET v=v+1 WHERE id=", id)) },
		func(id int) { harness.Must(stmt.Exec(id))(t) },
		func(id int) { harness.Check(t, harness.Must(db.Query(bump, id))(t).Close()) },
		func(id int) { harness.Must(f.shard(0).Exec(ctx, bump, id))(t) },
		func(id int) {
			conn := f.conn(0)
			defer conn.Close()
			f.transact(conn, readV, id)
			f.run(conn, bump, id)
			f.wantCommitted(0, id, 1)
		},
	} {
		f.transact(db, bump, 100)
		write(i + 1)
		f.wantCommitted(0, i+1, 1)
	}
}

func TestNextBorrowerGetsNoSnapshotOrLock(t *testing.T) {
	t.Parallel()
	inTx := func(use func(*fleet, *sql.Tx)) func(*fleet) {
		return func(f *fleet) {
			tx := f.begin(f.dbs[0], nil)
			use(f, tx)
			harness.Check(f.t, tx.Commit())
		}
	}
	const unknownColumn = "SELECT missing FROM t WHERE id=?"
	prepares := func(query string, number int) func(*fleet) {
		return func(f *fleet) {
			_, err := f.dbs[0].Prepare(query)
			f.wantNumber(err, number)
		}
	}
	for name, borrow := range map[string]func(*fleet){
		"a read":                    func(f *fleet) { f.run(f.dbs[0], readV, 1) },
		"a failed read":             func(f *fleet) { f.wantNumber(f.try(f.dbs[0], "SELECT missing FROM t"), 1054) },
		"a read that is unprepared": func(f *fleet) { f.wantNumber(f.try(f.dbs[0], unknownColumn, 1), 1054) },
		"a ping":                    func(f *fleet) { harness.Check(f.t, f.dbs[0].Ping()) },
		"a prepare":                 prepares(readWho, 0),
		"a prepared write":          prepares("UPDATE t SET v=(SELECT MAX(v) FROM seen) WHERE id=? AND lowest()=0", 0),
		"a prepared constant":       prepares("SELECT lowest(), (SELECT v FROM t WHERE id=1) FROM seen WHERE id=lowest() LIMIT 1", 0),
		"a prepared folded value":   prepares("SELECT LEFT('abc', lowest()), ROUND(1.5, (SELECT v FROM t WHERE id=1)), 'a' LIKE 'b' ESCAPE '!'", 0),
		"a prepared SHOW":           prepares("SHOW COLUMNS FROM t", 0),
		"a prepared CALL":           prepares("CALL look((SELECT v FROM t WHERE id=1))", 0),
		"a failed prepare":          prepares(unknownColumn, 1054),
		"a transaction's read":      inTx(func(f *fleet, tx *sql.Tx) { f.run(tx, readV, 1) }),
		"a transaction's failure":   inTx(func(f *fleet, tx *sql.Tx) { f.wantNumber(f.try(tx, "SELECT missing FROM t"), 1054) }),
		"a transaction's prepare":   inTx(func(f *fleet, tx *sql.Tx) { harness.Must(tx.Prepare(readWho))(f.t) }),
		"its failed prepare":        inTx(func(f *fleet, tx *sql.Tx) { f.wantNumber(f.try(tx, unknownColumn, 1), 1054) }),
		"a native transaction that is dropped": func(f *fleet) {
			conn := harness.Must(f.shard(0).Acquire(f.t.Context()))(f.t)
			defer conn.Release()
			tx := harness.Must(conn.Begin(f.t.Context()))(f.t)
			harness.Must(tx.Query(f.t.Context(), "SELECT * FROM t"))(f.t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, 1)
			f.define(0, "CREATE VIEW seen AS SELECT MAX(id) AS id, MAX(v) AS v FROM t; CREATE PROCEDURE look(n INT) DO 1;"+
				"CREATE FUNCTION lowest() RETURNS INT DETERMINISTIC RETURN (SELECT MIN(v) FROM t)")
			f.transact(f.dbs[0], bump, 100)
			borrow(f)
			f.define(0, "UPDATE t SET v=7 WHERE id=1")
			f.wantUnlocked(0)
			// The server refuses an isolation level while a transaction is open.
			f.want(f.begin(f.dbs[0], &sql.TxOptions{Isolation: sql.LevelRepeatableRead}), "7", readV, 1)
			if got := f.Relay.Dials(); got != 1 {
				t.Errorf("dialled %d times", got)
			}
		})
	}
}

func TestStatementsAfterDDLCommitAtOnce(t *testing.T) {
	t.Parallel()
	f := open(t, 1, "multiStatements=true")
	for i, ddl := range []string{
		"CREATE TABLE other (id INT)", "ALTER TABLE other ADD v INT", "CREATE INDEX by_v ON other (v)", "TRUNCATE other",
		"ANALYZE TABLE other", "RENAME TABLE other TO last", "DO 1; /* why */ drop table last; DO 2", "COMMIT", "ROLLBACK; DO 1",
	} {
		tx := f.begin(f.dbs[0], nil)
		f.run(tx, readV, 1)
		f.run(tx, ddl)
		f.run(tx, bump, i+1)
		f.wantCommitted(0, i+1, 1)
		harness.Check(t, tx.Rollback())
		f.wantCommitted(0, i+1, 1)
	}
	tx := f.begin(f.dbs[0], nil)
	f.run(tx, "CREATE TABLE other (id INT); UPDATE t SET v=1 WHERE id=50")
	f.wantCommitted(0, 50, 1)
}

func TestStatementsAfterFailedOrHiddenDDLCommitAtOnceAsUnderTheStockDriver(t *testing.T) {
	t.Parallel()
	for ddl, number := range map[string]int{"CREATE TABLE t (id INT)": 1050, "CALL define()": 0} {
		f := open(t, 1)
		f.define(0, "CREATE PROCEDURE define() CREATE TABLE other (id INT)")
		tx := f.begin(f.dbs[0], nil)
		f.run(tx, bump, 1)
		f.wantNumber(f.try(tx, ddl), number)
		f.run(tx, bump, 2)
		harness.Check(t, tx.Rollback())
		f.run(f.dbs[0], readV, 1)
		f.wantCommitted(0, 1, 1)
		f.wantCommitted(0, 2, 1)
	}
}

func TestACallsRollbackGoesWithTheNextStatement(t *testing.T) {
	t.Parallel()
	const call = "CALL work(?)"
	f := open(t, 1, cacheAll)
	f.define(0, "CREATE PROCEDURE work(n INT) UPDATE t SET v=v+1 WHERE id=n")
	f.run(f.dbs[0], bump, 1)
	f.wantTrips(func() { f.run(f.dbs[0], call, 1) }, fresh(call))
	f.wantTrips(func() { f.run(f.dbs[0], bump, 1) }, together(rollback, f.use(0), execute(bump)))
	f.wantTrips(func() { f.transact(f.dbs[0], call, 1) }, together(begin, prepare(call)), execute(call), commit)
	f.wantCommitted(0, 1, 4)
}

func TestWhatAProcedureLeavesOpenIsRolledBack(t *testing.T) {
	for name, body := range map[string]string{
		"a transaction":          "START TRANSACTION; UPDATE t SET v=9 WHERE id=1;",
		"autocommit off":         "SET autocommit=0; UPDATE t SET v=9 WHERE id=1;",
		"a failure in it":        "START TRANSACTION; UPDATE t SET v=9 WHERE id=1; SIGNAL SQLSTATE '45000';",
		"only autocommit off":    "SET autocommit=0;",
		"a failure after rows":   "SELECT 1; START TRANSACTION; UPDATE t SET v=9 WHERE id=1; SIGNAL SQLSTATE '45000';",
		"rows and a transaction": "START TRANSACTION; UPDATE t SET v=9 WHERE id=1; SELECT 1;",
		"options for the next":   "SET TRANSACTION READ ONLY;",
		"an XA transaction":      "XA START 'x'; UPDATE t SET v=9 WHERE id=1;", // the ROLLBACK fails
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, 1)
			f.define(0, "CREATE PROCEDURE careless() BEGIN "+body+" END")
			for i, call := range []func() error{
				func() error { return f.try(f.dbs[0], "CALL careless()") },
				func() error { return f.dbs[0].QueryRow("CALL careless()").Scan(new(int)) },
			} {
				if err := call(); harness.Number(err) != 1644 && !errors.Is(err, sql.ErrNoRows) {
					harness.Check(t, err)
				}
				f.run(f.dbs[0], bump, 2)
				f.wantCommitted(0, 2, i+1)
				f.transact(f.dbs[0], bump, 1)
				f.wantCommitted(0, 1, i+1)
			}
		})
	}
}

func TestAProcedureThatTurnsAutocommitOnCommitsNothing(t *testing.T) {
	eachPath(t, 1, func(t *testing.T, f *fleet) {
		f.define(0, "CREATE PROCEDURE careless() SET autocommit=1")
		for _, careless := range []string{"CALL careless()", autocommitOn} {
			tx := f.begin(f.dbs[0], nil)
			f.run(tx, bump, 1)
			f.run(tx, careless)
			f.run(tx, bump, 1)
			harness.Check(t, tx.Rollback())
			f.wantCommitted(0, 1, 0)
		}
	})
}

func TestProcedureThatTurnsAutocommitOnDoesNotBreakTheNextTransaction(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	f.define(0, "CREATE PROCEDURE careless() SET autocommit=1")
	conn := f.conn(0)
	f.transact(conn, "CALL careless()")
	for _, on := range []beginner{conn, f.dbs[0]} {
		tx := f.begin(on, nil)
		f.run(tx, bump, 1)
		harness.Check(t, tx.Rollback())
		f.wantCommitted(0, 1, 0)
		_ = conn.Close()
	}
}

func TestConnectionIsClosedWhenItsCommitOrRollbackFails(t *testing.T) {
	for name, end := range map[string]func(*sql.Tx) error{commit: (*sql.Tx).Commit, rollback: (*sql.Tx).Rollback} {
		for _, how := range []string{"refused", "dropped"} {
			t.Run(name+" "+how, func(t *testing.T) {
				f := open(t, 1)
				f.define(0, "CREATE PROCEDURE refuse_the_end() BEGIN COMMIT; XA START 'x'; END")
				tx := f.begin(f.dbs[0], nil)
				if how == "refused" {
					f.run(tx, "CALL refuse_the_end()")
				} else {
					f.Relay.Intercept(func(c testdb.Command) testdb.Action {
						return testdb.Action{Fault: map[string]testdb.Fault{name: testdb.DropCommand}[c.Text]}
					})
				}
				f.run(tx, bump, 1)
				if err := end(tx); err == nil {
					t.Error("it reported success")
				}
				f.run(f.dbs[0], bump, 1)
				f.wantCommitted(0, 1, 1)
				if got := f.Relay.Dials(); got != 2 {
					t.Errorf("dialled %d times; want 2", got)
				}
			})
		}
	}
}

func TestAConnBeginsAgainJustAfterItsTransactionWasCancelled(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	conn := f.conn(0)
	for range 100 {
		ctx, cancel := context.WithCancel(t.Context())
		f.run(harness.Must(conn.BeginTx(ctx, nil))(t), bump, 1)
		cancel()
		f.transact(conn, bump, 2)
	}
	f.wantCommitted(0, 1, 0)
	f.wantCommitted(0, 2, 100)
}
