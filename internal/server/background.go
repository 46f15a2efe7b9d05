package server

import (
	"context"
	"sync/atomic"

	"github.com/caelus/caelus/internal/pool"
)

type backgroundKey struct{}

// A turn covers the calls of one callback, for as long as that runs.
type turn struct{ running atomic.Bool }

var (
	// noTurn marks background work whose every call needs a turn of its own.
	noTurn turn
	// anyBackground spares the borrowers of a program that has no such work a search of their contexts.
	anyBackground atomic.Bool
)

// WithBackground returns a context whose calls give way to others.
func WithBackground(ctx context.Context) context.Context {
	if classOf(ctx) != pool.Foreground {
		return ctx
	}
	return withTurn(ctx, &noTurn)
}

func withTurn(ctx context.Context, t *turn) context.Context {
	if !anyBackground.Load() {
		anyBackground.Store(true)
	}
	return context.WithValue(ctx, backgroundKey{}, t)
}

func classOf(ctx context.Context) pool.Class {
	if !anyBackground.Load() {
		return pool.Foreground
	}
	return classIn(ctx)
}

func classIn(ctx context.Context) pool.Class {
	t, _ := ctx.Value(backgroundKey{}).(*turn)
	switch {
	case t == nil:
		return pool.Foreground
	case t.running.Load():
		return pool.InTurn
	}
	return pool.Background
}

// InTurn reports whether ctx is that of a callback that RunInTurn is running.
func InTurn(ctx context.Context) bool { return classOf(ctx) == pool.InTurn }

// RunInTurn runs a callback as one piece of background work, however many calls it
// makes. With wait it first waits for a turn; without, it only counts as having one.
func (s *Server) RunInTurn(ctx context.Context, wait bool, callback func(context.Context) error) (err error) {
	var done func()
	if wait {
		done, err = s.pool.TakeTurn(ctx)
	} else {
		done = s.pool.SeizeTurn()
	}
	if err != nil {
		return err
	}
	defer done()
	t := new(turn)
	t.running.Store(true)
	defer t.running.Store(false)
	return callback(withTurn(ctx, t))
}
