package server

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/session"
)

// The root package exports and documents these.
var (
	ErrClosed         = errors.New("caelus: the pool is closed")
	ErrAcquireTimeout = errors.New("caelus: timed out waiting for a connection")
	ErrUnavailable    = errors.New("caelus: cannot connect")
	ErrNoReplica      = errors.New("caelus: no healthy replica")
	ErrConnLost       = errors.New("caelus: the connection was lost")
	ErrOutcomeUnknown = errors.New("caelus: outcome unknown")
	ErrTxAborted      = errors.New("caelus: the transaction was aborted")
	ErrSessionState   = errors.New("caelus: session state does not carry between calls")
	ErrReleased       = errors.New("caelus: the connection was already released")
	ErrBusy           = errors.New("caelus: the connection is busy")
)

func (c *conn) where() string { return c.server.where(c.schema.Load()) }

// refuse is the error for a call that the pool would not send.
func (c *conn) refuse(kind error, why string) error {
	return fmt.Errorf("%w (%s): %s", kind, c.where(), why)
}

// lose marks the connection as unusable, and returns the error for the call that
// found out and for every later one.
//
// That error never matches driver.ErrBadConn, on which database/sql would run
// the statement again, nor the cancelling of the session's own context.
func (c *conn) lose(why pool.Reason, cause error) error {
	if c.lost != nil {
		return c.lost
	}
	if errors.Is(cause, driver.ErrBadConn) || errors.Is(cause, context.Canceled) {
		cause = mysql.ErrInvalidConn
	}
	c.why, c.lost = why, fmt.Errorf("%w (%s): %w", ErrConnLost, c.where(), cause)
	if c.watch.halted.Load() {
		c.why, c.lost = pool.Closed, c.closedError()
	}
	return c.lost
}

func (c *conn) closedError() error { return fmt.Errorf("%w (%s)", ErrClosed, c.where()) }

// failOwn handles an error from a command of the pool's that changes nothing when
// the server refuses it: a USE, a prepare or a ping.
func (c *conn) failOwn(err error) error {
	if c.session.Lost(err) {
		return c.abandon(err)
	}
	c.noteRollback(err) // a prepare waits for locks, and so can lose a deadlock
	return err
}

// noteRollback fails the rest of a transaction that the server has rolled back,
// which would otherwise go on as a new one and commit half of its work.
func (c *conn) noteRollback(err error) {
	if c.tx.live() && c.tx.started && c.session.EndsTransaction(err) {
		c.tx.aborted = fmt.Errorf("%w (%s): %w", ErrTxAborted, c.where(), err)
	}
}

// abandon gives up the connection after any error. It is for a command that leaves
// the session's state in doubt when it fails, where the next SET autocommit=1
// could commit work that was meant to be rolled back.
func (c *conn) abandon(err error) error {
	lost := c.lose(pool.Broken, err)
	if session.Number(err) != 0 {
		return err
	}
	return lost
}

func unknownOutcome(err error) error {
	return fmt.Errorf("%w, it may or may not have been committed: %w", ErrOutcomeUnknown, err)
}
