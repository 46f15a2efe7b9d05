package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestShutdownRefusesNewWorkAndWaitsForBorrowers(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{AcquireTimeout: caelus.Off})
		tx := on(s).mustBump(s.ctx, t, 1)
		waiter := start(t, func() error { return on(s).exec(s.ctx, bump, 2) })
		s.await("a call waits", func() bool { return s.stats().Waiting == 1 })

		shutdown := start(t, func() error { return s.pool.Shutdown(t.Context()) })
		wantRefused(t, waiter(), caelus.ErrClosed)
		wantRefused(t, on(s).exec(s.ctx, bump, 2), caelus.ErrClosed)
		wantRefused(t, s.pool.Ping(s.ctx), caelus.ErrClosed)
		wantRefused(t, s.pool.Update(s.cfg), caelus.ErrClosed)

		time.Sleep(brief) // time for a faulty pool to stop the borrower
		harness.Check(t, errors.Join(tx.exec(s.ctx, bump, 1), tx.commit(), shutdown()))
		s.wantValue(1, 2)
		s.wantValue(2, 0)
	})
}

func TestABorrowerCanStillBeCancelledDuringShutdown(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{})
	s.lock(1)
	cancelIt := s.blockedCall(bump, 1)
	shutdown := start(t, func() error { return s.pool.Shutdown(t.Context()) })
	s.await("the pool refuses work", func() bool { return errors.Is(errorOf(s.pool.Shard(0)), caelus.ErrClosed) })
	wantCause(t, cancelIt(), context.Canceled)
	harness.Check(t, shutdown())
	s.awaitNothingLeft()
}

func (s *scene) awaitNothingLeft() {
	s.t.Helper()
	s.await("the server's threads and the relay's sockets are gone", func() bool { return s.Threads() == 0 && s.Relay.Live() == 0 })
}

// Each case leaves the pool in some state, and returns what to check once it has closed.
var statesAtClose = map[string]func(*scene) (after func()){
	"idle connections, and a control connection": func(s *scene) func() {
		s.lock(1)
		wantCause(s.t, s.blockedCall(bump, 1)(), context.Canceled)
		s.borrow(2)()
		return func() {}
	},
	"a running statement": func(s *scene) func() {
		unlock := s.lock(1)
		result := start(s.t, func() error { return s.exec(s.ctx, bump, 1) })
		s.awaitRunning("UPDATE", 1)
		return func() {
			wantCause(s.t, result(), caelus.ErrClosed)
			s.awaitNothingLeft()
			unlock()
			s.wantValue(1, 0)
		}
	},
	"an open transaction": func(s *scene) func() {
		tx := handle(s).mustBump(s.ctx, s.t, 1)
		return func() {
			s.wantValue(1, 0)
			wantRefused(s.t, tx.exec(s.ctx, bump, 1), caelus.ErrClosed)
			wantRefused(s.t, tx.commit(), caelus.ErrClosed)
		}
	},
	"a commit with no reply": func(s *scene) func() {
		tx := handle(s).mustBump(s.ctx, s.t, 1)
		awaitCommit := s.strike(runs("COMMIT"), testdb.HoldReply)
		result := start(s.t, tx.commit)
		awaitCommit()
		return func() { wantUnknown(s.t, result(), caelus.ErrClosed) }
	},
	"rows that nobody reads": func(s *scene) func() {
		r := harness.Must(s.shard.Query(s.ctx, endless))(s.t)
		return func() {
			s.awaitNothingLeft()
			wantCause(s.t, readRest(r), caelus.ErrClosed)
		}
	},
	"connections that are never released, and a waiter": func(s *scene) func() {
		s.borrow(2)
		result := start(s.t, func() error { return s.exec(s.ctx, bump, 1) })
		s.await("a call waits", func() bool { return s.stats().Waiting == 1 })
		return func() { wantRefused(s.t, result(), caelus.ErrClosed) }
	},
	"a statement, a dial and a kill on a silent host": func(s *scene) func() {
		s.wantHealthy()
		awaitIt := s.onFirst(runs("DO 1"), func() testdb.Action { s.Relay.Stall(); return testdb.Action{} })
		statement := start(s.t, func() error { return s.exec(s.ctx, "DO 1") })
		awaitIt()
		dial := start(s.t, func() error { return s.exec(s.ctx, "DO 2") })
		s.await("a dial hangs", func() bool { return s.stats().Dialing == 1 })
		return func() {
			wantUnknown(s.t, statement(), caelus.ErrClosed)
			wantRefused(s.t, dial(), caelus.ErrClosed)
			s.Relay.Resume()
		}
	},
	"a heartbeat with no reply": func(s *scene) func() {
		s.cfg.MinConns, s.cfg.Keepalive = 2, 10*time.Millisecond
		harness.Check(s.t, s.pool.Update(s.cfg))
		s.strike(pings, testdb.HoldReply)()
		return func() {}
	},
	"dials that are backing off": func(s *scene) func() {
		s.Relay.Refuse(true)
		s.cfg.MinConns = 2
		harness.Check(s.t, s.pool.Update(s.cfg))
		s.await("dials fail", func() bool { return s.stats().DialFailures > 3 })
		return func() {}
	},
	"a cancelled statement whose last kill is on its way": func(s *scene) func() {
		s.lock(1)
		cancelIt := s.blockedCall(bump, 1)
		s.Relay.Stall()
		wantUnknown(s.t, cancelIt(), context.Canceled)
		time.AfterFunc(brief, s.Relay.Resume) // by when Close has begun
		return func() {}
	},
}

