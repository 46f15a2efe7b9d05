package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/repeat"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/transport"
	"github.com/caelus/caelus/internal/txstate"
)

const autocommitOn, autocommitOff = "autocommit=1", "autocommit=0"

var background = context.Background()

// Begin makes one attempt to open a transaction. The server hears of it with its first statement.
func (s *Session) Begin(ctx context.Context, options txstate.Options) outcome.Outcome {
	if out := s.enterToWork(ctx); out.Failed() {
		return out
	}
	if s.tx.Open() {
		return outcome.Refuse(s.Explain(outcome.ErrBusy, "it is already in a transaction"))
	}
	s.tx, s.txContext = txstate.Tx{State: txstate.Pending, Options: options}, ctx
	defer s.showTx()
	s.tags.SetWithCaller(true)
	repeat.ReportIn(ctx).NoteBegun()
	if !s.borrowerRules() {
		return outcome.OK
	}
	// Beginning may commit what the borrower began by hand, or unlock its tables, so it cannot wait.
	s.startCall(ctx, 0, "")
	out := s.listDue(ctx, 0)
	if !out.Failed() {
		s.listTx()
		out = s.awaitDue()
	}
	if out.Failed() {
		s.tx = txstate.Tx{}
	}
	return s.endUnsent(out)
}

// listTx adds to what is due the beginning of a transaction, or the mode for a statement outside one.
func (s *Session) listTx() {
	if s.tx.OwesEnd() {
		return
	}
	options, due := s.tx.Options, &s.due
	// A proxy may route by the START, and a borrower who changes the session counts on it.
	grouped := s.tx.Open() && s.server.Plan().AutocommitGroups && !options.ReadOnly && !s.conn.Proxied && !s.borrowerRules()
	due.Isolation = options.Isolation
	if s.tx.Open() && !grouped {
		due.Begin = options.Start()
	}
	if grouped && (s.autocommit != borrow.Transactional || due.Restore != "") {
		due.Autocommit = autocommitOff
	} else if !grouped && s.autocommit != borrow.Autocommit && due.Restore == "" {
		due.Autocommit = autocommitOn
	}
}

func (s *Session) noteFailureInTx(effects sqlscan.Effects, err error) {
	s.tx.Failed(effects, err, s.conn.InTransaction(), s.conn.Means(err, dialect.RollsBack))
}

// confirmTx asks the server whether the transaction is still open, if the next statement must know and its guard will not ask.
func (s *Session) confirmTx(next sqlscan.Effects, guardAsks bool) outcome.Outcome {
	// Behind a proxy the question is a statement, which would change FOUND_ROWS(). A read's own reply answers it.
	readAnswers := s.conn.Proxied && next.Has(sqlscan.ReadsPrevious) && !next.Has(sqlscan.Writes|sqlscan.CallsFunction)
	if guardAsks || readAnswers || !s.tx.MustAsk(next) {
		return outcome.OK
	}
	var err error
	if s.conn.Proxied { // which may answer a ping itself
		err = s.conn.Command(transport.Noop)
	} else {
		err = s.conn.Ping()
	}
	if err != nil {
		return outcome.Refuse(s.markLostAfter(err))
	}
	s.tx.Resolve(s.conn.InTransaction())
	return outcome.Refuse(s.abortion())
}

// abortion returns the error for the calls in an aborted transaction, or nil.
func (s *Session) abortion() error {
	if s.tx.State != txstate.Aborted {
		return nil
	}
	return fmt.Errorf("%w (%s): %w", outcome.ErrTxAborted, s.where(), s.tx.Cause)
}

// Commit ends the transaction.
func (s *Session) Commit(ctx context.Context) outcome.Outcome {
	a := attempt{sql: "COMMIT", partial: s.tx.Partial}
	out := s.commit(ctx, &a)
	out.Err = s.finish(ctx, &a, out.Err)
	return out
}

func (s *Session) commit(ctx context.Context, a *attempt) outcome.Outcome {
	var err error
	s.closeIfTorn()
	if s.rows != nil {
		err = s.rows.abandon(ctx, sql.ErrTxDone)
	}
	if err == nil {
		err = s.usable(ctx)
	}
	if err != nil {
		_ = s.rollback(interrupt.KillWithin) // the caller may be out of time, and the first error is the one that matters
		return outcome.Refuse(err)
	}
	defer s.leaveTx()
	if tell, err := s.mustTellServer(); !tell {
		return outcome.Refuse(err)
	}
	a.began = s.server.TraceStart()
	s.startCall(ctx, 0, a.sql)
	if s.Halted() { // since it was last asked, when there was no call to wait for
		s.endWatch()
		return outcome.Refuse(s.markLost(pool.Closed, errAborted))
	}
	// If the transaction is gone, the COMMIT finds nothing to commit, so it need not wait to know.
	var ping flight.Step
	if s.tx.State == txstate.Doubted && s.conn.Link().Flies {
		s.conn.Ahead(&ping)
	} else if out := s.confirmTx(0, false); out.Failed() {
		return outcome.Refuse(s.endUnsent(out).Err)
	}
	s.followWrites(ctx)
	out := s.committed(s.sendCommit())
	if ping.Sent && !out.Failed() {
		s.tx.Resolve(ping.InTransaction)
		return outcome.Refuse(s.abortion())
	}
	return out
}

// committed ends the watch over a command that commits.
func (s *Session) committed(err error) outcome.Outcome {
	if err != nil && s.conn.Lost(err) {
		s.watch.Orphan()
	}
	end := s.endWatch()
	s.staleStatus = false
	if err == nil {
		return outcome.OK
	}
	s.noteDemotion(err, false)
	report := s.markLostAfter(err)
	if errors.Is(err, driver.ErrBadConn) || s.conn.Means(err, dialect.Uncommitted) {
		return outcome.Refuse(report)
	}
	return outcome.Doubt(cmp.Or(end.Cause, report))
}

// mustTellServer reports whether a transaction that is ending needs a command, and otherwise how it ends.
func (s *Session) mustTellServer() (bool, error) {
	if s.phase == lost && s.statements > 0 {
		return false, s.loss
	}
	return s.tx.OwesEnd() && s.phase != lost, nil
}

func (s *Session) leaveTx() {
	s.tx, s.txContext = txstate.Tx{}, nil
	s.showTx()
	s.cache.TablesMayChange()
}

func (s *Session) showTx() {
	if open := s.tx.Open(); open != s.showsTx.Load() {
		s.showsTx.Store(open)
	}
}

// Rollback ends the transaction. It takes no context, since it is often called
// because the context has ended.
func (s *Session) Rollback() error {
	s.closeIfTorn()
	s.abandonRows(sql.ErrTxDone)
	return s.rollback(s.server.Plan().DialTimeout)
}

func (s *Session) rollback(timeout time.Duration) error {
	defer s.leaveTx()
	if tell, err := s.mustTellServer(); !tell {
		return err
	}
	a := attempt{sql: "ROLLBACK"}
	if s.txContext != nil { // it is the caller's, and not the pool's own
		a.began = s.server.TraceStart()
	}
	s.watch.Start(background, timeout, 0, a.sql)
	err := s.conn.Command(s.conn.Rollback)
	s.endWatch()
	s.staleStatus = false
	if err != nil { // what is open could be committed by the next borrower
		err = s.markLostAfter(err)
	}
	return s.finish(s.txContext, &a, err)
}
