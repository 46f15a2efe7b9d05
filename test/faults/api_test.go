package faults

import (
	"context"
	"database/sql"
	"testing"
)

// An api is one of the ways into the pool.
type api struct {
	exec  func(ctx context.Context, query string, args ...any) error
	query func(ctx context.Context, query string) (rows, error)
	begin func(context.Context) (transaction, error)
}

type rows interface {
	Next() bool
	Err() error
	Close() error
}

type transaction struct {
	exec             func(ctx context.Context, query string, args ...any) error
	commit, rollback func() error // with the context of begin
}

func errorOf[T any](_ T, err error) error { return err }

// eachAPI runs a test in parallel for each way in.
func eachAPI(t *testing.T, test func(t *testing.T, on func(*scene) api)) {
	t.Parallel()
	for name, on := range map[string]func(*scene) api{"handle": handle, "kept statement": kept, "native": native} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, on)
		})
	}
}

func handle(s *scene) api {
	return api{
		exec:  s.exec,
		query: func(ctx context.Context, query string) (rows, error) { return s.db.QueryContext(ctx, query) },
		begin: func(ctx context.Context) (transaction, error) {
			tx, err := s.db.BeginTx(ctx, nil)
			exec := func(ctx context.Context, query string, args ...any) error {
				return errorOf(tx.ExecContext(ctx, query, args...))
			}
			return transaction{exec, tx.Commit, tx.Rollback}, err
		},
	}
}

func kept(s *scene) api {
	prepare := func(query string) *sql.Stmt {
		stmt, err := s.db.Prepare(query) // it does no I/O, and closes with the handle
		if err != nil {
			panic(err)
		}
		return stmt
	}
	return api{
		exec: func(ctx context.Context, query string, args ...any) error {
			return errorOf(prepare(query).ExecContext(ctx, args...))
		},
		query: func(ctx context.Context, query string) (rows, error) { return prepare(query).QueryContext(ctx) },
		begin: func(ctx context.Context) (transaction, error) {
			tx, err := s.db.BeginTx(ctx, nil)
			exec := func(ctx context.Context, query string, args ...any) error {
				return errorOf(tx.StmtContext(ctx, prepare(query)).ExecContext(ctx, args...))
			}
			return transaction{exec, tx.Commit, tx.Rollback}, err
		},
	}
}

func native(s *scene) api {
	return api{
		exec: func(ctx context.Context, query string, args ...any) error {
			return errorOf(s.shard.Exec(ctx, query, args...))
		},
		query: func(ctx context.Context, query string) (rows, error) { return s.shard.Query(ctx, query) },
		begin: func(ctx context.Context) (transaction, error) {
			tx, err := s.shard.Begin(ctx)
			exec := func(ctx context.Context, query string, args ...any) error {
				return errorOf(tx.Exec(ctx, query, args...))
			}
			return transaction{exec, func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }}, err
		},
	}
}

// readAll reads a query to its end.
func (a api) readAll(ctx context.Context, query string) error {
	r, err := a.query(ctx, query)
	if err != nil {
		return err
	}
	return readRest(r)
}

func readRest(r rows) error {
	defer r.Close()
	for r.Next() {
	}
	return r.Err()
}

// transact runs one statement in a transaction of its own.
func (a api) transact(ctx context.Context, query string, args ...any) error {
	tx, err := a.begin(ctx)
	if err != nil {
		return err
	}
	if err := tx.exec(ctx, query, args...); err != nil {
		_ = tx.rollback()
		return err
	}
	return tx.commit()
}

// mustBump begins a transaction and writes one row in it.
func (a api) mustBump(ctx context.Context, t *testing.T, id int) transaction {
	t.Helper()
	tx, err := a.begin(ctx)
	if err == nil {
		err = tx.exec(ctx, bump, id)
	}
	if err != nil {
		t.Fatal(err)
	}
	return tx
}
