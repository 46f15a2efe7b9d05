package server

import (
	"errors"

	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/sqlscan"
)

var (
	errAborted   = errors.New("it was closed to end a cancelled call")
	errHasSchema = errors.New("it has a schema, and the borrower wants none")
)

// settle takes the end of a statement that was sent, with all its rows read,
// and returns the caller's error.
func (c *conn) settle(a *attempt, err error, end ending) error {
	c.noteAbort(end)
	if err != nil {
		return c.settleFailure(a, err, end)
	}
	if a.effects.Has(sqlscan.Changes) {
		c.session.DropHeld() // it may mean something else now
	}
	if a.effects.Has(sqlscan.SetsUp) && !c.tx.open && !a.doubtful(end) {
		c.setUp = a.sql
	}
	if a.effects.Has(sqlscan.Commits) && c.tx.open {
		c.tx.ended = true
		// What followed the DDL in the same text must be committed by now.
		if a.effects.Has(sqlscan.Several) && c.lost == nil {
			return c.commitRest()
		}
	}
	return nil
}

// doubtful reports whether an OK fails to show that the statement ran to its end.
func (a *attempt) doubtful(end ending) bool {
	return end.killed && a.effects.Has(sqlscan.HidesKill|sqlscan.Calls)
}

// settleExec takes the OK of a statement whose rows are not wanted.
func (c *conn) settleExec(a *attempt, end ending) error {
	switch err := c.settle(a, nil, end); {
	case err != nil || !a.doubtful(end):
		return err
	case !a.effects.Has(sqlscan.NeedsSchema | sqlscan.Several): // it can have written nothing
		return end.cause
	}
	return c.settleCancelledWrite(a, end.cause)
}

func (c *conn) settleFailure(a *attempt, err error, end ending) error {
	// When the driver cannot send a file, it leaves later statements' results unread.
	outOfStep := session.Number(err) == 0 && a.effects.Has(sqlscan.Streams) && a.effects.Has(sqlscan.Several)
	if c.lost != nil || c.session.Lost(err) || outOfStep {
		return c.settleLoss(a, err, end)
	}
	if a.effects.Has(sqlscan.Changes) {
		c.session.DropHeld()
	}
	if a.prepared != nil && session.Spoils(err) {
		c.session.Discard(a.prepared)
	}
	c.noteRollback(err)
	switch {
	case session.Number(err) == session.ErrNoSchema: // a routine dropped it
		c.session.ForgetSchema()
	case c.demoted(err):
		c.server.demote()
	}
	switch {
	case session.Number(err) == session.ErrCommitFailed:
		return unknownOutcome(err)
	case !end.killed:
		return err
	case a.effects.Has(sqlscan.Calls|sqlscan.Several) || a.effects.Has(sqlscan.Commits) && c.tx.live(): // what came before the kill stands
		return unknownOutcome(end.cause)
	}
	return end.cause
}

// settleCutShort reports a query that ran to its end, but whose caller has given
// up on its rows. If it was a write, that must not pass for one that never ran.
func (c *conn) settleCutShort(a *attempt, cause error) error {
	if !a.effects.Has(sqlscan.Writes) {
		return cause
	}
	return c.settleCancelledWrite(a, cause)
}

func (c *conn) settleCancelledWrite(a *attempt, cause error) error {
	if c.mayCommit(a) {
		return unknownOutcome(cause)
	}
	c.tx.aborted = c.refuse(ErrTxAborted, "a write in it may have run, but its call was cancelled")
	return cause
}

// settleLoss reports a statement whose connection did not survive it.
func (c *conn) settleLoss(a *attempt, err error, end ending) error {
	report := c.abandon(err)
	if session.Unread(err) {
		return report
	}
	if end.cause != nil {
		report = end.cause
	}
	if c.mayCommit(a) {
		return unknownOutcome(report)
	}
	return report
}

// mayCommit reports whether the statement can commit by itself.
func (c *conn) mayCommit(a *attempt) bool {
	return !c.tx.live() || a.effects.Has(sqlscan.Commits|sqlscan.Calls|sqlscan.Several|sqlscan.Changes)
}
