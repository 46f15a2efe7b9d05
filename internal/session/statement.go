package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/repeat"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/stmtcache"
	"github.com/caelus/caelus/internal/transport"
)

// A Call is one statement on its way. It outlasts the attempts to send it, and owns its arguments until Finish.
type Call struct {
	borrow.Statement
	WantsRows bool
	Caution

	// One of these is set once the call is done.
	Result       driver.Result
	Rows         *Rows
	Placeholders int

	args      []driver.Value
	converted bool // a Valuer may not give the same value twice
	sending   attempt
}

// Caution is what the earlier attempts of a call have shown to be needed.
type Caution struct {
	// OnServer has the server prepare it, AwaitID has it wait for that, and Apart sends each command before it alone.
	OnServer, AwaitID, Apart bool
	// Paused is how much of its timeout it has spent between attempts.
	Paused time.Duration
}

// An attempt is a statement as sent, which its rows need until they are closed.
type attempt struct {
	sql      string
	prepared *stmtcache.Statement // nil if it goes as text
	effects  sqlscan.Effects
	kept     bool      // its caller keeps it prepared
	inTx     bool      // the server has a transaction open for it, or its guard opens one
	commits  bool      // it can commit by itself
	partial  bool      // if it fails, some work may be committed all the same
	afterOne bool      // FOUND_ROWS() was 1 before it
	began    time.Time // zero unless it is traced
}

// Run makes one attempt to run a statement. After a query, the connection is busy
// until the rows are closed.
func (s *Session) Run(ctx context.Context, c *Call) outcome.Outcome {
	if out := s.enterToWork(ctx); out.Failed() {
		return out
	}
	if !c.converted {
		var err error
		if c.args, err = s.conn.Convert(s.args[:0], c.Named, c.Args); err != nil {
			return outcome.Refuse(err)
		}
		s.args, c.converted, c.sending.began = nil, true, s.server.TraceStart()
	}
	s.startCall(ctx, c.Paused, c.SQL)
	if out := s.makeReady(ctx, c); out.Failed() {
		return s.endUnsent(out)
	}
	a := &c.sending
	if !s.board(a) {
		return s.endUnsent(outcome.Refuse(s.watch.Interrupted()))
	}
	var stmt *transport.Stmt
	if a.prepared != nil {
		stmt = a.prepared.Stmt
	}
	var rows transport.Rows
	var err error
	if c.WantsRows {
		rows, err = s.conn.Query(stmt, c.SQL, c.args)
	} else {
		c.Result, err = s.conn.Exec(stmt, c.SQL, c.args)
	}
	s.recordGuard()
	if a.prepared != nil {
		s.conn.CheckAfter(&s.flight, err)
		s.recordRun(c, err)
	}
	if out := s.judge(a, err); out.Failed() {
		return out
	}
	if rows != nil {
		return s.openRows(ctx, rows, c)
	}
	return s.settle(a, err, false)
}

// maxKeptArgs bounds the room that a connection keeps for arguments.
const maxKeptArgs = 256

// Finish comes after a call's last attempt, which was on this session. It returns the caller's error.
func (s *Session) Finish(ctx context.Context, c *Call, err error, stillHeld bool) error {
	if stillHeld && s.args == nil && cap(c.args) <= maxKeptArgs {
		clear(c.args)
		s.args, c.args = c.args, nil
	}
	if c.Rows != nil { // which finish it when they end
		return nil
	}
	c.sending.partial = c.sending.partial || stillHeld && s.tx.Partial // also if it was not sent
	return s.finish(ctx, &c.sending, err)
}

func (s *Session) finish(ctx context.Context, a *attempt, err error) error {
	if err != nil && a.partial {
		err = repeat.MarkPartial(err)
	}
	if !a.began.IsZero() {
		s.server.TraceStatement(ctx, s.Schema.Load(), a.sql, s.maskMode(), a.began, err)
	}
	return err
}

// makeReady plans the statement's flight, and does all that cannot go in it.
func (s *Session) makeReady(ctx context.Context, c *Call) outcome.Outcome {
	a := &c.sending
	s.claim()
	binary := c.Kept || c.OnServer || len(c.args) > 0 && !s.conn.Login.InterpolateParams
	s.lookUp(c, binary)
	// Turning multi-statements off would wipe ROW_COUNT(), and a prepared statement never has them.
	binary = binary || a.effects.Has(sqlscan.ReadsDiagnostics) && s.statements > 0 && s.conn.NeedsSingle(c.SQL, c.args) &&
		strings.Contains(strings.ToUpper(c.SQL), "ROW_COUNT")
	if err := s.admit(&c.Statement, a.effects); err != nil {
		return outcome.Refuse(err)
	}
	if out := s.listAllDue(ctx, a, c.Apart); out.Failed() {
		return out
	}
	if !s.due.AllowsCached() {
		a.prepared = nil
	}
	s.listSchemaCheck(c)

	st := flight.Statement{SQL: c.SQL, Binary: binary, WantsRows: c.WantsRows, Escaped: len(c.args) > 0, ReadsDiagnostics: a.effects.Has(sqlscan.ReadsDiagnostics)}
	st.ArgumentBytes, st.Joinable = s.conn.Inspect(c.SQL, c.args)
	st.Joinable = st.Joinable && !a.effects.Has(sqlscan.Streams)
	st.OnlyReads = !a.effects.Has(outcome.MayWrite | sqlscan.Prepares)
	st.OneCharset = !s.borrowerRules() && s.want.Settings() == ""
	var holes sqlscan.Placeholders
	if a.prepared != nil {
		st.Cached, st.ID = true, a.prepared.Stmt.ID
		s.cache.Hit(a.prepared)
	} else if binary {
		holes = scans.FindPlaceholders(c.SQL, c.Hash(), s.scanMode())
		st.ID = s.predictID(c, holes)
		s.cache.DropSpare()
	}
	if out := s.plan(c, &st); out.Failed() || !binary {
		return out
	}
	if a.prepared == nil {
		if out := s.prepare(c, holes); out.Failed() {
			return out
		}
	}
	return outcome.Refuse(transport.CheckCount(a.prepared.NumInput(), len(c.args)))
}

