package batches

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// rival holds row 20 of schema 0. Once someone waits for that, it asks for row 2, wins the deadlock and leaves.
func (s *shop) rival() (await func()) {
	table := s.Schemas[0] + ".t"
	tx := h.Must(s.Server.Admin.Begin())(s.t)
	h.Must(tx.Exec("UPDATE " + table + " SET who='rival' WHERE id BETWEEN 20 AND 90"))(s.t)
	done := make(chan error, 1)
	go func() {
		defer tx.Rollback()
		for v := 0; v == 0 && s.t.Context().Err() == nil; {
			reader, err := s.Server.Admin.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadUncommitted})
			if err == nil {
				err = errors.Join(reader.QueryRow("SELECT v FROM "+table+" WHERE id=2").Scan(&v), reader.Rollback())
			}
			if err != nil {
				done <- err
				return
			}
		}
		_, err := tx.Exec("UPDATE " + table + " SET who='rival' WHERE id=2")
		done <- err
	}()
	return func() { h.Check(s.t, <-done) }
}

func TestABatchAndInTxRunAgainAfterADeadlock(t *testing.T) {
	eachPath(t, func(t *testing.T, s *shop) {
		await := s.rival()
		var b caelus.Batch
		b.Exec(bump, 2)
		b.Exec(bump, 20)
		h.Check(t, b.Run(s.in[0], s.db))
		await()
		h.Want(s.in[0], t, s.db, "2", "SELECT SUM(v) FROM t WHERE id>1")

		s.Exec("UPDATE " + s.Schemas[0] + ".t SET v=0")
		await, runs := s.rival(), 0
		h.Check(t, caelus.InTx(s.in[0], s.db, nil, func(tx *sql.Tx) error {
			runs++
			h.Must(tx.Exec(bump, 2))(t)
			_, _ = tx.Exec(bump, 20) // even if the error is dropped
			return nil
		}))
		await()
		h.Want(s.in[0], t, s.db, "2", "SELECT SUM(v) FROM t")
		if runs != 2 {
			t.Errorf("the function ran %d times", runs)
		}
	})
}

func TestWorkOfWhichAPartMayBeCommittedIsNotRepeated(t *testing.T) {
	t.Parallel()
	for first, partial := range map[string]bool{"CALL idle()": true, "CREATE TABLE other (id INT)": true, "SET @a=1": false, "SAVEPOINT a": false} {
		s := newShop(t, 1)
		s.Exec("USE " + s.Schemas[0] + "; CREATE PROCEDURE idle() DO 1;" +
			"CREATE TRIGGER lose BEFORE UPDATE ON t FOR EACH ROW SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO=1213; CREATE PROCEDURE work() UPDATE t SET v=0")
		runs := 0
		err := caelus.InTx(s.in[0], s.db, nil, func(tx *sql.Tx) error {
			runs++
			h.Must(tx.Exec(first))(t)
			_, err := tx.Exec(bump, 1)
			return fmt.Errorf("bumping: %w", err)
		})
		if want := map[bool]int{true: 1, false: 10}[partial]; runs != want || caelus.SafeToRetry(err) == partial {
			t.Errorf("after %s it ran %d times, and SafeToRetry(%v) is %v", first, runs, err, !partial)
		}
		if _, err = s.db.ExecContext(s.in[0], "CALL work()"); h.Number(err) != 1213 || caelus.SafeToRetry(err) {
			t.Errorf("a lone CALL gave %v, which must be the server's own and not safe to retry", err)
		}
	}
}

