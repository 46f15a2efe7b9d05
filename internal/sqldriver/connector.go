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

	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/vars"
)

// A Connector is one *sql.DB's way into a pool.
type Connector struct {
	driver    driver.Driver
	target    *route.Target    // for a handle on one schema
	directory *route.Directory // for a routed handle
	done      func()

	closed atomic.Bool
	users  atomic.Int64 // virtual connections, and one until Close
	// orphans are the lost set-ups of virtual connections that were closed before
	// they could tell anyone.
	orphans orphans
	wrapper wrapperCheck
}

// Fixed returns the connector of a handle on one schema. done, if not nil, runs
// once the handle is closed and its last call has ended.
func Fixed(d driver.Driver, target *route.Target, done func()) *Connector {
	c := &Connector{driver: d, target: target, done: done}
	c.users.Store(1)
	return c
}

// Routed returns the connector of a handle that is routed by each call's context.
func Routed(d driver.Driver, directory *route.Directory) *Connector {
	c := Fixed(d, nil, nil)
	c.directory = directory
	return c
}

// Connect opens a virtual connection.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	for n := c.users.Load(); n > 0; n = c.users.Load() {
		if !c.users.CompareAndSwap(n, n+1) {
			continue
		}
		v := &conn{connector: c, target: c.target, vars: vars.From(ctx), contextUnseen: openedForWaiter(ctx)}
		if c.directory != nil {
			v.target = c.directory.Routed()
		}
		return v, nil
	}
	return nil, outcome.ErrClosed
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
