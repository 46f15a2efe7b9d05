package pool

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestDialsRunAFewAtATimeUpToTheCap(t *testing.T) {
	inBubble(t, limits(10), func(t *testing.T, r *rig) {
		r.slowDials(100 * time.Millisecond)
		for range 50 {
			r.enqueue(Preference{}, func(lease) { time.Sleep(time.Second) })
		}
		time.Sleep(time.Minute)
		if r.mostDialing.Load() != maxDials || r.mostLive.Load() != 10 {
			t.Errorf("%d dials at once, and %d connections", r.mostDialing.Load(), r.mostLive.Load())
		}
	})
}

func TestADialOutlivesItsCaller(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		r.slowDials(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		r.wantFailure(ctx, context.DeadlineExceeded, time.Millisecond)
		time.Sleep(time.Second)
		r.wantOpen(1)
	})
}

func TestAConnectionCountsAgainstTheCapUntilItIsClosed(t *testing.T) {
	inBubble(t, limits(1), func(t *testing.T, r *rig) {
		r.set(func() { r.onClose = func() { time.Sleep(time.Second) } })
		start := time.Now()
		if r.take(Preference{}).retire(); time.Since(start) != 0 {
			t.Error("the caller waited for the close")
		}
		if r.take(Preference{}).release(); time.Since(start) != time.Second || r.mostLive.Load() != 1 {
			t.Errorf("a new one came after %v, with %d at once", time.Since(start), r.mostLive.Load())
		}
	})
}

func TestCallersFailFastDuringAnOutageAndRecoverSoonAfter(t *testing.T) {
	inBubble(t, limits(4), func(t *testing.T, r *rig) {
		r.failDials(errRefused)
		for range 1000 {
			r.wantFailure(t.Context(), errRefused, 0)
			time.Sleep(10 * time.Millisecond)
		}
		// Ten seconds, at one dial for each half to whole of the longest backoff.
		if s := r.Stats(); s.Dials < 20 || s.Dials > 50 || r.Health().DialErr == nil || !errors.Is(s.LastDialErr, errRefused) {
			t.Errorf("got %+v", s)
		}
		r.failDials(nil)
		time.Sleep(MaxBackoff)
		releaseAll(r.takeMany(4))
	})
}

func TestAHostThatHangsFailsFastOnceThatIsKnownAndIsFoundSoonAfterItReturns(t *testing.T) {
	l := limits(4)
	l.AcquireTimeout = time.Minute
	inBubble(t, l, func(t *testing.T, r *rig) {
		r.slowDials(time.Hour)
		r.wantFailure(t.Context(), context.DeadlineExceeded, 10*time.Second)
		var n tally
		start := time.Now()
		for range 5000 {
			r.run(call{}, &n)
			time.Sleep(10 * ms)
		}
		if waited := time.Since(start) - 5000*10*ms; n.failed != 5000 || waited > outageGrace {
			t.Errorf("%d calls failed, and waited %v in all", n.failed, waited)
		}
		// The dials that began before still hang, and must not be waited for.
		r.failDials(nil)
		for range 100 {
			r.Probe()
			time.Sleep(10 * ms)
		}
		if r.Open() == 0 {
			t.Error("no dial got through in a second")
		}
	})
}

func TestNoCallerGetsAnOldDialErrorASecondAfterTheHostIsBack(t *testing.T) {
	for _, outage := range []time.Duration{10_100 * ms, 12 * time.Second, 15 * time.Second, 21 * time.Second} {
		inBubble(t, limits(4), func(t *testing.T, r *rig) {
			r.slowDials(time.Hour)
			for start := time.Now(); time.Since(start) < outage; time.Sleep(10 * ms) {
				ctx, cancel := context.WithTimeout(t.Context(), 50*ms)
				_, _ = r.acquire(ctx, Preference{})
				cancel()
			}
			r.slowDials(100 * ms)
			time.Sleep(time.Second)
			if n := r.loop(8, ms, call{hold: ms})(); n.failed > 0 {
				t.Errorf("after %v of silence, %d failed", outage, n.failed)
			}
		})
	}
}

