package pool

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func limited(maxConns int, bySchema map[string]int) Limits {
	l := limits(maxConns)
	l.PerSchema = func(schema string) int { return bySchema[schema] }
	return l
}

func (r *rig) takeAs(req Request) lease {
	r.t.Helper()
	l, err := r.request(context.Background(), req)
	if err != nil {
		r.t.Fatal(err)
	}
	return l
}

func (r *rig) wantLoads(want map[string]SchemaLoad) {
	r.t.Helper()
	if r.checkAtRest(); !maps.Equal(r.Schemas(), want) {
		r.t.Errorf("got %v; want %v", r.Schemas(), want)
	}
}

func TestASchemaAtItsLimitIsInNobodysWayAndCausesNoDial(t *testing.T) {
	inBubble(t, limited(8, map[string]int{"a": 2}), func(t *testing.T, r *rig) {
		stuck := r.loop(10, ms, call{Request: in("a"), hold: time.Second})
		r.wantLoads(map[string]SchemaLoad{"a": {2, 8}})
		r.wantOpen(2)
		start := time.Now()
		if r.loop(6, 10*ms, call{Request: in("b"), hold: 10 * ms})(); time.Since(start) != 10*ms {
			t.Errorf("its neighbour took %v", time.Since(start))
		}
		if n := stuck(); n.failed > 0 || time.Since(start) != 5*time.Second {
			t.Errorf("%d failed in %v", n.failed, time.Since(start))
		}
		r.wantLoads(nil)
	})
}

func TestANewLimitCountsThoseWhoBorrowedBeforeIt(t *testing.T) {
	inBubble(t, limits(8), func(_ *testing.T, r *rig) {
		releaseAll(r.takeMany(8))
		held := []lease{r.takeAs(in("a")), r.takeAs(in("a")), r.takeAs(in("a"))}
		r.wantLoads(map[string]SchemaLoad{"a": {3, 0}})
		r.SetLimits(limited(8, map[string]int{"a": 2}))
		more := r.loop(3, ms, call{Request: in("a"), hold: time.Second})
		r.wantLoads(map[string]SchemaLoad{"a": {3, 3}})
		held[0].release()
		r.wantLoads(map[string]SchemaLoad{"a": {2, 3}})
		held[1].retire()
		r.wantLoads(map[string]SchemaLoad{"a": {2, 2}})
		r.SetLimits(limits(8))
		r.wantLoads(map[string]SchemaLoad{"a": {4, 0}})
		held[2].release()
		more()
	})
}

func TestALimitHoldsWhenBorrowersRace(t *testing.T) {
	inBubble(t, limited(8, map[string]int{"a": 1, "b": 2}), func(t *testing.T, r *rig) {
		releaseAll(r.takeMany(8))
		var workers sync.WaitGroup
		var held [3]atomic.Int64
		start := time.Now()
		for i := range 7 {
			workers.Go(func() {
				schema := i % 3
				for range 3000 {
					l := r.takeAs(in(string(rune('a' + schema))))
					if n := held[schema].Add(1); n > int64(schema+1) {
						t.Errorf("schema %d has %d", schema, n)
					}
					runtime.Gosched()
					held[schema].Add(-1)
					l.release()
				}
			})
		}
		if workers.Wait(); time.Since(start) != 0 {
			t.Error("a waiter slept below its limit")
		}
	})
}

