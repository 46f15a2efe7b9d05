package faults

import (
	"strings"
	"sync/atomic"

	"github.com/caelus/caelus/internal/testdb"
)

// A match picks commands at the relay.
type match func(testdb.Command) bool

func runs(prefix string) match {
	return func(c testdb.Command) bool { return c.Runs() && strings.HasPrefix(c.Text, prefix) }
}

func prepares(c testdb.Command) bool { return c.Code == testdb.ComStmtPrepare }

func (s *scene) sent(matches match) (n int) {
	for _, c := range s.Relay.Commands() {
		if matches(c) {
			n++
		}
	}
	return n
}

func (s *scene) wantSent(prefix string, want int) {
	s.t.Helper()
	if got := s.sent(runs(prefix)); got != want {
		s.t.Errorf("%q was sent %d times; want %d", prefix, got, want)
	}
}

// onFirst has decide choose the fate of the next command that matches. The
// returned function waits for that command.
func (s *scene) onFirst(matches match, decide func() testdb.Action) (awaitArrival func()) {
	var arrived atomic.Bool
	s.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if matches(c) && arrived.CompareAndSwap(false, true) {
			return decide()
		}
		return testdb.Action{}
	})
	return func() {
		s.t.Helper()
		s.await("the command reaches the relay", arrived.Load)
	}
}

func (s *scene) strike(matches match, fault testdb.Fault) (awaitArrival func()) {
	return s.onFirst(matches, func() testdb.Action { return testdb.Action{Fault: fault} })
}

// holdBack keeps the next command that matches in the relay until it is let go.
func (s *scene) holdBack(matches match) (awaitArrival, letGo func()) {
	gate, letGo := newGate(s.t)
	return s.onFirst(matches, func() testdb.Action { <-gate; return testdb.Action{} }), letGo
}
