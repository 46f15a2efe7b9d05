package faults

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/test/harness"
)

// Each case gets as far as it can while the host answers, and returns the call that meets the silence.
var silentPhases = map[string]func(ctx context.Context, s *scene, a api) (call func() error){
	"dialling": func(ctx context.Context, _ *scene, a api) func() error {
		return func() error { return a.exec(ctx, bump, 1) }
	},
	"preparing": func(ctx context.Context, s *scene, a api) func() error {
		s.wantHealthy()
		return func() error { return a.exec(ctx, bump, 1) }
	},
	"executing": func(ctx context.Context, s *scene, a api) func() error {
		harness.Check(s.t, a.exec(ctx, bump, 1))
		return func() error { return a.exec(ctx, bump, 1) }
	},
	"executing in a transaction, and rolling back": func(ctx context.Context, s *scene, a api) func() error {
		tx := a.mustBump(ctx, s.t, 1)
		return func() error { return errors.Join(tx.exec(ctx, bump, 2), tx.rollback()) }
	},
	"reading rows": func(ctx context.Context, s *scene, a api) func() error {
		r := harness.Must(a.query(ctx, endless))(s.t)
		return func() error { return readRest(r) }
	},
	"closing rows": func(ctx context.Context, s *scene, a api) func() error {
		r := harness.Must(a.query(ctx, endless))(s.t)
		return func() error { return errors.Join(r.Close(), r.Err()) }
	},
	"committing": func(ctx context.Context, s *scene, a api) func() error {
		return a.mustBump(ctx, s.t, 1).commit
	},
	"about to commit": func(ctx context.Context, s *scene, a api) func() error {
		tx := a.mustBump(ctx, s.t, 1)
		return func() error { <-ctx.Done(); return tx.commit() }
	},
	"pinging": func(ctx context.Context, s *scene, _ api) func() error {
		s.wantHealthy()
		return func() error { return s.db.PingContext(ctx) }
	},
}

// cancelInSilence gives the call a moment to get stuck, but any phase must keep the bound.
func cancelInSilence(s *scene, call func() error, cancel func()) error {
	s.Relay.Stall()
	result := start(s.t, call)
	time.Sleep(50 * time.Millisecond)
	began := time.Now()
	cancel()
	err := result()
	miss := within(s.t, time.Second, began)
	if !errors.Is(err, sql.ErrTxDone) {
		wantCause(s.t, err, context.Canceled)
	}
	s.Relay.Resume()
	s.wantHealthy()
	return miss
}

func TestACancelledCallReturnsWithinASecondOnASilentHost(t *testing.T) {
	t.Parallel()
	for phase, prepare := range silentPhases {
		for name, on := range map[string]func(*scene) api{"handle": handle, "native": native} {
			t.Run(phase+", "+name, func(t *testing.T) {
				t.Parallel()
				bestOf(t, func() error {
					s := newScene(t, caelus.Settings{}, "timeout=5s")
					ctx, cancel := s.cancellable()
					return cancelInSilence(s, prepare(ctx, s, on(s)), cancel)
				})
			})
		}
	}
}

func TestASilentHostIsLeftAfterHeartbeatsToo(t *testing.T) {
	t.Parallel()
	bestOf(t, func() error {
		s := newScene(t, caelus.Settings{Keepalive: 20 * time.Millisecond})
		s.wantHealthy()
		s.await("two heartbeats", func() bool { return s.sent(pings) >= 2 })
		conn := harness.Must(s.shard.Acquire(s.ctx))(t)
		ctx, cancel := s.cancellable()
		return cancelInSilence(s, func() error {
			defer conn.Release()
			return errorOf(conn.Exec(ctx, "DO 1"))
		}, cancel)
	})
}

func TestARollbackOnASilentHostEndsWithTheDialTimeout(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{}, "timeout=2s")
	s.await("a dial succeeds in time", func() bool { return s.db.PingContext(s.ctx) == nil })
	tx := handle(s).mustBump(s.ctx, t, 1)
	s.strike(runs("ROLLBACK"), testdb.HoldReply)
	wantRefused(t, start(t, tx.rollback)(), caelus.ErrConnLost)
	s.wantValue(1, 0)
	s.wantSent("KILL", 0)
}
