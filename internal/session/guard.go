package session

import (
	"context"
	"errors"
	"log/slog"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/move"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/transport"
	"github.com/caelus/caelus/internal/txstate"
)

// claim keeps the wall between schemas. It comes before each flight is planned.
func (s *Session) claim() {
	s.cache.Trim() // a long lease must give way too when the server runs out of statements
	if s.claimed {
		return
	}
	schema, mode := s.Schema.Load(), s.server.Plan().ResetSessions
	// A proxy shares its sessions among its clients anyway, and there a reset costs the connection.
	walled := mode == config.ResetChanged && (!s.conn.Proxied || s.ownerDid.Has(sqlscan.Calls))
	if s.owner != nil && (mode == config.ResetAlways || walled && *s.owner != *schema) {
		s.oweReset()
	}
	s.claimed, s.owner = true, schema
}

func (s *Session) oweReset() {
	s.debt |= flight.ResetDebt(&s.conn.Origin.Leftovers, s.ownerDid, s.foundOne)
	s.owner, s.ownerDid = nil, 0
	s.forgetVariables()
}

// listDue works out what must precede a statement with those effects, apart from its transaction.
// First it does whatever cannot go in a flight.
func (s *Session) listDue(ctx context.Context, effects sqlscan.Effects) outcome.Outcome {
	if o := &s.conn.Origin; s.debt.Has(flight.OwesReset) && (o.RunsHook || o.Unrestorable != nil) {
		if out := s.reset(context.WithoutCancel(ctx)); out.Failed() {
			return out
		}
	}
	schema, due := s.Schema.Load(), &s.due
	if schema.Name == "" && s.current.Name != "" { // the pool matches by tags, which are only a guess
		return outcome.Lose(s.markLost(pool.HasSchema, errHasSchema))
	}
	s.listDebt(effects)
	if schema.Name != "" && !schema.IsCatalog() && move.NeedsFenceCheck(&s.conn.Facts, effects, s.did) {
		due.Last = move.FenceCheck // it names a table, so it clears the warnings too
	}
	due.Precaution = s.current == *schema
	if !due.Precaution || s.debt.Has(flight.OwesUse) {
		due.Schema = schema.Name
		if plan := s.server.Plan(); schema.IsCatalog() && plan.SchemaRole != "" {
			due.Role = dialect.SetRole(plan.AdminRole)
		} else if plan.SchemaRole != "" {
			due.Role = dialect.SetRole(plan.RoleFor(schema.Name))
		}
	}
	return s.listVariables()
}

// listDebt starts the list of what is due.
func (s *Session) listDebt(next sqlscan.Effects) {
	o := &s.conn.Origin
	if s.statements > 0 { // a guard would wipe the ROW_COUNT() that a procedure may read
		next &^= sqlscan.Calls
	}
	s.due = s.debt.Due(&o.Origin, s.conn.Rollback, next)
	s.due.ChangesEscaping = s.due.Restore != "" && s.conn.EscapesQuotesOnly() != o.EscapesQuotesOnly
}

// reset does at once what oweReset has made due, or else loses the connection.
func (s *Session) reset(ctx context.Context) outcome.Outcome {
	o := &s.conn.Origin
	if o.Unrestorable != nil {
		return s.cannotRestore(o.Unrestorable)
	}
	s.listDebt(0)
	out := s.awaitDue()
	if out.Failed() {
		return outcome.Lose(s.markLost(pool.Changed, out.Err))
	}
	if !o.RunsHook {
		return outcome.OK
	}
	ctx, cancel := context.WithTimeout(ctx, s.cleaningTime())
	defer cancel()
	if err := s.conn.RunHookAgain(ctx, s.server.Plan()); err != nil {
		return s.cannotRestore(err)
	}
	return outcome.OK
}

func (s *Session) cannotRestore(why error) outcome.Outcome {
	if !s.conn.Proxied && s.shared.warned.unrestorable.CompareAndSwap(false, true) {
		s.server.Log(slog.LevelWarn, "a session cannot be reset to what its login made it, so its connection is replaced instead",
			slog.String("reason", why.Error()))
	}
	return outcome.Lose(s.markLost(pool.Changed, why))
}

// awaitDue sends what is due with nothing of the caller's behind it.
func (s *Session) awaitDue() outcome.Outcome {
	link := s.conn.Link()
	s.flight.Plan(&s.due, &flight.Statement{}, link)
	return s.awaitGuard(link, false)
}

// awaitGuard sends the flight's reset and guard, and leaves it with only its statement.
func (s *Session) awaitGuard(link flight.Link, single bool) outcome.Outcome {
	f := &s.flight
	s.watch.MayLinger(s.due.Schema != "")
	err := s.conn.Await(f, link, single)
	s.watch.MayLinger(false)
	s.recordGuard()
	if failed := f.Failed(); failed != nil {
		return s.guardFailed(failed)
	}
	f.Resets, f.Guard, f.Apart = false, f.Guard[:0], false
	return s.commandFailed(err)
}

