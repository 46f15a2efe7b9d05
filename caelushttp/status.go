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
	Schemas []schema  `json:"schemas"`
	Holders []holder  `json:"holders"`
}

type place struct {
	Host    string `json:"host"`
	Addr    string `json:"addr"`
	Replica bool   `json:"replica"`
}

type server struct {
	place
	Problem    string  `json:"problem"`
	LagSeconds float64 `json:"replica_lag_seconds"`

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

	Acquires       uint64            `json:"acquires"`
	Waits          uint64            `json:"waits"`
	WaitSeconds    float64           `json:"wait_seconds"`
	Timeouts       uint64            `json:"timeouts"`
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
}

type schema struct {
	Host       string  `json:"host"`
	Schema     string  `json:"schema"`
	Statements float64 `json:"statements_per_second"`
	Errors     float64 `json:"errors_per_second"`
	Running    float64 `json:"mean_running"`
	Waiting    float64 `json:"mean_waiting"`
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

func newStatus(stats caelus.Stats, schemas []schemacount.Schema, holders []caelus.Holder) status {
	return status{time.Now().UTC(), each(stats.Servers, newServer), each(schemas, newSchema), each(holders, newHolder)}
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
		place: place(s.ServerID), Problem: s.Problem, LagSeconds: s.ReplicaLag.Seconds(),
		MaxConns: s.MaxConns, MinConns: s.MinConns, MaxIdle: s.MaxIdle,
		Open: s.Open, Idle: s.Idle, Borrowed: s.Borrowed, Dialing: s.Dialing, Closing: s.Closing,
		Waiting: s.Waiting, Prepared: s.Prepared,
		Acquires: s.Acquires, Waits: s.Waits, WaitSeconds: s.WaitTime.Seconds(), Timeouts: s.Timeouts,
		Dials: s.Dials, DialFailures: s.DialFailures,
		Statements: s.Statements, SchemaSwitches: s.SchemaSwitches, GroupChanges: s.GroupChanges,
		CacheHits: s.CacheHits, CacheMisses: s.CacheMisses, CacheEvictions: s.CacheEvictions,
		Kills: s.Kills, Retired: s.Retired,
	}
}

func newSchema(s schemacount.Schema) schema {
	return schema{
		Host: s.Host, Schema: s.Schema, Statements: s.Recent.Statements, Errors: s.Recent.Errors,
		Running: s.Recent.StatementSeconds, Waiting: s.Recent.WaitSeconds,
	}
}

func newHolder(h caelus.Holder) holder {
	return holder{
		place: place(h.ServerID), ConnectionID: h.ConnectionID, Schema: h.Schema,
		HeldSeconds: h.Held.Seconds(), SQL: h.SQL, Running: h.Running, Stack: h.Stack,
	}
}
