package sessions

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

var serversDefault = sql.TxOptions{Isolation: sql.LevelRepeatableRead}

// observe tells a transaction's options from what it sees, locks and may write.
func (f *fleet) observe(tx caller) sql.TxOptions {
	f.t.Helper()
	seen := sql.TxOptions{Isolation: f.observeIsolation(tx)}
	err := f.try(tx, bump, 2)
	if seen.ReadOnly = harness.Number(err) == 1792; !seen.ReadOnly {
		harness.Check(f.t, err)
	}
	return seen
}

func (f *fleet) observeIsolation(tx caller) sql.IsolationLevel {
	f.t.Helper()
	table := f.Schemas[0] + ".t"
	before := f.text(tx, readV, 1)
	other := f.begin(f.Server.Admin, nil)
	defer other.Rollback()
	lock := "SELECT v FROM " + table + " WHERE id=1 FOR UPDATE NOWAIT"
	if f.Server.IsMySQL57() {
		lock = "SELECT /*+ MAX_EXECUTION_TIME(500) */ v FROM " + table + " WHERE id=1 FOR UPDATE"
	}
	if f.try(other, lock) != nil {
		return sql.LevelSerializable
	}
	f.run(other, "UPDATE "+table+" SET v=v+1 WHERE id=1")
	if f.text(tx, readV, 1) != before {
		return sql.LevelReadUncommitted
	}
	harness.Check(f.t, other.Commit())
	if f.text(tx, readV, 1) != before {
		return sql.LevelReadCommitted
	}
	return sql.LevelRepeatableRead
}

func (f *fleet) wantOptions(tx caller, want sql.TxOptions, when string) {
	f.t.Helper()
	if want.Isolation == sql.LevelDefault {
		want.Isolation = serversDefault.Isolation
	}
	if got := f.observe(tx); got != want {
		f.t.Errorf("%s, the transaction behaves as %+v; want %+v", when, got, want)
	}
}

func TestOptionsGoWithAFirstRead(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	f.transact(f.dbs[0], readV, 1)
	for options, want := range map[sql.TxOptions]string{
		{Isolation: sql.LevelReadCommitted}:                together("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", begin),
		{Isolation: sql.LevelSerializable, ReadOnly: true}: together("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "START TRANSACTION READ ONLY"),
		{ReadOnly: true}: "START TRANSACTION READ ONLY",
	} {
		f.wantTrips(func() {
			tx := f.begin(f.dbs[0], &options)
			f.run(tx, readV, 1)
			harness.Check(t, tx.Commit())
		}, together(want, fresh(readV)), commit)
	}
	if _, err := f.dbs[0].BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelSnapshot}); err == nil {
		t.Error("a level that MySQL lacks was accepted")
	}
}

