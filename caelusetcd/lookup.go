package caelusetcd

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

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
