package session

import (
	"cmp"
	"errors"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/txstate"
)

// endUnsent ends a call that has run no statement of the caller's.
func (s *Session) endUnsent(out outcome.Outcome) outcome.Outcome {
	end := s.endWatch()
	if end.Cause == nil || !out.Failed() {
		out.First = s.statements == 0 && dialect.Number(out.Err) != 0
		return out
	}
	if s.phase == lost && !s.Halted() {
		s.why = pool.Unstoppable
	}
	return outcome.Refuse(end.Cause)
}

var errCancelledWrite = errors.New("a write in it may have run, but its call was cancelled")

// settle ends a statement that reached the server, with all its rows read.
func (s *Session) settle(a *attempt, err error, hasRows bool) outcome.Outcome {
	// When the driver cannot send a file, it leaves later statements' results unread.
	outOfStep := dialect.Number(err) == 0 && a.effects.Has(sqlscan.Streams) && a.effects.Has(sqlscan.Several)
	broken := err != nil && (s.conn.Lost(err) || outOfStep)
	if broken && a.effects.Has(outcome.MayWrite|outcome.MayStore) {
		s.watch.Orphan()
	}
	var reply txstate.Reply
	if err == nil {
		reply = s.replyTo(a)
	}
	end := s.endWatch()
	ending := outcome.Ending{Effects: a.effects, InTx: a.inTx, Commits: a.commits, HasRows: hasRows, Err: err, Cause: end.Cause, Killed: end.Killed}
	if broken || err != nil && s.phase == lost {
		ending.Loss = s.markLostAfter(err)
	}
	out, abortsTx := ending.Outcome(&s.conn.Facts)
	out.First = out.First && s.statements == 1 && !s.tx.Open()

	s.staleStatus = err != nil
	if a.commits && a.effects.Has(outcome.MayWrite) {
		s.oweCommit()
	}
	if a.effects.Has(sqlscan.Changes) || a.effects.Has(sqlscan.Calls) && !s.spareOutlasts(a) {
		s.cache.Spend() // it may mean something else now
	}
	if err != nil {
		return s.noteRefusal(a, err, out)
	}
	if s.tx.Succeeded(a.effects, reply) && a.effects.Has(outcome.MayWrite) && a.effects.Has(outcome.MayStore) {
		return outcome.Doubt(s.abortion())
	}
	if abortsTx {
		s.tx.Abort(errCancelledWrite)
	} else if !out.Failed() {
		s.noteSetUp(a)
	}
	return out
}

// replyTo returns what a statement's OK says of its transaction. It may ask the server, so the call must be under watch.
func (s *Session) replyTo(a *attempt) txstate.Reply {
	reply := txstate.Reply{InTransaction: s.conn.InTransaction()}
	reply.Warned, reply.CountsWarnings = s.conn.Warned()
	if s.tx.MayHaveCommitted(a.effects, reply) {
		var err error
		reply.Warned, err = dialect.WarnedOfRollback(s.conn, reply.Warned)
		_ = s.lossOr(err) // the statement itself has succeeded
	}
	return reply
}

func (s *Session) noteRefusal(a *attempt, err error, out outcome.Outcome) outcome.Outcome {
	if s.phase == lost {
		return out
	}
	if a.prepared != nil && (dialect.Number(err) == 0 || s.conn.Means(err, dialect.Spoils)) {
		s.cache.Discard(a.prepared)
	}
	s.noteFailureInTx(a.effects, err)
	if s.noteDemotion(err, s.tx.Options.ReadOnly) {
		out.Obstacle = outcome.Demoted
	}
	return out
}

// settleMisplaced ends a statement that may have run although the reset ahead of it failed. Its result is dropped.
func (s *Session) settleMisplaced(a *attempt, refusal error) outcome.Outcome {
	s.conn.Abort()
	s.watch.Orphan()
	loss := s.markLost(pool.Broken, refusal)
	loss = cmp.Or(s.endWatch().Cause, loss)
	if !a.commits || !a.effects.Has(outcome.MayWrite) {
		return outcome.Refuse(loss)
	}
	s.oweCommit()
	return outcome.Doubt(loss)
}
