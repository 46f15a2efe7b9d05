package session

import (
	"context"
	"math"

	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/stmtcache"
	"github.com/caelus/caelus/internal/transport"
)

// scans is one for the process, since its servers mostly get the same texts.
var scans sqlscan.Memo

// Prepare makes one attempt to have the server check a statement, unless it is
// cached, and to count its placeholders.
func (s *Session) Prepare(ctx context.Context, c *Call) outcome.Outcome {
	if out := s.enter(ctx); out.Failed() {
		return out
	}
	a := &c.sending
	s.caughtUp, c.Strays = false, s.strays
	s.startCall(ctx, c.Paused, "")
	s.claim()
	s.lookUp(c, true)
	out := outcome.OK
	if a.prepared == nil {
		out = s.listDue(ctx, a.effects)
		if s.tx.Options.ReadOnly { // MariaDB refuses DDL in such a transaction only when it is prepared
			s.listTx()
		}
		if !out.Failed() {
			out = s.plan(c, &flight.Statement{Binary: true})
		}
		if !out.Failed() {
			out = s.prepare(c, scans.FindPlaceholders(c.SQL, c.Hash(), s.scanMode()))
		}
	}
	if !out.Failed() {
		c.Placeholders = a.prepared.NumInput()
	}
	return s.endUnsent(out)
}

func (s *Session) nameOf(c *Call) stmtcache.Name {
	schema := s.Schema.Load()
	return stmtcache.Name{Key: schema.Key(c.Hash(), s.want), Schema: schema.Name, SQL: c.SQL, Settings: s.want.Settings(), Strays: s.straysOf(c)}
}

// mustBeExact reports whether the call may use an old statement only if that is certain to equal a new one.
func (s *Session) mustBeExact(c *Call) bool {
	return !c.Kept && s.server.Plan().StatementCache <= 0
}

// lookUp finds the statement among those prepared, which also spares scanning it.
func (s *Session) lookUp(c *Call, binary bool) {
	a := &c.sending
	a.sql, a.prepared, a.kept = c.SQL, nil, c.Kept
	if binary && !s.debt.Has(flight.OwesReset) {
		name, exact := s.nameOf(c), s.mustBeExact(c)
		if !s.borrowerRules() || c.Kept && !s.did.Has(sqlscan.Alters) { // the stock driver's outlasts a CALL too
			a.prepared = s.cache.Find(&name, c.args, exact)
		}
		if a.prepared == nil {
			a.prepared = s.cache.FindSpare(&name, c.args, exact)
		}
	}
	switch {
	case a.prepared != nil:
		a.effects = a.prepared.Effects
	case binary:
		a.effects = scans.Scan(c.SQL, c.Hash(), s.scanMode())
	default:
		a.effects = sqlscan.Scan(c.SQL, s.scanMode())
	}
}

// predictID returns the id that the call's statement will get, or zero if it must be awaited. The
// server would misread the arguments if it found another number of placeholders.
func (s *Session) predictID(c *Call, holes sqlscan.Placeholders) uint32 {
	id, n := s.conn.IDs.Next(), len(c.args)
	convertsTexts := s.conn.Origin.Charset == "" // which SQL's PREPARE would do to this one
	if id == 0 || c.AwaitID || n > math.MaxUint16 || convertsTexts {
		return 0
	}
	if holes.Certain && holes.Count == n || !s.borrowerRules() && s.conn.IDs.Shapes.WasCounted(holes.Hash, s.scanMode(), n) {
		return id
	}
	return 0
}

// prepare gives the call the statement that its flight will run. In the Awaited form it sends
// that flight, and leaves one that only runs the statement.
func (s *Session) prepare(c *Call, holes sqlscan.Placeholders) outcome.Outcome {
	a, f := &c.sending, &s.flight
	var stmt *transport.Stmt
	var err error
	if f.Form != flight.Awaited {
		if stmt, err = s.conn.Expect(f.ID, len(c.args)); err != nil {
			return outcome.Lose(s.markLostAfter(err))
		}
		s.describe(c, stmt, holes)
		return outcome.OK
	}
	if !s.conn.KeepsStatements() {
		s.cache.DropSpare() // its id could be the new one's too
	}
	s.conn.Board(f)
	s.watch.MayLinger(true)
	stmt, err = s.conn.Prepare(c.SQL)
	s.watch.MayLinger(false)
	s.recordGuard()
	if err != nil {
		s.conn.IDs.Lose()
	} else {
		s.confirmID(stmt.ID)
	}
	if failed := f.Failed(); failed != nil && !s.conn.Lost(err) {
		if err == nil { // it may be in another schema
			stmt.Close()
		}
		return s.guardFailed(failed)
	}
	if err != nil {
		s.unprepared = c.SQL
		return s.commandFailed(err)
	}
	if shapes := s.conn.IDs.Shapes; shapes != nil && !s.borrowerRules() {
		shapes.Counted(holes.Hash, s.scanMode(), stmt.NumInput())
	}
	s.describe(c, stmt, holes)
	s.keep(c)
	*f = flight.Flight{Form: flight.Cached, ID: a.prepared.Stmt.ID, Guard: f.Guard[:0]}
	return outcome.OK
}

