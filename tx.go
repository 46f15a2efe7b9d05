package caelus

import (
	"context"
	"database/sql"

	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/txstate"
)

// A Tx is a transaction, which must end with [Tx.Commit] or [Tx.Rollback]. After
// that, every call returns [sql.ErrTxDone]. It serves one goroutine at a time.
//
// Unlike a *sql.Tx, it is not rolled back when the context of its Begin ends.
type Tx struct {
	conn  Conn
	owned lease.Lease // released at the end, if the transaction borrowed it
	done  bool
}

func txOptions(opts *sql.TxOptions) (txstate.Options, error) {
	if opts == nil {
		return txstate.Options{}, nil
	}
	return txstate.NewOptions(opts.Isolation, opts.ReadOnly)
}

// Exec runs a statement in the transaction.
func (t *Tx) Exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if t.done {
		return nil, sql.ErrTxDone
	}
	return t.conn.Exec(ctx, query, args...)
}

// Query runs a query in the transaction.
func (t *Tx) Query(ctx context.Context, query string, args ...any) (*Rows, error) {
	if t.done {
		return nil, sql.ErrTxDone
	}
	return t.conn.Query(ctx, query, args...)
}

// QueryRow runs a query for one row in the transaction.
func (t *Tx) QueryRow(ctx context.Context, query string, args ...any) Row {
	return firstRow(t.Query(ctx, query, args...))
}

// Commit ends the transaction. After an error nothing is committed, unless the
// error matches [ErrOutcomeUnknown].
func (t *Tx) Commit(ctx context.Context) error {
	if t.done {
		return sql.ErrTxDone
	}
	t.done = true
	defer t.owned.Release()
	return t.conn.lease.Commit(ctx)
}

// Rollback ends the transaction, also if the context has ended; the DSN's timeout
// bounds it. It is safe to defer.
func (t *Tx) Rollback(context.Context) error {
	if t.done {
		return sql.ErrTxDone
	}
	t.done = true
	defer t.owned.Release()
	return t.conn.lease.Rollback()
}
