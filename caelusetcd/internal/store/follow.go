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

// Twice gives a request [Timeout], and repeats it once if that passes. The client takes
// etcd's nodes in turn, so with one of them frozen, no series of requests would succeed otherwise.
func Twice(ctx context.Context, request func(context.Context) error) (err error) {
	for range 2 {
		attempt, cancel := context.WithTimeout(ctx, Timeout)
		err = request(attempt)
		timedOut := attempt.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !timedOut {
			break
		}
	}
	return err
}

// Changes gives each batch of changes under a prefix after a revision, until ctx ends
// or the watch breaks, as it does when etcd loses its leader or compacts the revision.
func (s Store) Changes(ctx context.Context, prefix string, after int64, changed func([]*clientv3.Event), options ...clientv3.OpOption) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for reply := range s.Watch(ctx, prefix, append(options, clientv3.WithPrefix(), clientv3.WithRev(after+1))...) {
		if reply.Err() != nil {
			return
		}
		if len(reply.Events) > 0 {
			changed(reply.Events)
		}
	}
}

// Follow gives changed each state after this one, until ctx ends or the watch breaks. It may skip states.
func (s Store) Follow(ctx context.Context, state *State, changed func(*State)) {
	s.Changes(ctx, s.StateKey(), state.Revision, func(events []*clientv3.Event) {
		state = s.after(state, events)
		changed(state)
	})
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
