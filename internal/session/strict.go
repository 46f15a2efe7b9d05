package session

import (
	"log/slog"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/vars"
)

// What strict_sessions tells a program that worked only because a stock pool
// happened to hand it the same connection twice.
const (
	keepStateAdvice = "Put session variables in the DSN, or run the statements on one *sql.Conn, *sql.Tx or caelus.Conn"

	lostSetUp = "an earlier call only set up its session or left a transaction open, and that ended with the call. " + keepStateAdvice
	takenBack = "an earlier call set up its session, and the pool has had to take that connection back. " + keepStateAdvice
	loneSetUp = "this statement only sets up a session or leaves a transaction open, and that ends with the call. " + keepStateAdvice

	readsPrevious = "this statement reads what an earlier one left on the connection, which here was another borrower's. " +
		"Use the Result of that call, or run both on one *sql.Conn, *sql.Tx or caelus.Conn"
)

// admit refuses a statement that would silently do other than the caller expects, or that it may not run.
func (s *Session) admit(st *borrow.Statement, effects sqlscan.Effects) error {
	if err := s.checkRole(st.SQL, effects); err != nil {
		return err
	}
	if err := s.checkInputs(st.SQL, effects); err != nil {
		return err
	}
	switch {
	case effects.Has(sqlscan.ReadsPrevious) && s.statements == 0 && (s.unprepared == "" || !effects.Has(sqlscan.ReadsDiagnostics)):
		if s.debt.Has(flight.OwesReset) { // not even luck can give the right answer
			return s.stateError(readsPrevious, st.SQL)
		}
		return s.strictly(&s.shared.warned.previous, readsPrevious, st.SQL)
	case effects.Has(sqlscan.SetsUp) && st.Alone:
		return s.strictly(&s.shared.warned.setUp, loneSetUp, st.SQL)
	case s.server.IsReplica() && !s.conn.Origin.ReadOnly && effects.Has(sqlscan.Writes) && effects.Has(sqlscan.NeedsSchema):
		// The pool stands in for a replica that will not make its sessions read-only.
		return &mysql.MySQLError{Number: 1792, SQLState: [5]byte{'2', '5', '0', '0', '6'}, Message: "Cannot execute statement in a READ ONLY transaction"}
	}
	return nil
}

// checkRole refuses whatever could leave the schema's role, since the account holds every tenant's.
func (s *Session) checkRole(sql string, effects sqlscan.Effects) error {
	if s.server.Plan().SchemaRole == "" || s.Schema.Load().IsCatalog() {
		return nil
	}
	if effects.Has(sqlscan.Escalates|sqlscan.Several) || s.borrowerRules() && sqlscan.MayEscalateInSomeMode(sql, s.scanMode()) {
		return s.Explain(outcome.ErrRoleSwitch, "under schema_role a text may not set or grant roles, change accounts, run dynamic SQL, or be "+
			"a compound statement or several statements. The statement: "+sqlscan.Redact(sql, s.maskMode()))
	}
	return nil
}

// checkInputs refuses to read a user variable whose value was dropped with an earlier call.
func (s *Session) checkInputs(sql string, effects sqlscan.Effects) error {
	if !effects.Has(sqlscan.ReadsVariable) || s.borrowerRules() {
		return nil
	}
	name := s.shared.dropped.ReadBy(s.textOf(sql, effects), func(name string) bool { return s.want.Has(name) || s.variables.Assigns(name) })
	if name == "" {
		return nil
	}
	return s.Explain(outcome.ErrSessionState, "this statement reads "+name+", whose value ended with the call that set it. "+
		"Run both on one *sql.Conn, *sql.Tx or caelus.Conn")
}

func (s *Session) textOf(sql string, effects sqlscan.Effects) vars.Text {
	return vars.Text{Schema: s.Schema.Load().Name, SQL: sql, Mode: s.scanMode(), Effects: effects}
}

// noteSetUp takes a statement that has succeeded.
func (s *Session) noteSetUp(a *attempt) {
	if a.effects.Has(sqlscan.SetsUp) && !s.tx.Open() {
		s.setUp = a.sql
	}
	s.changed = s.changed || a.effects.Has(sqlscan.Changes)
	if a.effects.Has(sqlscan.Assigns) && !a.effects.Has(sqlscan.SetsUp) && s.isLone() {
		s.assigners.Note(s.textOf(a.sql, a.effects))
	}
}

// isLone reports whether the lease's statements have each been a call of their own.
func (s *Session) isLone() bool { return s.statements == 1 || s.parked }

// noteDroppedVariables takes a lease that is ending. If it has had no statement to read what it assigned, a later one may try.
func (s *Session) noteDroppedVariables() {
	if s.assigners != nil && s.isLone() {
		s.shared.dropped.Add(s.assigners, func(name string) bool { return s.want.Has(name) || s.conn.Origin.Values[name] != "" })
	}
}

// lostSetUp returns an error if all that the lease has done is to set up its session, or if it was parked for that.
func (s *Session) lostSetUp() error {
	switch {
	case s.setUp == "" || !s.isLone():
		return nil
	case s.parked:
		return s.stateError(takenBack, s.setUp)
	}
	// Logged even when strict, since the next call may be one whose error is dropped.
	s.warnOnce(&s.shared.warned.setUp, lostSetUp, s.setUp)
	return s.strictly(&s.shared.warned.setUp, lostSetUp, s.setUp)
}

func (s *Session) strictly(warned *atomic.Bool, problem, sql string) error {
	if s.server.Plan().StrictSessions {
		return s.stateError(problem, sql)
	}
	s.warnOnce(warned, problem, sql)
	return nil
}

func (s *Session) stateError(problem, sql string) error {
	return s.Explain(outcome.ErrSessionState, problem+". The statement: "+sqlscan.Redact(sql, s.maskMode()))
}

func (s *Session) warnOnce(warned *atomic.Bool, problem, sql string) {
	if warned.CompareAndSwap(false, true) {
		s.server.Log(slog.LevelWarn, problem, slog.String("schema", s.Schema.Load().Name), slog.String("sql", sqlscan.Redact(sql, s.maskMode())))
	}
}
