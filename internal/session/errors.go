package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
)

// Why connections are lost.
var (
	errClosedWhileIdle = errors.New("the server closed it while it was idle")
	errAborted         = errors.New("it was closed to end a cancelled call")
	errTorn            = errors.New("a panic left it in the middle of a command")
)

func (s *Session) where() string { return s.server.Where(s.Schema.Load()) }

// Explain returns an error of that kind which names the server and the schema.
func (s *Session) Explain(kind error, why string) error {
	return fmt.Errorf("%w (%s): %s", kind, s.where(), why)
}

func (s *Session) closedError() error { return fmt.Errorf("%w (%s)", outcome.ErrClosed, s.where()) }

// markLost makes the connection unusable, and returns the error for the call that
// found out and for every later one.
//
// That error never matches driver.ErrBadConn, on which database/sql would run
// the statement again, nor the cancelling of the connection's own context.
func (s *Session) markLost(why pool.Reason, cause error) error {
	if s.phase == lost {
		return s.loss
	}
	if errors.Is(cause, driver.ErrBadConn) || errors.Is(cause, context.Canceled) {
		cause = mysql.ErrInvalidConn
	}
	s.phase, s.why, s.loss = lost, why, fmt.Errorf("%w (%s): %w", outcome.ErrConnLost, s.where(), cause)
	if s.Halted() {
		s.why, s.loss = s.haltReason(), s.watch.Halted()
	}
	return s.loss
}

// markLostAfter gives up the connection after any error, and returns the caller's.
// It is also for a refusal that leaves the session's state in doubt, where the next
// borrower could commit work that was meant to be rolled back.
func (s *Session) markLostAfter(err error) error {
	loss := s.markLost(pool.Broken, err)
	if dialect.Number(err) != 0 {
		return err
	}
	return loss
}

// lossOr returns err, unless the connection is lost after it.
func (s *Session) lossOr(err error) error {
	if err != nil && s.conn.Lost(err) {
		return s.markLostAfter(err)
	}
	return err
}

// endWatch ends the current call, and records that the watch closed the socket, if it did.
func (s *Session) endWatch() interrupt.Ending {
	end := s.watch.End()
	s.tags.SetWithCaller(true)
	if end.Aborted {
		_ = s.markLost(pool.Unstoppable, errAborted)
	}
	return end
}

// noteDemotion reports whether err shows that a primary has become read-only, and
// not that the caller wrote in a transaction that it had made read-only.
func (s *Session) noteDemotion(err error, readOnlyTx bool) bool {
	demoted := s.conn.Means(err, dialect.ReadOnlyServer) ||
		s.conn.Means(err, dialect.ReadOnlyTransaction) && !readOnlyTx && !s.borrowerRules() && !s.variables.Lasting()
	if !demoted || s.server.IsReplica() {
		return false
	}
	s.server.Demoted()
	s.demoted = s.demoted || s.conn.Means(err, dialect.ReadOnlyTransaction)
	return true
}
