package session

import (
	"errors"
	"fmt"

	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
)

// Halt stops a borrowed session's call and closes its socket, because the pool is closing.
// Any goroutine may call it, and the rest of this file but for StoppedByMistake.
func (s *Session) Halt() { s.watch.Halt(s.closedError(), func() bool { return true }) }

// A stoppedError is what the calls of a paused schema's lease get.
type stoppedError struct {
	error
	schema string
}

func (e stoppedError) Unwrap() error { return e.error }

// StopIfIn is Halt for a lease in that schema, which is being paused.
func (s *Session) StopIfIn(schema string) {
	cause := stoppedError{fmt.Errorf("%w (%s): it was closed to pause the schema", outcome.ErrConnLost, s.where()), schema}
	s.watch.Halt(cause, func() bool { return s.Schema.Load().Name == schema })
}

// StoppedByMistake reports whether a pause has stopped a lease that is in another schema. A borrower
// names its schema just after it has claimed a connection, so in that instant StopIfIn takes it for the one before.
func (s *Session) StoppedByMistake() bool {
	var stopped stoppedError
	return s.statements == 0 && s.Halted() && errors.As(s.watch.Halted(), &stopped) && stopped.schema != s.Schema.Load().Name
}

// haltReason is for a session that is Halted.
func (s *Session) haltReason() pool.Reason {
	if errors.Is(s.watch.Halted(), outcome.ErrClosed) {
		return pool.Closed
	}
	return pool.Paused
}

// Stopped reports whether Halt or StopIfIn has finished ending the session.
func (s *Session) Stopped() bool { return s.watch.Stopped() }

// Halted reports whether Halt or StopIfIn has begun to end the session.
func (s *Session) Halted() bool { return s.watch.Halted() != nil }

// AwaitThread comes after Close. It returns once the server has ended any statement
// that could not be stopped, or is found gone, or when stop is closed.
func (s *Session) AwaitThread(stop <-chan struct{}) { s.watch.AwaitThread(stop) }

// Lingers reports whether AwaitThread would wait.
func (s *Session) Lingers() bool { return s.watch.Lingers() }
