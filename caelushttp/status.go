package caelushttp

import (
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/schemacount"
)

// status is the JSON twin, and all that the page draws from. Scripts rely on its
// keys, so it has types of its own and does not follow the Go API's names.
type status struct {
	Time    time.Time `json:"time"`
	Servers []server  `json:"servers"`
	Schemas []schema  `json:"schemas"` // the busiest first; it has all of Delayed too
	Delayed []schema  `json:"delayed_schemas"`
	Member  *member   `json:"member"`
	Holders []holder  `json:"holders"`
	Paused  []string  `json:"paused"`
	// SchemasWaiting also counts those that are past the end of Delayed.
	SchemasWaiting int    `json:"schemas_waiting"`
	Errors         uint64 `json:"errors"` // since the counting by schema began
}

type member struct {
	Name            string     `json:"name"`
	Version         int64      `json:"version"`
	RejectedVersion int64      `json:"rejected_version"`
	RejectedReason  string     `json:"rejected_reason"`
	Linked          bool       `json:"linked"`
	LinkChangedAt   *time.Time `json:"link_changed_at"`
	LinkProblem     string     `json:"link_problem"`
}

type place struct {
	Host    string `json:"host"`
	Addr    string `json:"addr"`
	Replica bool   `json:"replica"`
}

type server struct {
	place
	Problem     string             `json:"problem"`
	ProblemKind caelus.ProblemKind `json:"problem_kind"`
	ProblemAt   *time.Time         `json:"problem_at"`
	CheckedAt   *time.Time         `json:"checked_at"`
	LagSeconds  float64            `json:"replica_lag_seconds"`

	AutoMaxConns bool `json:"max_conns_auto"`
	Share        int  `json:"share"`
	TotalConns   int  `json:"total_conns"`

	MaxConns int `json:"max_conns"`
	MinConns int `json:"min_conns"`
	MaxIdle  int `json:"max_idle"`
	Open     int `json:"open"`
	Idle     int `json:"idle"`
	Borrowed int `json:"borrowed"`
	Dialing  int `json:"dialing"`
	Closing  int `json:"closing"`
	Waiting  int `json:"waiting"`
	Prepared int `json:"prepared"`

	LongestWaitSeconds float64 `json:"longest_wait_seconds"`
	Background         int     `json:"background"`
	BackgroundWaiting  int     `json:"background_waiting"`
	PausedWaiting      int     `json:"paused_waiting"`

	Acquires       uint64            `json:"acquires"`
	Waits          uint64            `json:"waits"`
	WaitSeconds    float64           `json:"wait_seconds"`
	Timeouts       uint64            `json:"timeouts"`
	Shed           uint64            `json:"shed"`
	Dials          uint64            `json:"dials"`
	DialFailures   uint64            `json:"dial_failures"`
	Statements     uint64            `json:"statements"`
	SchemaSwitches uint64            `json:"schema_switches"`
	GroupChanges   uint64            `json:"autocommit_switches"`
	CacheHits      uint64            `json:"cache_hits"`
	CacheMisses    uint64            `json:"cache_misses"`
	CacheEvictions uint64            `json:"cache_evictions"`
	Kills          uint64            `json:"kills"`
	Retired        map[string]uint64 `json:"retired"`
	Cleanups       map[string]uint64 `json:"cleanups"`
}

type holder struct {
	place
	ConnectionID uint64  `json:"connection_id"`
	Schema       string  `json:"schema"`
	HeldSeconds  float64 `json:"held_seconds"`
	SQL          string  `json:"sql"`
	Running      bool    `json:"running"`
	Stack        string  `json:"stack"`
}

func newStatus(stats caelus.Stats, counts *schemacount.Counter, holders []caelus.Holder) status {
	s := status{
		Time: time.Now().UTC(), Servers: each(stats.Servers, newServer), Holders: each(holders, newHolder),
		Paused: append([]string{}, stats.Paused...), Errors: counts.Failures(), Member: newMember(stats.Member),
	}
	all := allSchemas(stats, counts)
	s.Schemas, s.Delayed = rankSchemas(all)
	for _, schema := range all {
		if schema.Waiting > 0 {
			s.SchemasWaiting++
		}
	}
	return s
}

func newMember(m *caelus.MemberStats) *member {
	if m == nil {
		return nil
	}
	return &member{
		Name: m.Name, Version: m.Version, RejectedVersion: m.RejectedVersion, RejectedReason: m.RejectedReason,
		Linked: m.Linked, LinkChangedAt: moment(m.LinkChangedAt), LinkProblem: m.LinkProblem,
	}
}

// each never returns nil, which JSON would show as null.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, v := range list {
		converted[i] = convert(v)
	}
	return converted
}

func newServer(s caelus.ServerStats) server {
	return server{
		place: place(s.ServerID), LagSeconds: s.ReplicaLag.Seconds(), CheckedAt: moment(s.CheckedAt),
		Problem: s.Problem, ProblemKind: s.ProblemKind, ProblemAt: moment(s.ProblemAt),
		MaxConns: s.MaxConns, MinConns: s.MinConns, MaxIdle: s.MaxIdle,
		AutoMaxConns: s.AutoMaxConns, Share: s.Share, TotalConns: s.TotalConns,
		Open: s.Open, Idle: s.Idle, Borrowed: s.Borrowed, Dialing: s.Dialing, Closing: s.Closing,
		Waiting: s.Waiting, PausedWaiting: s.PausedWaiting, Prepared: s.Prepared,
		LongestWaitSeconds: s.LongestWait.Seconds(), Background: s.Background, BackgroundWaiting: s.BackgroundWaiting,
		Acquires: s.Acquires, Waits: s.Waits, WaitSeconds: s.WaitTime.Seconds(), Timeouts: s.Timeouts, Shed: s.Shed,
		Dials: s.Dials, DialFailures: s.DialFailures,
		Statements: s.Statements, SchemaSwitches: s.SchemaSwitches, GroupChanges: s.GroupChanges,
		CacheHits: s.CacheHits, CacheMisses: s.CacheMisses, CacheEvictions: s.CacheEvictions,
		Kills: s.Kills, Retired: s.Retired, Cleanups: s.Cleanups.ByKind(),
	}
}

// moment gives null for a time that is not known.
func moment(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	t = t.UTC()
	return &t
}

func newHolder(h caelus.Holder) holder {
	return holder{
		place: place(h.ServerID), ConnectionID: h.ConnectionID, Schema: h.Schema,
		HeldSeconds: h.Held.Seconds(), SQL: h.SQL, Running: h.Running, Stack: h.Stack,
	}
}
