package caelus

import (
	"context"
	"database/sql"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/lease"
)

// A Conn is a borrowed connection. It is a small value whose copies all stand for
// the same loan, and it serves one goroutine at a time.
//
// Session state lasts until [Conn.Release]. After that, every call fails with
// [ErrReleased], even once someone else has borrowed the same connection.
type Conn struct{ lease lease.Lease }

// Release gives the connection back, after closing its rows and rolling back its
// transaction. A second call does nothing.
func (c Conn) Release() { c.lease.Release() }

// Exec runs a statement.
func (c Conn) Exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return c.lease.Exec(ctx, &borrow.Statement{SQL: query, Args: args})
}

// ExecContext is [Conn.Exec] under database/sql's name, which makes a Conn an [Execer].
func (c Conn) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return c.Exec(ctx, query, args...)
}

// Query runs a query. The connection can run nothing else until the rows are closed.
func (c Conn) Query(ctx context.Context, query string, args ...any) (*Rows, error) {
	return queryRows(ctx, c.lease, &borrow.Statement{SQL: query, Args: args}, lease.Lease{})
}

// QueryRow runs a query for one row.
func (c Conn) QueryRow(ctx context.Context, query string, args ...any) Row {
	return firstRow(c.Query(ctx, query, args...))
}

// Begin starts a transaction on this connection.
func (c Conn) Begin(ctx context.Context) (*Tx, error) { return c.BeginTx(ctx, nil) }

// BeginTx is [Conn.Begin] with options, which may be nil.
func (c Conn) BeginTx(ctx context.Context, opts *sql.TxOptions) (*Tx, error) {
	options, err := txOptions(opts)
	if err == nil {
		err = c.lease.Begin(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	return &Tx{conn: c}, nil
}
