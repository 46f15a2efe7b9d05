// Package txstate follows a transaction by what the server says of it. It does no I/O.
package txstate

import (
	"errors"

	"github.com/caelus/caelus/internal/sqlscan"
)

// A State is what is known of a transaction, which is open from Begin until Commit or Rollback
// whatever the server knows of it. The states and their moves:
//
//	      Begin          its guard         a reply shows it open         DDL, or a procedure's COMMIT
//	None ───────► Pending ───────► Begun ───────────────────────► Shown ◄───────────────────────────► Ended
//	                                                                ▲ │ an error or a warning
//	                                        the server still has it │ ▼
//	                                                              Doubted ───────► Aborted
//	                                                                     it has not
//
// Commit, Rollback and the end of the lease lead from any state to None.
type State uint8

// The states.
const (
	None    State = iota
	Pending       // the server has not heard of it
	Begun         // it stays so behind a proxy that does not pass on the server's status
	Shown
	Doubted
	Ended   // later statements commit at once
	Aborted // it can only be rolled back
)

// ErrRolledBack is the Cause of a transaction for whose end the server gave no error.
var ErrRolledBack = errors.New("the server rolled it back, and said so only in a statement's warnings")

// A Tx is a transaction. The zero Tx is none.
type Tx struct {
	State   State
	Options Options
	// Partial means that a statement in it may have committed.
	Partial bool
	// Cause is what it is Doubted or Aborted for.
	Cause   error
	endable bool // the statement that it is Doubted for ends a transaction by its nature
}

// Open reports whether its owner has yet to end it.
func (t *Tx) Open() bool { return t.State != None }

// OwesEnd reports whether the server must be told of its end.
func (t *Tx) OwesEnd() bool { return t.State > Pending }

// Sent takes a statement that has reached the server. It reports whether that runs in the
// transaction, and whether it can commit by itself.
func (t *Tx) Sent(effects sqlscan.Effects) (inside, commits bool) {
	if t.State == Pending { // autocommit is off
		t.State = Begun
	}
	inside = t.State == Begun || t.State == Shown
	commits = !inside || effects.Has(sqlscan.MayCommit)
	t.Partial = t.Partial || t.Open() && commits && effects.Has(sqlscan.Writes|sqlscan.CallsFunction)
	return inside, commits
}

// A Reply is what the OK of a statement says. With warnings, its status may be from before a rollback.
type Reply struct {
	InTransaction bool
	// Warned is known only if CountsWarnings.
	Warned, CountsWarnings bool
}

// MayHaveCommitted reports whether a statement has ended the transaction in a way that only its warnings
// tell. If they are not of a rollback, the Reply should say that there were none.
func (t *Tx) MayHaveCommitted(effects sqlscan.Effects, r Reply) bool {
	mayHaveWarned := r.Warned || !r.CountsWarnings
	return t.State == Shown && !r.InTransaction && mayHaveWarned && effects.Has(sqlscan.MayCommit) && !effects.Has(sqlscan.Commits)
}

// Succeeded takes a statement's OK. It reports whether that turns out to have run after a rollback.
func (t *Tx) Succeeded(effects sqlscan.Effects, r Reply) (outside bool) {
	if t.State == Doubted {
		t.Resolve(r.InTransaction)
		outside = t.State == Aborted
	}
	if !t.OwesEnd() || t.State == Aborted {
		return outside
	}
	mayHaveWarned := r.Warned || !r.CountsWarnings && effects.Has(sqlscan.NotDML|sqlscan.CallsFunction)
	switch {
	case effects.Has(sqlscan.Commits):
		t.State = Ended
	case r.InTransaction && mayHaveWarned:
		t.State, t.Cause, t.endable = Doubted, ErrRolledBack, false
	case r.InTransaction:
		t.State = Shown
	case t.State == Shown && (r.Warned || !effects.Has(sqlscan.MayCommit)):
		t.Abort(ErrRolledBack)
	case t.State == Shown, effects.Has(sqlscan.Calls):
		t.State = Ended
	}
	return false
}

// Failed takes a statement's error, which has no status. wasOpen is that of the reply before it, and
// rollsBack says that the error is known to end a transaction.
func (t *Tx) Failed(effects sqlscan.Effects, err error, wasOpen, rollsBack bool) {
	if !t.OwesEnd() || t.State == Ended || t.State == Aborted {
		return
	}
	switch {
	case rollsBack:
		t.Abort(err)
	case t.State != Doubted && wasOpen:
		t.State, t.Cause, t.endable = Doubted, err, effects.Has(sqlscan.Commits)
	case t.State == Begun && effects.Has(sqlscan.Commits|sqlscan.Calls):
		t.State = Ended
	}
}

// MustAsk reports whether the server must be asked about the transaction before the next statement. One
// that reads what the last one left goes first, since the question would wipe that, and its own reply answers.
func (t *Tx) MustAsk(next sqlscan.Effects) bool {
	if t.State != Doubted || !next.Has(sqlscan.ReadsDiagnostics) {
		return t.State == Doubted
	}
	return next.Has(sqlscan.Writes|sqlscan.CallsFunction) && !errors.Is(t.Cause, ErrRolledBack)
}

// GuardCanAsk reports whether that question may be a statement ahead of the next one, in the same trip.
func (t *Tx) GuardCanAsk(next sqlscan.Effects) bool {
	return t.State == Doubted && !t.endable && !next.Has(sqlscan.ReadsDiagnostics|sqlscan.ReadsPrevious)
}

// Resolve takes the server's answer.
func (t *Tx) Resolve(stillOpen bool) {
	switch {
	case stillOpen:
		t.State = Shown
	case t.endable:
		t.State = Ended
	default:
		t.State = Aborted
	}
}

// Abort keeps the rest of a transaction from going on without its beginning.
func (t *Tx) Abort(cause error) { t.State, t.Cause = Aborted, cause }