func TestNoErrorAfterAPartWasCommittedIsSafeToRetry(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1)
	db := h.Open(t, "caelus", s.DSN(s.Schemas[0])) // a routed handle's Prepare sends nothing
	errorOf := func(_ any, err error) error { return err }
	for name, next := range map[string]func(*sql.Tx) error{
		"a statement":  func(tx *sql.Tx) error { return errorOf(tx.Exec(bump, 2)) },
		"a prepare":    func(tx *sql.Tx) error { return errorOf(tx.Prepare("DELETE FROM t WHERE id=?")) },
		"a later call": func(tx *sql.Tx) error { _, _ = tx.Exec("DO 1"); return errorOf(tx.Exec("DO 2")) },
	} {
		tx := h.Must(db.Begin())(t)
		h.Must(tx.Exec("CREATE TABLE IF NOT EXISTS other (id INT)"))(t)
		s.Relay.CutAll()
		if err := next(tx); err == nil || caelus.SafeToRetry(err) {
			t.Errorf("%s gave %v, which must not be safe to retry", name, err)
		}
		_ = tx.Rollback()
	}

	err := caelus.InTx(s.in[0], s.db, nil, func(tx *sql.Tx) error {
		h.Must(tx.Exec("DROP TABLE other"))(t)
		return caelus.ErrAcquireTimeout // as from another handle
	})
	if h.WantError(t, err, caelus.ErrAcquireTimeout); caelus.SafeToRetry(err) {
		t.Errorf("%v is safe to retry", err)
	}

	defer s.LockRow(s.Schemas[0], 5)()
	conn := h.Must(s.db.Conn(s.in[0]))(t)
	defer conn.Close()
	h.Must(conn.ExecContext(s.in[0], "SET lock_wait_timeout=1"))(t)
	h.Must(conn.ExecContext(s.in[0], "BEGIN"))(t)
	if _, err := conn.ExecContext(s.in[0], "ALTER TABLE t ADD x INT"); h.Number(err) != 1205 || caelus.SafeToRetry(err) {
		t.Errorf("DDL that committed a transaction gave %v, which must not be safe to retry", err)
	}
}

func TestInTxRollsBackOnAnErrorOrAPanicAndRepeatsNoUnknownOutcome(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1)
	runs := 0
	inTx := func(then func() error) error {
		return caelus.InTx(s.in[0], s.db, nil, func(tx *sql.Tx) error {
			runs++
			h.Must(tx.Exec(bump, 2))(t)
			return then()
		})
	}
	h.WantError(t, inTx(func() error { return sql.ErrNoRows }), sql.ErrNoRows)
	func() {
		defer func() {
			if recover() != "oops" {
				t.Error("the panic did not reach the caller")
			}
		}()
		_ = inTx(func() error { panic("oops") })
	}()
	h.Want(s.in[0], t, s.db, "0", "SELECT v FROM t WHERE id=2")
	err := inTx(func() error {
		s.Relay.Intercept(func(testdb.Command) testdb.Action { return testdb.Action{Fault: testdb.LoseReply} })
		return nil
	})
	s.Relay.Intercept(nil)
	h.WantError(t, err, caelus.ErrOutcomeUnknown)
	h.Want(s.in[0], t, s.db, "1", "SELECT v FROM t WHERE id=2")
	if runs != 3 || caelus.SafeToRetry(err) {
		t.Errorf("three calls ran %d times", runs)
	}
}

func TestSafeToRetrySaysYesOnlyWhereAnotherTryCanHelp(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	db := h.DropIns(t, r, "innodb_lock_wait_timeout=1", "pool_max_conns=1", "pool_acquire_timeout=50ms")[0]
	exec := func(on caelus.Execer, query string) error { _, err := on.ExecContext(t.Context(), query); return err }
	dbtest.Eventually(t, "it has connected", func() bool { return db.Ping() == nil })
	r.LockRow(r.Schemas[0], 1)
	want := map[error]bool{
		nil: false, sql.ErrNoRows: false, context.Canceled: false, errors.New("mine"): false, &mysql.MySQLError{Number: 1213}: true,
		exec(db, "INSERT INTO t (id) VALUES (2)"): false, exec(db, "SELECT FROM"): false, exec(db, "UPDATE t SET v=1 WHERE id=1"): true,
	}
	tx := h.Must(db.Begin())(t)
	defer tx.Rollback()
	h.Check(t, exec(tx, "UPDATE t SET v=1 WHERE id=2"))
	want[exec(db, "DO 1")] = true // it finds no connection
	r.Relay.CutAll()
	want[exec(tx, "UPDATE t SET v=1 WHERE id=3")] = true
	for err, want := range want {
		if caelus.SafeToRetry(err) != want {
			t.Errorf("SafeToRetry(%v) is not %v", err, want)
		}
	}
}
