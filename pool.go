package caelus

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/ping"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/sqldriver"
)

// A Pool holds the connections to a whole fleet. It is safe for concurrent use.
type Pool struct{ routes route.Directory }

// Open validates cfg and returns its pool. Like sql.Open, it does not wait for
// the servers; [Pool.Ping] checks them. Only under schema_role does it connect, and
// fail if a server that answers cannot enforce that.
func Open(ctx context.Context, cfg Config) (*Pool, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	plan, err := config.Resolve(cfg.internal())
	if err != nil {
		return nil, err
	}
	p := new(Pool)
	p.routes.Open(plan)
	if err := ping.CheckRoles(ctx, &p.routes); err != nil {
		_ = p.Close() // it returns nil
		return nil, err
	}
	return p, nil
}

// idleVirtualConns is how many virtual connections a handle keeps. They hold no
// real one; keeping them only saves database/sql some allocations.
const idleVirtualConns = 256

func openDB(connector *sqldriver.Connector) *sql.DB {
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(idleVirtualConns)
	return db
}

// OpenDB returns a new handle whose calls are routed by their contexts. A call
// with no route fails, but for Ping and Prepare. A *sql.Tx takes its route at
// BeginTx, and a *sql.Conn from its first call.
//
// The caller owns the handle. Closing it does not close the pool.
func (p *Pool) OpenDB() *sql.DB {
	return openDB(sqldriver.Routed(sqlDriver{}, &p.routes))
}

// Connector returns what is under [Pool.OpenDB], for wrappers such as otelsql. Any number
// of handles may share it. A wrapper must pass on the connection's IsValid and ResetSession.
func (p *Pool) Connector() driver.Connector {
	return sharedConnector{sqldriver.Routed(sqlDriver{}, &p.routes)}
}

// sharedConnector hides Close, which database/sql would call for the first handle to close.
type sharedConnector struct{ driver.Connector }

// Ping checks every host's primary, in parallel. The error names each one that failed.
func (p *Pool) Ping(ctx context.Context) error { return ping.All(ctx, &p.routes) }

// Shutdown refuses new work and waits for the borrowers to finish. If ctx ends
// first, it stops them as Close does and returns the context's error.
func (p *Pool) Shutdown(ctx context.Context) error { return p.routes.Shutdown(ctx) }

// Close stops the statements in progress and closes every connection, which rolls
// back open transactions. It is safe to call more than once, and returns nil.
func (p *Pool) Close() error {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_ = p.Shutdown(now) // its only error says that there were borrowers to stop
	return nil
}
