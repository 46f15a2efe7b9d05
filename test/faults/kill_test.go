package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// blockedCall starts an update that waits for a lock. The returned function cancels it and waits for its error.
func (s *scene) blockedCall(query string, args ...any) (cancelIt func() error) {
	s.t.Helper()
	ctx, cancel := s.cancellable()
	result := start(s.t, func() error { return s.exec(ctx, query, args...) })
	s.awaitRunning("UPDATE", 1)
	return func() error { cancel(); return result() }
}

func TestALateKillDoesNotReachTheNextBorrower(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{})
	unlock := s.lock(1)
	awaitKill, letGo := s.holdBack(runs("KILL"))
	victim := start(t, s.blockedCall(bump, 1))
	awaitKill()
	unlock()
	s.awaitRunning("UPDATE", 0)

	unlock = s.lock(2)
	next := start(t, func() error { return s.exec(s.ctx, bump, 2) })
	s.await("the next borrower waits or runs", func() bool { return s.stats().Waiting == 1 || running(s.Rig, "UPDATE") == 1 })
	time.Sleep(brief) // time for a faulty pool to lend the connection
	letGo()
	_ = victim()
	s.awaitRunning("UPDATE", 1)
	unlock()
	harness.Check(t, next())
	s.wantValue(2, 1)
}

func TestAKillThatOvertakesItsStatementIsRepeatedUntilThatStops(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		bestOf(t, func() error {
			s := newScene(t, caelus.Settings{})
			unlock := s.lock(1)
			awaitUpdate, letGo := s.holdBack(runs("UPDATE"))
			ctx, cancel := s.cancellable()
			result := start(t, func() error { return on(s).exec(ctx, bump, 1) })
			awaitUpdate()
			cancel()
			s.await("a kill is lost, or the pool gives up", func() bool { return s.sent(runs("KILL")) >= 2 || s.kept() != nil })
			letGo()
			err := result()
			if wantCause(t, err, context.Canceled); certain(err) != nil {
				return err
			}
			unlock()
			s.wantValue(1, 0)
			return s.kept()
		})
	})
}

func TestAStatementThatArrivesAfterItsCallerHasLeftFindsItsConnectionKilled(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{})
	awaitUpdate, letGo := s.holdBack(runs("UPDATE"))
	ctx, cancel := s.cancellable()
	result := start(t, func() error { return s.exec(ctx, bump, 1) })
	awaitUpdate()
	cancel()
	wantUnknown(t, result(), context.Canceled)
	s.await("only the control connection is left", func() bool { return s.sent(runs("KILL CONNECTION")) == 1 && s.Threads() == 1 })
	letGo()
	s.wantHealthy()
	s.wantValue(1, 0)
}

func TestAKillDoesNotWaitForTheExhaustedPool(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{AcquireTimeout: caelus.Off})
	s.lock(1)
	cancelIt := s.blockedCall(bump, 1)
	waiter := start(t, func() error { return s.exec(s.ctx, "DO 1") })
	s.await("another call waits", func() bool { return s.stats().Waiting == 1 })
	wantCause(t, cancelIt(), context.Canceled)
	s.awaitRunning("UPDATE", 0)
	harness.Check(t, waiter())
}

func TestAKillStillLandsAfterItsControlConnectionHasDied(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]testdb.Fault{"cut": testdb.DropCommand, "silent": testdb.HoldReply} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, caelus.Settings{})
			s.lock(1)
			awaitKill := s.strike(runs("KILL"), fault)
			wantCause(t, s.blockedCall(bump, 1)(), context.Canceled)
			awaitKill()
			s.awaitRunning("UPDATE", 0)
			s.wantHealthy()
		})
	}
}

func TestAKillThatCannotBeDoneCostsTheConnectionAndLeavesTheOutcomeUnknown(t *testing.T) {
	t.Parallel()
	for name, obstruct := range map[string]func(*scene){
		"no new connections": func(s *scene) { s.Relay.Refuse(true) },
		"a locked account":   func(s *scene) { s.Exec("ALTER USER " + s.User + " ACCOUNT LOCK") },
	} {
		t.Run(name, func(t *testing.T) {
			bestOf(t, func() error {
				s := newScene(t, caelus.Settings{})
				s.lock(1)
				cancelIt := s.blockedCall(bump, 1)
				obstruct(s)
				began := time.Now()
				wantUnknown(t, cancelIt(), context.Canceled)
				miss := within(t, time.Second, began)
				if n := s.stats().Retired["cancelled"]; n != 1 {
					t.Errorf("%d connections were retired as cancelled; want 1", n)
				}
				return miss
			})
		})
	}
}

