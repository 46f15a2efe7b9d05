package overload

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	h "github.com/caelus/caelus/test/harness"
)

// A first-come queue would spend nearly every lease here on a call that then expires.
// The test counts leases, so a slow machine changes nothing.
func TestUnderOverloadConnectionsGoToCallsThatFinish(t *testing.T) {
	t.Parallel()
	const slow, deadline, every = 50 * time.Millisecond, 500 * time.Millisecond, 5 * time.Millisecond // five times the capacity
	for name, c := range map[string]struct {
		query string
		trip  time.Duration
	}{"a slow statement": {"DO SLEEP(0.05)", 0}, "a slow link": {"DO 1", slow}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, 1, caelus.Settings{MaxConns: 2})
			h.Parallel(2, func(int) { h.Want(s.in(0), t, s.db, "0", "SELECT SLEEP(0.1)") })
			s.Relay.SetDelay(c.trip)
			before := s.stats()
			var calls sync.WaitGroup
			var succeeded, early atomic.Uint64
			for range 600 {
				calls.Go(func() {
					ctx, cancel := context.WithTimeout(s.in(0), deadline)
					defer cancel()
					switch err := s.exec(ctx, c.query); {
					case err == nil:
						succeeded.Add(1)
					case !errors.Is(err, context.DeadlineExceeded):
						t.Errorf("got %v", err)
					case ctx.Err() == nil:
						if early.Add(1); !errors.Is(err, caelus.ErrAcquireTimeout) || !strings.Contains(err.Error(), "overloaded") {
							t.Errorf("a call that failed early got %v", err)
						}
					}
				})
				time.Sleep(every)
			}
			calls.Wait()
			after := s.stats()
			if leases := after.Acquires - before.Acquires; succeeded.Load() < leases*3/4 {
				t.Errorf("%d of %d leases ended in success", succeeded.Load(), leases)
			}
			if early.Load() == 0 || after.Shed < early.Load() || after.Timeouts < after.Shed {
				t.Errorf("%d calls failed early, with %d shed and %d timeouts", early.Load(), after.Shed, after.Timeouts)
			}
		})
	}
}

func TestQuickTransactionsQueuedBehindSlowOnesAreNotShed(t *testing.T) {
	t.Parallel()
	s := newScene(t, 2, caelus.Settings{MaxConns: 4})
	const deadline = 2 * time.Second
	transact := func(shard int, query string) error {
		ctx := caelus.WithShard(h.Within(t, deadline), shard)
		tx, err := s.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, query)
		return errors.Join(err, tx.Commit())
	}
	h.Parallel(4, func(int) { h.Check(t, s.exec(s.in(0), "DO SLEEP(0.05)")) })
	h.Parallel(8, func(int) { _ = transact(0, "DO SLEEP(0.8)") })
	h.Parallel(8, func(int) { _ = transact(0, "DO SLEEP(0.8)") })
	var slow sync.WaitGroup
	defer slow.Wait()
	for range 4 {
		slow.Go(func() { _ = transact(1, "DO SLEEP(1.1)") })
	}
	s.awaitLoad(4, 0)
	var done atomic.Int32
	h.Parallel(50, func(int) {
		began := time.Now()
		err := transact(1, "DO 1")
		if err == nil {
			done.Add(1)
		} else if time.Since(began) < deadline { // a busy machine may not get through them all
			t.Error(err)
		}
	})
	if done.Load() == 0 {
		t.Error("none was served")
	}
}

func TestATimeoutNamesTransactionsThatWaitForASecondConnection(t *testing.T) {
	t.Parallel()
	const cause = "every holder is idle in a transaction"
	s := newScene(t, 2, caelus.Settings{MaxConns: 2})
	second := func() error { return s.exec(caelus.WithShard(h.Within(t, 100*time.Millisecond), 1), "DO 1") }
	first := h.Must(s.db.BeginTx(s.in(0), nil))(t)
	defer first.Rollback()
	h.Must(first.Exec("UPDATE t SET v = 1 WHERE id = 1"))(t)

	plain := h.Must(s.acquire(s.in(0)))(t)
	if err := second(); !errors.Is(err, caelus.ErrAcquireTimeout) || strings.Contains(err.Error(), cause) {
		t.Errorf("beside a holder in no transaction, got %v", err)
	}
	plain.Release()

	other := h.Must(s.db.BeginTx(s.in(0), nil))(t)
	defer other.Rollback()
	h.Must(other.Exec("UPDATE t SET v = 1 WHERE id = 2"))(t)
	if err := second(); !errors.Is(err, caelus.ErrAcquireTimeout) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v", err)
	}
}
