package caelus

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/membership"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/sqlscan"
)

// An Observable is a [*Pool] or [DropIns], as the packages caelusprom, caelusotel
// and caelushttp take them. Its methods are those of Pool.
type Observable interface {
	Stats() Stats
	Holders() []Holder
	AddTracer(Tracer) (remove func())
}

// Stats is a snapshot of a fleet.
type Stats struct {
	// Servers has each host's primary, followed by its replicas.
	Servers []ServerStats
	// Schemas has each schema that has a borrower or a waiter, by server and then by name.
	Schemas []SchemaStats
	// Paused names the schemas that [Shard.Pause] holds, sorted.
	Paused []string
	// Member is nil unless the pool belongs to a member of package caelusetcd.
	Member *MemberStats
}

// MemberStats is the state of a process that shares its configuration and its budget through etcd.
type MemberStats struct {
	Name    string // as the list of members shows it
	Version int64  // of the configuration in use

	// RejectedVersion is a newer version that could not be applied, or else zero.
	RejectedVersion int64
	RejectedReason  string

	// Linked reports whether etcd answers. Without it, the member keeps its last configuration and shares.
	Linked        bool
	LinkChangedAt time.Time // when the link last came up or went down
	LinkProblem   string    // why it is down
}

// SchemaStats is what one schema asks of one server at a moment.
type SchemaStats struct {
	ServerID
	Schema string
	// Borrowed includes connections that are closed but whose statements could not be stopped.
	Borrowed int
	Waiting  int // with the callers that a pause holds, which count on the primary
}

// A ServerID names one server's pool. It is unique within an [Observable].
type ServerID struct {
	Host    string // the host's name
	Addr    string // a primary's can change, with follow_primary
	Replica bool
}

func idOf(s *server.Server) ServerID {
	return ServerID{Host: s.Plan().Name, Addr: s.Addr(), Replica: s.IsReplica()}
}

// ServerStats is a snapshot of one server's pool. Its unsigned fields are totals
// since the server joined the pool.
type ServerStats struct {
	ServerID

	// Problem says why dials or checks of the server fail, even if connections are open,
	// or why a replica gets no reads. While it is empty, so are its kind and its time.
	Problem     string
	ProblemKind ProblemKind
	ProblemAt   time.Time // when it began
	// CheckedAt is when the server last answered a dial, a statement or the pool's own
	// checks, to within half a second. An empty Problem vouches for no later time.
	CheckedAt time.Time
	// ReplicaLag is the last reading, if max_replica_lag is set.
	ReplicaLag time.Duration

	// MaxConns is the cap that holds now. With AutoMaxConns or a Share, it moves with the load.
	MaxConns, MinConns, MaxIdle int
	AutoMaxConns                bool // max_conns is auto
	// Share is this member's part of TotalConns, the budget of all members together.
	// Both are zero without total_conns.
	Share, TotalConns int

	Open     int // Idle plus Borrowed
	Idle     int
	Borrowed int
	Dialing  int
	Closing  int // also those whose statements could not be stopped, until these end
	Waiting  int // callers with no connection yet
	Prepared int // statements open on the server

	// LongestWait is how long the oldest of those who wait now has waited.
	LongestWait time.Duration
	// Background is the calls with [WithBackground] and the ForEach callbacks that run now.
	// BackgroundWaiting is those that wait, for a connection or for their turn.
	Background, BackgroundWaiting int
	// PausedWaiting is those of Waiting whom [Shard.Pause] holds. LongestWait leaves them out.
	PausedWaiting int

	Acquires     uint64
	Waits        uint64 // acquires that found no idle connection, or that a limit held back
	Timeouts     uint64 // waits that ended by acquire_timeout or a deadline, or were shed
	Shed         uint64 // waits that were failed before their deadline, under overload
	Dials        uint64
	DialFailures uint64

	Statements     uint64 // the callers', sent
	SchemaSwitches uint64 // changes of the current schema
	GroupChanges   uint64 // changes of autocommit
	CacheHits      uint64
	CacheMisses    uint64
	CacheEvictions uint64
	Kills          uint64 // KILL commands
	Replaced       uint64 // connections retired because a borrower changed their session

	// Cleanups counts the sessions that borrowers had changed, by how they were cleaned.
	Cleanups Cleanups

	// Retired counts closed connections by reason. Every reason has an entry.
	Retired map[string]uint64

	WaitTime time.Duration // the sum of all waits
	// WaitBuckets is a cumulative histogram of the waits, in rising order.
	WaitBuckets []WaitBucket
}

// Cleanups counts clean-ups by kind, from the cheapest to the dearest.
type Cleanups struct {
	Undo   uint64 // user variables were unset and named locks released; the statement cache was kept
	Reset  uint64 // the session was reset, and its login's settings repeated
	Retire uint64 // the connection was closed; the same count as Replaced
}

// ByKind returns the counts under the names that the metrics use.
func (c Cleanups) ByKind() map[string]uint64 {
	return map[string]uint64{"undo": c.Undo, "reset": c.Reset, "retire": c.Retire}
}

