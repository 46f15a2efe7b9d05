package session

import (
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/sqlscan"
)

// SchemaChanges counts the lease's statements that may have changed its current schema.
func (s *Session) SchemaChanges() int { return s.switches }

// Strayed reports whether another schema than the lease's may be current.
func (s *Session) Strayed() bool { return s.strayed }

// StillBound refuses a statement that was prepared before such a change. The server
// would keep it in the old schema, and preparing it again would not.
func (s *Session) StillBound(changesThen int) error {
	if s.switches != changesThen {
		return s.unbound()
	}
	return nil
}

func (s *Session) unbound() error {
	return s.Explain(outcome.ErrSessionState, "this statement was prepared before a USE on its connection; prepare it again")
}

// staysInSchema reports whether its caller prepared a statement in the lease's schema, which only a procedure can have left since.
func (s *Session) staysInSchema(c *Call) bool { return c.Kept && !c.Strayed && s.switches == 0 }

// listSchemaCheck keeps such a statement from being prepared again in another schema. The check would wipe
// the ROW_COUNT() that the statement or its procedure may read, and have a proxy pin the session.
func (s *Session) listSchemaCheck(c *Call) {
	mayCheck := !c.sending.effects.Has(sqlscan.ReadsDiagnostics|sqlscan.Calls) && !s.conn.Proxied
	if s.strayed && s.staysInSchema(c) && c.sending.prepared == nil && s.due.Schema == "" && mayCheck {
		s.due.InSchema = s.Schema.Load().Name
	}
}