// listAllDue is listDue for a statement that is about to run, in its transaction.
func (s *Session) listAllDue(ctx context.Context, a *attempt, apart bool) outcome.Outcome {
	guardAsks := s.tx.GuardCanAsk(a.effects) && !apart && s.conn.Link().Flies && s.conn.ShowsTransaction && !s.borrowerRules()
	if out := s.confirmTx(a.effects, guardAsks); out.Failed() {
		return out
	}
	// The execute behind a failed prepare has left an error of its own, so that prepare must fail again.
	if s.unprepared != "" && a.effects.Has(sqlscan.ReadsDiagnostics) {
		if stmt, err := s.conn.Prepare(s.unprepared); err == nil {
			stmt.Close()
		}
	}
	s.unprepared = ""
	// Only before the first statement can a reading disturb nothing of the caller's.
	if s.statements == 0 && !s.tx.OwesEnd() && s.shared.Budget.ClaimReading() {
		if err := s.readRoom(); err != nil {
			return outcome.Lose(s.markLostAfter(err))
		}
	}
	out := s.listDue(ctx, a.effects)
	if !out.Failed() {
		out = s.noteAssignments(a)
	}
	s.listTx()
	s.due.InTransaction = guardAsks
	return out
}

// plan makes the flight for what is due, and sends the part that the statement must wait for.
func (s *Session) plan(c *Call, st *flight.Statement) outcome.Outcome {
	link := s.conn.Link()
	link.Flies = link.Flies && !c.Apart
	f := &s.flight
	f.Plan(&s.due, st, link)
	if !f.Apart || len(f.Guard) == 0 { // the transport turns multi-statements off for a text that needs it
		return outcome.OK
	}
	return s.awaitGuard(link, !st.Binary && !st.Joinable)
}

// board puts the planned flight in front of the next call to the driver, unless the call has been interrupted.
func (s *Session) board(a *attempt) bool {
	s.conn.Board(&s.flight)
	if !s.watch.Sending(!a.effects.Has(sqlscan.Rebuilds)) {
		s.conn.Unboard()
		return false
	}
	s.conn.CountWarnings(s.tx.Open())
	s.moveTo(sending)
	return true
}

// judge comes after recordGuard, and takes the driver's error for the flight's statement. If that has
// reached the server, the outcome is Done and the watch goes on. Any other ends the call.
func (s *Session) judge(a *attempt, err error) outcome.Outcome {
	s.moveTo(ready)
	verdict, failed := s.flight.Judge(err)
	switch {
	case errors.Is(err, driver.ErrSkip):
		return s.endUnsent(outcome.Retry(outcome.Unescapable, err))
	case errors.Is(err, driver.ErrBadConn) && !a.effects.Has(sqlscan.Streams): // the driver wrote nothing
		return s.endUnsent(outcome.Lose(s.markLost(pool.Dead, err)))
	case verdict == flight.Unsent:
		return s.endUnsent(outcome.Refuse(s.lossOr(err)))
	case verdict == flight.Blocked, verdict == flight.NoSuchID && failed != nil:
		return s.endUnsent(s.guardFailed(failed))
	case verdict == flight.NoSuchID:
		return s.endUnsent(s.missedID(err))
	case !a.effects.Has(outcome.InParts) && s.retireIfSick(err):
		return s.endUnsent(outcome.Lose(s.loss))
	case failed == nil && s.due.InTransaction: // even if the guard's reply was lost, it ran there or not at all
		s.tx.Resolve(true)
	}
	s.sent(a)
	if verdict == flight.Misplaced {
		return s.settleMisplaced(a, failed.Err)
	}
	return outcome.OK
}

// sent records what a statement may have done, whether or not it succeeded.
func (s *Session) sent(a *attempt) {
	s.statements++
	s.counts.Statements.Add(1)
	s.did |= a.effects
	a.afterOne, s.foundOne = s.foundOne, false
	a.inTx, a.commits = s.tx.Sent(a.effects)
	endsTxByHand := a.effects.Has(sqlscan.MayCommit) && a.effects.Has(sqlscan.NeedsSchema) && s.conn.InTransaction()
	a.partial = s.tx.Partial || !a.inTx && (a.effects.Has(outcome.InParts) || endsTxByHand)
	if s.tx.Partial {
		repeat.ReportIn(s.txContext).NotePartial()
	}
	if a.effects.Has(sqlscan.SwitchesSchema) {
		s.switches++
	}
	if a.effects.Has(sqlscan.SwitchesSchema) || a.effects.Has(sqlscan.Calls) && s.conn.CallsSwitchSchema {
		s.strays++
	}
	if a.effects.Has(sqlscan.Prepares) {
		s.conn.IDs.Lose()
	}
	if a.effects.Has(sqlscan.Calls|sqlscan.CallsFunction) && s.server.Plan().SchemaRole != "" {
		s.debt |= flight.OwesUse
	}
	if a.commits {
		s.cache.TablesMayChange()
	}
}
