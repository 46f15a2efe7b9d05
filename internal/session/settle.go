package session

import (
	"cmp"
	"errors"
	"strings"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/transport"
)

// settle takes the end of a statement that was sent, with all its rows read.
func (s *Session) settle(a *attempt, err error, end interrupt.Ending) Outcome {
	if s.writes != nil && a.effects.Has(mayWrite) && s.mayCommit(a) {
		s.oweCommit()
	}
	switch {
	case a.switchErr != nil:
		return s.settleMisplaced(a, err, end)
	case err != nil:
		return s.settleFailure(a, err, end)
	}
	if a.effects.Has(sqlscan.Changes | sqlscan.Calls) {
		s.cache.DropSpare() // it may mean something else now
	}
	if a.effects.Has(sqlscan.SetsUp) && !s.tx.open() && !a.doubtful(end) {
		s.setUp = a.sql
	}
	if a.effects.Has(sqlscan.Commits) && s.tx.open() {
		s.tx.state = ended
		// What followed the DDL in the same text must be committed by now.
		if a.effects.Has(sqlscan.Several) && s.phase != lost {
			defer s.oweCommit()
			return s.commitRest()
		}
	}
	return done
}

// doubtful reports whether an OK fails to show that the statement ran to its end.
func (a *attempt) doubtful(end interrupt.Ending) bool {
	return end.Killed && a.effects.Has(sqlscan.HidesKill|sqlscan.Calls)
}

// settleExec takes the OK of a statement whose rows are not wanted.
func (s *Session) settleExec(a *attempt, end interrupt.Ending) Outcome {
	switch out := s.settle(a, nil, end); {
	case out.Fate != Done || !a.doubtful(end):
		return out
	case !a.effects.Has(sqlscan.NeedsSchema | sqlscan.Several): // it can have written nothing
		return refused(end.Cause)
	}
	return s.settleCancelledWrite(a, end.Cause)
}

// settleMisplaced takes the end of a prepared statement that ran after the switch ahead
// of it had failed. It ran in its own schema or not at all. But MySQL switched there and
// back for it: it may report a committed write as failed, and crash at the next command.
func (s *Session) settleMisplaced(a *attempt, err error, end interrupt.Ending) Outcome {
	s.conn.Abort()
	_ = s.markLost(pool.Broken, a.switchErr)
	switch cause := cmp.Or(end.Cause, a.switchErr); {
	case err == nil:
		return done
	case a.effects.Has(sqlscan.Writes) && s.mayCommit(a):
		return unknown(cause)
	case s.tx.live():
		s.abortTx(a.switchErr)
		fallthrough
	default:
		return refused(cause)
	}
}

// dropResult ends a prepared statement whose caller must not see its result, since
// a step ahead of it failed. It is a plain read, or in a transaction that now fails.
func (s *Session) dropResult(a *attempt, rows transport.Rows, refusal error) Outcome {
	if a.switchErr != nil {
		s.conn.Abort()
	}
	if rows != nil {
		if err := rows.Close(); err != nil && s.conn.Lost(err) {
			_ = s.markLostAfter(refusal)
		}
	}
	s.hadFailure = true
	s.sent(a.effects)
	end := s.endWatch()
	if a.switchErr != nil {
		return s.settleMisplaced(a, refusal, end)
	}
	if s.tx.live() {
		s.abortTx(refusal)
	}
	return refused(cmp.Or(end.Cause, refusal))
}

func (s *Session) settleFailure(a *attempt, err error, end interrupt.Ending) Outcome {
	s.hadFailure = true
	// When the driver cannot send a file, it leaves later statements' results unread.
	outOfStep := dialect.Number(err) == 0 && a.effects.Has(sqlscan.Streams) && a.effects.Has(sqlscan.Several)
	if s.phase == lost || s.conn.Lost(err) || outOfStep {
		return s.settleLoss(a, err, end)
	}
	if a.effects.Has(sqlscan.Changes | sqlscan.Calls) {
		s.cache.DropSpare()
	}
	if a.prepared != nil && (dialect.Number(err) == 0 || s.conn.Means(err, dialect.Spoils)) {
		s.cache.Discard(a.prepared)
	}
	if s.conn.Means(err, dialect.NoSchema) { // a routine may have dropped it
		s.did |= sqlscan.SwitchesSchema
	}
	s.noteRollback(err)
	s.noteDemotion(err, s.tx.options)
	switch {
	case s.conn.Means(err, dialect.MaybeCommitted) && s.mayCommit(a):
		return unknown(err)
	case !end.Killed:
		return refused(err)
	case a.effects.Has(sqlscan.Calls|sqlscan.Several) || a.effects.Has(sqlscan.Commits) && s.tx.live(): // what came before the kill stands
		return unknown(end.Cause)
	}
	return refused(end.Cause)
}

// settleCutShort reports a query that ran to its end, but whose caller has given
// up on its rows. If it was a write, that must not pass for one that never ran.
func (s *Session) settleCutShort(a *attempt, cause error) Outcome {
	if !a.effects.Has(sqlscan.Writes) {
		return refused(cause)
	}
	return s.settleCancelledWrite(a, cause)
}

func (s *Session) settleCancelledWrite(a *attempt, cause error) Outcome {
	if s.mayCommit(a) {
		return unknown(cause)
	}
	s.abortTx(errors.New("a write in it may have run, but its call was cancelled"))
	return refused(cause)
}

// orphanIfLost tells the watch of a write that may run on without its connection.
func (s *Session) orphanIfLost(err error, effects sqlscan.Effects) {
	if err != nil && effects.Has(mayWrite) && s.conn.Lost(err) {
		s.watch.Orphan()
	}
}

// settleLoss reports a statement whose connection did not survive it.
func (s *Session) settleLoss(a *attempt, err error, end interrupt.Ending) Outcome {
	report := s.markLostAfter(err)
	switch {
	case s.conn.Means(err, dialect.Unread):
		return refused(report)
	case a.effects.Has(sqlscan.Streams) && !a.effects.Has(sqlscan.Several) && sentNoFile(err):
		return refused(err)
	}
	if report = cmp.Or(end.Cause, report); s.mayCommit(a) {
		return unknown(report)
	}
	return refused(report)
}

// sentNoFile recognises the driver's errors for a LOAD DATA whose source is not
// registered. It then sends an empty file, and closes the connection.
func sentNoFile(err error) bool {
	text := err.Error()
	return (strings.HasPrefix(text, "local file '") || strings.HasPrefix(text, "reader '")) &&
		(strings.HasSuffix(text, "' is not registered") || strings.HasSuffix(text, "' is <nil>"))
}

// mayCommit reports whether the statement can commit by itself. With autocommit on,
// that is so once DDL or a procedure may have ended a transaction unseen.
func (s *Session) mayCommit(a *attempt) bool {
	return !s.tx.live() || a.effects.Has(sqlscan.Commits|sqlscan.Calls|sqlscan.Several|sqlscan.Alters) ||
		s.autocommit == Autocommit && s.did.Has(sqlscan.Commits|sqlscan.Calls)
}
