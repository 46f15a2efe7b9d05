package sessions

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// A change makes its probe, which is otherwise false, true.
var changes = []struct{ sql, probe string }{
	{"SET time_zone='+05:00'", "@@time_zone='+05:00'"},
	{"/*!40014 SET FOREIGN_KEY_CHECKS=0 */", "@@foreign_key_checks=0"},
	{"-- a comment\n set @@session.sql_mode=''", "@@sql_mode=''"},
	{"SET NAMES latin1", "@@character_set_client='latin1'"},
	{"DO 1; SET @a=1", "@a IS NOT NULL"},
	{"SELECT v INTO @a FROM t LIMIT 1", "@a IS NOT NULL"},
	{"UPDATE t SET v=(@a:=1) WHERE id=9", "@a IS NOT NULL"},
	{"CALL give(@a)", "@a IS NOT NULL"},
	{"CREATE TEMPORARY TABLE t (id INT)", "(SELECT COUNT(*) FROM t)=0"},
	{"SELECT GET_LOCK(DATABASE(), 10)", "IS_USED_LOCK(DATABASE()) <=> CONNECTION_ID()"},
	{"PREPARE s FROM 'SET @a=1'; EXECUTE s", "@a IS NOT NULL"},
}

func TestSessionChangeLastsForItsLeaseAndNoLonger(t *testing.T) {
	t.Parallel()
	// Each borrower runs change, and returns what probe then reads.
	for name, borrow := range map[string]func(f *fleet, change, probe string) string{
		"sql.Conn": func(f *fleet, change, probe string) string {
			conn := f.conn(0)
			defer conn.Close()
			f.run(conn, change)
			f.transact(conn, "DO 1")
			return f.text(conn, probe, 1)
		},
		"sql.Tx": func(f *fleet, change, probe string) string {
			tx := f.begin(f.dbs[0], nil)
			defer tx.Rollback()
			f.run(tx, "DO 1")
			f.run(tx, change)
			return f.text(tx, probe, 1)
		},
		"native Conn": func(f *fleet, change, probe string) (got string) {
			conn := harness.Must(f.shard(0).Acquire(f.t.Context()))(f.t)
			defer conn.Release()
			harness.Must(conn.Exec(f.t.Context(), change))(f.t)
			harness.Check(f.t, conn.QueryRow(f.t.Context(), probe, 1).Scan(&got))
			return got
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, 1, "multiStatements=true")
			f.define(0, "CREATE PROCEDURE give(OUT n INT) SET n=1")
			for _, c := range changes {
				probe := "SELECT (" + c.probe + ") AND ?"
				f.want(f.dbs[0], "0", probe, 1)
				if got := borrow(f, c.sql, probe); got != "1" {
					t.Errorf("%s did not last for its lease", c.sql)
				}
				f.want(f.dbs[0], "0", probe, 1)
			}
			f.wantDials(1)
		})
	}
}

func TestChangeInAStatementThatFailsIsNotCarried(t *testing.T) {
	t.Parallel()
	f := open(t, 1, "multiStatements=true")
	for query, number := range map[string]int{"SET @a=1; SELECT * FROM missing": 1146, "INSERT INTO t (id) VALUES (@a:=1)": 1062} {
		f.wantNumber(f.try(f.dbs[0], query), number)
		f.want(f.dbs[0], "", "SELECT @a")
	}
}

func TestWorkLeftOpenByHandIsRolledBack(t *testing.T) {
	for _, opening := range []string{"BEGIN", "START TRANSACTION", "SET autocommit=0", "XA START 'x'", "COMMIT AND CHAIN"} {
		f := open(t, 1)
		conn := f.conn(0)
		f.run(conn, opening)
		f.run(conn, bump, 1)
		f.run(conn, bump, 1)
		harness.Check(t, conn.Close())
		f.run(f.dbs[0], bump, 1)
		f.wantCommitted(0, 1, 1)
	}
}

