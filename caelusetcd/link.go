package caelusetcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

const (
	// leaseLasts is how long etcd waits for a silent member, which counts on a little less.
	leaseLasts  = 10 * time.Second
	leaseMargin = time.Second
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
	m.noteRenewal(renewed)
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

// errWatchEnded is no fault of the link: a compaction is enough to cause it.
var errWatchEnded = errors.New("a watch has ended")

// serve returns the error of the first part of the link to fail, or nil if a watch has ended.
func (m *Member) serve(l *link) error {
	parts, ctx := errgroup.WithContext(m.life)
	parts.Go(func() error {
		m.apply(l.state)
		m.store.Follow(ctx, l.state, m.apply)
		return errWatchEnded
	})
	parts.Go(func() error {
		l.shareBudget(ctx)
		return errWatchEnded
	})
	parts.Go(func() error { return m.store.KeepLease(ctx, m.lease, m.noteRenewal) })
	parts.Go(func() error { return m.keepReport(ctx) })
	if err := parts.Wait(); !errors.Is(err, errWatchEnded) {
		return err
	}
	return nil
}

func (m *Member) noteRenewal(sent time.Time) { m.budget.Leased(sent.Add(leaseLasts - leaseMargin)) }

// keepReport writes the report when it changes, and reads it now and then. The client takes etcd's
// nodes in turn, so a read finds one that has frozen, which a watch on that node never would.
func (m *Member) keepReport(ctx context.Context) (err error) {
	for err == nil {
		request := m.findReport
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(store.RenewEvery):
		case <-m.changed:
			request = m.writeReport
		}
		attempt, cancel := context.WithTimeout(ctx, store.Timeout)
		err = request(attempt)
		cancel()
	}
	return err
}

func (m *Member) findReport(ctx context.Context) error {
	reply, err := m.store.Get(ctx, m.store.MemberKey(m.id), clientv3.WithCountOnly())
	if err == nil && reply.Count == 0 {
		return errors.New("etcd no longer lists the member")
	}
	return err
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
