package session

import (
	"context"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/transport"
	"github.com/caelus/caelus/internal/txstate"
	"github.com/caelus/caelus/internal/vars"
	"github.com/caelus/caelus/internal/writes"
)

// A lease is what one borrower has done so far. Only the borrower touches it, and
// it is zero between leases. Its phases and their moves:
//
//	         first call          statement
//	unused ─────────────► ready ───────────► sending ◄─┐
//	  ▲                    │ ▲ ▲               │ │     │ next result, close
//	  └────── End ─────────┘ │ └──── reply ────┘ ▼     │
//	                         └──── last row ─── reading┘
//
//	any phase ──► lost ──End──► the connection is retired
//
// A call never returns while it is sending, so a later one that finds that phase
// knows of a panic. The lease's transaction has states of its own.
type lease struct {
	phase phase
	rows  *Rows // while they are open
	loss  error // what calls get once it is lost
	why   pool.Reason

	want *vars.Set
	mode sqlscan.Mode // under want, if there is one

	writes   *writes.Log // where a primary notes the lease's commits
	wrote    bool        // it has added one there
	caughtUp bool        // a replica has been found to have the writes of the first call's context

	claimed     bool            // the session has been made its schema's
	statements  int             // of the caller's, sent
	did         sqlscan.Effects // what any of them may have done
	setUp       string          // the last that succeeded in only setting up its session
	assigners   vars.Assigners  // others that gave user variables values, which no later one of the call could read
	changed     bool            // one has succeeded in changing its session
	parked      bool            // it has outlasted a call, for the sake of those
	unprepared  string          // the last statement, if it failed in its prepare
	demoted     bool            // a write was refused, and the session may stay read-only when its server does not
	staleStatus bool            // the last reply was an error, which has no status
	switches    int             // how many may have changed the current schema
	strays      int             // how many, with procedures, since the lease's own was known to be current
	tx          txstate.Tx
	txContext   context.Context // Begin's
}

type phase uint8

const (
	unused phase = iota
	ready
	sending
	reading
	lost
)

// Unused reports whether the lease has had no call, so that it can end without End.
func (s *Session) Unused() bool { return s.phase == unused }

// Untouched reports whether the lease has neither sent a statement nor begun a
// transaction, so that ending it loses nothing.
func (s *Session) Untouched() bool { return s.statements == 0 && !s.tx.Open() }

// Torn reports whether a panic has left the connection in the middle of a command.
func (s *Session) Torn() bool { return s.phase == sending }

// Lost reports whether the connection is unusable.
func (s *Session) Lost() bool { return s.phase == lost }

// Replaceable reports whether a lease whose connection is lost can go on with
// another, which is so until it has sent something of the caller's.
func (s *Session) Replaceable() bool {
	return s.statements == 0 && s.why != pool.Closed && s.why != pool.Paused
}

// borrowerRules reports whether the borrower may have changed how the session runs transactions.
func (s *Session) borrowerRules() bool { return s.did.Has(sqlscan.Alters | sqlscan.Calls) }

// enter comes first in each call that the retry loop makes.
func (s *Session) enter(ctx context.Context) outcome.Outcome {
	if err := s.usable(ctx); err != nil {
		return outcome.Refuse(err)
	}
	if err := s.followVariables(ctx); err != nil {
		return outcome.Refuse(err)
	}
	s.followWrites(ctx)
	if s.phase == ready && s.statements == 0 && !s.conn.Alive() {
		_ = s.markLost(pool.Dead, errClosedWhileIdle)
	}
	if s.phase == lost {
		return outcome.Lose(s.loss)
	}
	return outcome.OK
}

// enterToWork is enter for a statement or a transaction, which must see its caller's earlier writes.
func (s *Session) enterToWork(ctx context.Context) outcome.Outcome {
	if out := s.enter(ctx); out.Failed() {
		return out
	}
	return s.checkWrites(ctx)
}

