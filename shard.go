package caelus

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/sqldriver"
)

// A Shard is one schema of a pool, wherever it lives now. It ignores the route in
// a call's context, but honours [WithReplica]. It holds no connection, and is safe
// for concurrent use.
type Shard struct{ target *route.Target }

// Shard returns a shard by its number.
func (p *Pool) Shard(index int) (*Shard, error) { return p.newShard(route.ToShard(index)) }

// Schema returns a schema by its name. If only Config.Resolver could place it,
// that is asked when the Shard is used.
func (p *Pool) Schema(name string) (*Shard, error) { return p.newShard(route.ToSchema(name)) }

// Locate returns the shard or schema to which a context's route leads, such as
// the shard of a key.
func (p *Pool) Locate(ctx context.Context) (*Shard, error) {
	r := route.From(ctx)
	switch {
	case r == nil:
		return nil, route.ErrNoneInContext
	case r.Kind == route.BySchema:
		return p.newShard(*r)
	}
	index, err := p.routes.Table().ShardOf(r)
	if err != nil {
		return nil, err
	}
	return p.Shard(index)
}

func (p *Pool) newShard(r route.Route) (*Shard, error) {
	target, err := p.routes.Target(r)
	if err != nil {
		return nil, err
	}
	return &Shard{target}, nil
}

// Index returns the shard's number, or -1 if it was asked for by name.
func (s *Shard) Index() int { return indexOf(s.target.Route()) }

func indexOf(r *route.Route) int {
	if r.Kind == route.BySchema {
		return -1
	}
	return r.Shard
}

// Name returns the schema's name. It is empty for a shard that a reshard has removed.
func (s *Shard) Name() string { return s.target.Directory().Table().SchemaName(s.target.Route()) }

// OpenDB returns a new handle on this schema, whose calls need no route. The
// caller owns it. Closing it does not close the pool.
func (s *Shard) OpenDB() *sql.DB {
	return openDB(sqldriver.Fixed(sqlDriver{}, s.target, nil))
}

// Connector returns what is under [Shard.OpenDB], as [Pool.Connector] does.
func (s *Shard) Connector() driver.Connector {
	return sharedConnector{sqldriver.Fixed(sqlDriver{}, s.target, nil)}
}

// Acquire borrows a connection, which the caller must release. While one is idle,
// this takes no lock and allocates nothing.
func (s *Shard) Acquire(ctx context.Context) (Conn, error) {
	l, err := lease.TakeAny(ctx, s.target)
	return Conn{l}, err
}

// Exec runs a statement on any connection. One that only sets up a session, such
// as SET or BEGIN, is refused, since the session would end with the call.
func (s *Shard) Exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	st := borrow.Statement{SQL: query, Args: args, Alone: true}
	l, err := lease.Take(ctx, s.target, st.Intent())
	if err != nil {
		return nil, err
	}
	defer l.Release()
	return l.Exec(ctx, &st)
}

// ExecContext is [Shard.Exec] under database/sql's name, which makes a Shard an [Execer].
func (s *Shard) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return s.Exec(ctx, query, args...)
}

// Query runs a query on any connection, which the rows hold until they are closed.
func (s *Shard) Query(ctx context.Context, query string, args ...any) (rows *Rows, err error) {
	st := borrow.Statement{SQL: query, Args: args, Alone: true}
	l, err := lease.Take(ctx, s.target, st.Intent())
	if err != nil {
		return nil, err
	}
	defer func() { // deferred because an argument's Value method may panic
		if rows == nil {
			l.Release()
		}
	}()
	return queryRows(ctx, l, &st, l)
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
	l, err := lease.Take(ctx, s.target, borrow.TxIntent())
	if err == nil {
		err = l.Begin(ctx, options)
	}
	if err != nil {
		l.Release()
		return nil, err
	}
	return &Tx{conn: Conn{l}, owned: l}, nil
}
