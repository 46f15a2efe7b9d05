package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/caelus/caelus/internal/pool"
)

const rereadBudgetEvery = 5 * time.Second

// chores is what the housekeeper remembers about a server. Only it touches them.
type chores struct {
	listenedAt        time.Time
	lookedForStallsAt time.Time
	budgetAgedAt      time.Time
}

// Housekeep returns how soon it should be called again. It waits for no network call, so one dead host delays no other.
func (s *Server) Housekeep() time.Duration {
	plan := s.Plan()
	next := min(s.pool.Housekeep(), pool.Interval(plan.LeakThreshold))
	s.shared.Control.CloseIfIdle()
	s.dateAnswers()
	s.tendBudget()
	s.endStalls()
	if plan.LeakThreshold > 0 {
		s.reportLeaks(plan.LeakThreshold)
	}
	return next
}

// dateAnswers gives a time to the answers since it last ran, as borrowers read no clock.
func (s *Server) dateAnswers() {
	now := time.Now()
	if s.answered.Swap(false) {
		s.pool.NoteAnswer(s.chores.listenedAt)
	}
	s.chores.listenedAt = now
}

// tendBudget does for idle connections what borrowed ones do for themselves.
func (s *Server) tendBudget() {
	if s.shared.Budget.Open() == 0 && s.pool.Load() == 0 {
		return
	}
	if time.Since(s.chores.budgetAgedAt) >= rereadBudgetEvery {
		if !s.chores.budgetAgedAt.IsZero() {
			s.shared.Budget.Age(s.pool.Open())
		}
		s.chores.budgetAgedAt = time.Now()
	}
	s.ShedIdle()
	s.pool.Visit(
		func(*Conn) bool { return s.shared.Budget.ClaimReading() },
		func(ctx context.Context, c *Conn) error { return c.Session.ReadRoom(ctx) })
}

// ShedIdle has idle connections close the statements that the budget no longer allows.
func (s *Server) ShedIdle() {
	s.pool.Visit(
		func(c *Conn) bool { return c.Session.Overdrawn() },
		func(ctx context.Context, c *Conn) error { return c.Session.Shed(ctx) })
}

func (s *Server) reportLeaks(threshold time.Duration) {
	for _, loan := range s.pool.Loans() {
		if loan.Age < threshold {
			continue
		}
		if h, ok := s.holder(loan); ok && h.borrower != nil && h.borrower.reported.CompareAndSwap(false, true) {
			s.Log(slog.LevelWarn, "a connection has been held for longer than leak_threshold",
				slog.String("schema", h.Schema), slog.Duration("held", h.Age),
				slog.String("sql", h.redactedSQL()), slog.String("stack", h.Stack()))
		}
	}
}