func (s *Session) describe(c *Call, stmt *transport.Stmt, holes sqlscan.Placeholders) {
	a := &c.sending
	a.prepared = stmtcache.New(stmt, stmt.NumInput(), s.nameOf(c), a.effects, s.conn.KeepsTypes)
	a.prepared.Bare, a.prepared.Hash = holes.Bare && !a.effects.Has(sqlscan.NotDML|sqlscan.ReadsVariable|sqlscan.ReadsPrevious), holes.Hash
}

// keep caches a statement that the protocol has just prepared, if it will mean the same to later borrowers.
func (s *Session) keep(c *Call) {
	p := c.sending.prepared
	typedByVariable := s.conn.KeepsTypes && p.Effects.Has(sqlscan.ReadsVariable)
	lasts := !s.borrowerRules() && !p.Effects.Has(sqlscan.Alters|sqlscan.Commits) && !typedByVariable && s.conn.KeepsStatements()
	if lasts && s.server.Plan().StatementCache != 0 && (!s.mustBeExact(c) || p.Bare && !s.conn.KeepsTypes && !s.conn.Origin.LimitsMemory) {
		s.cache.Keep(p)
		return
	}
	s.cache.SetAside(p)
	if typedByVariable && s.want != nil {
		s.cache.Spend()
	}
}

// confirmID takes the id of a statement that the server has just prepared.
func (s *Session) confirmID(id uint32) {
	// A proxy hands out the ids of closed statements again.
	if s.conn.KeepsStatements() && !s.conn.IDs.Confirm(id) && (!s.conn.Proxied || s.cache.Has(id)) {
		s.cache.Forget()
	}
}

// recordRun takes what a flight's replies say of its prepared statement.
func (s *Session) recordRun(c *Call, err error) {
	p, f := c.sending.prepared, &s.flight
	switch {
	case f.Form == flight.Named && (f.Check.Done() || err == nil || f.Replayed):
		s.confirmID(f.ID)
		s.cache.SetAside(p)
		s.cache.Spend()
	case f.Form == flight.Predicted && f.Prepare.Done():
		s.confirmID(f.PreparedID)
		if f.PreparedID != f.ID {
			s.conn.CloseID(f.PreparedID)
			c.sending.prepared = nil
			return
		}
		s.keep(c)
		if err != nil { // the driver may never have seen its columns
			s.cache.Discard(p)
		}
	case f.Form == flight.Named && f.Guard[len(f.Guard)-1].Done() && f.Check.Answered:
		s.conn.IDs.Missed()
		c.sending.prepared = nil
		return
	case f.Form != flight.Cached:
		s.conn.IDs.Lose()
		c.sending.prepared = nil
		return
	}
	if !p.Ran() {
		s.conn.IDs.Ran(flight.ShapeOf(p.Hash, stmtcache.Types(c.args)))
	}
	p.Bind(c.args)
}

// missedID follows a flight whose statement the server did not have.
func (s *Session) missedID(err error) outcome.Outcome {
	if s.flight.Form == flight.Cached { // the server has restarted behind the open socket
		s.cache.Forget()
		s.conn.ForgetCloses()
		s.conn.IDs.Restart()
	}
	if !s.conn.KeepsTypes { // MySQL clears them with each statement
		s.debt |= flight.OwesClearWarnings
	}
	s.foundOne = false // the query cache may have answered
	return outcome.Retry(outcome.WrongID, err)
}

// makeRoom follows a refusal by a server that is at its limit of statements.
func (s *Session) makeRoom(refusal error) outcome.Outcome {
	obstacle := outcome.NoRoom
	if s.shared.Budget.Open() == 0 {
		obstacle = outcome.NoRoomOfOurs
	}
	s.shared.Budget.Refused()
	s.shed()
	s.server.ShedIdle()
	return outcome.Retry(obstacle, refusal)
}
