package server

import (
	"context"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/pool"
)

// TryAcquire takes an idle connection, in its schema if there is one, if that is all that Acquire would do.
// Otherwise it returns the zero Loan.
func (s *Server) TryAcquire(ctx context.Context, schema *borrow.Schema) Loan {
	if s.careful() || anyBackground.Load() && classIn(ctx) != pool.Foreground {
		return Loan{}
	}
	slot := s.pool.Hinted()
	ticket, ok := slot.Claim(schema.Tag())
	if !ok {
		slot, ticket = s.pool.TryAcquire(pool.Preference{Schema: schema.Tag()})
		if slot == nil {
			return Loan{}
		}
	}
	c := slot.Value
	if c.Session.Schema.Load() != schema { // lend, which is just too large to be inlined
		c.Session.Schema.Store(schema)
	}
	return Loan{c, ticket}
}

// careful reports whether every borrow needs more work than claiming a connection.
func (s *Server) careful() bool { return s.pool.Restricts() || s.findsLeaks.Load() }

// Acquire borrows a connection for a schema.
func (s *Server) Acquire(ctx context.Context, schema *borrow.Schema, intent borrow.Intent) (loan Loan, err error) {
	want, class, careful := intent.Preference(schema, s.Plan(), s.shared.KeepsTypes.Load()), classOf(ctx), s.careful()
	want.Schema = schema.Tag() // even a borrower with no statement yet will probably send one
	slot, ticket := s.pool.TryAcquire(want)
	if slot != nil {
		loan = lend(slot, ticket, schema)
		if !careful && class == pool.Foreground {
			return loan, nil
		}
	}
	if slot == nil || !s.pool.Keep(slot, ticket, schema.Name, class) {
		loan, err = s.wait(ctx, schema, pool.Request{Want: want, Schema: schema.Name, Class: class, Kind: intent.Kind()})
	}
	if err == nil && s.Plan().LeakThreshold > 0 {
		loan.conn.noteBorrower()
	}
	return loan, err
}

func lend(slot *pool.Slot[*Conn], ticket pool.Ticket, schema *borrow.Schema) Loan {
	c := slot.Value
	if c.Session.Schema.Load() != schema { // an atomic store costs many loads
		c.Session.Schema.Store(schema)
	}
	return Loan{c, ticket}
}

func (s *Server) wait(ctx context.Context, schema *borrow.Schema, request pool.Request) (loan Loan, err error) {
	if governor := s.options.Signals.Governor; governor != nil && s.pool.Open() >= s.pool.Cap() {
		governor.Starved(s)
	}
	began := s.TraceStart()
	slot, ticket, err := s.waitInPool(ctx, request)
	if err != nil {
		err = s.explainWait(schema, request.Class, err)
	} else {
		loan = lend(slot, ticket, schema)
	}
	s.TraceWait(ctx, schema, began, err)
	return loan, err
}

func (s *Server) waitInPool(ctx context.Context, request pool.Request) (*pool.Slot[*Conn], pool.Ticket, error) {
	if s.options.AroundWait == nil {
		return s.pool.Wait(ctx, request)
	}
	var slot *pool.Slot[*Conn]
	var ticket pool.Ticket
	err := s.options.AroundWait(ctx, func(ctx context.Context) (err error) {
		slot, ticket, err = s.pool.Wait(ctx, request)
		return err
	})
	return slot, ticket, err
}