// recordGuard takes what the server has confirmed of the flight's reset and guard.
func (s *Session) recordGuard() {
	f := &s.flight
	if len(f.Guard) == 0 {
		return
	}
	s.debt.Pay(f, &s.due)
	if f.Reset.Done() {
		s.cache.Forget()
		s.counts.Resets.Add(1)
		if f.Reset.Took > 0 && s.server.Plan().ResetSessions == config.ResetChanged { // or else staying in a schema saves none
			s.server.NoteTrip(f.Reset.Took)
		}
	}
	for i := 0; i < len(f.Guard) && f.Guard[i].Done(); i++ {
		s.recordStep(f.Guard[i].Kind)
	}
	s.publish()
}

func (s *Session) recordStep(kind flight.Kind) {
	due := &s.due
	switch kind {
	case flight.Set:
		if due.Restore != "" {
			s.autocommit, s.foundOne = borrow.Autocommit, s.conn.Origin.ClearsToOne
		}
		if due.Variables != "" {
			s.variables.Changed(s.want)
		}
		if due.Autocommit != "" && !s.conn.Proxied {
			s.recordStep(flight.Autocommit)
		}
	case flight.Autocommit:
		s.autocommit = borrow.Autocommit
		if due.Autocommit == autocommitOff {
			s.autocommit = borrow.Transactional
		}
		s.counts.ModeChanges.Add(1)
	case flight.Use:
		if s.current != *s.Schema.Load() {
			s.counts.SchemaSwitches.Add(1)
		}
		s.current, s.strays = *s.Schema.Load(), 0
	case flight.InSchema:
		s.strays = 0
	case flight.Isolation:
		if s.conn.KeepsIsolation {
			s.did |= sqlscan.Alters | sqlscan.Changes
		}
		if due.Begin == "" { // the level now waits for the next transaction, whoever begins it
			s.tx.State = txstate.Begun
		}
	case flight.Begin:
		s.tx.State = txstate.Begun
	case flight.InTransaction:
		s.tx.Resolve(true)
	default:
	}
}

// guardFailed gives the outcome of a call whose statement a step has kept from running.
// What that step and the later ones were for is still due.
func (s *Session) guardFailed(step *flight.Step) outcome.Outcome {
	f, err := &s.flight, step.Err
	s.conn.IDs.Lose()
	s.foundOne = false
	if step == &f.Reset {
		return s.cannotRestore(err)
	}
	if step.Text == move.FenceCheck {
		return s.commandFailed(move.ExplainFenceCheck(err, s.Schema.Load().Name))
	}
	killed := s.conn.Means(err, dialect.Interrupted)
	if killed && step == &f.Prepare { // MySQL 5.7 keeps such a kill for the next statement
		_ = s.conn.Command(transport.Noop)
	}
	out := s.commandFailed(err)
	if step == &f.Prepare || step.Kind == flight.Name {
		s.unprepared = f.Text
		return out
	}
	if out.Fate != outcome.Refused {
		return out
	}
	switch {
	case s.conn.Means(err, dialect.Syntax) && !f.Apart, step.Kind == flight.InTransaction: // a ping will tell
		return outcome.Retry(outcome.Unguardable, err)
	case step.Kind == flight.InSchema && s.conn.Means(err, dialect.BadVariable):
		return outcome.Refuse(s.unbound())
	case !killed && s.due.OnlyRestores(step.Kind, s.server.Plan().SchemaRole != ""):
		return s.cannotRestore(err)
	case step.Kind == flight.Role, step.Kind == flight.Use:
		s.debt |= flight.OwesUse
		if killed {
			s.current = unknownSchema
		}
		// An account that has rights only through roles is not told which schemas exist.
		if s.conn.Means(err, dialect.Absent) || s.due.Role != "" && dialect.Number(err) == 1044 {
			out.Obstacle = outcome.NoSchema
		}
	case !s.conn.Means(err, dialect.BadVariable|dialect.Syntax): // a part may have been applied
		s.did |= sqlscan.Alters | sqlscan.Changes
		s.variables.Doubt()
		if s.due.Autocommit != "" {
			s.autocommit = 0
		}
	}
	s.publish()
	return out
}

// commandFailed gives the outcome of a call whose statement has not been sent, after
// one of the pool's own commands. Another connection would repeat a refusal.
func (s *Session) commandFailed(err error) outcome.Outcome {
	if err == nil {
		return outcome.OK
	}
	if s.conn.Lost(err) || s.retireIfSick(err) {
		return outcome.Lose(s.markLostAfter(err))
	}
	s.staleStatus = true
	s.noteFailureInTx(0, err) // a prepare waits for locks, and so can lose a deadlock
	if s.conn.Means(err, dialect.TooManyStatements) {
		return s.makeRoom(err)
	}
	return outcome.Refuse(err)
}

// retireIfSick replaces the server's connections if err shows that it runs no
// statement at all. A proxy gives the same error for one that it lacks.
func (s *Session) retireIfSick(err error) bool {
	if !s.conn.Means(err, dialect.Sick) || !s.conn.Means(s.conn.Command(transport.Noop), dialect.Sick) {
		return false
	}
	s.server.Recycle(pool.Sick)
	_ = s.markLost(pool.Sick, err)
	return true
}

var errHasSchema = errors.New("it has a schema, and the borrower wants none")
