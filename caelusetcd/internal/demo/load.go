package demo

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A load is callers who repeat a call until they are stopped, or one fails.
type load struct {
	callers errgroup.Group
	stopped atomic.Bool
}

func (l *load) add(ctx context.Context, callers int, call func(context.Context) error) *load {
	for range callers {
		l.callers.Go(func() (err error) {
			for err == nil && !l.stopped.Load() {
				err = call(ctx)
			}
			return err
		})
	}
	return l
}

// stop lets the calls finish, and returns the first failure.
func (l *load) stop() error {
	l.stopped.Store(true)
	return l.callers.Wait()
}

// query is a call that keeps a connection for a while, and takes little of the processor.
func (m *member) query(ctx context.Context) error {
	_, err := m.busy.Exec(ctx, "DO SLEEP(0.05)")
	return err
}
