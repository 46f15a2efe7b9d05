package sqldriver

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/caelus/caelus/internal/server"
)

// ErrRouteConflict is exported and documented by the root package.
var ErrRouteConflict = errors.New("caelus: the call names another route than its transaction or connection")

// A conn is a virtual connection. database/sql serialises the calls to it.
//
// It never returns driver.ErrBadConn. A lease replaces a dead connection itself
// while that is safe, and database/sql's retry would not know when it is not.
type conn struct {
	connector *Connector
	router    Router // nil on a handle for one schema
	source    server.Source
	lease     server.Lease
	txContext context.Context
	lostSetUp error  // for the next call
	turn      uint64 // how often database/sql has taken it back
	closed    bool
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
func (c *conn) hold(ctx context.Context, need server.Need) (err error) {
	if c.router != nil {
		if err := c.router.Follow(ctx); err != nil {
			return err
		}
	}
	if !c.lease.Held() {
		c.lease, err = c.source.Borrow(ctx, need)
		return err
	}
	if c.lease.OnReplica() && server.RoleFrom(ctx) == server.Primary {
		return fmt.Errorf("%w: it asks for the primary of schema %q, but began on a replica", ErrRouteConflict, c.lease.Schema().Name)
	}
	return nil
}

// holdForWork is hold for a call that could depend on an earlier call's set-up.
func (c *conn) holdForWork(ctx context.Context, need server.Need) error {
	if err := c.lostSetUp; err != nil {
		c.lostSetUp = nil
		return err
	}
	if orphaned := &c.connector.orphaned; !c.lease.Held() && orphaned.Load() != nil {
		if err := orphaned.Swap(nil); err != nil {
			return *err
		}
	}
	return c.hold(ctx, need)
}

func (c *conn) exec(ctx context.Context, st *server.Statement) (driver.Result, error) {
	if err := c.holdForWork(ctx, st.Need()); err != nil {
		return nil, err
	}
	returned := false
	defer c.releaseUnless(&returned)
	result, err := c.lease.Exec(ctx, st)
	returned = true
	return result, err
}

func (c *conn) query(ctx context.Context, st *server.Statement) (driver.Rows, error) {
	if err := c.holdForWork(ctx, st.Need()); err != nil {
		return nil, err
	}
	returned := false
	defer c.releaseUnless(&returned)
	rows, err := c.lease.Query(ctx, st)
	if returned = true; err != nil {
		return nil, err
	}
	return rows, nil
}

// releaseUnless covers a panic in an argument's Value method, after which
// database/sql may never give this virtual connection back.
func (c *conn) releaseUnless(returned *bool) {
	if !*returned && c.lease.Untouched() {
		c.lease.Release()
		c.lease = server.Lease{}
	}
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, &server.Statement{SQL: query, Named: args})
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, &server.Statement{SQL: query, Named: args})
}

// Exec and Query are for Conn.Raw, through which the driver's README reads
// AllRowsAffected.
func (c *conn) Exec(query string, args []driver.Value) (driver.Result, error) {
	return c.ExecContext(context.Background(), query, numbered(args))
}

func (c *conn) Query(query string, args []driver.Value) (driver.Rows, error) {
	return c.QueryContext(context.Background(), query, numbered(args))
}

// CheckNamedValue accepts everything: the driver's checker belongs to a real
// connection, and is applied once there is one.
func (c *conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func (c *conn) Ping(ctx context.Context) error {
	if c.router != nil {
		if pinged, err := c.router.PingAny(ctx); pinged {
			return err
		}
	}
	if err := c.hold(ctx, server.NeedPing()); err != nil {
		return err
	}
	return c.lease.Ping(ctx)
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	options, err := server.NewTxOptions(sql.IsolationLevel(opts.Isolation), opts.ReadOnly)
	if err == nil {
		err = c.holdForWork(ctx, options.Need())
	}
	if err == nil {
		err = c.lease.Begin(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	c.txContext = ctx
	return (*tx)(c), nil
}

// A tx is its connection, seen as a driver.Tx.
type tx conn

func (t *tx) Commit() error   { return t.lease.Commit(t.txContext) }
func (t *tx) Rollback() error { return t.lease.Rollback() }

// IsValid is called whenever database/sql takes a connection back, so this is
// where the lease ends.
func (c *conn) IsValid() bool {
	c.turn++
	if c.lease.Held() {
		if err := c.lease.LostSetUp(); err != nil {
			c.lostSetUp = err
		}
		c.lease.Release()
		c.lease, c.txContext = server.Lease{}, nil
	}
	if c.router != nil {
		c.router.Forget()
	}
	return true
}

// ResetSession has nothing to do. Without it, database/sql would close a *sql.Conn
// whose transaction was cancelled.
func (c *conn) ResetSession(context.Context) error { return nil }

func (c *conn) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	// database/sql skips IsValid only when Conn.Raw has called the connection bad.
	c.lease.Discard()
	c.lease = server.Lease{}
	if c.lostSetUp != nil {
		err := c.lostSetUp
		c.connector.orphaned.Store(&err)
	}
	c.connector.leave()
	return nil
}
