// Package lease has the one retry loop. A lease is a borrower's hold on a route: it
// outlasts a connection that dies before anything of the borrower's has been sent.
//
// The native API and the database/sql adapter both work through a Lease.
package lease

import (
	"context"
	"database/sql/driver"

	"github.com/caelus/caelus/internal/batch"
	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/txstate"
	"github.com/caelus/caelus/internal/vars"
)

// A Lease is a small value whose copies all stand for the same lease. It serves one
// goroutine at a time. The zero Lease has ended.
type Lease struct {
	loan   server.Loan
	target *route.Target // for a replacement, which may have to come from another server
}

// Take borrows the connection on which the intent is cheapest.
func Take(ctx context.Context, target *route.Target, intent borrow.Intent) (Lease, error) {
	return TakeWith(ctx, target, intent, vars.From(ctx))
}

// TakeWith is Take for a lease with these variables.
func TakeWith(ctx context.Context, target *route.Target, intent borrow.Intent, set *vars.Set) (Lease, error) {
	if err := set.Err(); err != nil {
		return Lease{}, err
	}
	loan, err := target.Borrow(ctx, intent.With(set), 0)
	if err == nil && set != nil {
		loan.Session().Want(set)
	}
	return Lease{loan, target}, err
}

// TakeAny borrows any connection. While one is idle, it takes no lock and allocates nothing.
func TakeAny(ctx context.Context, target *route.Target) (Lease, error) {
	if vars.From(ctx) == nil {
		if loan := target.TryBorrow(ctx); !loan.IsZero() {
			return Lease{loan, target}, nil
		}
	}
	return Take(ctx, target, borrow.Intent{})
}

// run makes a statement's attempts.
func (l Lease) run(ctx context.Context, c *session.Call) error {
	return l.do(ctx, c.Intent(), c, func(s *session.Session) outcome.Outcome { return s.Run(ctx, c) })
}

// Exec runs a statement and discards any rows, or runs the batch for which the statement stands.
func (l Lease) Exec(ctx context.Context, st *borrow.Statement) (driver.Result, error) {
	if b := batch.From(ctx, st.SQL); b != nil {
		return driver.ResultNoRows, l.runBatch(ctx, b)
	}
	call := session.Call{Statement: *st}
	if err := l.run(ctx, &call); err != nil {
		return nil, err
	}
	return call.Result, nil
}

// Query runs a statement. The connection is busy until the rows are closed.
func (l Lease) Query(ctx context.Context, st *borrow.Statement) (*session.Rows, error) {
	call := session.Call{Statement: *st, WantsRows: true}
	err := l.run(ctx, &call)
	return call.Rows, err
}

// Prepare has the server check a statement, unless it is cached, and returns the
// number of its placeholders.
func (l Lease) Prepare(ctx context.Context, st *borrow.Statement) (int, error) {
	call := session.Call{Statement: *st}
	err := l.do(ctx, call.Intent(), &call, func(s *session.Session) outcome.Outcome { return s.Prepare(ctx, &call) })
	return call.Placeholders, err
}

// Ping checks that the server answers, and that the lease's schema exists.
func (l Lease) Ping(ctx context.Context) error {
	return l.do(ctx, borrow.Intent{}, new(session.Call), func(s *session.Session) outcome.Outcome { return s.Ping(ctx) })
}

// Begin opens a transaction. The server hears of it with its first statement.
func (l Lease) Begin(ctx context.Context, options txstate.Options) error {
	return l.do(ctx, borrow.TxIntent(), new(session.Call), func(s *session.Session) outcome.Outcome { return s.Begin(ctx, options) })
}

// Commit ends the transaction. Only an error that matches ErrOutcomeUnknown leaves
// it open whether the work was committed.
func (l Lease) Commit(ctx context.Context) error {
	loan, err := l.loan.Current()
	if err != nil {
		return err
	}
	return loan.Session().Commit(ctx).Err
}

// Rollback ends the transaction.
func (l Lease) Rollback() error {
	loan, err := l.loan.Current()
	if err != nil {
		return err
	}
	return loan.Session().Rollback()
}

// Release ends the lease, and with it any rows and transaction. A second call does nothing.
func (l Lease) Release() { _ = l.loan.Return(session.Release) }

// End is Release in any of its ways. See session.Verdict for the error.
func (l Lease) End(how session.EndMode) (lostSetUp error) { return l.loan.Return(how) }

// Abandon ends a lease whose borrower may never come back. If it does, its calls find the connection lost.
func (l Lease) Abandon() {
	if loan, ok := l.Loan(); ok {
		err := loan.Session().Explain(outcome.ErrConnLost, "a panic left it in the middle of a command")
		_ = loan.Return(session.Discard)
		loan.SucceededBy(server.Loan{}, err)
	}
}

// IsZero reports whether l is the zero Lease.
func (l Lease) IsZero() bool { return l.loan.IsZero() }

// Loan returns the connection that the lease has now, unless it has ended.
func (l Lease) Loan() (server.Loan, bool) {
	loan, err := l.loan.Current()
	return loan, err == nil
}
