package overload

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// unkillable waits for row 1 inside a trigger of root's, where its own user may not kill it.
const unkillable = "INSERT INTO log VALUES (1)"

func (s *scene) blockInTrigger() (unlock func()) {
	s.Exec(fmt.Sprintf("CREATE TABLE %[1]s.log (i INT); "+
		"CREATE TRIGGER %[1]s.count BEFORE INSERT ON %[1]s.log FOR EACH ROW UPDATE t SET v = v + 1 WHERE id = 1", s.Schemas[0]))
	return s.LockRow(s.Schemas[0], 1)
}

// threads counts those inside the trigger too, which show its definer as their user.
func (s *scene) threads() int {
	return s.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE user = ? OR db = ?", s.User, s.Schemas[0])
}

// cancelBlocked starts n statements that wait for a lock, and cancels them all at once.
func (s *scene) cancelBlocked(n int, query string, before func()) (errs []error) {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.in(0))
	defer cancel()
	errs = make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = s.exec(ctx, query) })
	}
	dbtest.Eventually(s.t, "all run", func() bool {
		return s.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE db = ? AND info LIKE 'UPDATE%'", s.Schemas[0]) == n
	})
	before()
	cancel()
	calls.Wait()
	return errs
}

func TestAStatementThatCannotBeKilledKeepsItsPlaceUntilItEnds(t *testing.T) {
	t.Parallel()
	s := newScene(t, 1, caelus.Settings{MaxConns: 4})
	unlock := s.blockInTrigger()
	s.cancelBlocked(4, unkillable, func() {})
	for range 15 {
		err := s.exec(caelus.WithShard(h.Within(t, 100*time.Millisecond), 0), unkillable)
		if !errors.Is(err, caelus.ErrAcquireTimeout) || !strings.Contains(err.Error(), "4 closing") {
			t.Errorf("got %v", err)
		}
		if n := s.threads(); n > 5 {
			t.Fatalf("%d threads at a cap of 4", n)
		}
	}
	unlock()
	s.crowd(s.in(0), 4)
	s.awaitLoad(4, 0)
}

func TestAStatementThatCannotBeKilledCountsForItsSchemaAndDoesNotDelayAShutdown(t *testing.T) {
	t.Parallel()
	s := newScene(t, 2, caelus.Settings{MaxConns: 4, MaxConnsPerSchema: 1})
	s.blockInTrigger()
	s.cancelBlocked(1, unkillable, func() {})
	h.WantError(t, s.exec(caelus.WithShard(h.Within(t, 200*time.Millisecond), 0), "DO 1"), caelus.ErrAcquireTimeout)
	h.Check(t, s.exec(s.in(1), "DO 1"))
	h.Check(t, s.pool.Shutdown(h.Within(t, 20*time.Second)))
}

func TestASchemaWhoseUnkillableWritesHoldHalfOfTheCapGetsNoMore(t *testing.T) {
	t.Parallel()
	s := newScene(t, 2, caelus.Settings{MaxConns: 4})
	unlock := s.blockInTrigger()
	s.cancelBlocked(2, unkillable, func() {})
	for range 4 {
		err := s.exec(caelus.WithShard(h.Within(t, 100*time.Millisecond), 0), unkillable)
		if !errors.Is(err, caelus.ErrAcquireTimeout) || !strings.Contains(err.Error(), "2 of its cancelled statements cannot be stopped") {
			t.Errorf("got %v", err)
		}
		h.Want(s.in(1), t, s.db, s.Schemas[1], h.ReadWho, 1) // which leaves an idle connection for the next write to find
	}
	unlock()
	s.crowd(s.in(0), 4)
	s.awaitLoad(4, 0)
}

// A connection is given up 700 ms after its kill was refused, and a busy writer would take the rest meanwhile.
func TestASteadyWriterIsConfinedFromItsFirstRefusedKill(t *testing.T) {
	t.Parallel()
	s := newScene(t, 2, caelus.Settings{MaxConns: 8})
	s.blockInTrigger()
	var writes sync.WaitGroup
	defer writes.Wait()
	ctx, cancel := context.WithCancel(s.in(0))
	for range 4 {
		writes.Go(func() { _ = s.exec(ctx, unkillable) })
	}
	dbtest.Eventually(t, "all run", func() bool {
		return s.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE db = ? AND info LIKE 'UPDATE%'", s.Schemas[0]) == 4
	})
	cancel()
	dbtest.Eventually(t, "the kills have been repeated", func() bool { return s.stats().Kills >= 12 || s.stats().Closing == 4 })
	for range 4 {
		writes.Go(func() {
			h.WantError(t, s.exec(caelus.WithShard(h.Within(t, 200*time.Millisecond), 0), unkillable), caelus.ErrAcquireTimeout)
		})
	}
	writes.Wait()
	h.Want(s.in(1), t, s.db, s.Schemas[1], h.ReadWho, 1)
}

func TestAPlaceIsGivenUpWhenItsServerIsGone(t *testing.T) {
	t.Parallel()
	other := dbtest.Start(t, testdb.Options{})
	for name, lose := range map[string]func(*scene){
		"dials fail":                   func(s *scene) { s.Relay.Refuse(true); s.Relay.CutAll() },
		"dials reach another server":   func(s *scene) { s.SeedOn(other); s.Relay.SetTarget(other.Addr); s.Relay.CutAll() },
		"the server has fallen silent": func(s *scene) { s.Relay.Stall() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSceneOn(t, dbtest.New(t, 1), caelus.Settings{MaxConns: 1}, "timeout=1h")
			s.blockInTrigger()
			s.cancelBlocked(1, unkillable, func() {})
			if n := s.stats().Closing; n != 1 {
				t.Errorf("%d are closing", n)
			}
			lose(s)
			dbtest.Eventually(t, "the place is free", func() bool { return s.stats().Closing == 0 })
		})
	}
}

// One at a time, the kills would take a second, and the later callers would give up their connections.
func TestKillsShareTripsOnTheControlConnection(t *testing.T) {
	t.Parallel()
	const conns = 48
	s := newScene(t, 1, caelus.Settings{MaxConns: conns, AcquireTimeout: time.Minute})
	s.LockRow(s.Schemas[0], 1)
	errs := s.cancelBlocked(conns, "UPDATE t SET v = 1 WHERE id = 1", func() { s.Relay.SetDelay(20 * time.Millisecond); s.Relay.ResetCounts() })
	for _, err := range errs {
		h.WantError(t, err, context.Canceled)
	}
	if kills, trips := s.stats().Kills, s.Relay.Trips(); kills < conns || trips > conns/2 {
		t.Errorf("%d kills took %d trips", kills, trips)
	}
	if n := s.threads(); n > conns+1 {
		t.Errorf("%d threads at a cap of %d", n, conns)
	}
}
