package server

import "github.com/caelus/caelus/internal/transport"

// KillRefused confines the schema whose statement runs on victim. Waiting until that connection
// is given up would be too late: by then a steady writer has taken all the others.
func (s *Server) KillRefused(victim *transport.Conn) {
	if loan := s.loanOf(victim); !loan.IsZero() {
		s.pool.MarkStuck(loan.conn.slot, loan.ticket)
	}
}
