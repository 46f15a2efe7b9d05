package sqldriver

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/ping"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/transport"
	"github.com/caelus/caelus/internal/vars"
)

// A conn is a virtual connection. database/sql serialises the calls to it.
//
// It never returns driver.ErrBadConn. A lease replaces a dead connection itself
// while that is safe, and database/sql's retry would not know when it is not.
type conn struct {
	connector *Connector
	target    *route.Target
	lease     lease.Lease
	tx        *tx // the last one
	lost      lostSetUps
	parked    []*parked
	vars      *vars.Set // those of the context for which database/sql handed it out
	turn      uint64    // how often database/sql has taken it back
	closed    bool

	contextUnseen bool // that context is not known
}

var (
	_ driver.ConnBeginTx        = (*conn)(nil)
	_ driver.ConnPrepareContext = (*conn)(nil)
	_ driver.ExecerContext      = (*conn)(nil)
	_ driver.QueryerContext     = (*conn)(nil)
	_ driver.NamedValueChecker  = (*conn)(nil)
	_ driver.Pinger             = (*conn)(nil)
	_ driver.SessionResetter    = (*conn)(nil)
	_ driver.Validator          = (*conn)(nil)
)

// hold makes sure that there is a lease, and that it is the one this call means.
func (c *conn) hold(ctx context.Context, intent borrow.Intent) (err error) {
	if err := c.target.Follow(ctx); err != nil {
		return err
	}
	if c.lease.IsZero() && len(c.parked) > 0 {
		if err := c.unpark(ctx); err != nil {
			return err
		}
	}
	if c.lease.IsZero() {
		if c.lease, err = lease.TakeWith(ctx, c.target, intent, cmp.Or(vars.From(ctx), c.vars)); err == nil {
			c.connector.wrapper.lent(c.lease)
		}
		return err
	}
	if loan, ok := c.lease.Loan(); ok && loan.Server().IsReplica() && fleet.RoleFrom(ctx) == fleet.Primary {
		return fmt.Errorf("%w: it asks for the primary of schema %q, but began on a replica", route.ErrRouteConflict, placeOf(loan).schema)
	}
	return nil
}

// holdForWork is hold for a call that could depend on an earlier call's set-up.
func (c *conn) holdForWork(ctx context.Context, intent borrow.Intent) error {
	if err := c.checkVariablesKnown(ctx); err != nil {
		return err
	}
	first := c.lease.IsZero()
	if err := c.hold(ctx, intent); err != nil || len(c.lost) == 0 && !c.connector.orphans.any.Load() {
		return err
	}
	loan, ok := c.lease.Loan()
	if !ok {
		return nil
	}
	if err := c.lost.take(placeOf(loan)); err != nil || !first {
		return err
	}
	return c.connector.orphans.take(placeOf(loan))
}

func (c *conn) exec(ctx context.Context, st *borrow.Statement) (driver.Result, error) {
	if err := c.holdForWork(ctx, st.Intent()); err != nil {
		return nil, err
	}
	returned := false
	defer c.releaseUnless(&returned)
	result, err := c.lease.Exec(ctx, st)
	returned = true
	return result, err
}

func (c *conn) query(ctx context.Context, st *borrow.Statement) (driver.Rows, error) {
	if err := c.holdForWork(ctx, st.Intent()); err != nil {
		return nil, err
	}
	returned := false
	defer c.releaseUnless(&returned)
	rows, err := c.lease.Query(ctx, st)
	returned = true
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// releaseUnless covers a panic in an argument's Value method or in a LOAD DATA
// reader, after which database/sql may never give this virtual connection back.
func (c *conn) releaseUnless(returned *bool) {
	if *returned {
		return
	}
	loan, ok := c.lease.Loan()
	if !ok {
		return
	}
	switch {
	case loan.Session().Torn():
		c.lease.Abandon()
	case loan.Session().Untouched():
		c.lease.Release()
		c.lease = lease.Lease{}
	}
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, &borrow.Statement{SQL: query, Named: args})
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, &borrow.Statement{SQL: query, Named: args})
}

// Exec and Query are for Conn.Raw, through which the driver's README reads
// AllRowsAffected.
func (c *conn) Exec(query string, args []driver.Value) (driver.Result, error) {
	return c.ExecContext(context.Background(), query, transport.Numbered(args))
}

func (c *conn) Query(query string, args []driver.Value) (driver.Rows, error) {
	return c.QueryContext(context.Background(), query, transport.Numbered(args))
}

// CheckNamedValue accepts everything: the driver's checker belongs to a real
// connection, and is applied once there is one.
func (c *conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func (c *conn) Ping(ctx context.Context) error {
	if c.target.IsRouted() && c.target.Route() == nil && route.From(ctx) == nil {
		return ping.Any(ctx, c.target.Directory())
	}
	if err := c.hold(ctx, borrow.PingIntent()); err != nil {
		return err
	}
	return c.lease.Ping(ctx)
}

// IsValid is called whenever database/sql takes a connection back, so this is
// where the lease ends.
func (c *conn) IsValid() bool {
	c.connector.wrapper.passesIsValid()
	c.release()
	return true
}

func (c *conn) release() {
	c.turn++
	c.vars = nil
	if loan, ok := c.lease.Loan(); ok && !c.park(loan) {
		at := placeOf(loan)
		if err := c.lease.End(session.ReleaseStrictly); err != nil {
			c.lost.add(at, err)
		}
	}
	c.lease = lease.Lease{}
	if c.tx != nil {
		c.tx.ctx = nil
	}
	c.target.Forget()
}

// ResetSession is called before database/sql hands the connection out again. Without
// it, database/sql would close a *sql.Conn whose transaction was cancelled.
func (c *conn) ResetSession(ctx context.Context) error {
	if loan, ok := c.lease.Loan(); ok { // IsValid should have ended it
		c.connector.wrapper.warn(loan.Server())
	}
	if !c.lease.IsZero() || c.target.IsRouted() && c.target.Route() != nil {
		c.release()
	}
	c.vars, c.contextUnseen = vars.From(ctx), false
	return nil
}

func (c *conn) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	// database/sql skips IsValid only when Conn.Raw has called the connection bad.
	_ = c.lease.End(session.Discard)
	c.lease = lease.Lease{}
	for _, p := range c.parked {
		l, lostSetUp := p.take()
		l.Release()
		if lostSetUp != nil {
			c.lost.add(p.at, lostSetUp)
		}
	}
	c.connector.orphans.adopt(c.lost)
	c.connector.leave()
	return nil
}
