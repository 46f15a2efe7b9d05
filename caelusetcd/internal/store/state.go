package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// ErrNotPublished means that a prefix has no configuration.
var ErrNotPublished = errors.New("caelusetcd: no configuration has been published")

// State is all that members follow, as it was at one revision. Nothing changes it.
type State struct {
	Revision int64
	// File is the configuration, and Version counts the times it has been published; 0 if never.
	File    []byte
	Version int64
	// Moves are the move records, by schema.
	Moves map[string]*mvccpb.KeyValue
}

// State reads the state as it is now.
func (s Store) State(ctx context.Context) (*State, error) {
	reply, err := s.Get(ctx, s.StateKey(), clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("caelusetcd: read %s from etcd: %w", s.Prefix(), err)
	}
	state := &State{Revision: reply.Header.Revision, Moves: map[string]*mvccpb.KeyValue{}}
	for _, kv := range reply.Kvs {
		s.record(state, kv, false)
	}
	return state, nil
}

// Published is State for a fleet that must have a configuration.
func (s Store) Published(ctx context.Context) (*State, error) {
	state, err := s.State(ctx)
	if err == nil && state.Version == 0 {
		return nil, fmt.Errorf("%w under %q", ErrNotPublished, s.Prefix())
	}
	return state, err
}

func (s Store) record(state *State, kv *mvccpb.KeyValue, deleted bool) {
	schema, isMove := strings.CutPrefix(string(kv.Key), s.MoveKey(""))
	switch {
	case isMove && deleted:
		delete(state.Moves, schema)
	case isMove:
		state.Moves[schema] = kv
	case string(kv.Key) == s.ConfigKey():
		state.File, state.Version = kv.Value, kv.Version
	}
}

// Unchanged is the condition that nothing in the state has been written since it was read.
// It does not notice a deletion.
func (s Store) Unchanged(state *State) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(s.StateKey()), "<", state.Revision+1).WithPrefix()
}
