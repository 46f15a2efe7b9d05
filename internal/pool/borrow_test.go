package pool

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func text(schema uint32) Preference { return Preference{Schema: schema, First: Text} }

func TestAnIdleConnectionIsSwitchedBeforeAnotherIsDialled(t *testing.T) {
	inBubble(t, limits(8), func(t *testing.T, r *rig) {
		for schema := range uint32(20) {
			l := r.take(text(schema + 1))
			l.SetState(State{Schema: schema + 1, CommitMode: 0})
			l.release()
		}
		if s := r.Stats(); s.Dials != 1 || s.Leases != 20 || s.Waits.Count != 1 {
			t.Errorf("got %+v; want 20 leases of one connection", s)
		}
	})
}

func TestTheCheapestIdleConnectionIsTaken(t *testing.T) {
	inBubble(t, limits(4), func(t *testing.T, r *rig) {
		all := r.takeMany(4)
		all[0].SetState(State{Schema: 1, CommitMode: 1})
		all[1].SetState(State{Schema: 2, CommitMode: 1})
		all[2].SetState(State{Schema: 2, CommitMode: 2})
		all[3].SetState(State{Schema: 3, CommitMode: 1})
		all[3].SetStatement(77, true)
		releaseAll(all)
		for i, want := range []Preference{
			{Schema: 1, CommitMode: 2, First: Prepared, Statement: 77},
			{Schema: 2, CommitMode: 1, First: Prepared, Statement: 5},
			{Schema: 2, CommitMode: 2, First: Unknown},
			{Schema: 3},
		} {
			l := r.take(want)
			if l.Slot != all[i].Slot {
				t.Errorf("%+v got connection %d; want %d", want, l.Value.id, all[i].Value.id)
			}
			l.release()
		}
	})
}

func TestAVoidTicketDoesNothing(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		first := r.take(Preference{})
		first.release()
		second := r.take(Preference{})
		r.Release(first.Slot, first.ticket)
		r.Retire(first.Slot, first.ticket, Broken)
		if c, _ := r.TryAcquire(Preference{}); c != nil || first.LentAs(first.ticket) || !second.LentAs(second.ticket) {
			t.Error("an old ticket ended the next borrower's lease")
		}
		second.release()
	})
}

func TestBorrowingAnIdleConnectionTakesNoLockAndAllocatesNothing(t *testing.T) {
	inBubble(t, limits(2), func(t *testing.T, r *rig) {
		r.take(Preference{}).release()
		synctest.Wait()
		r.mu.Lock() // any use of the mutex now deadlocks the test
		defer r.mu.Unlock()
		if n := testing.AllocsPerRun(1000, func() { r.Release(r.TryAcquire(text(1))) }); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestEqualWaitersAreServedInOrderAndBeforeNewcomers(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		held, proceed := r.take(Preference{}), make(chan struct{})
		var order []int
		for i := range 5 {
			r.enqueue(Preference{}, func(lease) { <-proceed; order = append(order, i) })
		}
		held.release()
		if c, _ := r.TryAcquire(Preference{}); c != nil {
			t.Error("a newcomer took the connection from the waiters")
		}
		close(proceed)
		if synctest.Wait(); !slices.Equal(order, []int{0, 1, 2, 3, 4}) {
			t.Errorf("served in the order %v", order)
		}
	})
}

func TestABetterMatchOvertakesABoundedNumberOfTimes(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		held := r.take(Preference{})
		held.SetState(State{Schema: 1, CommitMode: 0})
		matches, before := 0, -1
		r.enqueue(text(2), func(lease) { before = matches })
		for range 3 * maxOvertakes {
			r.enqueue(text(1), func(lease) { matches++ })
		}
		held.release()
		if synctest.Wait(); before != maxOvertakes {
			t.Errorf("%d better matches went first; want %d", before, maxOvertakes)
		}
	})
}

