package session

import (
	"context"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/sqlscan"
)

// Heartbeat proves that an idle session is alive. It takes an ordinary error for an
// answer: a mistake in the statement must not have every connection replaced at each beat.
//
// First it resets a session that has been used, since a routine may have kept a lock.
func (s *Session) Heartbeat(ctx context.Context) error {
	if s.owner != nil && (!s.conn.Proxied || s.ownerDid.Has(sqlscan.Calls)) {
		s.oweReset()
	}
	if s.debt.Has(flight.OwesReset | flight.OwesRestore) {
		if err := s.conn.Within(ctx, func() error { return s.reset(ctx).Err }); err != nil {
			return err
		}
	}
	text := s.server.Plan().Heartbeat
	if text == "" {
		return s.conn.Within(ctx, s.conn.Ping)
	}
	return s.conn.Within(ctx, func() error {
		return s.aside(func() error {
			if err := s.conn.Command(text); err != nil && s.conn.Lost(err) {
				return err
			}
			return nil
		})
	})
}

// ReadRoom has an idle session ask the server how many statements it allows and has.
func (s *Session) ReadRoom(ctx context.Context) error { return s.conn.Within(ctx, s.readRoom) }

func (s *Session) readRoom() error {
	return s.aside(func() error {
		room, err := s.conn.ReadRoom(s.conn)
		if err == nil {
			s.shared.Budget.Record(room)
		}
		return err
	})
}

// aside runs the pool's own queries between two borrowers' transactions, and
// ends the transaction that they open when autocommit is off.
func (s *Session) aside(queries func() error) error {
	if err := queries(); err != nil || s.autocommit == borrow.Autocommit {
		return err
	}
	return s.conn.Command(s.conn.Rollback)
}

// Overdrawn reports whether Shed would close anything. Any goroutine may call it.
func (s *Session) Overdrawn() bool { return s.cache.Overdrawn() }

// Shed has an idle session close the statements that the budget no longer allows.
func (s *Session) Shed(ctx context.Context) error {
	return s.conn.Within(ctx, func() error { s.shed(); return nil })
}

func (s *Session) shed() {
	s.cache.DropSpare()
	s.cache.Trim()
	s.conn.SendCloses()
}
