package session

import (
	"cmp"
	"context"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/vars"
)

// Want gives a lease its variables, which go to the server with its next statement.
func (s *Session) Want(set *vars.Set) {
	s.touch()
	s.want, s.mode = set, s.conn.Mode
	if sqlMode, ok := set.SQLMode(); ok {
		s.mode = sqlscan.ModeOf(sqlMode, s.conn.Charset)
	}
}

// followVariables takes a call's variables. A call with none, and any call in a
// transaction, goes on with the lease's.
func (s *Session) followVariables(ctx context.Context) error {
	set := vars.From(ctx)
	if err := set.Err(); err != nil {
		return err
	}
	if set == nil || set == s.want || s.tx.Open() {
		return nil
	}
	if name, stuck := s.variables.Stuck(set); stuck {
		return s.Explain(outcome.ErrSessionState, "this connection has "+name+" from an earlier call, and keeps it until it is released; give it in this call too")
	}
	s.Want(set)
	return nil
}

// scanMode is the mode in which the server will read the next statement.
func (s *Session) scanMode() sqlscan.Mode {
	if s.want == nil {
		return s.conn.Mode
	}
	return s.mode
}

func (s *Session) maskMode() sqlscan.Mode { return s.scanMode().After(s.did) }

func (s *Session) forgetVariables() {
	s.variables.Open(vars.Login{Values: s.conn.Origin.Values, Complete: s.conn.Origin.Complete})
}

// listVariables adds the assignments that take back earlier leases' variables, and give this one's.
func (s *Session) listVariables() outcome.Outcome {
	if !s.variables.Differs(s.want) {
		return outcome.OK
	}
	if out := s.askDefaults(s.variables.Unknown(s.want)); out.Failed() {
		return out
	}
	if s.borrowerRules() {
		s.variables.Doubt()
	}
	assignments, changesMode := s.variables.Change(s.want, vars.Spelling{Charset: cmp.Or(s.conn.Charset, "utf8mb4"), Zone: s.conn.Login.Loc})
	s.due.Variables, s.due.ChangesEscaping = assignments, s.due.ChangesEscaping || changesMode
	if assignments == "" {
		s.variables.Changed(s.want)
	}
	return outcome.OK
}

// askDefaults reads variables before their first change, so that it can be undone, where the login does
// not tell. What the server will not say is not undone, but reset.
func (s *Session) askDefaults(names []string) outcome.Outcome {
	if len(names) == 0 {
		return outcome.OK
	}
	row, err := dialect.SelectRow(s.conn, vars.Question(names))
	if err != nil && s.conn.Unanswered(err) {
		return s.commandFailed(err)
	}
	if err == nil {
		s.variables.Answer(names, row)
	}
	return outcome.OK
}

// noteAssignments records the user variables that a statement is about to set.
func (s *Session) noteAssignments(a *attempt) outcome.Outcome {
	if !a.effects.Has(sqlscan.Assigns) || (a.effects | s.did).Has(sqlscan.Alters) {
		return outcome.OK
	}
	names, ok := sqlscan.Variables(a.sql, s.scanMode())
	if !ok {
		s.did |= sqlscan.Alters | sqlscan.Changes
		return outcome.OK
	}
	if s.statements == 0 && len(names) <= maxAsked { // later, the question would change FOUND_ROWS()
		if out := s.askDefaults(s.variables.UnknownOf(names)); out.Failed() {
			return out
		}
	}
	s.variables.Assigned(names)
	return outcome.OK
}

const maxAsked = 64
