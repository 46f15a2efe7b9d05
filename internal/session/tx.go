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
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/pool"
)

// TxOptions are a transaction's isolation level and access mode.
type TxOptions struct {
	isolation string
	readOnly  bool
}

// NewTxOptions refuses the levels that the driver refuses.
func NewTxOptions(level sql.IsolationLevel, readOnly bool) (TxOptions, error) {
	o := TxOptions{readOnly: readOnly}
	switch level {
	case sql.LevelDefault:
	case sql.LevelReadUncommitted:
		o.isolation = "READ UNCOMMITTED"
	case sql.LevelReadCommitted:
		o.isolation = "READ COMMITTED"
	case sql.LevelRepeatableRead:
		o.isolation = "REPEATABLE READ"
	case sql.LevelSerializable:
		o.isolation = "SERIALIZABLE"
	default:
		return o, fmt.Errorf("mysql: unsupported isolation level: %d", level)
	}
	return o, nil
}

// Intent is that of a lease that begins with this transaction.
func (o TxOptions) Intent() Intent { return Intent{first: pool.Unknown, mode: o.mode()} }

// mode is none for START TRANSACTION READ ONLY, which costs the same in either.
func (o TxOptions) mode() pool.CommitMode {
	if o.readOnly && o.isolation == "" {
		return 0
	}
	return Transactional
}

func (o TxOptions) setTransaction(withAccess bool) string {
	if withAccess && o.readOnly {
		return "SET TRANSACTION ISOLATION LEVEL " + o.isolation + ", READ ONLY"
	}
	return "SET TRANSACTION ISOLATION LEVEL " + o.isolation
}

// A transaction is open from Begin until Commit or Rollback, whatever the server
// knows of it. Its states and their moves:
//
//	       Begin           first step or statement            DDL
//	none ────────► pending ───────────────────────► started ───────► ended
//	 │ CALL                                          ▲  │ deadlock
//	 └────► stray ─────────────── Begin ─────────────┘  └──────────► aborted
//
// Commit, Rollback and the end of the lease lead from any state to none.
type transaction struct {
	state   txState
	options TxOptions
	ctx     context.Context // Begin's, only for tracing the ROLLBACK
	err     error           // why it was aborted
}

type txState uint8

const (
	none    txState = iota
	stray           // a procedure, or a COMMIT that chains, may have left one open
	pending         // the server has not heard of it
	started
	ended   // a statement ended it, and later ones commit at once
	aborted // it can only be rolled back
)

func (t *transaction) open() bool    { return t.state >= pending }
func (t *transaction) live() bool    { return t.open() && t.state != ended }
func (t *transaction) owesEnd() bool { return t.state != none && t.state != pending }

var background = context.Background()

// Begin makes one attempt to open a transaction. The server hears of it with its first statement.
func (s *Session) Begin(ctx context.Context, options TxOptions) Outcome {
	if out := s.enter(ctx); out.Fate != Done {
		return out
	}
	if s.tx.open() {
		return refused(s.Explain(ErrBusy, "it is already in a transaction"))
	}
	if out := s.checkWrites(ctx); out.Fate != Done {
		return out
	}
	before := s.tx
	defer s.showTx()
	if s.tx = (transaction{state: pending, options: options, ctx: ctx}); !s.borrowerRules() && before.state == none {
		return done
	}
	// The session's mode is the borrower's now, so do just as the driver does.
	s.watch.Start(ctx, s.queryTimeout(ctx), 0, "")
	s.due.clear()
	out := s.listVariables()
	if out.Fate == Done { // on their own, since the server would begin even if it refused them
		out = s.awaitSteps(false)
	}
	if out.Fate == Done {
		s.listBegin()
		out = s.awaitSteps(false)
	}
	if out = s.endUnsent(out); out.Fate != Done {
		s.tx = before
	}
	return out
}

// Commit ends the transaction.
func (s *Session) Commit(ctx context.Context) Outcome {
	var err error
	if s.closeIfTorn(); s.rows != nil {
		err = s.rows.abandon(ctx, sql.ErrTxDone)
	}
	if err == nil {
		err = s.usable(ctx)
	}
	if err != nil {
		_ = s.rollback(interrupt.KillWithin) // the caller may be out of time, and the first error is the one that matters
		return refused(err)
	}
	if tell, err := s.leaveTx(); !tell {
		return refused(err)
	}
	began := s.server.TraceStart()
	s.watch.Start(ctx, s.queryTimeout(ctx), 0, "COMMIT")
	if s.Halted() { // since it was last asked, when there was no call to wait for
		s.endWatch()
		return refused(s.markLost(pool.Closed, errAborted))
	}
	s.followWrites(ctx)
	err = s.sendCommit()
	s.orphanIfLost(err, mayWrite)
	out := s.committed(err, s.endWatch())
	s.trace(ctx, "COMMIT", began, out.Err)
	return out
}

// leaveTx closes the record of the transaction, and reports whether the server
// is still to be told.
func (s *Session) leaveTx() (tell bool, err error) {
	tell, s.tx = s.tx.owesEnd(), transaction{}
	s.showTx()
	s.cache.TablesMayChange()
	if s.phase == lost && s.statements > 0 {
		return false, s.loss
	}
	return tell && s.phase != lost, nil
}

// commitRest commits, by turning autocommit on, what a text ran after its DDL.
func (s *Session) commitRest() Outcome {
	s.watch.Start(background, s.server.Plan().DialTimeout, 0, "")
	s.due.clear()
	s.listAutocommit(Autocommit)
	err := s.conn.Await(s.due.list(), false)
	_, _ = s.recordSteps() // Await has returned any refusal
	out := s.committed(err, s.endWatch())
	if out.Fate == Refused {
		return unknown(out.Err) // the DDL itself is committed
	}
	return out
}

// committed gives the outcome of a command that commits.
func (s *Session) committed(err error, end interrupt.Ending) Outcome {
	if err == nil {
		return done
	}
	s.noteDemotion(err, TxOptions{})
	report := s.markLostAfter(err)
	if errors.Is(err, driver.ErrBadConn) || s.conn.Means(err, dialect.Uncommitted) {
		return refused(report)
	}
	return unknown(cmp.Or(end.Cause, report))
}

// Rollback ends the transaction. It takes no context, since it is often called
// because the context has ended.
func (s *Session) Rollback() error {
	s.closeIfTorn()
	s.abandonRows(sql.ErrTxDone)
	return s.rollback(s.server.Plan().DialTimeout)
}

func (s *Session) rollback(timeout time.Duration) error {
	traced := cmp.Or(s.tx.ctx, background)
	if tell, err := s.leaveTx(); !tell {
		return err
	}
	began := s.server.TraceStart()
	s.watch.Start(background, timeout, 0, "ROLLBACK")
	err := s.conn.Command(s.conn.Rollback)
	if s.endWatch(); err != nil {
		err = s.markLostAfter(err)
	}
	s.trace(traced, "ROLLBACK", began, err)
	return err
}
