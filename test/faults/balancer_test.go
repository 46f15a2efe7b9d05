package faults

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

func TestAKillFindsItsServerBehindABalancer(t *testing.T) {
	t.Parallel()
	var others []*testdb.Server
	for range 3 {
		others = append(others, dbtest.Start(t, testdb.Options{}))
	}
	// balanced sends the first dial to the rig's own server, and each later one to another unless toOwn says so.
	balanced := func(t *testing.T, toOwn func(s *scene, dial int) bool) (s *scene) {
		r := dbtest.New(t, 1)
		for _, other := range others {
			r.SeedOn(other)
		}
		var dials atomic.Int64
		s = newSceneOn(t, r, caelus.Settings{Credentials: func(context.Context, string) (string, string, error) {
			dial := int(dials.Add(1)) - 1
			target := others[dial%len(others)]
			if dial == 0 || toOwn(s, dial) {
				target = r.Server
			}
			r.Relay.SetTarget(target.Addr)
			return r.User, r.Password, nil
		}})
		s.lock(1)
		return s
	}

	for name, toOwn := range map[string]func(*scene, int) bool{
		"in turn":                        func(_ *scene, dial int) bool { return dial%4 == 0 },
		"after a run of bad luck":        func(_ *scene, dial int) bool { return dial >= 20 },
		"only once the socket is closed": func(s *scene, _ int) bool { return s.stats().Borrowed == 0 },
	} {
		t.Run(name, func(t *testing.T) {
			s := balanced(t, toOwn)
			wantCause(t, s.blockedCall(bump, 1)(), context.Canceled)
			s.await("a kill is sent", func() bool { return s.stats().Kills > 0 })
			s.awaitRunning("UPDATE", 0)
		})
	}

	t.Run("the statement keeps its place while the search outlasts its caller", func(t *testing.T) {
		bestOf(t, func() error {
			var found atomic.Bool
			s := balanced(t, func(*scene, int) bool { return found.Load() })
			cancelIt := s.blockedCall(bump, 1)
			s.Relay.SetGreetingDelay(200 * time.Millisecond)
			wantUnknown(t, cancelIt(), context.Canceled)
			dials := s.Relay.Dials()
			s.await("the search goes on", func() bool { return s.Relay.Dials() >= dials+8 || s.stats().Closing == 0 })
			if s.stats().Closing != 1 {
				return errors.New("its place was freed while it ran")
			}
			found.Store(true)
			s.awaitRunning("UPDATE", 0)
			s.await("its place is free", func() bool { return s.stats().Closing == 0 })
			return nil
		})
	})

	t.Run("a server that is never reached again is logged, and keeps no place", func(t *testing.T) {
		s := balanced(t, func(*scene, int) bool { return false })
		wantUnknown(t, s.blockedCall(bump, 1)(), context.Canceled)
		s.await("the pool gives up", func() bool {
			return strings.Contains(s.log.String(), "a cancelled statement may run on") && s.stats().Closing == 0
		})
		s.wantSent("KILL", 0)
	})
}
