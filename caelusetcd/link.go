package caelusetcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

const (
	// leaseLasts is how long etcd waits for a silent member, which counts on a little less.
	leaseLasts  = 10 * time.Second
	leaseMargin = time.Second
	renewEvery  = 3 * time.Second
)

// A link is what a member has read from etcd on reaching it, from which its watches go on.
type link struct {
	state       *store.State
	shareBudget func(context.Context)
}

// connect renews the member's lease or takes a new one, and reads what it may have missed.
func (m *Member) connect(ctx context.Context) (l *link, err error) {
	l = new(link)
	var renewed time.Time
	applied := m.revision()
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error {
			renewed = time.Now()
			return m.ensureLease(ctx)
		},
		m.writeReport, // from here on no leader takes the member for gone, so the share that is read holds
		func(ctx context.Context) (err error) {
			l.shareBudget, err = m.budget.Sync(ctx, m.lease)
			return err
		},
		func(ctx context.Context) (err error) {
			l.state, err = m.store.State(ctx)
			return err
		},
	} {
		if err := store.Twice(ctx, step); err != nil {
			return nil, err
		}
	}
	m.budget.Leased(renewed.Add(leaseLasts - leaseMargin))
	if l.state.Revision < applied {
		m.forgetRevision()
	}
	m.noteLink(nil)
	return l, nil
}

func (m *Member) ensureLease(ctx context.Context) error {
	if m.lease != clientv3.NoLease {
		if _, err := m.store.KeepAliveOnce(ctx, m.lease); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
		m.budget.Leased(time.Time{})
	}
	lease, err := m.store.Grant(ctx, int64(leaseLasts/time.Second))
	if err == nil {
		m.lease = lease.ID
	}
	return err
}

// stayLinked serves one link after another until the member is closed.
func (m *Member) stayLinked(l *link) {
	for {
		err := m.serve(l)
		for l = nil; l == nil; {
			if err != nil && m.life.Err() == nil {
				m.noteLink(err)
			}
			if !store.Pause(m.life, store.RetryAfter) {
				return
			}
			l, err = m.connect(m.life)
		}
	}
}

// serve returns when a watch breaks, or with the error of a request that failed. A failure
// ends the watches too, since they would not notice a node of etcd that has frozen.
func (m *Member) serve(l *link) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	ctx, broken := context.WithCancel(m.life)
	defer broken()
	watches.Go(func() {
		defer broken()
		m.apply(l.state)
		m.store.Follow(ctx, l.state, m.apply)
	})
	watches.Go(func() {
		defer broken()
		l.shareBudget(ctx)
	})
	renewals := time.NewTicker(renewEvery)
	defer renewals.Stop()
	for {
		var request func(context.Context) error
		select {
		case <-ctx.Done():
			return nil
		case <-renewals.C:
			request = m.renewLease
		case <-m.changed:
			request = m.writeReport
		}
		attempt, cancel := context.WithTimeout(m.life, store.Timeout)
		err := request(attempt)
		cancel()
		if err != nil {
			return err
		}
	}
}

func (m *Member) renewLease(ctx context.Context) error {
	began := time.Now()
	if _, err := m.store.KeepAliveOnce(ctx, m.lease); err != nil {
		return err
	}
	m.budget.Leased(began.Add(leaseLasts - leaseMargin))
	return nil
}

func (m *Member) writeReport(ctx context.Context) error {
	m.mu.Lock()
	report := store.Encode(m.report)
	m.mu.Unlock()
	_, err := m.store.Put(ctx, m.store.MemberKey(m.id), report, clientv3.WithLease(m.lease))
	return err
}

// noteLink records whether etcd has answered, and logs a change.
func (m *Member) noteLink(err error) {
	problem := ""
	if errors.Is(err, context.DeadlineExceeded) {
		problem = fmt.Sprint("etcd did not answer within ", store.Timeout)
	} else if err != nil {
		problem = err.Error()
	}
	m.mu.Lock()
	first := m.linkChangedAt.IsZero()
	changed := first || (problem == "") != (m.linkProblem == "")
	m.linkProblem = problem
	if changed {
		m.linkChangedAt = time.Now()
	}
	m.mu.Unlock()
	if changed && err != nil {
		m.logger().Warn("caelusetcd: lost the link to etcd; serving on with the last configuration and share", "error", problem)
	} else if changed && !first {
		m.logger().Info("caelusetcd: the link to etcd is back")
	}
}
