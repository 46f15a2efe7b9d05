package session

import (
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/sqlscan"
)

// SchemaChanges counts the lease's statements that may have changed its current schema.
func (s *Session) SchemaChanges() int { return s.switches }

// Strays counts those and the procedures that may have, since the lease's own schema was last known to be current.
func (s *Session) Strays() int { return s.strays }

// StillBound refuses a statement that was prepared before one of the SchemaChanges. The server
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

// straysOf says where a statement belongs. One that its caller keeps stays where it was prepared, whatever procedures do.
func (s *Session) straysOf(c *Call) int {
	if c.Kept && s.switches == 0 {
		return min(c.Strays, s.strays)
	}
	return s.strays
}

// listSchemaCheck keeps a statement that belongs in the lease's schema from being prepared again in another. The check
// would wipe the ROW_COUNT() that the statement or its routines may read, and outside a flight it would cost a trip.
func (s *Session) listSchemaCheck(c *Call) {
	if s.strays == 0 || s.straysOf(c) > 0 || c.sending.prepared != nil || s.due.Schema != "" {
		return
	}
	if !c.sending.effects.Has(sqlscan.ReadsDiagnostics|sqlscan.Calls|sqlscan.CallsFunction) && s.conn.Link().Flies {
		s.due.InSchema = s.Schema.Load().Name
	}
}

// spareOutlasts reports whether the spare statement may stay after that call of a procedure, which can change what
// a text means. Where calls are counted, and no role's USE ends the count, only a caller who keeps it will find it.
func (s *Session) spareOutlasts(call *attempt) bool {
	return call.kept && s.cache.IsSpare(call.prepared) || s.conn.CallsSwitchSchema && s.server.Plan().SchemaRole == ""
}
