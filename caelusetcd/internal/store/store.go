// Package store says what a fleet keeps in etcd, and reads and follows it.
//
// Under the fleet's prefix:
//
//	state/config          the configuration file, as written; the key's own version numbers it
//	state/moves/SCHEMA    where a moved schema lives, and how far its move has come
//	members/ID            what a member reports, under its lease
//	budget/asks/ID        what a member wants and holds of each server's total_conns
//	budget/grants/ID      the shares that it has been given
//	budget/leader         who gives them, under its lease
//
// Every member follows state/, so it is written seldom. Each value but the file
// is a JSON object whose "format" is [Format].
package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Format is the version of the records that this release writes.
const Format = 1

// A Store is one fleet's part of etcd.
type Store struct {
	*clientv3.Client
	prefix string
}

// New returns the store under a prefix. A slash at its end makes no difference.
func New(client *clientv3.Client, prefix string) Store {
	return Store{client, strings.TrimRight(prefix, "/") + "/"}
}

// Prefix returns the fleet's prefix, for messages.
func (s Store) Prefix() string { return strings.TrimSuffix(s.prefix, "/") }

// StateKey is the prefix of all that members follow.
func (s Store) StateKey() string { return s.prefix + "state/" }

// ConfigKey holds the file.
func (s Store) ConfigKey() string { return s.StateKey() + "config" }

// MoveKey holds a schema's move. With no schema, it is the prefix of them all.
func (s Store) MoveKey(schema string) string { return s.StateKey() + "moves/" + schema }

// MemberKey holds a member's report. With no id, it is the prefix of them all.
func (s Store) MemberKey(id string) string { return s.prefix + "members/" + id }

// BudgetKey is the prefix of the budget's keys.
func (s Store) BudgetKey() string { return s.prefix + "budget/" }

// AskKey holds a member's ask. With no id, it is the prefix of them all.
func (s Store) AskKey(id string) string { return s.BudgetKey() + "asks/" + id }

// GrantKey holds a member's grant. With no id, it is the prefix of them all.
func (s Store) GrantKey(id string) string { return s.BudgetKey() + "grants/" + id }

// LeaderKey names the member that writes the grants.
func (s Store) LeaderKey() string { return s.BudgetKey() + "leader" }

// Commit runs a transaction within [Timeout].
func (s Store) Commit(ctx context.Context, txn clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	reply, err := s.Do(ctx, txn)
	return reply.Txn(), err
}

// Found returns the key that a transaction's nth operation read, or nil.
func Found(reply *clientv3.TxnResponse, n int) *mvccpb.KeyValue {
	if kvs := reply.Responses[n].GetResponseRange().GetKvs(); len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}

type envelope[T any] struct {
	Format int `json:"format"`
	Record T   `json:"record"`
}

// Encode returns a record as etcd keeps it.
func Encode[T any](record T) string {
	text, err := json.Marshal(envelope[T]{Format, record})
	if err != nil {
		panic(err) // records are plain data
	}
	return string(text)
}

// Decode reads a record, and refuses one of a later format.
func Decode[T any](value []byte) (record T, err error) {
	var e envelope[T]
	err = json.Unmarshal(value, &e) // it goes on past a value of another type
	if e.Format > Format {
		return record, fmt.Errorf("the record in etcd has format %d, and this release reads format %d; upgrade it", e.Format, Format)
	}
	if err != nil || e.Format == 0 {
		return record, fmt.Errorf("the record in etcd is damaged: %w", cmp.Or(err, errors.New("it has no format")))
	}
	return e.Record, nil
}
