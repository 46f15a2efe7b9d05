package sessions

import (
	"database/sql"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func onlyMariaDB(t *testing.T) {
	if dbtest.Shared(t).IsMySQL() {
		t.Skip("only MariaDB does this")
	}
}

func TestAWriteWhoseWaitForAReplicaIsKilledIsNotReportedAsDone(t *testing.T) {
	onlyMariaDB(t)
	t.Parallel()
	f := openOn(t, dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Binlog: true}), 1), 1)
	f.run(f.dbs[0], bump, 1)
	f.Exec("SET GLOBAL rpl_semi_sync_master_timeout=3600000, GLOBAL rpl_semi_sync_master_enabled=1")
	ctx := caelus.WithQueryTimeout(t.Context(), 200*time.Millisecond)
	_, err := f.dbs[0].ExecContext(ctx, bump, 1)
	harness.WantError(t, err, caelus.ErrOutcomeUnknown)
	var b caelus.Batch
	b.Exec(bump, 2)
	harness.WantError(t, b.Run(ctx, f.dbs[0]), caelus.ErrOutcomeUnknown)
}

func TestATransactionThatTheServerRollsBackUnannouncedIsAborted(t *testing.T) {
	onlyMariaDB(t)
	for name, c := range map[string]struct{ rival, collide string }{
		"as a CALL's warning": {"UPDATE t SET v=v WHERE id=3", "CALL do_touch()"},
		"as error 1467":       {"INSERT INTO a (v) SELECT v FROM t", "INSERT INTO a (v) VALUES (1)"},
		"as a DO warning":     {"UPDATE t SET v=v WHERE id=3", "DO touch()"},
	} {
		for then, goOn := range map[string]func(*fleet, *sql.Tx){
			"commit":        func(*fleet, *sql.Tx) {},
			"write":         func(f *fleet, tx *sql.Tx) { harness.WantError(f.t, f.try(tx, bump, 4), caelus.ErrTxAborted) },
			"read warnings": func(f *fleet, tx *sql.Tx) { _, _ = f.try(tx, "SHOW WARNINGS"), f.try(tx, bump, 4) },
		} {
			t.Run(name+", then "+then, func(t *testing.T) {
				eachPath(t, 1, func(t *testing.T, f *fleet) {
					f.define(0, "CREATE TABLE a (id INT AUTO_INCREMENT PRIMARY KEY, v INT);"+
						"CREATE FUNCTION touch() RETURNS INT DETERMINISTIC BEGIN UPDATE t SET v=1 WHERE id=20; RETURN 1; END;"+
						"CREATE PROCEDURE do_touch() DO touch()")
					rival := f.begin(f.Server.Admin, nil) // it has done more, so it is spared
					f.run(rival, f.use(0)+"; UPDATE t SET who='rival' WHERE id BETWEEN 20 AND 90")
					thread := f.text(rival, "SELECT CONNECTION_ID()")
					tx := f.begin(f.dbs[0], nil)
					f.run(tx, bump, 3)
					await := f.inBackground(rival, c.rival)
					dbtest.Eventually(t, "the rival waits", func() bool {
						return f.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE id=? AND time_ms > 100 AND info IS NOT NULL", thread) == 1
					})
					_ = f.try(tx, c.collide)
					await()
					harness.Check(t, rival.Rollback())
					goOn(f, tx)
					harness.WantError(t, tx.Commit(), caelus.ErrTxAborted)
					f.want(f.dbs[0], "0", "SELECT SUM(v) FROM t")
				})
			})
		}
	}
}

func TestATransactionGoesOnAfterACommitThatItCouldNotSeeAndThatWarned(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	f.define(0, "CREATE PROCEDURE tidy() DROP TABLE IF EXISTS old")
	for i, commits := range []string{"CALL tidy()", "/*!50001 DROP VIEW IF EXISTS old */"} {
		tx := f.begin(f.dbs[0], nil)
		f.run(tx, bump, 1)
		f.run(tx, commits)
		f.run(tx, bump, 1)
		harness.Check(t, tx.Commit())
		f.wantCommitted(0, 1, 2*(i+1))
	}
}

