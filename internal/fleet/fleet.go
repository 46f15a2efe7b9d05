// Package fleet decides which of a host's servers takes a call: the primary, wherever
// it is now, or a replica that is healthy and not too far behind.
package fleet

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/server"
)

// A Fleet is a set of hosts with one housekeeper, one logger and one set of
// observers. The zero Fleet is empty and ready.
type Fleet struct {
	server.Signals
	members atomic.Pointer[[]*Member] // draining ones too
	orphans orphans

	mu     sync.Mutex   // guards keeper, and changes to members
	keeper *pool.Keeper // nil while there are no members
}

// Open adds a host, without waiting for its servers.
func (f *Fleet) Open(plan *config.HostPlan) *Host {
	h := &Host{fleet: f}
	h.plan.Store(plan)
	h.replicas.Store(new([]*Member))
	h.search.turn = make(chan struct{}, 1)
	h.heads.sampled = make(chan struct{})
	h.primary = newPrimary(h)
	h.Reconfigure(plan)
	return h
}

func (f *Fleet) all() []*Member {
	if members := f.members.Load(); members != nil {
		return *members
	}
	return nil
}

// keep has the housekeeper look after these servers, beginning now.
func (f *Fleet) keep(members []*Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := slices.Clip(f.all())
	for _, m := range members {
		if !slices.Contains(all, m) {
			all = append(all, m)
		}
	}
	f.members.Store(&all)
	if f.keeper == nil {
		f.keeper = pool.NewKeeper(f.housekeep)
	} else {
		f.keeper.Hurry()
	}
}

func (f *Fleet) forget(m *Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(f.all()), func(other *Member) bool { return other == m })
	f.members.Store(&rest)
	if len(rest) == 0 && f.keeper != nil {
		f.keeper.Stop()
		f.keeper = nil
	}
}

func (f *Fleet) housekeep() time.Duration {
	f.orphans.sweepIfDue()
	next := pool.Interval()
	for _, m := range f.all() {
		next = min(next, m.housekeep())
	}
	return next
}

// Members returns the servers that take borrowers.
func (f *Fleet) Members() []*Member {
	return slices.DeleteFunc(slices.Clone(f.all()), (*Member).Draining)
}

// Holders lists every lease, also those on servers that are being removed.
func (f *Fleet) Holders() (holders []server.Holder) {
	for _, m := range f.all() {
		holders = append(holders, m.Holders()...)
	}
	return holders
}

// Shutdown refuses new borrowers, waits for the present ones until ctx ends, and
// then stops those that are left, in which case it returns the context's error.
func (f *Fleet) Shutdown(ctx context.Context) error {
	members := f.all()
	for _, m := range members {
		m.Drain()
	}
	defer stopAll(members)
	return f.awaitLeases(ctx, func(*Host, string) bool { return true })
}

func stopAll(members []*Member) {
	var stops sync.WaitGroup
	for _, m := range members {
		stops.Go(m.Stop)
	}
	stops.Wait()
}

// Await returns when the present leases that pick accepts have ended, and the writes that
// earlier ones left running with no connection have been killed or have ended too.
func (f *Fleet) Await(ctx context.Context, pick func(h *Host, schema string) bool) error {
	if err := f.awaitLeases(ctx, pick); err != nil {
		return err
	}
	return f.stopOrphans(ctx, pick)
}

// awaitEvery is how often awaitLeases looks. Polling keeps any signal off the release path.
const awaitEvery = 2 * time.Millisecond

// awaitLeases returns when the present leases that pick accepts have ended.
func (f *Fleet) awaitLeases(ctx context.Context, pick func(h *Host, schema string) bool) error {
	loans := map[*Host][]server.Loan{}
	for _, m := range f.all() {
		loans[m.host] = append(loans[m.host], m.Loans()...)
	}
	for host, loans := range loans {
		for _, loan := range loans {
			// pick is asked again because a new borrower may not have named its schema yet.
			for s := loan.Session(); loan.Lasts() && !s.Stopped() && pick(host, s.Schema.Load().Name); {
				select {
				case <-ctx.Done():
					return ctx.Err()
				case <-time.After(awaitEvery):
				}
			}
		}
	}
	return nil
}
