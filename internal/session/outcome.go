package session

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
)

// A Fate is what became of a call.
type Fate uint8

const (
	// Done means that it ran.
	Done Fate = iota
	// Refused means that it failed, and its error tells all: the server's or the
	// pool's refusal, a cancel that stopped it, or a loss that rolled it back.
	Refused
	// NotSent means that none of it ran, and that another attempt may succeed.
	NotSent
	// Unknown means that it may or may not have been committed.
	Unknown
)

// An Obstacle is why a call failed, where its caller may be able to do something about that.
type Obstacle uint8

const (
	// Lost is the obstacle of a call that was NotSent because of its connection.
	Lost Obstacle = iota + 1
	// WrongID means that the server had no statement with the id that was predicted or cached.
	WrongID
	// Unescapable means that the driver cannot put the arguments in the text.
	Unescapable
	// Unguardable means that the server did not take the guard as one query.
	Unguardable
	// NoRoom means that the server is at its limit of statements, and NoRoomOfOurs that this pool holds none of them.
	NoRoom
	NoRoomOfOurs

	// NoSchema is the obstacle of a call that was Refused because its schema or role does not exist.
	NoSchema
	// NoTable is the server's refusal of a statement that a dropped schema would explain.
	NoTable
	// Demoted is its refusal of a write as read-only.
	Demoted
)

// An Outcome is a call's Fate, with the caller's error unless that is Done.
type Outcome struct {
	Fate     Fate
	Obstacle Obstacle
	// First means that the call was refused, has changed nothing, and was all that its lease had done.
	First bool
	Err   error
}

var done Outcome

// refused is done if err is nil.
func refused(err error) Outcome {
	if err == nil {
		return done
	}
	return Outcome{Fate: Refused, Err: err}
}

func notSent(loss error) Outcome { return retry(Lost, loss) }

func retry(obstacle Obstacle, err error) Outcome {
	return Outcome{Fate: NotSent, Obstacle: obstacle, Err: err}
}

func unknown(err error) Outcome {
	return Outcome{Fate: Unknown, Err: fmt.Errorf("%w, it may or may not have been committed: %w", ErrOutcomeUnknown, err)}
}

// endUnsent ends a call that has run no statement of the caller's.
func (s *Session) endUnsent(out Outcome) Outcome {
	end := s.endWatch()
	if end.Cause == nil || out.Fate == Done {
		out.First = s.statements == 0 && dialect.Number(out.Err) != 0
		return out
	}
	if s.phase == lost && !s.Halted() {
		s.why = pool.Unstoppable
	}
	return refused(end.Cause)
}

// mayStore are the effects without which a statement has stored nothing, whatever routines and views there are.
const mayStore = sqlscan.NeedsSchema | sqlscan.Several | sqlscan.Commits

// settle ends a statement that reached the server, with all its rows read.
func (s *Session) settle(a *attempt, err error, hasRows bool) Outcome {
	if err != nil && a.effects.Has(mayWrite) && s.conn.Lost(err) {
		s.watch.Orphan()
	}
	end := s.endWatch()
	if a.commits && a.effects.Has(mayWrite) {
		s.oweCommit()
	}
	if a.effects.Has(sqlscan.Changes | sqlscan.Calls) {
		s.cache.Spend() // it may mean something else now
	}
	s.staleStatus = err != nil
	if err != nil {
		return s.settleFailure(a, err, end)
	}
	if out := s.noteSuccessInTx(a); out.Fate != Done {
		return out
	}
	// A kill can cut a result short, end a wait for a replica, or be swallowed, and still leave an OK.
	stored := a.effects.Has(mayStore) && (!hasRows || a.effects.Has(mayWrite))
	doubtful := end.Killed && (a.effects.Has(sqlscan.HidesKill|sqlscan.Calls) || stored && a.commits) || hasRows && end.Cause != nil
	switch {
	case !doubtful:
		s.noteSetUp(a)
		return done
	case stored && a.commits:
		return unknown(end.Cause)
	case stored:
		s.abortTx(errCancelledWrite)
	}
	return refused(end.Cause)
}

var errCancelledWrite = errors.New("a write in it may have run, but its call was cancelled")

func (s *Session) settleFailure(a *attempt, err error, end interrupt.Ending) Outcome {
	// When the driver cannot send a file, it leaves later statements' results unread.
	outOfStep := dialect.Number(err) == 0 && a.effects.Has(sqlscan.Streams) && a.effects.Has(sqlscan.Several)
	if s.phase == lost || s.conn.Lost(err) || outOfStep {
		return s.settleLoss(a, err, end)
	}
	if a.prepared != nil && (dialect.Number(err) == 0 || s.conn.Means(err, dialect.Spoils)) {
		s.cache.Discard(a.prepared)
	}
	s.noteFailureInTx(a.effects, err)
	out := refused(err)
	if s.conn.Means(err, dialect.NoTable) {
		out.Obstacle = NoTable
	}
	if s.noteDemotion(err, s.tx.options) {
		out.Obstacle = Demoted
	}
	switch {
	case s.conn.Means(err, dialect.MaybeCommitted) && a.commits:
		return unknown(err)
	case !end.Killed:
		out.First = s.statements == 1 && !s.tx.open() && end.Cause == nil && !a.effects.Has(mayRunInParts|sqlscan.Changes)
		return out
	case a.effects.Has(sqlscan.Calls|sqlscan.Several) || a.effects.Has(sqlscan.Commits) && a.inTx: // what came before the kill stands
		return unknown(end.Cause)
	}
	return refused(end.Cause)
}

// mayRunInParts are the effects of a statement of which an error may leave a part done.
const mayRunInParts = sqlscan.Calls | sqlscan.Several | sqlscan.Streams

// settleLoss reports a statement whose connection did not survive it.
func (s *Session) settleLoss(a *attempt, err error, end interrupt.Ending) Outcome {
	report := s.markLostAfter(err)
	switch {
	case s.conn.Means(err, dialect.Unread):
		return refused(report)
	case a.effects.Has(sqlscan.Streams) && !a.effects.Has(sqlscan.Several) && sentNoFile(err):
		return refused(err)
	case a.commits:
		return unknown(cmp.Or(end.Cause, report))
	}
	return refused(cmp.Or(end.Cause, report))
}

// sentNoFile recognises the driver's errors for a LOAD DATA whose source is not
// registered. It then sends an empty file, and closes the connection.
func sentNoFile(err error) bool {
	text := err.Error()
	return (strings.HasPrefix(text, "local file '") || strings.HasPrefix(text, "reader '")) &&
		(strings.HasSuffix(text, "' is not registered") || strings.HasSuffix(text, "' is <nil>"))
}

// settleMisplaced ends a statement that may have run although the reset ahead of it failed. Its result is dropped.
func (s *Session) settleMisplaced(a *attempt, refusal error) Outcome {
	s.conn.Abort()
	loss := s.markLost(pool.Broken, refusal)
	if a.effects.Has(mayWrite) {
		s.watch.Orphan()
		s.oweCommit()
	}
	loss = cmp.Or(s.endWatch().Cause, loss)
	if a.commits && a.effects.Has(mayWrite) {
		return unknown(loss)
	}
	return refused(loss)
}
