package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/writes"
)

// A Host is a primary server and its replicas.
type Host struct {
	primary *Member
	// hasRoles is set when WithReplica can make a difference, which spares the
	// other hosts' borrowers a search of the context.
	hasRoles atomic.Bool
	plan     atomic.Pointer[config.HostPlan]
	replicas atomic.Pointer[[]*Member]
	fleet    *Fleet
	search   search
	heads    heads
	demotion demotion
}

// Plan returns the host's current settings.
func (h *Host) Plan() *config.HostPlan { return h.plan.Load() }

// Members returns the primary and then the replicas.
func (h *Host) Members() []*Member { return append([]*Member{h.primary}, *h.replicas.Load()...) }

// Acquire borrows a connection for a schema, on a server of that role. With no
// role, it takes the context's.
func (h *Host) Acquire(ctx context.Context, schema *borrow.Schema, intent borrow.Intent, role Role) (server.Loan, error) {
	if err := ctx.Err(); err != nil {
		return server.Loan{}, err
	}
	if !h.hasRoles.Load() || cmp.Or(role, RoleFrom(ctx)) != Replica {
		return h.primary.Acquire(ctx, schema, intent)
	}
	if log := writes.From(ctx); log != nil {
		return h.acquireCaughtUp(ctx, schema, intent, log)
	}
	_, loan, err := h.acquireReplica(ctx, schema, intent, false)
	return loan, err
}

// Primary returns the host's primary.
func (h *Host) Primary() *server.Server { return h.primary.Server }

// HasRoles reports whether WithReplica can make a difference.
func (h *Host) HasRoles() bool { return h.hasRoles.Load() }

// Reconfigure applies a new plan with the same name and address. Calls to it
// must not overlap.
func (h *Host) Reconfigure(plan *config.HostPlan) {
	old := h.plan.Swap(plan)
	var replicas []*Member
	before := *h.replicas.Load()
	for _, addr := range plan.Replicas {
		if i := slices.IndexFunc(before, func(m *Member) bool { return m.replica.addr == addr }); i >= 0 {
			replicas = append(replicas, before[i])
		} else {
			replicas = append(replicas, newReplica(h, addr))
		}
	}
	h.replicas.Store(&replicas)
	h.hasRoles.Store(len(replicas) > 0 || !plan.ReplicaFallback)
	for _, m := range before {
		if !slices.Contains(replicas, m) {
			m.Drain()
		}
	}
	for _, m := range h.Members() {
		m.Configure()
		if !plan.SameSessions(old) {
			m.Recycle(pool.Reconfigured)
		}
	}
	h.keepPrimaryInPlan(plan)
	h.fleet.keep(h.Members())
}

// Drain refuses new borrowers, and closes the host once the present ones are done.
func (h *Host) Drain() {
	for _, m := range h.Members() {
		m.Drain()
	}
}

// Stop closes the host now.
func (h *Host) Stop() { stopAll(h.Members()) }
