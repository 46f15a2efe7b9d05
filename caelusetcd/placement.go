package caelusetcd

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/move"
)

// A moveRecord is what etcd keeps of a schema that has been moved, or is moving.
type moveRecord struct {
	// Home overrides the file. It is empty until a move has finished.
	Home string `json:"home,omitempty"`
	// OldCopies are the hosts that still have the data that it left there.
	OldCopies []string `json:"old_copies,omitempty"`
	// Move is nil once the last one has been finished or undone.
	Move *unfinishedMove `json:"move,omitempty"`
}

type unfinishedMove struct {
	From string    `json:"from"`
	To   string    `json:"to"`
	Step move.Step `json:"step"`
	// Mover is the lease of the move's owner. Members hold the schema while it lasts.
	Mover    clientv3.LeaseID `json:"mover"`
	Patience time.Duration    `json:"patience"`
}

func moveRecords(state *store.State) (map[string]moveRecord, error) {
	records := make(map[string]moveRecord, len(state.Moves))
	for schema, kv := range state.Moves {
		record, err := store.Decode[moveRecord](kv.Value)
		if err != nil {
			return nil, fmt.Errorf("caelusetcd: the move of %q: %w", schema, err)
		}
		records[schema] = record
	}
	return records, nil
}

// withMoves returns a file's plan with each moved schema on the host that its record names.
// A schema that is moving stays on its source.
func withMoves(plan *config.Plan, state *store.State) (*config.Plan, error) {
	records, err := moveRecords(state)
	if err != nil {
		return nil, err
	}
	homes := map[string]string{}
	for schema, r := range records {
		if r.Home != "" {
			homes[schema] = r.Home
		}
		if r.Move == nil {
			continue
		}
		homes[schema] = r.Move.From
		if _, ok := plan.HostIndex(r.Move.To); !ok {
			return nil, fmt.Errorf("caelusetcd: %q is moving to host %s, which the configuration does not have; finish or undo that move first", schema, r.Move.To)
		}
	}
	return plan.WithMoves(homes)
}

// followMoves gives the pool a plan that has the state's moves, and holds the schemas that are moving.
// The member reports the state's revision only afterwards, which tells a mover that it may go on.
func (m *Member) followMoves(ctx context.Context, plan *config.Plan, state *store.State) error {
	records, err := moveRecords(state)
	if err != nil {
		return err
	}
	// Held calls must find the new place when they are let go.
	if err := m.install(ctx, plan); err != nil {
		return err
	}
	m.followHolds(ctx, records)
	return nil
}

// A call that has met a fence asks etcd more than once, since each question may go to another node.
const (
	lookUpWithin = time.Second
	lookUpTries  = 3
)

// lookUp brings the member up to date on a schema, ahead of its watch.
func (m *Member) lookUp(ctx context.Context, schema string) (justEnded bool) {
	if m.holds.justEnded(schema) {
		return true
	}
	// Calls that meet a fence together share one question.
	answered := m.holds.lookUps.DoChan(schema, func() (_ any, err error) {
		for range lookUpTries {
			attempt, cancel := context.WithTimeout(m.life, lookUpWithin)
			err = m.catchUpOn(attempt, schema)
			cancel()
			if err == nil {
				break
			}
		}
		return nil, err
	})
	select {
	case <-answered:
	case <-ctx.Done():
	}
	return m.holds.justEnded(schema)
}

func (m *Member) catchUpOn(ctx context.Context, schema string) error {
	reply, err := m.store.Get(ctx, m.store.MoveKey(schema), clientv3.WithKeysOnly())
	if err != nil || len(reply.Kvs) == 0 || reply.Kvs[0].ModRevision <= m.revision() {
		return err
	}
	state, err := m.store.State(ctx)
	if err != nil {
		return err
	}
	m.apply(state)
	return nil
}
