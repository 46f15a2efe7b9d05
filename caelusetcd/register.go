package caelusetcd

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

// leaseSeconds is how long etcd waits for a silent member.
const leaseSeconds = 10

// amend changes the member's report, which is then written in the background.
func (m *Member) amend(change func(*store.Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.report)
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *Member) writeReport(ctx context.Context, session *concurrency.Session) error {
	m.mu.Lock()
	report := store.Encode(m.report)
	m.mu.Unlock()
	_, err := m.store.Put(ctx, m.store.MemberKey(m.id), report, clientv3.WithLease(session.Lease()))
	return err
}

func (m *Member) register(ctx context.Context) (*concurrency.Session, error) {
	lease, err := m.store.Grant(ctx, leaseSeconds)
	if err != nil {
		return nil, fmt.Errorf("caelusetcd: join: %w", err)
	}
	session, err := concurrency.NewSession(m.store.Client, concurrency.WithLease(lease.ID), concurrency.WithTTL(1))
	if err != nil {
		return nil, fmt.Errorf("caelusetcd: join: %w", err)
	}
	if err := m.writeReport(ctx, session); err != nil {
		session.Orphan()
		return nil, fmt.Errorf("caelusetcd: join: %w", err)
	}
	return session, nil
}

func (m *Member) stayRegistered(session *concurrency.Session) {
	for {
		ctx, cancel := context.WithTimeout(m.life, leaseSeconds*store.Timeout)
		select {
		case <-m.life.Done():
			_ = session.Close()
			cancel()
			return
		case <-m.changed:
			if m.writeReport(ctx, session) != nil && store.Pause(ctx, store.RetryAfter) {
				m.amend(func(*store.Report) {})
			}
		case <-session.Done():
			if next, err := m.register(ctx); err == nil {
				session = next
			} else {
				store.Pause(ctx, store.RetryAfter)
			}
		}
		cancel()
	}
}
