package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/repeat"
)

// TxOptions are a transaction's isolation level and access mode.
type TxOptions struct {
	isolation string // the statement that sets it
	readOnly  bool
}

var isolationLevels = map[sql.IsolationLevel]string{
	sql.LevelDefault:         "",
	sql.LevelReadUncommitted: "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
	sql.LevelReadCommitted:   "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
	sql.LevelRepeatableRead:  "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
	sql.LevelSerializable:    "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
}

// NewTxOptions refuses the levels that the driver refuses.
func NewTxOptions(level sql.IsolationLevel, readOnly bool) (TxOptions, error) {
	isolation, ok := isolationLevels[level]
	if !ok {
		return TxOptions{}, fmt.Errorf("mysql: unsupported isolation level: %d", level)
	}
	return TxOptions{isolation, readOnly}, nil
}

var background = context.Background()

// Begin makes one attempt to open a transaction. The server hears of it with its first statement.
func (s *Session) Begin(ctx context.Context, options TxOptions) Outcome {
	if out := s.enterToWork(ctx); out.Fate != Done {
		return out
	}
	if s.tx.open() {
		return refused(s.Explain(ErrBusy, "it is already in a transaction"))
	}
	s.tx = transaction{state: pending, options: options, ctx: ctx}
	defer s.showTx()
	repeat.ReportIn(ctx).NoteBegun()
	if !s.borrowerRules() {
		return done
	}
	// Beginning may commit what the borrower began by hand, or unlock its tables, so it cannot wait.
	s.watch.Start(ctx, s.queryTimeout(ctx), 0, "")
	out := s.listDue(ctx, 0)
	if out.Fate == Done {
		s.listTx()
		out = s.awaitDue()
	}
	if out.Fate != Done {
		s.tx = transaction{}
	}
	return s.endUnsent(out)
}

// Commit ends the transaction.
func (s *Session) Commit(ctx context.Context) Outcome {
	a := attempt{sql: "COMMIT", partial: s.tx.partial}
	out := s.commit(ctx, &a)
	out.Err = s.finish(ctx, &a, out.Err)
	return out
}

func (s *Session) commit(ctx context.Context, a *attempt) Outcome {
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
		return refused(err)
	}
	defer s.leaveTx()
	if tell, err := s.mustTellServer(); !tell {
		return refused(err)
	}
	a.began = s.server.TraceStart()
	s.watch.Start(ctx, s.queryTimeout(ctx), 0, a.sql)
	if s.Halted() { // since it was last asked, when there was no call to wait for
		s.endWatch()
		return refused(s.markLost(pool.Closed, errAborted))
	}
	// If the transaction is gone, the COMMIT finds nothing to commit, so it need not wait to know.
	var ping flight.Step
	if s.tx.state == doubted && s.conn.Link().Flies {
		s.conn.Ahead(&ping)
	} else if out := s.confirmTx(0); out.Fate != Done {
		return refused(s.endUnsent(out).Err)
	}
	s.followWrites(ctx)
	out := s.committed(s.sendCommit())
	if ping.Sent && out.Fate == Done {
		s.resolveDoubt(ping.InTransaction)
		return refused(s.tx.abortion())
	}
	return out
}

// committed ends the watch over a command that commits.
func (s *Session) committed(err error) Outcome {
	if err != nil && s.conn.Lost(err) {
		s.watch.Orphan()
	}
	end := s.endWatch()
	if s.staleStatus = false; err == nil {
		return done
	}
	s.noteDemotion(err, TxOptions{})
	report := s.markLostAfter(err)
	if errors.Is(err, driver.ErrBadConn) || s.conn.Means(err, dialect.Uncommitted) {
		return refused(report)
	}
	return unknown(cmp.Or(end.Cause, report))
}

// mustTellServer reports whether a transaction that is ending needs a command, and otherwise how it ends.
func (s *Session) mustTellServer() (bool, error) {
	if s.phase == lost && s.statements > 0 {
		return false, s.loss
	}
	return s.tx.owesEnd() && s.phase != lost, nil
}

func (s *Session) leaveTx() {
	s.tx = transaction{}
	s.showTx()
	s.cache.TablesMayChange()
}

func (s *Session) showTx() {
	if open := s.tx.open(); open != s.showsTx.Load() {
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
	a := attempt{sql: "ROLLBACK", began: s.server.TraceStart()}
	s.watch.Start(background, timeout, 0, a.sql)
	err := s.conn.Command(s.conn.Rollback)
	s.endWatch()
	if s.staleStatus = false; err != nil { // what is open could be committed by the next borrower
		err = s.markLostAfter(err)
	}
	return s.finish(cmp.Or(s.tx.ctx, background), &a, err)
}
