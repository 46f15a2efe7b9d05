package harness

import (
	"slices"
	"sync"
	"time"

	"github.com/caelus/caelus"
)

// A Scene is a [caelus.Observable] whose figures a test sets, to try a display on
// what a real pool would not hold still for.
type Scene struct {
	Figures caelus.Stats
	Held    []caelus.Holder

	mu sync.Mutex // guards Held once the scene is shown
}

// Hold replaces the holders.
func (s *Scene) Hold(holders ...caelus.Holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Held = holders
}

// Stats returns the figures.
func (s *Scene) Stats() caelus.Stats { return s.Figures }

// Holders returns the holders.
func (s *Scene) Holders() []caelus.Holder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.Held)
}

// AddTracer does nothing, since a scene makes no calls.
func (*Scene) AddTracer(caelus.Tracer) (remove func()) { return func() {} }

// Incident is a scene in which each figure that tells of trouble has a value of its own.
func Incident() *Scene {
	primary, replica := caelus.ServerID{Host: "db1", Addr: "a:1"}, caelus.ServerID{Host: "db1", Addr: "b:1", Replica: true}
	return &Scene{Figures: caelus.Stats{
		Servers: []caelus.ServerStats{{
			ServerID: primary, MaxConns: 8, Open: 7, Borrowed: 5, Idle: 2, Waiting: 3, LongestWait: 2 * time.Second,
			Timeouts: 33, Shed: 12, Background: 4, BackgroundWaiting: 1, CheckedAt: time.Unix(2000, 0),
			Cleanups: caelus.Cleanups{Undo: 7, Reset: 8, Retire: 9}, Share: 11, TotalConns: 50,
		}, {
			ServerID: replica, MaxConns: 8, Open: 7, Borrowed: 6, Idle: 1, Waiting: 2,
			Problem: "connection refused", ProblemKind: caelus.ProblemUnreachable, ProblemAt: time.Unix(1000, 0),
		}},
		Schemas: []caelus.SchemaStats{
			{ServerID: primary, Schema: "calm", Borrowed: 4},
			{ServerID: primary, Schema: "stuck", Borrowed: 1, Waiting: 3},
			{ServerID: replica, Schema: "stuck", Borrowed: 6, Waiting: 2},
		},
		Paused: []string{"moving"},
		Member: &caelus.MemberStats{
			Name: "web-7", Version: 41, RejectedVersion: 42, RejectedReason: "DB_PASSWORD is not set",
			LinkChangedAt: time.Unix(3000, 0), LinkProblem: "etcd does not answer",
		},
	}}
}
