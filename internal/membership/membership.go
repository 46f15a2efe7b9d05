// Package membership carries what a member of a group of processes knows of itself
// to its pool's statistics, so that the root package needs nothing of etcd.
package membership

import (
	"io"
	"sync"
	"time"
)

// State is a member's own state. It has the fields of caelus.MemberStats.
type State struct {
	Name            string
	Version         int64
	RejectedVersion int64
	RejectedReason  string
	Linked          bool
	LinkChangedAt   time.Time
	LinkProblem     string
}

// A Share is a member's part of one server's total_conns.
type Share struct{ Conns, Total int }

// A Report is a member's snapshot.
type Report struct {
	State
	// Shares has an entry for the address of each server that has total_conns.
	Shares map[string]Share
}

var reporters sync.Map // from a *caelus.Pool to its func() Report

// Attach has the Stats of a *caelus.Pool call report until detach is called.
// The function must be safe for concurrent use, and must not call Stats or wait for the network.
func Attach(pool io.Closer, report func() Report) (detach func()) {
	reporters.Store(pool, report)
	return func() { reporters.Delete(pool) }
}

// Of returns the report of a *caelus.Pool, and false if the pool belongs to no member.
func Of(pool io.Closer) (Report, bool) {
	report, ok := reporters.Load(pool)
	if !ok {
		return Report{}, false
	}
	return report.(func() Report)(), true
}
