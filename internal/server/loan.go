package server

import (
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/transport"
)

// A Loan is one connection lent to one borrower. It is a small value whose copies
// all stand for the same loan. The zero Loan has ended.
type Loan struct {
	conn   *Conn
	ticket pool.Ticket
}

// A successor is where a borrower went on after its connection was lost. A
// retired connection is never lent again, so the link stays good for all copies.
type successor struct {
	of   pool.Ticket
	loan Loan
	err  error
}

// IsZero reports whether l is the zero Loan.
func (l Loan) IsZero() bool { return l.conn == nil }

// Session returns the session that was lent. Once the loan has ended, it may be another borrower's.
func (l Loan) Session() *session.Session { return &l.conn.Session }

// Server returns the lender.
func (l Loan) Server() *Server { return l.conn.server }

// Lasts reports whether the loan has not ended.
func (l Loan) Lasts() bool { return l.conn != nil && l.conn.slot.LentAs(l.ticket) }

// Current follows the loan through its successors.
func (l Loan) Current() (Loan, error) {
	for l.conn != nil {
		if l.conn.slot.LentAs(l.ticket) {
			return l, nil
		}
		next := l.conn.successor.Load()
		if next == nil || next.of != l.ticket {
			break
		}
		if next.err != nil {
			return Loan{}, next.err
		}
		l = next.loan
	}
	return Loan{}, outcome.ErrReleased
}

// SucceededBy records, on a loan whose connection was retired, the next one or why there is none.
func (l Loan) SucceededBy(next Loan, err error) {
	l.conn.successor.Store(&successor{of: l.ticket, loan: next, err: err})
}

// Return ends the loan, or its last successor, and carries out the session's
// verdict. A second call does nothing.
func (l Loan) Return(how session.EndMode) (lostSetUp error) {
	if c := l.conn; c != nil && c.slot.LentAs(l.ticket) && c.Session.Unused() && !c.noted && how != session.Discard {
		c.server.pool.Release(c.slot, l.ticket)
		return nil
	}
	return l.settle(how)
}

func (l Loan) settle(how session.EndMode) (lostSetUp error) {
	l, err := l.Current()
	if err != nil {
		return nil //nolint:nilerr // it has ended already
	}
	c := l.conn
	verdict, s := c.Session.End(how), c.server
	if c.noted {
		c.noted = false
		c.borrower.Store(nil)
	}
	if verdict.Retire {
		if c.Session.Lingers() {
			s.unstopped.Store(c, true)
		}
		s.pool.Retire(c.slot, l.ticket, verdict.Why)
	} else {
		s.pool.Release(c.slot, l.ticket)
	}
	return verdict.LostSetUp
}

// Loans lists the present loans.
func (s *Server) Loans() (loans []Loan) {
	for _, loan := range s.pool.Loans() {
		loans = append(loans, Loan{loan.Slot.Value, loan.Ticket})
	}
	return loans
}

// loanOf returns a connection's present loan, or the zero Loan.
func (s *Server) loanOf(conn *transport.Conn) Loan {
	for _, loan := range s.Loans() {
		if loan.conn.transport == conn {
			return loan
		}
	}
	return Loan{}
}
