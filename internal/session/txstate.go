package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/repeat"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/transport"
)

// A transaction is open from Begin until Commit or Rollback, whatever the server
// knows of it. Its states and their moves:
//
//	      Begin          its guard         a reply shows it open         DDL, or a procedure's COMMIT
//	none ───────► pending ───────► begun ───────────────────────► shown ◄───────────────────────────► ended
//	                                                               ▲ │ an error or a warning
//	                                        the server still has it │ ▼
//	                                                              doubted ───────► aborted
//	                                                                     it has not
//
// Commit, Rollback and the end of the lease lead from any state to none.
type transaction struct {
	state   txState
	options TxOptions
	ctx     context.Context // Begin's
	partial bool            // a statement in it may have committed
	cause   error           // what it is doubted or aborted for
	endable bool            // the statement that it is doubted for ends a transaction by its nature
}

type txState uint8

const (
	none    txState = iota
	pending         // the server has not heard of it
	begun           // it stays so behind a proxy that does not pass on the server's status
	shown
	doubted
	ended   // later statements commit at once
	aborted // it can only be rolled back
)

func (t *transaction) open() bool    { return t.state != none }
func (t *transaction) owesEnd() bool { return t.state > pending }

// abortion returns the error for the calls in an aborted transaction, or nil.
func (t *transaction) abortion() error {
	if t.state != aborted {
		return nil
	}
	return t.cause
}

// The commit modes. A session whose mode is unknown is in neither.
const (
	Autocommit pool.CommitMode = iota + 1
	Transactional
)

var setsMode = [...]string{Autocommit: "autocommit=1", Transactional: "autocommit=0"}

func modeSetBy(assignment string) pool.CommitMode {
	if assignment == setsMode[Autocommit] {
		return Autocommit
	}
	return Transactional
}

// listTx adds to what is due the beginning of a transaction, or the mode for a statement outside one.
func (s *Session) listTx() {
	if s.tx.owesEnd() {
		return
	}
	mode, options, due := Autocommit, s.tx.options, &s.due
	switch {
	case s.tx.state == none:
	case options.readOnly:
		due.Isolation, due.Begin = options.isolation, "START TRANSACTION READ ONLY"
	// A proxy may route by the START, and a borrower who changes the session counts on it.
	case s.server.Plan().AutocommitGroups && !s.conn.Proxied && !s.borrowerRules():
		due.Isolation, mode = options.isolation, Transactional
	default:
		due.Isolation, due.Begin = options.isolation, "START TRANSACTION"
	}
	if mode != s.autocommit && due.Restore == "" || mode != Autocommit && due.Restore != "" {
		due.Autocommit = setsMode[mode]
	}
}

// recordBeginning takes a step of the guard. An isolation level waits for the next transaction, whoever begins it.
func (s *Session) recordBeginning(kind flight.Kind) {
	if kind == flight.Isolation && s.conn.KeepsIsolation {
		s.did |= sqlscan.Alters | sqlscan.Changes
	}
	if kind == flight.Begin || s.due.Begin == "" {
		s.tx.state = begun
	}
}

// noteStatementInTx takes a statement that has reached the server.
func (s *Session) noteStatementInTx(a *attempt) {
	t := &s.tx
	if t.state == pending { // autocommit is off
		t.state = begun
	}
	a.inTx = t.state == begun || t.state == shown
	a.commits = !a.inTx || a.effects.Has(sqlscan.MayCommit)
	if t.open() && a.commits {
		t.partial = true
		repeat.ReportIn(t.ctx).NotePartial()
	}
	a.partial = t.partial || a.effects.Has(mayRunInParts) && !a.inTx
}

// noteSuccessInTx takes a statement's OK, whose status may be from before a rollback if it has warnings.
func (s *Session) noteSuccessInTx(a *attempt) Outcome {
	t := &s.tx
	if !t.owesEnd() || t.state == aborted {
		return done
	}
	warned, known := s.conn.Warned()
	warned = warned || !known && a.effects.Has(sqlscan.NotDML|sqlscan.CallsFunction)
	if t.state == doubted { // it could not wait to know
		s.resolveDoubt(s.conn.InTransaction())
		if t.state == aborted && a.effects.Has(mayWrite) && a.effects.Has(mayStore) {
			return unknown(t.cause)
		}
	}
	switch {
	case t.state == aborted:
	case a.effects.Has(sqlscan.Commits):
		t.state = ended
	case s.conn.InTransaction() && warned:
		t.state, t.cause, t.endable = doubted, ErrRolledBack, false
	case s.conn.InTransaction():
		t.state = shown
	case t.state == shown && (warned && known || !a.effects.Has(sqlscan.MayCommit)):
		s.abortTx(ErrRolledBack)
	case t.state == shown, a.effects.Has(sqlscan.Calls):
		t.state = ended
	}
	return done
}

// ErrRolledBack is the cause of an aborted transaction for which the server gave no error.
var ErrRolledBack = errors.New("the server rolled it back, and said so only in a statement's warnings")

// noteFailureInTx keeps the rest of a transaction that the server has rolled back from
// going on without it, which would commit half of its work.
func (s *Session) noteFailureInTx(effects sqlscan.Effects, err error) {
	t := &s.tx
	switch {
	case !t.owesEnd() || t.state == ended || t.state == aborted:
	case s.conn.Means(err, dialect.RollsBack):
		s.abortTx(err)
	case t.state != doubted && s.conn.InTransaction():
		t.state, t.cause, t.endable = doubted, err, effects.Has(sqlscan.Commits)
	case effects.Has(sqlscan.Commits|sqlscan.Calls) && t.state == begun:
		t.state = ended
	}
}

// confirmTx asks the server whether a doubted transaction is still open. A statement that
// reads what the last one left goes first, since the question would wipe that, and its own reply answers.
func (s *Session) confirmTx(next sqlscan.Effects) Outcome {
	if s.tx.state != doubted || next.Has(sqlscan.ReadsDiagnostics) && (s.tx.cause == ErrRolledBack || !next.Has(mayWrite)) { //nolint:errorlint // it is never wrapped here
		return done
	}
	var err error
	if s.conn.Proxied { // which may answer a ping itself
		err = s.conn.Command(transport.Noop)
	} else {
		err = s.conn.Ping()
	}
	if err != nil {
		return refused(s.markLostAfter(err))
	}
	s.resolveDoubt(s.conn.InTransaction())
	return refused(s.tx.abortion())
}

func (s *Session) resolveDoubt(stillOpen bool) {
	switch t := &s.tx; {
	case stillOpen:
		t.state = shown
	case t.endable:
		t.state = ended
	default:
		s.abortTx(t.cause)
	}
}

func (s *Session) abortTx(cause error) {
	t := &s.tx
	t.state, t.cause = aborted, fmt.Errorf("%w (%s): %w", ErrTxAborted, s.where(), cause)
	if t.partial {
		t.cause = repeat.MarkPartial(t.cause)
	}
}