func TestABorrowerWithinItsLimitTakesNoLockAndAllocatesNothing(t *testing.T) {
	inBubble(t, limited(4, map[string]int{"a": 2}), func(t *testing.T, r *rig) {
		releaseAll(r.takeMany(4))
		r.takeAs(in("a")).release()
		synctest.Wait()
		r.mu.Lock() // any use of the mutex now deadlocks the test
		defer r.mu.Unlock()
		n := testing.AllocsPerRun(1000, func() {
			c, ticket := r.TryAcquire(Preference{})
			if !r.Keep(c, ticket, "a", Foreground) {
				t.Error("refused")
			}
			r.Release(c, ticket)
		})
		if n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestAnUnstoppableStatementCountsForItsSchemaUntilItsConnectionIsClosed(t *testing.T) {
	inBubble(t, limited(4, map[string]int{"a": 1}), func(t *testing.T, r *rig) {
		releaseAll(r.takeMany(4))
		r.set(func() { r.onClose = func() { time.Sleep(time.Second) } })
		l, start := r.takeAs(in("a")), time.Now()
		l.strand()
		if r.takeAs(in("a")).release(); time.Since(start) != time.Second {
			t.Errorf("the next had a connection after %v", time.Since(start))
		}
	})
}

func TestEachStuckConnectionKeepsAPlaceForTheNeighbours(t *testing.T) {
	for stuck, gets := range map[int]int{1: 6, 3: 2, 4: 0, 6: 0} {
		inBubble(t, limits(8), func(t *testing.T, r *rig) {
			releaseAll(r.takeMany(8))
			r.set(func() { r.onClose = func() { time.Sleep(5 * time.Second) } })
			var stranded []lease
			for range stuck {
				stranded = append(stranded, r.takeAs(in("a")))
			}
			for _, l := range stranded {
				l.strand()
			}
			more := r.loop(8, ms, call{Request: in("a"), hold: time.Second})
			r.wantLoads(map[string]SchemaLoad{"a": {stuck + gets, 8 - gets}})
			start := time.Now()
			if r.takeAs(in("b")).release(); time.Since(start) != 0 {
				t.Errorf("beside %d stuck connections a neighbour waited %v", stuck, time.Since(start))
			}
			if time.Sleep(6 * time.Second); more().failed > 0 || r.Restricts() {
				t.Error("the limit outlasted the stuck connections")
			}
		})
	}
}

func TestSchemasWithStuckConnectionsShareOneHalfOfTheCap(t *testing.T) {
	inBubble(t, limits(4), func(_ *testing.T, r *rig) {
		releaseAll(r.takeMany(4))
		r.set(func() { r.onClose = func() { time.Sleep(5 * time.Second) } })
		r.takeAs(in("a")).strand()
		r.takeAs(in("b")).strand()
		moreA := r.loop(2, ms, call{Request: in("a"), hold: time.Second})
		moreB := r.loop(2, ms, call{Request: in("b"), hold: time.Second})
		r.wantLoads(map[string]SchemaLoad{"a": {1, 2}, "b": {1, 2}})
		time.Sleep(6 * time.Second)
		moreA()
		moreB()
	})
}

func TestAStuckLeaseThatEndsAfterAllLiftsTheLimit(t *testing.T) {
	inBubble(t, limits(2), func(_ *testing.T, r *rig) {
		l := r.takeAs(in("a"))
		r.MarkStuck(l.Slot, l.ticket)
		more := r.loop(2, ms, call{Request: in("a"), hold: time.Second})
		r.wantLoads(map[string]SchemaLoad{"a": {1, 2}})
		l.release()
		r.MarkStuck(l.Slot, l.ticket)
		r.wantLoads(map[string]SchemaLoad{"a": {2, 0}})
		more()
	})
}

func TestFailingDialsAreNothingToAWaiterAtItsLimit(t *testing.T) {
	inBubble(t, limited(4, map[string]int{"a": 1}), func(t *testing.T, r *rig) {
		pair := r.loop(2, ms, call{Request: in("a"), hold: time.Second})
		synctest.Wait()
		r.failDials(errRefused)
		if _, err := r.request(t.Context(), in("b")); !errors.Is(err, errRefused) {
			t.Errorf("got %v", err)
		}
		if n := pair(); n.failed > 0 {
			t.Error("it failed")
		}
	})
}

func TestIdleSchemasAreForgotten(t *testing.T) {
	inBubble(t, limits(2), func(t *testing.T, r *rig) {
		r.offer(1, 100, time.Second, amongSchemas(1000))
		if r.keepHouse(2 * maxDebt); len(r.queue.tenants) != 0 {
			t.Errorf("%d are remembered", len(r.queue.tenants))
		}
	})
}