func TestTableLocksAndOptionsSetByHandEndWithTheirLease(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"LOCK TABLES t READ", "SET TRANSACTION READ ONLY", "SET SESSION TRANSACTION READ ONLY", "HANDLER t OPEN"} {
		f := open(t, 1)
		conn := f.conn(0)
		f.run(conn, change)
		f.run(conn, "DO 1")
		harness.Check(t, conn.Close())
		f.transact(f.dbs[0], bump, 1)
		f.wantUnlocked(0)
	}
}

func TestOrdinarySQLCostsNoConnection(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	for _, query := range []string{
		"UPDATE t SET v=1, who='SET @a:=1' WHERE id=1", "SELECT @@version, @unset", "INSERT INTO t SET id=200 -- ; USE other",
		"SELECT * FROM t USE INDEX (PRIMARY) LOCK IN SHARE MODE", "SHOW TABLES", "EXPLAIN SELECT 1", "CREATE TABLE `temporary` (id INT)",
	} {
		f.run(f.dbs[0], query)
	}
	if got := f.Relay.Dials(); got != 1 {
		t.Errorf("dialled %d times", got)
	}
}

func TestSettingsOfTheDSNAndOfOnConnectSurviveAReplacement(t *testing.T) {
	t.Parallel()
	cfg := harness.Config(dbtest.New(t, 1), 1, "time_zone=%27%2B02:00%27")
	cfg.OnConnect = func(ctx context.Context, c caelus.NewConn) error { return c.Exec(ctx, "SET @app=?", "shop") }
	_, db := harness.Pool(t, cfg)
	ctx := caelus.WithShard(t.Context(), 0)
	tx := harness.Must(db.BeginTx(ctx, nil))(t)
	harness.Must(tx.Exec("SET time_zone='+05:00', @app='other'"))(t)
	harness.Check(t, tx.Commit())
	harness.Want(ctx, t, db, "+02:00 shop", "SELECT CONCAT(@@time_zone, ' ', @app)")
}

func TestConnKeepsOneConnectionWhileOthersCompete(t *testing.T) {
	f := openOn(t, dbtest.New(t, 2), 3)
	conn := f.conn(0)
	id := f.text(conn, "SELECT CONNECTION_ID()")
	f.want(conn, "1", "SELECT GET_LOCK(?, 10)", f.User)
	harness.Parallel(5, func(worker int) {
		for range 20 {
			if worker > 0 {
				f.want(f.dbs[worker%2], "1", "SELECT IS_USED_LOCK(?) <> CONNECTION_ID()", f.User)
			}
		}
		if worker == 0 {
			f.want(conn, id, "SELECT CONNECTION_ID()")
		}
	})
	f.run(conn, "CREATE TABLE migrated (id INT)")
	f.transact(conn, "INSERT INTO migrated VALUES (?)", 1)
	harness.Check(t, conn.PingContext(t.Context()))
	f.want(conn, id, "SELECT CONNECTION_ID()")
	f.want(conn, "1", "SELECT RELEASE_LOCK(?)", f.User)
}

func TestCallOnAConnectionWithOpenRowsIsRefusedAndHarmsNothing(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	conn := f.conn(0)
	tx := f.begin(conn, nil)
	f.run(tx, bump, 1)
	rows := harness.Must(tx.Query("SELECT id FROM t"))(t)
	harness.WantError(t, f.try(tx, bump, 1), caelus.ErrBusy)
	harness.Check(t, rows.Close())
	_, err := conn.BeginTx(t.Context(), &sql.TxOptions{})
	harness.WantError(t, err, caelus.ErrBusy)
	harness.Check(t, tx.Commit())
	f.wantCommitted(0, 1, 1)
}

func TestAConnectionThatRawCallsBadIsClosed(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	f.define(0, "CREATE PROCEDURE unseen() SET @tenant='acme'")
	conn := f.conn(0)
	f.run(conn, "CALL unseen()")
	f.want(conn, "acme", "SELECT @tenant")
	harness.WantError(t, conn.Raw(func(any) error { return driver.ErrBadConn }), driver.ErrBadConn)
	f.want(f.dbs[0], "", "SELECT @tenant")
}
