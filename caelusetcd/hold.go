package caelusetcd

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/singleflight"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/move"
)

const (
	// moverTTL is how long a hold outlasts the last sign of its mover, whether the mover or etcd has gone silent.
	moverTTL = 10 * time.Second
	// askAfterMoverEvery is how often a member that holds a schema asks whether its mover is alive.
	askAfterMoverEvery = 2 * time.Second
	// fenceErrorsLast is how long after a move a call that met its fence may still be on its way back.
	fenceErrorsLast = 5 * time.Second
)

// holds are a member's part in the moves under way. A hold only spares callers the fence's errors.
type holds struct {
	lookUps singleflight.Group

	mu      sync.Mutex
	current map[string]*hold     // by schema; one that has lapsed stays until its move ends
	ended   map[string]time.Time // the moves that ended within fenceErrorsLast
}

type hold struct {
	mover   clientv3.LeaseID
	release context.CancelFunc
}

// followHolds makes the holds agree with the records, and waits for the calls of newly held schemas to end.
func (m *Member) followHolds(records map[string]moveRecord) {
	began := time.Now()
	for _, schema := range m.changeHolds(records) {
		patience, cancel := context.WithDeadline(m.life, began.Add(records[schema].Move.Patience))
		m.routes.AwaitLeases(patience, schema)
		cancel()
	}
}

// changeHolds returns the schemas whose movers are waiting for this member.
func (m *Member) changeHolds(records map[string]moveRecord) (awaited []string) {
	h := &m.holds
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current == nil {
		h.current, h.ended = map[string]*hold{}, map[string]time.Time{}
	}
	for schema, at := range h.ended {
		if time.Since(at) > fenceErrorsLast {
			delete(h.ended, schema)
		}
	}
	for schema, old := range h.current {
		if records[schema].Move == nil {
			old.release()
			delete(h.current, schema)
			h.ended[schema] = time.Now()
		}
	}
	for schema, r := range records {
		old := h.current[schema]
		if r.Move == nil || old != nil && old.mover == r.Move.Mover {
			continue
		}
		h.current[schema] = m.hold(schema, r.Move.Mover)
		if old != nil {
			old.release()
		}
		if r.Move.Step == move.Holding {
			awaited = append(awaited, schema)
		}
	}
	return awaited
}

func (h *holds) justEnded(schema string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.ended[schema]) < fenceErrorsLast
}

// hold holds a schema's new calls until it is released, or its mover has gone.
func (m *Member) hold(schema string, mover clientv3.LeaseID) *hold {
	resume := m.routes.Hold(schema)
	ctx, cancel := context.WithCancel(m.life)
	go func() {
		defer resume()
		m.awaitLoss(ctx, schema, mover)
		if ctx.Err() == nil {
			m.logger().Warn("caelusetcd: a schema's mover has gone silent, so its calls are no longer held; they may fail until the move is resumed or undone", "schema", schema)
		}
	}()
	return &hold{mover, func() { cancel(); resume() }}
}

// awaitLoss returns when a mover's lease has ended, or has not been seen for moverTTL.
func (m *Member) awaitLoss(ctx context.Context, schema string, mover clientv3.LeaseID) {
	for seen := time.Now(); time.Since(seen) < moverTTL; {
		attempt, cancel := context.WithTimeout(ctx, askAfterMoverEvery)
		alive, err := isAlive(attempt, m.store, mover)
		if err == nil && !alive {
			// A mover ends its lease just after its move, and the watch may not have brought that yet.
			_ = m.catchUpOn(attempt, schema)
			cancel()
			return
		}
		if err == nil {
			seen = time.Now()
		}
		<-attempt.Done()
		cancel()
		if ctx.Err() != nil {
			return
		}
	}
}

func isAlive(ctx context.Context, s store.Store, mover clientv3.LeaseID) (bool, error) {
	lease, err := s.TimeToLive(ctx, mover)
	if err != nil {
		return false, err
	}
	return lease.TTL >= 0, nil // it is 0 in its last second
}
