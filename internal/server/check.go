package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

const (
	// checkAfter is how long a server may say nothing before a check is worth its trip.
	checkAfter = 2 * time.Second
	// poolPatience is how long a check relies on the pool's own connections.
	poolPatience = 500 * time.Millisecond
	checkTimeout = 2 * time.Second
	// checkMemory is how long a failed check counts once nobody asks for another.
	checkMemory = 10 * time.Second
)

// ErrSilent is the failure of a check that got neither an answer nor a refusal.
var ErrSilent = errors.New("no answer to a ping")

var errFormerPrimary = errors.New("the control connection leads to the former primary")

// checks is the state of the checks that an observer asks for.
type checks struct {
	running atomic.Bool
	failure atomic.Pointer[CheckFailure]
}

// A CheckFailure is a run of failed checks, with no answer between them.
type CheckFailure struct {
	Err   error // the last one's
	Since time.Time

	lastAt time.Time
}

// Check finds out in the background whether the server answers, unless it has just done so.
// The result is only for observers: no call is routed or failed by it.
func (s *Server) Check() {
	if time.Since(s.Health().AnsweredAt) < checkAfter || s.Draining() {
		return
	}
	if !s.checks.running.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer s.checks.running.Store(false)
		began := time.Now()
		if err := s.check(began); err != nil {
			s.noteFailedCheck(err, began)
		}
	}()
}

// FailedCheck returns nil if the server has answered since its last failed check, or if that was long ago.
func (s *Server) FailedCheck() *CheckFailure {
	failure := s.checks.failure.Load()
	if failure == nil || s.answeredSince(failure.lastAt) || time.Since(failure.lastAt) > checkMemory {
		return nil
	}
	return failure
}

func (s *Server) answeredSince(t time.Time) bool { return s.Health().AnsweredAt.After(t) }

// check tries the pool first, so that it seldom costs the server a connection outside the cap.
func (s *Server) check(began time.Time) error {
	// Only a dial finds a primary that has moved, or clears the failure of an earlier dial.
	if s.Health().DialErr != nil || s.FailedCheck() != nil || !s.pingIdle() {
		s.pool.Probe()
	}
	select {
	case <-time.After(poolPatience):
	case <-s.draining:
		return nil
	}
	if s.answeredSince(began) {
		return nil
	}
	err := s.pingControl()
	if s.answeredSince(began) {
		return nil
	}
	return err
}

// pingIdle reports whether there was an idle connection on which to start a heartbeat.
func (s *Server) pingIdle() (found bool) {
	onlyFirst := func(*Conn) bool {
		first := !found
		found = true
		return first
	}
	s.pool.Visit(onlyFirst, func(ctx context.Context, c *Conn) error {
		err := c.Session.Heartbeat(ctx)
		if err == nil {
			s.pool.NoteAnswer(time.Now())
		}
		return err
	})
	return found
}

func (s *Server) pingControl() error {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	err := s.Control().Ask(ctx, func(control *transport.Conn) error {
		if control.Addr != s.Addr() {
			control.Abort()
			return errFormerPrimary
		}
		return control.Ping()
	})
	if errors.Is(err, errFormerPrimary) {
		return nil // the next check dials the present one
	}
	// A server that has no room for the check has answered it.
	if err == nil || dialect.Means(err, dialect.Full) {
		s.pool.NoteAnswer(time.Now())
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w of %s", ErrSilent, s.Addr())
	}
	return err
}

func (s *Server) noteFailedCheck(err error, began time.Time) {
	failure := &CheckFailure{Err: err, Since: s.unansweredSince(began), lastAt: time.Now()}
	if earlier := s.FailedCheck(); earlier != nil {
		failure.Since = earlier.Since
	}
	s.checks.failure.Store(failure)
}

// unansweredSince dates a silence from the oldest statement that still runs, which may be long before the first check.
func (s *Server) unansweredSince(began time.Time) time.Time {
	since := began
	for _, h := range s.Holders() {
		if borrowed := time.Now().Add(-h.Age); h.Running && borrowed.Before(since) {
			since = borrowed
		}
	}
	if answered := s.Health().AnsweredAt; answered.After(since) {
		return answered
	}
	return since
}
