package faults

import (
	"context"
	"database/sql/driver"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// These tests count for the whole process, so none of them runs in parallel.

func TestARunningStatementParksNoGoroutine(t *testing.T) {
	const callers = 24
	s := newScene(t, caelus.Settings{MaxConns: callers, QueryTimeout: time.Hour})
	s.borrow(callers)()
	unlock := s.lock(1)
	before := runtime.NumGoroutine()
	var all sync.WaitGroup
	for i := range callers {
		ctx, _ := s.cancellable()
		a := []api{handle(s), native(s)}[i%2]
		all.Go(func() { harness.WantError(t, a.exec(ctx, bump, 1), nil) })
	}
	s.awaitRunning("UPDATE", callers)
	const strays = 4 // the test's own connections, and a round of housekeeping
	if extra := runtime.NumGoroutine() - before - callers; extra > strays {
		t.Errorf("%d statements run with %d goroutines beside their callers", callers, extra)
	}
	unlock()
	all.Wait()
}

func TestWatchingAContextThatCannotEndAllocatesNothing(t *testing.T) {
	r := dbtest.New(t, 1)
	stock := rawConn(t, r.DSNAt(r.Server.Addr, r.Schemas[0])).(driver.ExecerContext)
	floor := testing.AllocsPerRun(200, func() { harness.Check(t, errorOf(stock.ExecContext(context.Background(), "DO 1", nil))) })

	for _, timeout := range []time.Duration{caelus.Off, time.Hour} {
		cfg := harness.Config(r, 1)
		cfg.Hosts[0].Addr, cfg.QueryTimeout = r.Server.Addr, timeout // the relay would allocate too
		pool, _ := harness.Pool(t, cfg)
		conn := harness.Must(harness.Must(pool.Shard(0))(t).Acquire(t.Context()))(t)
		got := testing.AllocsPerRun(200, func() { harness.Check(t, errorOf(conn.Exec(context.Background(), "DO 1"))) })
		if conn.Release(); got > floor {
			t.Errorf("with a query_timeout of %v, a statement makes %v allocations; the driver alone makes %v", timeout, got, floor)
		}
	}
}

func memory() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go at the second
	runtime.ReadMemStats(&stats)
	return stats
}

// timeOut has n callers wait at once and then time out, and returns the bytes allocated for each.
func (s *scene) timeOut(n int) uint64 {
	setTimeout := func(d time.Duration) {
		s.cfg.AcquireTimeout = d
		harness.Check(s.t, s.pool.Update(s.cfg))
	}
	setTimeout(caelus.Off)
	before := memory().TotalAlloc
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			if i%2 == 0 {
				wantRefused(s.t, errorOf(s.shard.Acquire(ctx)), context.Canceled)
			} else {
				wantRefused(s.t, errorOf(s.shard.Acquire(s.ctx)), caelus.ErrAcquireTimeout)
			}
		})
	}
	s.await("all wait", func() bool { return s.stats().Waiting == n })
	began := time.Now()
	cancel()
	s.await("half have left from all over the queue", func() bool { return s.stats().Waiting == n/2 })
	setTimeout(time.Millisecond)
	all.Wait()
	s.t.Logf("%d waiters left in %v", n, time.Since(began).Round(time.Millisecond))
	return (memory().TotalAlloc - before) / uint64(n)
}

func TestTenThousandWaitersThatGiveUpLeaveNoMemoryBehind(t *testing.T) {
	const waiters = 10_000
	s := newScene(t, caelus.Settings{})
	release := s.borrow(1)
	// The runtime never frees a goroutine's record, so let it make them first.
	var parked sync.WaitGroup
	parked.Add(waiters + 100)
	harness.Parallel(waiters+100, func(int) { parked.Done(); parked.Wait() })

	few := s.timeOut(waiters / 10)
	before := memory().HeapAlloc
	many := s.timeOut(waiters)
	left := int64(memory().HeapAlloc) - int64(before)
	summary := fmt.Sprintf("%d bytes are left; each of %d waiters allocated %d bytes, and each of %d, %d", left, waiters/10, few, waiters, many)
	if t.Log(summary); left > 8*waiters || many > 2*few {
		t.Error("memory grows with the number of waiters")
	}
	release()
	s.wantHealthy()
}
