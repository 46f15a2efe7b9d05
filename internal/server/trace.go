package server

import (
	"context"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/caelus/caelus/internal/sqlscan"
)

// An Event is a wait or a statement that has ended.
type Event struct {
	Server *Server
	Schema string
	Wait   bool
	SQL    string
	Mode   sqlscan.Mode
	Began  time.Time
	Err    error
}

// An Observer is told of each Event, on the caller's goroutine.
type Observer func(context.Context, Event)

// Observe adds an observer, until the returned function is called.
func (f *Fleet) Observe(o Observer) (remove func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := append(slices.Clip(load(&f.observers)), &o)
	f.observers.Store(&all)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		without(&f.observers, &o)
	}
}

// traceStart reads the clock only if someone is observing.
func (f *Fleet) traceStart() time.Time {
	if len(load(&f.observers)) == 0 {
		return time.Time{}
	}
	return time.Now()
}

func (s *Server) traceWait(ctx context.Context, schema *Schema, began time.Time, err error) {
	if !began.IsZero() {
		s.emit(ctx, Event{Schema: schema.Name, Wait: true, Began: began, Err: err})
	}
}

func (c *conn) traceStatement(ctx context.Context, sql string, began time.Time, err error) {
	if !began.IsZero() {
		c.server.emit(ctx, Event{Schema: c.schema.Load().Name, SQL: sql, Mode: c.session.Mode, Began: began, Err: err})
	}
}

func (s *Server) emit(ctx context.Context, e Event) {
	e.Server = s
	for _, observe := range load(&s.host.fleet.observers) {
		s.tell(ctx, *observe, e)
	}
}

// tell contains a panic, after which database/sql would never give back the
// connection that is held now.
func (s *Server) tell(ctx context.Context, observe Observer, e Event) {
	defer func() {
		if v := recover(); v != nil {
			s.warnOnce(&s.logged.tracer, "a tracer panicked", slog.Any("panic", v), slog.String("stack", string(debug.Stack())))
		}
	}()
	observe(ctx, e)
}
