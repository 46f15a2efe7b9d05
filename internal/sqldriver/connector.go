// Package sqldriver puts leases under database/sql.
//
// What database/sql pools here is a virtual connection, which costs nothing to
// open. It borrows a real one at its first call and gives it back when
// database/sql is done with it, so an idle handle holds nothing.
package sqldriver

import (
	"context"
	"database/sql/driver"
	"sync/atomic"

	"github.com/caelus/caelus/internal/server"
)

// A Router finds one virtual connection's route in its calls' contexts, and
// lends connections for it.
type Router interface {
	server.Source
	// Follow takes the context's route if none was taken yet. It fails if there is
	// no route at all, or if the context names another.
	Follow(context.Context) error
	// Forget drops the route.
	Forget()
	// PingAny checks any host, and reports false without doing so if there is a route.
	PingAny(context.Context) (bool, error)
}

// A Connector is one *sql.DB's way into a pool.
type Connector struct {
	driver    driver.Driver
	source    server.Source // for a handle on one schema
	newRouter func() Router // for a routed handle
	done      func()

	closed atomic.Bool
	users  atomic.Int64 // virtual connections, and one until Close
	// orphaned is a strict_sessions error whose virtual connection was closed
	// before it could tell anyone. The handle's next call gets it.
	orphaned atomic.Pointer[error]
}

// Fixed returns the connector of a handle on one schema. done, if not nil, runs
// once the handle is closed and its last call has ended.
func Fixed(d driver.Driver, source server.Source, done func()) *Connector {
	c := &Connector{driver: d, source: source, done: done}
	c.users.Store(1)
	return c
}

// Routed returns the connector of a handle that is routed by each call's context.
func Routed(d driver.Driver, newRouter func() Router) *Connector {
	c := Fixed(d, nil, nil)
	c.newRouter = newRouter
	return c
}

// Connect opens a virtual connection.
func (c *Connector) Connect(context.Context) (driver.Conn, error) {
	for n := c.users.Load(); n > 0; n = c.users.Load() {
		if !c.users.CompareAndSwap(n, n+1) {
			continue
		}
		v := &conn{connector: c, source: c.source}
		if c.newRouter != nil {
			v.router = c.newRouter()
			v.source = v.router
		}
		return v, nil
	}
	return nil, server.ErrClosed
}

// Driver returns the driver that is registered with database/sql.
func (c *Connector) Driver() driver.Driver { return c.driver }

// Close lets calls and transactions in progress finish, as they do with the stock driver.
func (c *Connector) Close() error {
	if c.closed.CompareAndSwap(false, true) {
		c.leave()
	}
	return nil
}

func (c *Connector) leave() {
	if c.users.Add(-1) == 0 && c.done != nil {
		c.done()
	}
}