func TestOptionsGovernTheirWholeTransactionAndNeverTheNext(t *testing.T) {
	t.Parallel()
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Binlog: true}), 2)
	setUp := &fleet{Rig: r, t: t}
	setUp.define(0, "CREATE TABLE plain (id INT) ENGINE=MyISAM; CREATE TABLE heap (id INT) ENGINE=MEMORY;"+
		"CREATE TABLE aria (id INT) /*M! ENGINE=Aria */; CREATE PROCEDURE idle() DO 1;"+
		"CREATE FUNCTION one() RETURNS INT DETERMINISTIC RETURN 1")

	// A read-only transaction refuses the writes, which is one more way to begin.
	statement := func(query string, args ...any) func(*fleet, *sql.Tx) {
		return func(f *fleet, tx *sql.Tx) {
			if err := f.try(tx, query, args...); harness.Number(err) == 0 {
				harness.Check(f.t, err)
			}
		}
	}
	for name, first := range map[string]func(*fleet, *sql.Tx){
		"nothing":          func(*fleet, *sql.Tx) {},
		"no table":         statement("SELECT 1"),
		"a syntax error":   statement("SELECT FROM"),
		"a missing table":  statement("SELECT * FROM missing"),
		"a duplicate key":  statement("INSERT INTO t (id) VALUES (3)"),
		"a failed prepare": statement("SELECT missing FROM t WHERE id=?", 1),
		"a MyISAM read":    statement("SELECT * FROM plain"),
		"a MyISAM write":   statement("INSERT INTO plain VALUES (?)", 1),
		"a MEMORY write":   statement("INSERT INTO heap VALUES (1)"),
		"an Aria write":    statement("INSERT INTO aria VALUES (1)"),
		"a savepoint":      statement("SAVEPOINT a"),
		"a procedure":      statement("CALL idle()"),
		"a function":       statement("SELECT one()"),
		"the dictionary":   statement("SHOW COLUMNS FROM t"),
		"a session change": statement("SET @a=1"),
		"a later change":   func(f *fleet, tx *sql.Tx) { f.run(tx, "DO 1"); f.run(tx, "SET @a=1") },
		"prepares":         func(f *fleet, tx *sql.Tx) { f.run(tx, "DO 1"); harness.Must(tx.Prepare(readWho))(f.t) },
		"a USE in between": func(f *fleet, tx *sql.Tx) { f.run(tx, "DO ?", 1); f.run(tx, "DO 1") },
	} {
		t.Run(name, func(t *testing.T) {
			f := openOn(t, r, 1)
			for i, options := range []sql.TxOptions{
				{Isolation: sql.LevelReadUncommitted}, {Isolation: sql.LevelReadCommitted}, {Isolation: sql.LevelSerializable},
				{ReadOnly: true}, {Isolation: sql.LevelReadCommitted, ReadOnly: true},
			} {
				for _, more := range []bool{true, false} {
					f.run(f.dbs[0], "DO ?", 1)
					f.transact(f.dbs[1], "DO 1")
					tx := f.begin(f.dbs[0], &options)
					if first(f, tx); more {
						f.wantOptions(tx, options, "after its first statement")
					}
					harness.Check(t, []func() error{tx.Commit, tx.Rollback}[i%2]())

					next := f.begin(f.dbs[0], nil)
					f.wantOptions(next, serversDefault, fmt.Sprintf("after one with %+v", options))
					harness.Check(t, next.Rollback())
				}
			}
		})
	}
}

func TestOptionsDoNotReachTheNextPlainWrite(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	conn := f.conn(0)
	tx := f.begin(conn, &sql.TxOptions{Isolation: sql.LevelSerializable, ReadOnly: true})
	f.run(tx, "DO 1")
	harness.Check(t, tx.Commit())
	f.run(conn, bump, 1)
	f.wantCommitted(0, 1, 1)
}

func TestIsolationInTheDSNIsEveryTransactionsDefault(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	variable := map[bool]string{true: "transaction_isolation", false: "tx_isolation"}[r.Server.IsMySQL()]
	f := openOn(t, r, 1, variable+"=%27READ-COMMITTED%27")
	for _, c := range []struct{ asked, want sql.IsolationLevel }{
		{sql.LevelDefault, sql.LevelReadCommitted}, {sql.LevelRepeatableRead, sql.LevelRepeatableRead}, {sql.LevelDefault, sql.LevelReadCommitted},
	} {
		tx := f.begin(f.dbs[0], &sql.TxOptions{Isolation: c.asked})
		f.wantOptions(tx, sql.TxOptions{Isolation: c.want}, fmt.Sprint("at level ", c.asked))
		harness.Check(t, tx.Commit())
	}
}

// DDL ends a read-only transaction and runs, but MariaDB refuses to prepare it in one.
func TestPreparedDDLThatBeginsAReadOnlyTransactionIsRefusedAsUnderTheStockDriver(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	outcome := func(db *sql.DB) int {
		f.define(0, "DROP TABLE IF EXISTS other")
		tx := f.begin(db, &sql.TxOptions{ReadOnly: true})
		defer tx.Rollback()
		return harness.Number(f.try(tx, "CREATE TABLE other SELECT id FROM t WHERE id=?", 1))
	}
	if got, want := outcome(f.dbs[0]), outcome(harness.Open(t, "mysql", f.DSN(f.Schemas[0]))); got != want {
		t.Errorf("got error number %d; want %d", got, want)
	}
}