// A WaitBucket counts the waits that lasted at most UpTo.
type WaitBucket struct {
	UpTo  time.Duration
	Count uint64
}

// Stats returns a snapshot of every server, in the order of the configuration.
func (p *Pool) Stats() Stats {
	var servers []*fleet.Member
	for _, h := range p.routes.Table().Hosts {
		servers = append(servers, h.Members()...)
	}
	stats := statsOf(servers, p.routes.PausedCalls()...)
	stats.Paused = p.routes.Paused()
	if report, ok := membership.Of(p); ok {
		stats.addMember(report)
	}
	return stats
}

func (s *Stats) addMember(report membership.Report) {
	member := MemberStats(report.State)
	s.Member = &member
	for i := range s.Servers {
		share := report.Shares[s.Servers[i].Addr]
		s.Servers[i].Share, s.Servers[i].TotalConns = share.Conns, share.Total
	}
}

func statsOf(servers []*fleet.Member, paused ...route.Place) (stats Stats) {
	pausedSchemas := map[*server.Server][]string{} // one entry for each call
	for _, at := range paused {
		pausedSchemas[at.Host.Primary()] = append(pausedSchemas[at.Host.Primary()], at.Schema.Name)
	}
	for _, s := range servers {
		figures, loads := serverStats(s), s.Schemas()
		for _, schema := range pausedSchemas[s.Server] {
			load := loads[schema]
			load.Waiting++
			loads[schema] = load
			figures.Waiting++
			figures.PausedWaiting++
		}
		stats.Servers = append(stats.Servers, figures)
		delete(loads, "")
		for _, schema := range slices.Sorted(maps.Keys(loads)) {
			stats.Schemas = append(stats.Schemas, SchemaStats{figures.ServerID, schema, loads[schema].Borrowed, loads[schema].Waiting})
		}
	}
	return stats
}

func serverStats(s *fleet.Member) ServerStats {
	n, plan := s.Stats(), s.Plan()
	stats := ServerStats{
		ServerID: idOf(s.Server), ReplicaLag: n.Lag, CheckedAt: n.AnsweredAt,
		MaxConns: n.Cap, MinConns: plan.MinConns, MaxIdle: min(plan.MaxIdle, n.Cap), AutoMaxConns: plan.AutoMaxConns,
		Open: n.Open, Idle: n.Open - n.Borrowed, Borrowed: n.Borrowed,
		Dialing: n.Dialing, Closing: n.Closing, Waiting: n.Waiting, Prepared: n.Prepared,
		LongestWait: n.LongestWait, Background: n.Background, BackgroundWaiting: n.BackgroundWaiting, Shed: n.Shed,
		Acquires: n.Leases, Waits: n.Waits.Count, Timeouts: n.Timeouts, Dials: n.Dials, DialFailures: n.DialFailures,
		Statements: n.Statements, SchemaSwitches: n.SchemaSwitches, GroupChanges: n.ModeChanges,
		CacheHits: n.CacheHits, CacheMisses: n.CacheMisses, CacheEvictions: n.CacheEvictions,
		Kills: n.Kills, Replaced: n.Retired[pool.Changed], Cleanups: Cleanups{n.Undos, n.Resets, n.Retired[pool.Changed]},
		Retired: make(map[string]uint64, len(n.Retired)), WaitTime: n.Waits.Sum,
	}
	health := withCheck(n.Health, s.FailedCheck())
	if health.Problem != nil {
		stats.Problem, stats.ProblemKind, stats.ProblemAt = health.Problem.Error(), problemKind(health), health.Since
	}
	for reason, count := range n.Retired {
		stats.Retired[pool.Reason(reason).String()] = count
	}
	var below uint64
	for i, bound := range pool.Bounds {
		below += n.Waits.Buckets[i]
		stats.WaitBuckets = append(stats.WaitBuckets, WaitBucket{bound, below})
	}
	return stats
}

// A Holder is the borrower of one connection.
type Holder struct {
	ServerID
	ConnectionID uint64 // as in the server's process list
	Schema       string
	// Held can be short by up to a quarter of a second, since borrowing reads no clock.
	Held time.Duration
	// SQL is the last statement, with its literals masked. It is empty before the first.
	// Past 16 KB, it loses its lists of values and then its middle. Only its first 64 KB are read.
	SQL     string
	Running bool
	// Stack is where the connection was borrowed. It is recorded only with leak_threshold.
	Stack string
}

// Holders lists who holds each borrowed connection, the longest first.
func (p *Pool) Holders() []Holder { return holdersOf(&p.routes.Fleet) }

func holdersOf(f *fleet.Fleet) (holders []Holder) {
	for _, h := range f.Holders() {
		holders = append(holders, Holder{
			ServerID: idOf(h.Server), ConnectionID: h.ID, Schema: h.Schema,
			Held: h.Age, SQL: sqlscan.MaskLong(h.SQL, h.Mode), Running: h.Running, Stack: h.Stack(),
		})
	}
	slices.SortStableFunc(holders, func(a, b Holder) int { return cmp.Compare(b.Held, a.Held) })
	return holders
}