func TestAWaitEndsAtTheTimeoutOrASoonerDeadline(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		defer r.take(Preference{}).release()
		r.wantFailure(t.Context(), ErrTimeout, 10*time.Second)
		for _, d := range []time.Duration{time.Second, time.Minute} {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			if d == time.Second {
				r.wantFailure(ctx, context.DeadlineExceeded, d)
			} else {
				r.wantFailure(ctx, ErrTimeout, 10*time.Second)
			}
			cancel()
		}
		if s := r.Stats(); s.Timeouts != 3 || s.Waiting != 0 || s.Waits.Sum != 21*time.Second {
			t.Errorf("got %+v", s)
		}
	})
}

// The window is too narrow to hit by chance, so this takes Release's steps itself.
func TestAWaiterThatJoinsInTheMiddleOfAReleaseIsServed(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		held, served := r.take(Preference{}), false
		r.enqueue(Preference{}, func(lease) { served = true })
		held.Value.holders.Add(-1)
		if !held.move(word(held.ticket), word(held.ticket).next(idle)) {
			r.releaseLocked(held.Slot, held.ticket)
		} else if r.idleMatters() {
			r.afterIdling()
		}
		if synctest.Wait(); !served {
			t.Error("the waiter sleeps beside an idle connection")
		}
	})
}

func TestAWaiterThatJoinsJustAfterAReleaseIsServed(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		r.take(Preference{}).release()
		start := time.Now()
		c, ticket, err := r.Wait(t.Context(), Request{})
		if err != nil || time.Since(start) != 0 {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}
		r.Release(c, ticket)
	})
}

// Time passes in a bubble only while every goroutine sleeps, so a lost wake-up
// shows as a moved clock.
func TestNoWakeUpIsLostWhenAReleaseMeetsANewWaiter(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		start := time.Now()
		for range 20_000 {
			held := r.take(Preference{})
			var both sync.WaitGroup
			both.Go(held.release)
			r.take(Preference{}).release()
			both.Wait()
		}
		if time.Since(start) != 0 {
			t.Error("a waiter slept beside an idle connection")
		}
	})
}

func TestAConnectionHandedToAWaiterThatGaveUpIsNotLost(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		for range 10_000 {
			held := r.take(Preference{})
			ctx, cancel := context.WithCancel(t.Context())
			var all sync.WaitGroup
			all.Go(func() {
				if l, err := r.acquire(ctx, Preference{}); err == nil {
					l.release()
				}
			})
			synctest.Wait()
			all.Go(cancel)
			held.release()
			all.Wait()
		}
		if s := r.Stats(); s.Dials != 1 || s.Borrowed != 0 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestASchemalessBorrowerNeverGetsAConnectionWithASchema(t *testing.T) {
	for name, busy := range map[string]bool{"idle": false, "borrowed": true} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, limits(1), func(t *testing.T, r *rig) {
				used := r.take(Preference{})
				if used.SetState(State{Schema: 1, CommitMode: 0}); !busy {
					used.release()
				}
				var got *fake
				r.enqueue(text(0), func(l lease) { got = l.Value })
				if busy {
					r.enqueue(text(1), func(lease) {})
					used.release()
				}
				if synctest.Wait(); got == nil || got == used.Value || r.mostLive.Load() > 1 {
					t.Errorf("got %+v, with %d open at once", got, r.mostLive.Load())
				}
				r.wantRetired(HasSchema, 1)
			})
		})
	}
}

func TestDrainFailsWaitersAndWaitsForBorrowers(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		held := r.take(Preference{})
		go r.wantFailure(t.Context(), ErrClosed, time.Second)
		time.Sleep(time.Second)
		drained := r.Drain()
		r.wantFailure(t.Context(), ErrClosed, 0)
		select {
		case <-drained:
			t.Error("it drained while a connection was borrowed")
		case <-time.After(time.Hour):
		}
		held.release()
		<-drained
	})
}

func TestAnAbandonedConnectionIsNeitherAwaitedNorClosedAgain(t *testing.T) {
	inBubble(t, limits(1), func(_ *testing.T, r *rig) {
		held := r.take(Preference{})
		drained := r.Drain()
		r.Abandon()
		<-drained
		held.Value.closed.Store(true)
		r.live.Add(-1)
		held.release()
		r.wantRetired(Closed, 1)
	})
}
