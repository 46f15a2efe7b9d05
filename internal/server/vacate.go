package server

import (
	"sync"

	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

// StopLeases ends a schema's leases from outside. Their statements are killed and
// their connections closed, and no other lease notices.
func (s *Server) StopLeases(schema string) {
	var stops sync.WaitGroup
	for _, loan := range s.pool.Loans() {
		// Once condemned, the connection is lent to nobody else.
		if c := loan.Slot.Value; c.Session.Schema.Load().Name == schema && s.pool.Condemn(loan.Slot, loan.Ticket, pool.Paused) {
			stops.Go(func() {
				if c.Session.StopIfIn(schema); c.Session.Stopped() && !c.Session.Lingers() {
					s.pool.Evict(loan.Slot, loan.Ticket)
				}
			})
		}
	}
	stops.Wait()
}

// SchemaOf returns the schema for which a connection is lent.
func (s *Server) SchemaOf(conn *transport.Conn) string {
	loan := s.loanOf(conn)
	if loan.IsZero() {
		return ""
	}
	return loan.Session().Schema.Load().Name
}

// Lingers reports whether a statement that could not be stopped may still run in a schema.
func (s *Server) Lingers(schema string) (found bool) {
	look := func(c *Conn) { found = found || c.Session.Lingers() && c.Session.Schema.Load().Name == schema }
	for _, loan := range s.pool.Loans() {
		look(loan.Slot.Value)
	}
	for c := range s.unstopped.Range {
		look(c.(*Conn))
	}
	return found
}
