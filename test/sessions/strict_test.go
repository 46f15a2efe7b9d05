package sessions

import (
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

var (
	setUps = []string{
		"SET foreign_key_checks=0", "SET @a=1", "SET NAMES latin1", "SET TRANSACTION READ ONLY", "USE information_schema", "BEGIN",
		"START TRANSACTION", "LOCK TABLES t WRITE", "SELECT GET_LOCK(DATABASE(), 10)", "CREATE TEMPORARY TABLE t (id INT)",
		"SELECT IFNULL(GET_LOCK(DATABASE(), 10), 0)",
	}
	readsOfThePrevious = []string{
		"SELECT LAST_INSERT_ID()", "SELECT FOUND_ROWS()", "SELECT ROW_COUNT()", "SHOW WARNINGS", "SELECT @@last_insert_id",
		"UPDATE t SET v=LAST_INSERT_ID() WHERE id=1",
	}
)

func (f *fleet) wantAdvice(err error, after string) {
	f.t.Helper()
	if !errors.Is(err, caelus.ErrSessionState) || !strings.Contains(err.Error(), "*sql.Conn") || !strings.Contains(err.Error(), f.Schemas[0]) {
		f.t.Errorf("%s: got error %v; want ErrSessionState, with the schema and what to do", after, err)
	}
}

func TestCallAfterALoneSetUpFailsOnceAndRunsNothing(t *testing.T) {
	t.Parallel()
	for name, idle := range map[string]int{"on the same virtual connection": 2, "after database/sql has closed it": 0} {
		t.Run(name, func(t *testing.T) {
			f := open(t, 1)
			db := f.dbs[0]
			db.SetMaxIdleConns(idle)
			for _, setUp := range setUps {
				f.run(db, setUp)
				f.wantAdvice(f.try(db, bump, 1), setUp)
				f.run(db, bump, 1)
			}
			f.wantCommitted(0, 1, len(setUps))
		})
	}
}

func TestEveryKindOfCallLearnsOfALostSetUp(t *testing.T) {
	for _, idle := range []int{2, 0} {
		f := open(t, 1)
		db, ctx := f.routed, caelus.WithShard(t.Context(), 0)
		db.SetMaxIdleConns(idle)
		kept, set := harness.Must(db.Prepare(bump))(t), harness.Must(db.Prepare("SET @a=?"))(t)
		for name, call := range map[string]func() error{
			"Query":            func() error { return db.QueryRowContext(ctx, readV, 1).Scan(new(int)) },
			"a kept statement": func() error { _, err := kept.ExecContext(ctx, 1); return err },
			"BeginTx": func() error {
				tx, err := db.BeginTx(ctx, nil)
				if err == nil {
					return tx.Rollback()
				}
				return err
			},
			"Exec after Ping and Prepare": func() error {
				harness.Check(t, db.PingContext(ctx))
				harness.Must(db.Prepare(readV))(t)
				_, err := db.ExecContext(ctx, bump, 1)
				return err
			},
			"a Conn's first": func() error {
				conn := harness.Must(db.Conn(ctx))(t)
				defer conn.Close()
				_, err := conn.ExecContext(ctx, bump, 1)
				return err
			},
		} {
			harness.Must(set.ExecContext(ctx, 1))(t)
			f.wantAdvice(call(), name)
			harness.Check(t, db.QueryRowContext(ctx, "SELECT GET_LOCK(DATABASE(), 10)").Scan(new(int)))
			f.wantAdvice(call(), name)
		}
		f.wantCommitted(0, 1, 0)
	}
}

func TestATextThatLeavesItsTransactionOpenFailsTheCommitAfterIt(t *testing.T) {
	t.Parallel()
	f := open(t, 1, "multiStatements=true")
	const write = "; UPDATE t SET v=v+1 WHERE id=1"
	for _, begin := range []string{"START TRANSACTION", "SET autocommit=0"} {
		f.run(f.dbs[0], begin+write)
		f.wantAdvice(f.try(f.dbs[0], "COMMIT"), begin)
		f.run(f.dbs[0], begin+write+"; COMMIT")
		f.run(f.dbs[0], bump, 2)
	}
	f.wantCommitted(0, 1, 2)
}

func TestOtherChangesFailNoLaterCall(t *testing.T) {
	t.Parallel()
	f := open(t, 1, "multiStatements=true")
	db := f.dbs[0]
	for _, borrow := range []func(){
		func() { f.wantNumber(f.try(db, "SET missing=1"), 1193) },
		func() { f.run(db, "SET foreign_key_checks=0; DELETE FROM t WHERE id=100") },
		func() { f.run(db, "SELECT @n:=v FROM t") },
		func() { f.transact(db, "SET @a=1") },
		func() { conn := f.conn(0); defer conn.Close(); f.run(conn, "SET @a=1"); f.run(conn, "DO @a") },
	} {
		borrow()
		f.run(db, bump, 1)
	}
	f.wantDials(1)
}

func TestLostSetUpFailsNoOtherHandleAndShowsNoValue(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	f.run(f.dbs[0], "SET @key='opensesame'")
	f.run(f.dbs[1], bump, 1)
	if err := f.try(f.dbs[0], bump, 1); err == nil || strings.Contains(err.Error(), "opensesame") || !strings.Contains(err.Error(), "SET @key") {
		t.Errorf("got error %v; want the statement without its value", err)
	}
}

func TestShardRefusesALoneSetUpItself(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	shard := f.shard(0)
	harness.Check(t, f.dbs[0].Ping())
	f.wantTrips(func() {
		for _, setUp := range setUps {
			_, err := shard.Exec(t.Context(), setUp)
			f.wantAdvice(err, setUp)
			f.wantAdvice(shard.QueryRow(t.Context(), setUp).Scan(new(int)), setUp)
		}
	})
	harness.Must(shard.Exec(t.Context(), bump, 1))(t)
}

func TestAnotherBorrowersLastValuesAreRefused(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	ctx := t.Context()
	f.run(f.dbs[1], "DO LAST_INSERT_ID(42)")
	for _, query := range readsOfThePrevious {
		f.wantTrips(func() {
			f.wantAdvice(f.try(f.dbs[0], query), query)
			_, err := f.shard(0).Exec(ctx, query)
			f.wantAdvice(err, query)

			tx := f.begin(f.dbs[0], nil)
			defer tx.Rollback()
			f.wantAdvice(f.try(tx, query), query)
		})
	}
	// It is refused from the cache too.
	const cached = "SELECT LAST_INSERT_ID() + ?"
	conn := f.conn(0)
	f.want(conn, "7", "SELECT LAST_INSERT_ID(7)")
	f.want(conn, "8", cached, 1)
	harness.Check(t, conn.Close())
	f.wantAdvice(f.try(f.dbs[0], cached, 1), cached)
}

func TestWithoutStrictSessionsEachKindIsLoggedOnce(t *testing.T) {
	t.Parallel()
	f := open(t, 1, "pool_strict_sessions=false")
	for range 2 {
		f.run(f.dbs[0], "USE information_schema")
		harness.Must(f.shard(0).Exec(t.Context(), "SET @a=1"))(t)
		f.want(f.dbs[0], f.Schemas[0], "SELECT COALESCE(@a, DATABASE())")
		for _, query := range readsOfThePrevious {
			f.run(f.dbs[0], query)
		}
	}
	log := f.log.String()
	if strings.Count(log, "level=WARN") != 2 || !strings.Contains(log, "USE information_schema") || !strings.Contains(log, "LAST_INSERT_ID") {
		t.Errorf("want one warning of each kind; got\n%s", log)
	}
}

// afterSwitch returns a connection on schema 0 that has run query in one trip with the switch from schema 1.
func (f *fleet) afterSwitch(query string, args ...any) *sql.Conn {
	f.t.Helper()
	f.run(f.dbs[0], query, args...)
	harness.Check(f.t, f.dbs[1].Ping())
	conn := f.conn(0)
	f.wantTrips(func() { f.run(conn, query, args...) }, together(reset, f.use(0), fresh(query)))
	return conn
}

func TestLeaseReadsItsOwnStatementsTracesAfterASwitch(t *testing.T) {
	t.Parallel()
	const threeRows, twoWarnings = "UPDATE t SET v=v+1 WHERE id<=?", "INSERT IGNORE INTO t (id) VALUES (1), (?)"
	f := open(t, 2)
	for _, c := range []struct{ first, read, want string }{
		{threeRows, "SELECT ROW_COUNT()", "3"},
		{twoWarnings, "SHOW COUNT(*) WARNINGS", "2"},
		{twoWarnings, "SELECT @@warning_count", "2"},
		{"SELECT SQL_CALC_FOUND_ROWS id FROM t WHERE id>? LIMIT 1", "SELECT FOUND_ROWS()", "97"},
		{"UPDATE t SET v=LAST_INSERT_ID(?) WHERE id=9", "SELECT LAST_INSERT_ID() FROM t WHERE id=1", "3"},
	} {
		conn := f.afterSwitch(c.first, 3)
		f.want(conn, c.want, c.read)
		f.want(conn, f.Schemas[0], readWhoAsText)
		harness.Check(t, conn.Close())
	}

	conn := f.afterSwitch(twoWarnings, 3)
	var code int
	harness.Check(t, conn.QueryRowContext(t.Context(), "SHOW WARNINGS").Scan(new(string), &code, new(string)))
	if code != 1062 {
		t.Errorf("the first warning is %d; want 1062", code)
	}
	f.run(conn, twoWarnings, 3)
	f.run(conn, "GET DIAGNOSTICS @n = NUMBER")
	f.want(conn, "2 "+f.Schemas[0], "SELECT CONCAT(@n, ' ', who) FROM t WHERE id=1")
}

func TestRowCountBesideATableIsReadAfterASwitch(t *testing.T) {
	t.Parallel()
	const store = "UPDATE t SET v=ROW_COUNT() WHERE id=50"
	f := open(t, 2)
	conn := f.afterSwitch(bump, 1)
	f.wantTrips(func() { f.run(conn, store) }, store)
	f.wantCommitted(0, 50, 1)
	f.run(conn, "UPDATE t SET v=v+1 WHERE id<=3")
	f.run(conn, store)
	f.wantCommitted(0, 50, 3)
	f.wantCommitted(1, 50, 0)
}

func TestTracesOfDDLInATransactionAreRead(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	for _, read := range []string{"SELECT ROW_COUNT()", "SELECT ROW_COUNT() FROM t WHERE id=1", "SELECT @n:=ROW_COUNT()"} {
		tx := f.begin(f.dbs[0], nil)
		f.run(tx, "DROP TABLE IF EXISTS other")
		harness.Check(t, tx.Commit())
		tx = f.begin(f.dbs[0], nil)
		f.run(tx, "CREATE TABLE other SELECT id FROM t WHERE id<=3")
		f.want(tx, "3", read)
		harness.Check(t, tx.Commit())
	}
}

func TestConnReadsTheWarningsOfItsRollback(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	f.define(0, "CREATE TABLE plain (id INT) ENGINE=MyISAM")
	conn := f.conn(0)
	tx := f.begin(conn, nil)
	f.run(tx, bump, 1)
	f.run(tx, "INSERT INTO plain VALUES (1)")
	harness.Check(t, tx.Rollback())
	var code int
	if err := conn.QueryRowContext(t.Context(), "SHOW WARNINGS").Scan(new(string), &code, new(string)); err != nil || code != 1196 {
		t.Errorf("got warning %d, %v; want 1196, that a table could not be rolled back", code, err)
	}
}
