package chaos

import (
	"context"
	"database/sql"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

// An entrance is a pool, with every way into it.
type entrance struct {
	pool   *caelus.Pool
	db     *sql.DB
	kept   map[string]*sql.Stmt
	shards []*caelus.Shard
}

func openEntrance(t *testing.T, cfg caelus.Config, keep ...string) *entrance {
	e := &entrance{kept: map[string]*sql.Stmt{}}
	e.pool, e.db = harness.Pool(t, cfg)
	for _, query := range keep {
		e.kept[query] = harness.Must(e.db.Prepare(query))(t) // closes with the handle
	}
	for i := range cfg.Shards {
		e.shards = append(e.shards, harness.Must(e.pool.Shard(i))(t))
	}
	return e
}

// An api is one of the ways into the pool.
type api interface {
	exec(ctx context.Context, query string, args ...any) error
	query(ctx context.Context, query string, args ...any) (rows, error)
	begin(context.Context) (transaction, error)
	run(context.Context, *caelus.Batch) error
}

// A way is an api, by name.
type way struct {
	name string
	api  func(e *entrance, shard int) api
}

var ways = []way{{"routed handle", routed}, {"kept statements", kept}, {"native", native}}

type rows interface {
	Next() bool
	Scan(...any) error
	Err() error
	Close() error
}

type transaction struct {
	exec     func(ctx context.Context, query string, args ...any) error
	commit   func() error
	rollback func()
}

func errorOf(_ sql.Result, err error) error { return err }

// A handle is the routed *sql.DB. It runs a statement as a *sql.Stmt if it keeps one.
type handle struct {
	db   *sql.DB
	kept map[string]*sql.Stmt
}

func routed(e *entrance, _ int) api { return handle{db: e.db} }
func kept(e *entrance, _ int) api   { return handle{e.db, e.kept} }

func (h handle) exec(ctx context.Context, query string, args ...any) error {
	if stmt := h.kept[query]; stmt != nil {
		return errorOf(stmt.ExecContext(ctx, args...))
	}
	return errorOf(h.db.ExecContext(ctx, query, args...))
}

func (h handle) query(ctx context.Context, query string, args ...any) (rows, error) {
	return h.db.QueryContext(ctx, query, args...)
}

func (h handle) begin(ctx context.Context) (transaction, error) {
	tx, err := h.db.BeginTx(ctx, nil)
	if err != nil {
		return transaction{}, err
	}
	exec := func(callCtx context.Context, query string, args ...any) error {
		stmt := h.kept[query]
		if stmt == nil {
			return errorOf(tx.ExecContext(callCtx, query, args...))
		}
		_, err := tx.StmtContext(callCtx, stmt).ExecContext(callCtx, args...)
		// database/sql closes a cancelled transaction's statements, and has no sentinel for that.
		if err != nil && ctx.Err() != nil && err.Error() == "sql: statement is closed" {
			return sql.ErrTxDone
		}
		return err
	}
	return transaction{exec, tx.Commit, func() { _ = tx.Rollback() }}, nil
}

func (h handle) run(ctx context.Context, b *caelus.Batch) error { return b.Run(ctx, h.db) }

type nativeShard struct{ shard *caelus.Shard }

func native(e *entrance, shard int) api { return nativeShard{e.shards[shard]} }

func (n nativeShard) exec(ctx context.Context, query string, args ...any) error {
	return errorOf(n.shard.Exec(ctx, query, args...))
}

func (n nativeShard) query(ctx context.Context, query string, args ...any) (rows, error) {
	return n.shard.Query(ctx, query, args...)
}

func (n nativeShard) run(ctx context.Context, b *caelus.Batch) error { return b.Run(ctx, n.shard) }

func (n nativeShard) begin(ctx context.Context) (transaction, error) {
	tx, err := n.shard.Begin(ctx)
	return transaction{
		exec: func(ctx context.Context, query string, args ...any) error {
			return errorOf(tx.Exec(ctx, query, args...))
		},
		commit:   func() error { return tx.Commit(ctx) },
		rollback: func() { _ = tx.Rollback(ctx) },
	}, err
}
