package store

import (
	"context"
	"maps"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// Timeout bounds one request of a loop that will ask again.
	Timeout = 3 * time.Second
	// RetryAfter is the pause before such a loop asks again.
	RetryAfter = 250 * time.Millisecond
)

// Pause waits for d, and reports whether ctx is still alive.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Changes gives each batch of changes under a prefix after a revision, until ctx ends
// or the watch breaks, as it does when etcd loses its leader or compacts the revision.
func (s Store) Changes(ctx context.Context, prefix string, after int64, changed func([]*clientv3.Event)) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for reply := range s.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(after+1)) {
		if reply.Err() != nil {
			return
		}
		if len(reply.Events) > 0 {
			changed(reply.Events)
		}
	}
}

// Follow gives changed each state after this one, until ctx ends. It may skip
// states, and after a break it may give one again.
func (s Store) Follow(ctx context.Context, state *State, changed func(*State)) {
	for {
		s.Changes(ctx, s.StateKey(), state.Revision, func(events []*clientv3.Event) {
			state = s.after(state, events)
			changed(state)
		})
		if state = s.reread(ctx); state == nil {
			return
		}
		changed(state)
	}
}

func (s Store) after(state *State, events []*clientv3.Event) *State {
	next := *state
	next.Moves = maps.Clone(state.Moves)
	for _, event := range events {
		s.record(&next, event.Kv, event.Type == clientv3.EventTypeDelete)
		next.Revision = event.Kv.ModRevision
	}
	return &next
}

// reread returns nil only if ctx has ended.
func (s Store) reread(ctx context.Context) *State {
	for Pause(ctx, RetryAfter) {
		attempt, cancel := context.WithTimeout(ctx, Timeout)
		state, err := s.State(attempt)
		cancel()
		if err == nil {
			return state
		}
	}
	return nil
}
