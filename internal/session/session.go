// Package session holds all the state of one connection and its lease. It runs the
// borrower's statements and transactions, and leaves the connection fit for the next.
//
// Each call gives one Outcome, and ending a lease gives one Verdict. A session never
// sends a statement again, and never lends or retires itself: those are its callers' decisions.
package session

import (
	"context"
	"database/sql/driver"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/stmtcache"
	"github.com/caelus/caelus/internal/transport"
	"github.com/caelus/caelus/internal/vars"
	"github.com/caelus/caelus/internal/writes"
)

// A Server is what a session needs of the server that lends it.
type Server interface {
	Plan() *config.HostPlan
	IsReplica() bool
	// Where names the server and a schema for an error.
	Where(*borrow.Schema) string
	Log(level slog.Level, msg string, attrs ...slog.Attr)
	// TraceStart returns the time if statements are traced, and otherwise zero.
	TraceStart() time.Time
	TraceStatement(ctx context.Context, schema *borrow.Schema, sql string, mode sqlscan.Mode, began time.Time, err error)
	// Demoted is told that the server, a primary, refused a write as read-only.
	Demoted()
	// NoteTrip is told how long the answer to a reset took, which shows whether commands queue for a processor.
	NoteTrip(time.Duration)
	// Recycle replaces all of the server's connections.
	Recycle(pool.Reason)
	// ShedIdle has idle connections close the statements that the budget no longer allows.
	ShedIdle()
}

// Shared is what all the sessions to one server have in common.
type Shared struct {
	Server  Server
	Control *interrupt.Control
	Budget  stmtcache.Budget

	KeepsTypes atomic.Bool // the server's trait, for borrowers who have no session yet
	dropped    vars.Dropped
	warned     struct{ setUp, previous, unrestorable atomic.Bool }
}

// Counts are a session's running totals. No two open sessions share one.
type Counts struct {
	Statements, SchemaSwitches, ModeChanges atomic.Uint64
	Undos, Resets                           atomic.Uint64
	Cache                                   stmtcache.Counts

	_ [64]byte // fills two cache lines
}

// A Session is a pooled connection. It has one holder at a time; the methods that
// others may call say so.
type Session struct {
	// Schema is the lease's, which its lender sets. Any goroutine may read it.
	Schema atomic.Pointer[borrow.Schema]
	lease

	// What the server is known to have for this connection.
	current    borrow.Schema // zero for none
	autocommit pool.CommitMode
	debt       flight.Debt
	owner      *borrow.Schema  // whose commands have been sent since the last reset; nil for nobody's
	ownerDid   sqlscan.Effects // what its ended leases may have done
	foundOne   bool            // FOUND_ROWS() is 1, just as clearing it would make it
	cache      stmtcache.Cache
	variables  vars.Ledger
	replica    writes.Follower
	scribe     dialect.Scribe

	conn      *transport.Conn
	shared    *Shared
	server    Server
	tags      *pool.Tags
	counts    *Counts
	watch     interrupt.Watch
	showsMode atomic.Uint32 // for Snapshot: the last call's maskMode
	showsTx   atomic.Bool   // for Snapshot: a transaction was begun, and not yet ended by its owner

	// Room that each call uses again.
	due    flight.Due
	flight flight.Flight
	args   []driver.Value
}

// unknownSchema has no legal name, and is not "no schema" either.
var unknownSchema = borrow.NewSchema("\x00")

// Init makes a session of a connection that has just been dialled. It shows its
// state in tags, for matching.
func (s *Session) Init(conn *transport.Conn, shared *Shared, tags *pool.Tags, counts *Counts) {
	s.conn, s.shared, s.server, s.tags, s.counts = conn, shared, shared.Server, tags, counts
	s.Schema.Store(new(borrow.Schema))
	s.watch.Init(shared.Control.Aim(conn), s.where)
	s.cache.Init(&shared.Budget, tags, &counts.Cache)
	if shared.Budget.Open() == 0 { // otherwise ours may have changed since the dial read the server's count
		shared.Budget.Record(conn.Room)
	}
	shared.KeepsTypes.Store(conn.KeepsTypes)
	s.autocommit = borrow.Autocommit
	if conn.Origin.Schema != "" {
		s.current = unknownSchema
	}
	if s.server.Plan().SchemaRole != "" { // so that not even a borrower with no schema has the login's roles
		s.debt = flight.OwesUse
	}
	s.forgetVariables()
	s.publish()
}

func (s *Session) publish() {
	s.tags.SetState(pool.State{Schema: s.current.Tag(), Variables: s.variables.Tag(), CommitMode: s.autocommit})
}

// Traits returns how the session's server behaves.
func (s *Session) Traits() *dialect.Traits { return &s.conn.Traits }

// Close ends the session. The server rolls back whatever is open.
func (s *Session) Close() {
	s.conn.Close()
	s.cache.Forget()
}

// Snapshot may be called by any goroutine.
func (s *Session) Snapshot() borrow.Snapshot {
	sql, running := s.watch.Showing()
	mode := sqlscan.Mode(s.showsMode.Load()) //nolint:gosec // it was one
	return borrow.Snapshot{ID: s.conn.ID, Schema: s.Schema.Load().Name, SQL: sql, Mode: mode, Running: running, InTransaction: s.showsTx.Load()}
}