// defineAsRoot creates a function, theirs(), that runs with root's rights and writes row 1.
func defineAsRoot(r *dbtest.Rig) {
	r.Exec(fmt.Sprintf("CREATE FUNCTION %s.theirs() RETURNS INT DETERMINISTIC SQL SECURITY DEFINER "+
		"BEGIN UPDATE t SET v = v + 1 WHERE id = 1; RETURN 1; END", r.Schemas[0]))
}

func TestAKillThatTheServerRefusesLeavesTheOutcomeUnknown(t *testing.T) {
	t.Parallel()
	bestOf(t, func() error {
		s := newScene(t, caelus.Settings{})
		defineAsRoot(s.Rig)
		unlock := s.lock(1)
		cancelIt := s.blockedCall("SELECT theirs()")
		began := time.Now()
		wantUnknown(t, cancelIt(), context.Canceled)
		defer s.wantHealthy()
		defer unlock() // until then the statement keeps its place in the pool
		return within(t, time.Second, began)
	})
}

func TestARefusedKillIsRepeatedOnceTheRoutineHasReturned(t *testing.T) {
	t.Parallel()
	bestOf(t, func() error {
		s := newSceneOn(t, dbtest.New(t, 2), caelus.Settings{})
		defineAsRoot(s.Rig)
		leaveRoutine := s.lock(1)
		s.LockRow(s.Schemas[1], 1) // where the statement waits next
		ctx, cancel := s.cancellable()
		result := start(t, func() error {
			return s.exec(ctx, "REPLACE INTO "+s.Schemas[1]+".t (id) VALUES (theirs())")
		})
		s.awaitRunning("UPDATE", 1)
		cancel()
		s.await("a kill is refused", func() bool { return s.sent(runs("KILL")) >= 3 || s.kept() != nil })
		leaveRoutine()
		err := result()
		if wantCause(t, err, context.Canceled); certain(err) != nil {
			return err
		}
		s.wantValue(1, 0)
		return s.kept()
	})
}

func TestNoKillIsSentToAnotherServerBehindTheSameAddress(t *testing.T) {
	t.Parallel()
	other := dbtest.Start(t, testdb.Options{})
	t.Run("the address has moved", func(t *testing.T) {
		s := newScene(t, caelus.Settings{})
		s.SeedOn(other)
		s.lock(1)
		cancelIt := s.blockedCall(bump, 1)
		s.Relay.SetTarget(other.Addr)
		wantUnknown(t, cancelIt(), context.Canceled)
		s.wantNoKillFromItsControlConnection(other)
	})
	t.Run("a balancer leads to the right one at the second try", func(t *testing.T) {
		bestOf(t, func() error {
			r := dbtest.New(t, 1)
			r.SeedOn(other)
			var dials atomic.Int64
			s := newSceneOn(t, r, caelus.Settings{Credentials: func(context.Context, string) (string, string, error) {
				r.Relay.SetTarget([]string{other.Addr, r.Server.Addr}[dials.Add(1)%2])
				return r.User, r.Password, nil
			}})
			s.lock(1)
			err := s.blockedCall(bump, 1)()
			wantCause(t, err, context.Canceled)
			return errors.Join(certain(err), s.kept())
		})
	})
	t.Run("the server has restarted", func(t *testing.T) {
		s := newSceneOn(t, dbtest.NewOn(t, other, 1), caelus.Settings{})
		s.await("the runs' start times will differ by more than their precision", func() bool { return uptime(t, other) >= 3 })
		awaitUpdate := s.strike(runs("UPDATE"), testdb.HoldReply)
		ctx, cancel := s.cancellable()
		result := start(t, func() error { return s.exec(ctx, bump, 1) })
		awaitUpdate()
		s.await("the write is committed", func() bool { return s.value(1) == 1 })
		harness.Check(t, other.Restart(t.Context()))
		before := s.Relay.Dials()
		cancel()
		wantUnknown(t, result(), context.Canceled)
		s.await("its place is free", func() bool { return s.stats().Closing == 0 })
		s.wantNoKillFromItsControlConnection(other)
		if dials := s.Relay.Dials() - before; dials > 2 { // the caller and the pursuit may each have dialled
			t.Errorf("it took %d dials to learn of the restart", dials)
		}
	})
}

func (s *scene) wantNoKillFromItsControlConnection(server *testdb.Server) {
	s.t.Helper()
	s.await("a control connection has reached the server", func() bool {
		return s.sent(runs("KILL")) > 0 || harness.Must(server.Threads(s.User))(s.t) > 0
	})
	harness.Check(s.t, s.pool.Close()) // which waits for any kill that is still to come
	s.wantSent("KILL", 0)
}

func uptime(t *testing.T, server *testdb.Server) (seconds int) {
	harness.Check(t, server.Admin.QueryRow("SHOW GLOBAL STATUS LIKE 'Uptime'").Scan(new(string), &seconds))
	return seconds
}