// touch makes the lease end through End.
func (s *Session) touch() {
	if s.phase == unused {
		s.phase = ready
	}
}

func (s *Session) usable(ctx context.Context) error {
	s.closeIfTorn()
	s.touch()
	switch {
	case s.Halted():
		return s.watch.Halted()
	case s.rows != nil:
		return s.Explain(outcome.ErrBusy, "close the rows of its last query first")
	case s.tx.State == txstate.Aborted:
		return s.abortion()
	}
	return ctx.Err()
}

// closeIfTorn finishes the call that a panic left, as from a LOAD DATA reader.
func (s *Session) closeIfTorn() {
	if s.phase != sending {
		return
	}
	s.conn.Abort()
	s.statements++
	loss := s.markLost(pool.Broken, errTorn)
	s.watch.End()
	if s.rows != nil {
		s.rows.session, s.rows.err, s.rows = nil, loss, nil
	}
}

// moveTo changes the phase, unless the connection is lost.
func (s *Session) moveTo(next phase) {
	if s.phase != lost {
		s.phase = next
	}
}

// startCall puts a call under its context and its timeout, of which it has spent a part.
func (s *Session) startCall(ctx context.Context, spent time.Duration, sql string) {
	s.tags.SetWithCaller(false)
	if sql != "" {
		s.showsMode.Store(uint32(s.maskMode()))
	}
	s.watch.Start(ctx, interrupt.TimeoutOf(ctx, s.server.Plan().QueryTimeout), spent, sql)
}

// Ping checks that the server answers, and that the lease's schema exists.
func (s *Session) Ping(ctx context.Context) outcome.Outcome {
	if out := s.enter(ctx); out.Failed() {
		return out
	}
	s.caughtUp = false
	s.startCall(ctx, 0, "")
	if schema := s.Schema.Load(); schema.Name != "" && (s.current != *schema || s.debt.Has(flight.OwesUse)) {
		s.claim()
		out := s.listDue(ctx, 0)
		if !out.Failed() {
			out = s.awaitDue()
		}
		return s.endUnsent(out)
	}
	if s.conn.Proxied {
		return s.endUnsent(s.commandFailed(s.conn.Ping()))
	}
	// A node that has left its cluster still answers the protocol's ping.
	return s.endUnsent(s.commandFailed(s.conn.Command(transport.Noop)))
}

// CheckSchema selects the lease's schema again, which shows whether it still exists.
func (s *Session) CheckSchema(ctx context.Context) outcome.Outcome {
	s.debt |= flight.OwesUse
	return s.Ping(ctx)
}

// Leave gives up a connection on which the lease has done nothing, so that it can go on with another.
func (s *Session) Leave(why pool.Reason, cause error) { _ = s.markLost(why, cause) }

// A Handover is what a lease that has sent nothing takes along to another connection.
type Handover struct {
	tx        txstate.Tx
	txContext context.Context
	want      *vars.Set
	writes    *writes.Log
}

// Handover must be called before End. It also mends the intent to fit.
func (s *Session) Handover(intent *borrow.Intent) Handover {
	h := Handover{want: s.want, writes: s.writes}
	*intent = intent.With(s.want)
	if s.tx.Open() {
		h.tx, h.txContext = txstate.Tx{State: txstate.Pending, Options: s.tx.Options}, s.txContext
		*intent = intent.InTx()
	}
	return h
}

// Context returns the one with which to borrow the next connection. A transaction's
// replica must have the writes with which it began.
func (h Handover) Context(call context.Context) context.Context {
	if h.tx.Open() && writes.From(h.txContext) != nil {
		return writes.With(call, writes.From(h.txContext))
	}
	return call
}

// Adopt continues a lease that began on another connection.
func (s *Session) Adopt(h Handover) {
	s.Want(h.want)
	s.tx, s.txContext, s.writes = h.tx, h.txContext, h.writes
	s.showTx()
}
