package faults

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// These tests use no pool. They pin what it assumes about the driver and the servers.

func rawConn(t *testing.T, dsn string) driver.Conn {
	conn := harness.Must(mysql.MySQLDriver{}.Open(dsn))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// contextFree is how the pool sends statements.
type contextFree interface {
	Exec(query string, args []driver.Value) (driver.Result, error)
}

// A pair is a connection of the stock driver, and a way to kill its statement from another of the same user.
type pair struct {
	*dbtest.Rig
	victim *sql.Conn
	kill   func() error
}

func newPair(t *testing.T) pair {
	t.Parallel()
	r := dbtest.New(t, 1)
	db := harness.Open(t, "mysql", r.DSN(r.Schemas[0]))
	victim := harness.Must(db.Conn(t.Context()))(t)
	t.Cleanup(func() { _ = victim.Close() })
	var id int
	harness.Check(t, victim.QueryRowContext(t.Context(), "SELECT CONNECTION_ID()").Scan(&id))
	return pair{r, victim, func() error { return errorOf(db.Exec(fmt.Sprint("KILL QUERY ", id))) }}
}

func TestTheDriverWatchesAQuerysContextUntilItsRowsAreClosed(t *testing.T) {
	t.Parallel()
	for _, query := range []string{"SET autocommit=1", "DO 1"} {
		r := dbtest.New(t, 1)
		r.LockRow(r.Schemas[0], 1)
		conn := rawConn(t, r.DSN(r.Schemas[0]))
		exec := func(query string) error { return errorOf(conn.(contextFree).Exec(query, nil)) }

		ctx, cancel := context.WithCancel(t.Context())
		harness.Check(t, harness.Must(conn.(driver.QueryerContext).QueryContext(ctx, query, nil))(t).Close())
		cancel()
		harness.Check(t, exec("DO SLEEP(0.05)"))

		ctx, cancel = context.WithCancel(t.Context())
		harness.Must(conn.(driver.QueryerContext).QueryContext(ctx, query, nil))(t)
		harness.Check(t, exec("SELECT * FROM t"))
		harness.Check(t, conn.(driver.SessionResetter).ResetSession(ctx))
		result := start(t, func() error { return exec("UPDATE t SET v = 1 WHERE id = 1") })
		awaitRunning(t, r, "UPDATE", 1)
		cancel()
		harness.WantError(t, result(), context.Canceled)
	}
}

func TestOnlyResetSessionNoticesThatAnIdleConnectionWasClosed(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	conn := rawConn(t, r.DSN(""))
	r.Relay.CutAll()
	dbtest.Eventually(t, "the server's thread is gone", func() bool { return r.Threads() == 0 })
	if !conn.(driver.Validator).IsValid() {
		t.Error("IsValid noticed")
	}
	harness.WantError(t, conn.(driver.SessionResetter).ResetSession(t.Context()), driver.ErrBadConn)
}

func TestTheDriverDoesNotCallAConnectionBadOnceItsCommandWasWritten(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	conn := rawConn(t, r.DSN(""))
	r.Relay.Intercept(func(testdb.Command) testdb.Action { return testdb.Action{Fault: testdb.LoseReply} })
	wantCause(t, errorOf(conn.(contextFree).Exec("DO 1", nil)), mysql.ErrInvalidConn)
}

func TestTheDriversTimeoutDoesNotCoverTheHandshake(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	r.Relay.SetGreetingDelay(600 * time.Millisecond)
	bestOf(t, harness.Open(t, "mysql", r.DSN("", "timeout=300ms")).Ping)
}

func TestClosingItsSocketDoesNotStopAStatement(t *testing.T) {
	p := newPair(t)
	unlock := p.LockRow(p.Schemas[0], 1)
	ctx, cancel := context.WithCancel(t.Context())
	result := start(t, func() error { return errorOf(p.victim.ExecContext(ctx, bump, 1)) })
	awaitRunning(t, p.Rig, "UPDATE", 1)
	cancel()
	harness.WantError(t, result(), context.Canceled)
	dbtest.Eventually(t, "the socket is closed", func() bool { return p.Relay.Live() == 0 })
	unlock()
	dbtest.Eventually(t, "the write is committed", func() bool { return p.Int("SELECT SUM(v) FROM "+p.Schemas[0]+".t") == 1 })
}

func TestAKillUndoesItsStatementAndLeavesTheTransactionOpen(t *testing.T) {
	p := newPair(t)
	p.LockRow(p.Schemas[0], 3)
	tx := harness.Must(p.victim.BeginTx(t.Context(), nil))(t)
	defer tx.Rollback()
	harness.Must(tx.Exec(bump, 1))(t)
	result := start(t, func() error { return errorOf(tx.Exec("UPDATE t SET v = 10 WHERE id IN (2, 3)")) })
	awaitRunning(t, p.Rig, "UPDATE t SET v = 10", 1)
	harness.Check(t, p.kill())
	if err := result(); harness.Number(err) != 1317 {
		t.Errorf("got error %v; want the server's 1317", err)
	}
	harness.Want(t.Context(), t, tx, "1", "SELECT SUM(v) FROM t")
}

func TestAKillThatWasAnsweredCannotHitALaterStatement(t *testing.T) {
	p := newPair(t)
	for range 100 {
		harness.Check(t, p.kill())
		harness.Want(t.Context(), t, p.victim, "0", "SELECT SLEEP(0.001)")
	}
}

func TestAKilledQueryCanEndWithoutAnError(t *testing.T) {
	p := newPair(t)
	holder := harness.Must(p.Server.Admin.Conn(t.Context()))(t)
	defer holder.Close()
	harness.Want(t.Context(), t, holder, "1", "SELECT GET_LOCK(?, 0)", p.User)
	defer harness.Want(t.Context(), t, holder, "1", "SELECT RELEASE_LOCK(?)", p.User)
	query := fmt.Sprintf("SELECT GET_LOCK('%s', 100)", p.User)
	if p.Server.IsMySQL() {
		query = "SELECT SLEEP(100)"
	}
	bestOf(t, func() error { // a kill that lands before the wait begins does give an error
		result := start(t, func() error { return p.victim.QueryRowContext(t.Context(), query).Scan(new(any)) })
		awaitRunning(t, p.Rig, query, 1)
		harness.Check(t, p.kill())
		return result()
	})
}

func TestAKillIsRefusedInsideAnotherDefinersRoutine(t *testing.T) {
	p := newPair(t)
	defineAsRoot(p.Rig)
	unlock := p.LockRow(p.Schemas[0], 1)
	result := start(t, func() error { return errorOf(p.victim.ExecContext(t.Context(), "SELECT theirs()")) })
	awaitRunning(t, p.Rig, "UPDATE", 1)
	if err := p.kill(); harness.Number(err) != 1095 {
		t.Errorf("got error %v; want the server's 1095", err)
	}
	unlock()
	_ = result()
}
