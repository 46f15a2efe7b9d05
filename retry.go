package caelus

import (
	"context"
	"database/sql"
	"errors"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/repeat"
	"github.com/caelus/caelus/internal/txstate"
)

// A TxBeginner is a *sql.DB or a *sql.Conn.
type TxBeginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// InTx runs fn in a transaction, with options that may be nil. It commits if fn returns nil, and rolls
// back if fn returns an error or panics.
//
// After a deadlock or a cluster's conflict it runs fn again in a new transaction, up to ten times in all, so
// fn should change nothing but the database. It does not if the outcome is unknown, if fn has run a CALL, DDL
// or another statement that can commit, or if the handle is not Caelus's, where that cannot be known.
func InTx(ctx context.Context, db TxBeginner, opts *sql.TxOptions, fn func(*sql.Tx) error) error {
	return repeat.Until(ctx, func() (bool, error) {
		var report repeat.TxReport
		err := inOneTx(repeat.WithTxReport(ctx, &report), db, opts, fn)
		if report.Partial() && SafeToRetry(err) { // fn's error may be from outside the transaction
			err = repeat.MarkPartial(err)
		}
		return isDeadlock(err) && report.Repeatable(), err
	})
}

func inOneTx(ctx context.Context, db TxBeginner, opts *sql.TxOptions, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, opts)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// SafeToRetry reports whether nothing was committed by the statement, batch or transaction that
// gave err, and another try may succeed. A transaction must be rolled back, and tried from its start.
//
// It says yes to a deadlock, a conflict, a lock's timeout, an aborted transaction, a lost connection, a server
// that is down, full or read-only, and a wait for a connection that timed out. It says no to an unknown outcome,
// to work of which a CALL or DDL may have committed a part, and to what would only happen again, such
// as a duplicate key or [sql.ErrNoRows]. Tables without transactions, such as MyISAM's, are beyond its sight.
func SafeToRetry(err error) bool {
	if err == nil || mayBeCommitted(err) {
		return false
	}
	refusal := refusalIn(err)
	if dialect.Means(refusal, dialect.Deadlock|dialect.Transient|dialect.Full|dialect.ReadOnlyServer|dialect.Sick) {
		return true
	}
	for _, kind := range []error{ErrAcquireTimeout, ErrUnavailable, ErrNoReplica, ErrTxAborted} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return errors.Is(err, ErrConnLost) && !dialect.Means(refusal, dialect.Unread)
}

func mayBeCommitted(err error) bool {
	return errors.Is(err, ErrOutcomeUnknown) || repeat.IsPartial(err)
}

// isDeadlock also takes a rollback that the server reported only as a warning for one.
func isDeadlock(err error) bool {
	return err != nil && !mayBeCommitted(err) && (dialect.Means(refusalIn(err), dialect.Deadlock) || errors.Is(err, txstate.ErrRolledBack))
}

// refusalIn returns the server's error that err wraps, or nil.
func refusalIn(err error) error {
	var refusal *mysql.MySQLError
	if errors.As(err, &refusal) {
		return refusal
	}
	return nil
}