// wantNoNewGoroutines is for tests that do not run in parallel.
func wantNoNewGoroutines(t *testing.T, r *dbtest.Rig, before goleak.Option) {
	t.Helper()
	r.Server.Admin.SetMaxIdleConns(0) // each of the test's own connections has a goroutine
	defer r.Server.Admin.SetMaxIdleConns(2)
	bestOf(t, func() error { return goleak.Find(before) })
}

func TestCloseLeavesNoGoroutineSocketOrServerThread(t *testing.T) {
	for name, enter := range statesAtClose {
		t.Run(name, func(t *testing.T) {
			r := dbtest.New(t, 1)
			before := goleak.IgnoreCurrent()
			t.Cleanup(func() { wantNoNewGoroutines(t, r, before) }) // once the test's locks and handle have gone
			s := newSceneOn(t, r, caelus.Settings{MaxConns: 2, AcquireTimeout: caelus.Off}, "timeout=1h")
			after := enter(s)
			began := time.Now()
			harness.Check(t, start(t, s.pool.Close)())
			t.Log("Close took", time.Since(began).Round(time.Millisecond))
			after()
			s.awaitNothingLeft()
		})
	}
}

func TestShutdownStopsTheBorrowersThatOutlastItsContext(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 2})
	after := statesAtClose["a running statement"](s)
	harness.WantError(t, start(t, func() error { return s.pool.Shutdown(harness.Within(t, brief)) })(), context.DeadlineExceeded)
	after()
	harness.Check(t, s.pool.Shutdown(t.Context()))
}

func TestClosingTheLastDropInHandleLeavesNothing(t *testing.T) {
	r := dbtest.New(t, 2)
	before := goleak.IgnoreCurrent()
	dbs := harness.DropIns(t, r, "pool_min_conns=2", "pool_query_timeout=50ms", "pool_keepalive=10ms")
	for _, db := range dbs {
		wantCause(t, db.QueryRow("SELECT SLEEP(100)").Scan(new(int)), context.DeadlineExceeded)
		harness.Check(t, db.Close())
	}
	dbtest.Eventually(t, "no thread or socket is left", func() bool { return r.Threads() == 0 && r.Relay.Live() == 0 })
	wantNoNewGoroutines(t, r, before)
}
