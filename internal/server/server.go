// Package server lends out the sessions to one MySQL server. It admits borrowers
// within the limits, carries out each lease's verdict, and keeps the books.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/transport"
)

// Options are what a server's owner decides for it.
type Options struct {
	Plan    *atomic.Pointer[config.HostPlan]
	Replica bool
	Signals *Signals

	// Addr is where new connections go, and Dial opens one.
	Addr func() string
	Dial func(context.Context, transport.Options) (*transport.Conn, error)
	// AroundWait, if set, runs each wait for a connection, and may cut it short.
	AroundWait func(ctx context.Context, wait func(context.Context) error) error
	// Demoted is told that a primary has refused a write as read-only.
	Demoted func()
	// Gone is told that a server which was draining has nothing left.
	Gone func()
}

// A Server is a host's primary, or one of its replicas.
type Server struct {
	pool       *pool.Pool[*Conn]
	findsLeaks atomic.Bool

	options  Options
	shared   session.Shared
	trials   transport.Trials
	tallies  tallies
	chores   chores
	checks   checks
	answered atomic.Bool // since the housekeeper last looked
	warned   struct{ tracer, unknownRun, otherServer atomic.Bool }

	holdersLoggedAt atomic.Pointer[time.Time]

	// unstopped has the retired connections whose statements may still run.
	unstopped sync.Map

	drainOnce sync.Once
	draining  chan struct{}
	gone      chan struct{} // closed once nothing is left
}

// New returns a server that has no connections yet.
func New(o Options) *Server {
	s := &Server{options: o, draining: make(chan struct{}), gone: make(chan struct{})}
	s.shared.Server = s
	s.shared.Control = interrupt.NewControl(s.dialControl, func(err error) {
		s.Log(slog.LevelDebug, "could not stop a cancelled statement", slog.Any("error", err))
		if errors.Is(err, interrupt.ErrOtherServer) {
			s.warnOnce(&s.warned.otherServer, "a cancelled statement may run on, since its address no longer leads to its server")
		}
	})
	s.shared.Control.KillRefused = s.KillRefused
	s.pool = pool.New(limitsOf(s.Plan()), pool.Hooks[*Conn]{
		Dial: s.dial, Close: s.closeConn, Survey: s.survey,
		Heartbeat: func(ctx context.Context, c *Conn) error { return c.Session.Heartbeat(ctx) },
		Schema:    func(c *Conn) string { return c.Session.Schema.Load().Name },
		Sent:      func(c *Conn) uint64 { return c.counts.Statements.Load() },
		Lingers:   func(c *Conn) bool { return c.Session.Lingers() },
		Full:      func(err error) bool { return dialect.Means(err, dialect.Full) },
	})
	if governor := o.Signals.Governor; governor != nil {
		governor.Added(s)
	}
	return s
}

func limitsOf(p *config.HostPlan) pool.Limits {
	limits := pool.Limits{
		MaxConns: p.MaxConns, MinConns: p.MinConns, MaxIdle: p.MaxIdle, Elastic: p.AutoMaxConns,
		AcquireTimeout: p.AcquireTimeout, DialTimeout: p.DialTimeout,
		IdleTimeout: p.IdleTimeout, MaxLifetime: p.MaxLifetime, Keepalive: p.Keepalive,
	}
	if p.LimitsSchemas() {
		limits.PerSchema = p.SchemaLimit
	}
	return limits
}

// Configure applies the host's current plan.
func (s *Server) Configure() {
	p := s.Plan()
	s.shared.Budget.SetSize(p.StatementCache)
	s.findsLeaks.Store(p.LeakThreshold > 0)
	s.pool.SetLimits(limitsOf(p))
	if s.options.Signals.Governor != nil {
		return
	}
	ceiling := pool.NoCeiling
	if p.TotalConns > 0 { // a lone pool has all of it, but for its control connection
		ceiling = p.TotalConns - 1
	}
	s.SetCeiling(ceiling)
}

// Plan returns the host's current settings.
func (s *Server) Plan() *config.HostPlan { return s.options.Plan.Load() }

// Addr is where new connections go.
func (s *Server) Addr() string { return s.options.Addr() }

// IsReplica reports whether the server is one of its host's replicas.
func (s *Server) IsReplica() bool { return s.options.Replica }

// Demoted passes on a session's news.
func (s *Server) Demoted() { s.options.Demoted() }

// NoteTrip passes on how long the server took to answer a reset.
func (s *Server) NoteTrip(trip time.Duration) { s.pool.NoteTrip(trip) }

// Control returns the server's connection outside the cap.
func (s *Server) Control() *interrupt.Control { return s.shared.Control }

// Open returns the number of open connections.
func (s *Server) Open() int { return s.pool.Open() }

// Load returns the number of borrowers and waiters.
func (s *Server) Load() int { return s.pool.Load() }

// Demand returns the number of waiters whom no limit holds back.
func (s *Server) Demand() int { return s.pool.Demand() }

// Schemas returns the load of each schema that has any.
func (s *Server) Schemas() map[string]pool.SchemaLoad { return s.pool.Schemas() }

// Health returns what the dials and the answers say of the server.
func (s *Server) Health() pool.Health { return s.pool.Health() }

// Probe dials in the background, to see whether the server is back.
func (s *Server) Probe() { s.pool.Probe() }

// Recycle replaces every connection, the borrowed ones as they come back.
func (s *Server) Recycle(why pool.Reason) { s.pool.Recycle(why) }

// Where names the server and the schema for an error.
func (s *Server) Where(schema *borrow.Schema) string {
	text := "host " + s.Plan().Name
	if addr := s.Addr(); s.IsReplica() {
		text += ", replica " + addr
	} else if addr != s.Plan().Name {
		text += " at " + addr
	}
	if schema.Name != "" {
		text += fmt.Sprintf(", schema %q", schema.Name)
	}
	return text
}

// Drain refuses new borrowers. Once the last one is done, it closes what is left.
func (s *Server) Drain() {
	s.drainOnce.Do(func() {
		close(s.draining)
		drained := s.pool.Drain()
		go func() {
			<-drained
			s.shared.Control.Close()
			s.options.Gone()
			close(s.gone)
		}()
	})
}

// Draining reports whether Drain has been called.
func (s *Server) Draining() bool {
	select {
	case <-s.draining:
		return true
	default:
		return false
	}
}

// closeWithin bounds the wait for a hook or a dialer that ignores its context.
const closeWithin = 2 * time.Second

// Stop drains the server without waiting for its borrowers: their statements are
// killed and their connections closed.
func (s *Server) Stop() {
	s.Drain()
	var halts sync.WaitGroup
	for _, loan := range s.pool.Loans() {
		halts.Go(loan.Slot.Value.Session.Halt)
	}
	halts.Wait()
	s.pool.Abandon()
	select {
	case <-s.gone:
	case <-time.After(closeWithin):
	}
}
