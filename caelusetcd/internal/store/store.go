// Package store says what a fleet keeps in etcd, and reads and follows it.
//
// Under the fleet's prefix:
//
//	state/config          the configuration file, as written; the key's own version numbers it
//	state/moves/SCHEMA    where a moved schema lives, and how far its move has come
//	members/ID            what a member reports, under its lease
//
// Every member follows state/, so it is written seldom. Each value but the file
// is a JSON object whose "format" is [Format].
package store

import (
	"encoding/json"
	"fmt"
	"strings"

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
	var raw envelope[json.RawMessage]
	if err := json.Unmarshal(value, &raw); err != nil {
		return record, fmt.Errorf("the record in etcd is damaged: %w", err)
	}
	if raw.Format != Format {
		return record, fmt.Errorf("the record in etcd has format %d, and this release reads format %d; upgrade it", raw.Format, Format)
	}
	if err := json.Unmarshal(raw.Record, &record); err != nil {
		return record, fmt.Errorf("the record in etcd is damaged: %w", err)
	}
	return record, nil
}
