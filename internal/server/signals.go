package server

import (
	"context"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/sqlscan"
)

// Signals are where a fleet's servers send their logs and events. The zero Signals
// use slog's default logger, and have no observer.
type Signals struct {
	// Governor, if any, must be set before the first server is made.
	Governor Governor

	logger    atomic.Pointer[slog.Logger]
	observers atomic.Pointer[[]*Observer] // nil while there are none
	mu        sync.Mutex                  // guards changes to observers
}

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

// SetLogger sets where warnings go. Nil means slog's default.
func (g *Signals) SetLogger(logger *slog.Logger) { g.logger.Store(logger) }

// Logger returns where warnings go.
func (g *Signals) Logger() *slog.Logger {
	if logger := g.logger.Load(); logger != nil {
		return logger
	}
	return slog.Default()
}

// Observe adds an observer, until the returned function is called.
func (g *Signals) Observe(o Observer) (remove func()) {
	g.changeObservers(func(all []*Observer) []*Observer { return append(all, &o) })
	return func() {
		g.changeObservers(func(all []*Observer) []*Observer {
			return slices.DeleteFunc(all, func(other *Observer) bool { return other == &o })
		})
	}
}

func (g *Signals) changeObservers(change func([]*Observer) []*Observer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if all := change(slices.Clone(g.observing())); len(all) > 0 {
		g.observers.Store(&all)
	} else {
		g.observers.Store(nil)
	}
}

func (g *Signals) observing() []*Observer {
	if all := g.observers.Load(); all != nil {
		return *all
	}
	return nil
}

// Log writes a line that names the server.
func (s *Server) Log(level slog.Level, msg string, attrs ...slog.Attr) {
	if ctx, logger := context.Background(), s.options.Signals.Logger(); logger.Enabled(ctx, level) {
		place := []slog.Attr{slog.String("host", s.Plan().Name), slog.String("addr", s.Addr())}
		logger.LogAttrs(ctx, level, "caelus: "+msg, append(place, attrs...)...)
	}
}

func (s *Server) warnOnce(warned *atomic.Bool, msg string, attrs ...slog.Attr) {
	if warned.CompareAndSwap(false, true) {
		s.Log(slog.LevelWarn, msg, attrs...)
	}
}

// TraceStart reads the clock only if someone is observing.
func (s *Server) TraceStart() time.Time {
	if s.options.Signals.observers.Load() == nil {
		return time.Time{}
	}
	return time.Now()
}

// TraceWait reports a wait that began at a time from TraceStart.
func (s *Server) TraceWait(ctx context.Context, schema *borrow.Schema, began time.Time, err error) {
	if !began.IsZero() {
		s.emit(ctx, Event{Schema: schema.Name, Wait: true, Began: began, Err: err})
	}
}

// TraceStatement reports a statement that has ended.
func (s *Server) TraceStatement(ctx context.Context, schema *borrow.Schema, sql string, mode sqlscan.Mode, began time.Time, err error) {
	s.emit(ctx, Event{Schema: schema.Name, SQL: sql, Mode: mode, Began: began, Err: err})
}

func (s *Server) emit(ctx context.Context, e Event) {
	e.Server = s
	for _, observe := range s.options.Signals.observing() {
		s.tell(ctx, *observe, e)
	}
}

// tell contains a panic, after which database/sql would never give back the
// connection that is borrowed now.
func (s *Server) tell(ctx context.Context, observe Observer, e Event) {
	defer func() {
		if v := recover(); v != nil {
			s.warnOnce(&s.warned.tracer, "a tracer panicked", slog.Any("panic", v), slog.String("stack", string(debug.Stack())))
		}
	}()
	observe(ctx, e)
}