func TestAProcedureThatRollsBackAndWarnsAbortsTheTransaction(t *testing.T) {
	eachPath(t, 1, func(t *testing.T, f *fleet) {
		f.define(0, "CREATE PROCEDURE give_up() BEGIN ROLLBACK; SIGNAL SQLSTATE '01000'; END")
		tx := f.begin(f.dbs[0], nil)
		f.run(tx, bump, 1)
		_ = f.try(tx, "CALL give_up()")
		harness.WantError(t, f.try(tx, bump, 2), caelus.ErrTxAborted)
		harness.WantError(t, tx.Commit(), caelus.ErrTxAborted)
		f.want(f.dbs[0], "0", "SELECT SUM(v) FROM t")
	})
}

func TestAnErrorOrAWarningThatEndsNothingCostsATripOnlyBeforeAStatementOnMySQL(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	const ping, warn = "command 0xe", "INSERT IGNORE INTO t (id) VALUES (1), (200)"
	tx := f.begin(f.dbs[0], nil)
	f.wantNumber(f.try(tx, "INSERT INTO t (id) VALUES (1)"), 1062)
	trips := []string{together("SET sql_warnings=IF(@@in_transaction,@@sql_warnings,2)", warn)}
	if f.Server.IsMySQL() {
		trips = []string{ping, warn}
	}
	f.wantTrips(func() { f.run(tx, warn) }, trips...)
	f.run(tx, "UPDATE t SET v=ROW_COUNT() WHERE id=2")
	f.run(tx, warn)
	f.wantTrips(func() { harness.Check(t, tx.Commit()) }, together(ping, commit))
	f.wantCommitted(0, 2, 1)
}

func TestATransactionGoesOnAfterWarningsInEveryEngine(t *testing.T) {
	t.Parallel()
	f := openOn(t, dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Binlog: true}), 1), 1)
	for _, engine := range []string{"InnoDB", "MyISAM", "MEMORY"} {
		f.define(0, "DROP TABLE IF EXISTS m; CREATE TABLE m (id INT PRIMARY KEY) ENGINE="+engine)
		tx := f.begin(f.dbs[0], nil)
		for _, id := range []int{1, 2, 1, 3, 2, 4} {
			f.run(tx, "INSERT IGNORE INTO m VALUES (?)", id)
		}
		harness.Check(t, tx.Commit())
		f.want(f.dbs[0], "4", "SELECT COUNT(*) FROM m")
	}
}

func TestClosingRowsUndoesNoWriteOfAView(t *testing.T) {
	eachPath(t, 1, func(t *testing.T, f *fleet) {
		f.define(0, "CREATE TABLE log (i INT);"+
			"CREATE DEFINER="+f.User+" FUNCTION note() RETURNS INT DETERMINISTIC BEGIN INSERT INTO log VALUES (1); RETURN 1; END;"+
			"CREATE DEFINER="+f.User+" VIEW large AS SELECT note() AS n, REPEAT(who, 40000) AS pad FROM t")
		harness.Check(t, f.dbs[0].QueryRow("SELECT n, pad FROM large").Scan(new(int), new(string)))
		f.want(f.dbs[0], "100", "SELECT COUNT(*) FROM log")
	})
}

func TestAPreparedXABranchOutlivesItsLease(t *testing.T) {
	eachPath(t, 2, func(t *testing.T, f *fleet) {
		steps := []string{"XA START '" + f.User + "'", "UPDATE t SET v=v+1 WHERE id=3", "XA END '" + f.User + "'", "XA PREPARE '" + f.User + "'"}
		f.define(0, "CREATE PROCEDURE branch() BEGIN "+steps[0]+";"+steps[1]+";"+steps[2]+";"+steps[3]+"; END")
		for i, statements := range [][]string{steps, {"CALL branch()"}, append(steps, "SELECT missing")} {
			conn := f.conn(0)
			for _, statement := range statements {
				_ = f.try(conn, statement) // what they did shows below
			}
			harness.Check(t, conn.Close())
			f.run(f.dbs[1], bump, 1)
			dbtest.Eventually(t, "the branch can be committed", func() bool { return f.try(f.dbs[0], "XA COMMIT '"+f.User+"'") == nil })
			f.wantCommitted(0, 3, i+1)
		}
	})
}
