package caelus

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"

	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/sqldriver"
)

// A Shard is one schema of a pool, wherever it lives now. It ignores the route in
// a call's context, but honours [WithReplica]. It holds no connection, and is safe
// for concurrent use.
type Shard struct {
	at    atomic.Pointer[place] // where it was last found; nil if a resolver must be asked
	pool  *Pool
	route route
}

// Shard returns a shard by its number.
func (p *Pool) Shard(index int) (*Shard, error) {
	return p.newShard(route{Route: Route{Kind: ByShard, Shard: index}})
}

// Schema returns a schema by its name. If only Config.Resolver could place it,
// that is asked when the Shard is used.
func (p *Pool) Schema(name string) (*Shard, error) { return p.newShard(schemaRoute(name)) }

// Locate returns the shard or schema to which a context's route leads, such as
// the shard of a key.
func (p *Pool) Locate(ctx context.Context) (*Shard, error) {
	r := routeIn(ctx)
	switch {
	case r == nil:
		return nil, errNoRoute
	case r.Kind == BySchema:
		return p.newShard(*r)
	}
	index, err := p.table.Load().shardOf(&r.Route)
	if err != nil {
		return nil, err
	}
	return p.Shard(index)
}

func (p *Pool) newShard(r route) (*Shard, error) {
	if p.closed.Load() {
		return nil, fmt.Errorf("%w (%v)", ErrClosed, r.Route)
	}
	s := &Shard{pool: p, route: r}
	if t := p.table.Load(); !t.needsResolver(&s.route) {
		if _, err := s.locate(context.Background(), t); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// locate remembers the place, unless it is a resolver's answer, which may change at any time.
func (s *Shard) locate(ctx context.Context, t *table) (*place, error) {
	at, err := t.locate(ctx, &s.route)
	if err == nil && !t.needsResolver(&s.route) {
		s.at.Store(&at)
	}
	return &at, err
}

// A shardSource is a Shard as a lease sees it, which keeps Borrow out of the API.
type shardSource Shard

func (s *shardSource) Borrow(ctx context.Context, need server.Need) (_ server.Lease, err error) {
	at := s.at.Load()
	if t := s.pool.table.Load(); at == nil || at.table != t {
		if at, err = (*Shard)(s).locate(ctx, t); err != nil {
			return server.Lease{}, err
		}
	}
	return s.pool.borrow(ctx, s, &s.route, *at, need)
}

// Index returns the shard's number, or -1 if it was asked for by name.
func (s *Shard) Index() int {
	if s.route.Kind == BySchema {
		return -1
	}
	return s.route.Shard
}

// Name returns the schema's name. It is empty for a shard that a reshard has removed.
func (s *Shard) Name() string {
	if s.route.Kind == BySchema {
		return s.route.Schema
	}
	if schemas := s.pool.table.Load().schemas; s.route.Shard < len(schemas) {
		return schemas[s.route.Shard].Name
	}
	return ""
}

// OpenDB returns a new handle on this schema, whose calls need no route. The
// caller owns it. Closing it does not close the pool.
func (s *Shard) OpenDB() *sql.DB {
	return openDB(sqldriver.Fixed(sqlDriver{}, (*shardSource)(s), nil))
}

// Acquire borrows a connection, which the caller must release. While one is idle,
// this takes no lock and allocates nothing.
func (s *Shard) Acquire(ctx context.Context) (Conn, error) {
	// This is Borrow's usual outcome without its layers of calls, which cost as much
	// as the claim itself.
	if at := s.at.Load(); at != nil {
		if lease := at.host.TryAcquire(ctx, (*shardSource)(s), at.schema); lease.Held() {
			if s.pool.table.Load() == at.table {
				return Conn{lease}, nil
			}
			lease.Release()
		}
	}
	lease, err := (*shardSource)(s).Borrow(ctx, server.Need{})
	return Conn{lease}, err
}

// Exec runs a statement on any connection. One that only sets up a session, such
// as SET or BEGIN, is refused, since the session would end with the call.
func (s *Shard) Exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	st := server.Statement{SQL: query, Args: args, Alone: true}
	lease, err := (*shardSource)(s).Borrow(ctx, st.Need())
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	return lease.Exec(ctx, &st)
}

// Query runs a query on any connection, which the rows hold until they are closed.
func (s *Shard) Query(ctx context.Context, query string, args ...any) (rows *Rows, err error) {
	st := server.Statement{SQL: query, Args: args, Alone: true}
	lease, err := (*shardSource)(s).Borrow(ctx, st.Need())
	if err != nil {
		return nil, err
	}
	defer func() { // deferred because an argument's Value method may panic
		if rows == nil {
			lease.Release()
		}
	}()
	return queryRows(ctx, lease, &st, lease)
}

// QueryRow runs a query for one row. Its connection is held until [Row.Scan].
func (s *Shard) QueryRow(ctx context.Context, query string, args ...any) Row {
	return firstRow(s.Query(ctx, query, args...))
}

// Begin starts a transaction, which holds a connection until it ends.
func (s *Shard) Begin(ctx context.Context) (*Tx, error) { return s.BeginTx(ctx, nil) }

// BeginTx is [Shard.Begin] with options, which may be nil.
func (s *Shard) BeginTx(ctx context.Context, opts *sql.TxOptions) (*Tx, error) {
	options, err := txOptions(opts)
	if err != nil {
		return nil, err
	}
	lease, err := (*shardSource)(s).Borrow(ctx, options.Need())
	if err == nil {
		err = lease.Begin(ctx, options)
	}
	if err != nil {
		lease.Release()
		return nil, err
	}
	return &Tx{conn: Conn{lease}, owned: lease}, nil
}
