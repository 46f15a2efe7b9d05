package budget

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

// floor is the least share that is of use: one pooled connection, and the control connection.
const floor = 2

// A SeatID numbers a member's seats. None is used twice.
type SeatID int

// An Ask is what a member wants and holds. It outlives the member's lease, as its connections may.
type Ask struct {
	Name string `json:"name"`
	// Version is that of the member's configuration. The newest decides the totals.
	Version int64 `json:"version"`
	// Seen is the revision of the last grant that the member has obeyed.
	Seen  int64              `json:"seen"`
	Seats map[SeatID]SeatAsk `json:"seats"`
}

// A SeatAsk is an ask's part for one server.
type SeatAsk struct {
	Addr  string `json:"addr"`
	Total int    `json:"total"`
	// Want is the share that would leave no caller waiting, or zero if the seat is idle.
	Want int `json:"want,omitempty"`
	// Holds is the most connections that the seat will have until its share is next reset.
	Holds int `json:"holds,omitempty"`
	// Client is the member's user@host, as the server sees it.
	Client string `json:"client,omitempty"`
	// Threads are the ids of the seat's connections, in answer to that RollCall.
	RollCall int64    `json:"roll_call,omitempty"`
	Threads  []uint64 `json:"threads,omitempty"`
}

// A Grant is the leader's answer to an ask.
type Grant struct {
	// Answers is the revision of the last ask that the leader has read.
	Answers int64                `json:"answers"`
	Seats   map[SeatID]SeatGrant `json:"seats"`
}

// A SeatGrant is a grant's part for one server.
type SeatGrant struct {
	Share int `json:"share,omitempty"`
	// Reset is the revision after which the share was last raised or taken from a vanished
	// member. Until the member has seen a later one, it is charged for Peak.
	Reset    int64    `json:"reset,omitempty"`
	Peak     int      `json:"peak,omitempty"`
	Pressure Pressure `json:"pressure,omitempty"`
	// RollCall, if not zero, asks for the ids of the seat's connections.
	RollCall int64 `json:"roll_call,omitempty"`
}

// Pressure tells a member how soon to give back what it does not use.
type Pressure int

// The degrees of pressure.
const (
	Calm    Pressure = iota
	Tight            // some seat gets less than it wants
	Crowded          // there are not enough connections for every seat's floor
)

// charge is the most connections that a seat may have.
func charge(ask SeatAsk, seen int64, grant SeatGrant) int {
	if grant.Reset != 0 && seen <= grant.Reset {
		return grant.Peak
	}
	return max(grant.Share, ask.Holds)
}

// isNews reports whether one ask says more of a seat than an earlier one did.
func isNews(id SeatID, was, now Ask, grant Grant) bool {
	before, after := was.Seats[id], now.Seats[id]
	if after.Total != before.Total || after.Want != before.Want || after.RollCall > before.RollCall || after.Client != before.Client {
		return true
	}
	return charge(after, now.Seen, grant.Seats[id]) != charge(before, was.Seen, grant.Seats[id])
}

// A Record is a member's ask and its grant.
type Record struct {
	Ask   Ask
	Grant Grant

	askRevision int64 // zero if there is no ask
}

// Charge returns the most connections that one of the member's seats may have.
func (r *Record) Charge(seat SeatID) int {
	return charge(r.Ask.Seats[seat], r.Ask.Seen, r.Grant.Seats[seat])
}

// Records returns each member's record by its id, those of vanished members included.
func Records(ctx context.Context, s store.Store) (map[string]*Record, error) {
	reply, err := s.Get(ctx, s.BudgetKey(), clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("caelusetcd: read the budget of %s: %w", s.Prefix(), err)
	}
	return decodeRecords(s, reply.Kvs)
}

func decodeRecords(s store.Store, kvs []*mvccpb.KeyValue) (records map[string]*Record, err error) {
	records = map[string]*Record{}
	for _, kv := range kvs {
		if id, ok := strings.CutPrefix(string(kv.Key), s.AskKey("")); ok {
			err = recordOf(records, id).setAsk(kv)
		} else if id, ok := strings.CutPrefix(string(kv.Key), s.GrantKey("")); ok {
			recordOf(records, id).Grant, err = store.Decode[Grant](kv.Value)
		}
		if err != nil {
			return nil, fmt.Errorf("caelusetcd: %s: %w", kv.Key, err)
		}
	}
	return records, nil
}

func recordOf(records map[string]*Record, id string) *Record {
	if records[id] == nil {
		records[id] = new(Record)
	}
	return records[id]
}

func (r *Record) setAsk(kv *mvccpb.KeyValue) (err error) {
	r.Ask, err = store.Decode[Ask](kv.Value)
	r.askRevision = kv.ModRevision
	return err
}

// A term is the value of the leader's key.
type term struct {
	Leader string `json:"leader"`
	// Patience is how long the leader may be silent before a member that waits for it takes over.
	Patience time.Duration `json:"patience_ns"`
}