func TestADialSeesNeitherTheValuesNorTheEndOfTheContextThatAsked(t *testing.T) {
	type key struct{}
	inBubble(t, limits(3), func(t *testing.T, r *rig) {
		var seen []any
		r.set(func() {
			r.onDial = func(ctx context.Context, _ *Slot[*fake]) error {
				time.Sleep(time.Second)
				r.set(func() { seen = append(seen, ctx.Value(key{})) })
				return ctx.Err()
			}
		})
		for i := range 3 {
			ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, i))
			go r.wantFailure(ctx, context.Canceled, 100*ms)
			time.AfterFunc(100*ms, cancel)
			time.Sleep(ms)
		}
		time.Sleep(time.Second)
		if r.wantOpen(3); !slices.Equal(seen, []any{nil, nil, nil}) {
			t.Errorf("the dials saw %v", seen)
		}
	})
}

func TestAnOldFailureIsNotHeldAgainstTheNextCaller(t *testing.T) {
	l := limits(1)
	l.DialTimeout = time.Second
	inBubble(t, l, func(t *testing.T, r *rig) {
		r.slowDials(time.Hour)
		r.wantFailure(t.Context(), context.DeadlineExceeded, time.Second)
		time.Sleep(time.Hour)
		r.slowDials(900 * time.Millisecond)
		r.take(Preference{}).release()
	})
}

func TestCallersShareWhatIsOpenWhenTheServerIsFull(t *testing.T) {
	inBubble(t, limits(8), func(t *testing.T, r *rig) {
		r.take(Preference{}).release()
		r.failDials(errFull)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				l := r.take(Preference{})
				time.Sleep(time.Second)
				l.release()
			})
		}
		callers.Wait()
		r.take(Preference{}).retire()
		r.wantFailure(t.Context(), errFull, outageGrace)
	})
}

func TestAWaiterLearnsOfFailingDialsLongBeforeItsTimeout(t *testing.T) {
	inBubble(t, limits(2), func(t *testing.T, r *rig) {
		defer r.take(Preference{}).release()
		r.failDials(errRefused)
		r.wantFailure(t.Context(), errRefused, outageGrace)
	})
}

func TestADialThatPanicsOrExitsGivesItsSlotBack(t *testing.T) {
	for want, fault := range map[string]func(){"boom": func() { panic("boom") }, "exited": runtime.Goexit} {
		inBubble(t, limits(1), func(t *testing.T, r *rig) {
			r.set(func() { r.onDial = func(context.Context, *Slot[*fake]) error { fault(); return nil } })
			if _, err := r.acquire(t.Context(), Preference{}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
			r.failDials(nil)
			time.Sleep(MaxBackoff)
			r.take(Preference{}).release()
		})
	}
}

func TestRecycleReplacesIdleBorrowedAndDiallingConnections(t *testing.T) {
	inBubble(t, limits(3), func(t *testing.T, r *rig) {
		held := r.takeMany(2)
		r.slowDials(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		r.wantFailure(ctx, context.DeadlineExceeded, time.Millisecond)
		held[0].release()

		r.Recycle(Demoted)
		r.wantOpen(1)
		held[1].release()
		time.Sleep(time.Second)
		r.wantOpen(0)
		r.wantRetired(Demoted, 3)
	})
}

func TestResizingAppliesToWaitersAndBorrowers(t *testing.T) {
	inBubble(t, limits(2), func(_ *testing.T, r *rig) {
		held, done := r.takeMany(2), make(chan struct{})
		r.enqueue(Preference{}, func(lease) { <-done })
		r.SetLimits(limits(3))
		r.wantOpen(3)

		r.SetLimits(limits(1))
		r.wantOpen(3)
		close(done)
		releaseAll(held)
		r.wantOpen(1)
	})
}
