package route

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/writes"
)

// An arrival is a moved schema's coming to a host, whose replicas may not have it yet.
type arrival struct {
	host string
	at   time.Time // when this process learned of it, which is after the copy was written
	// missed is when a replica last lacked the schema, or else at.
	missed atomic.Pointer[time.Time]
}

func arrivalsOf(plan *config.Plan, old *Table) map[string]*arrival {
	arrivals := make(map[string]*arrival, len(plan.Moved))
	for schema, host := range plan.Moved {
		a := old.arrivals[schema]
		if a == nil || a.host != host {
			a = &arrival{host: host, at: time.Now()}
			a.missed.Store(&a.at)
		}
		arrivals[schema] = a
	}
	return arrivals
}

// roleAfterMove keeps a replica read off the replicas that may lack a moved schema.
func (p Place) roleAfterMove(ctx context.Context, role fleet.Role) fleet.Role {
	if len(p.table.arrivals) == 0 || !p.Host.HasRoles() {
		return role
	}
	a := p.table.arrivals[p.Schema.Name]
	if a == nil || cmp.Or(role, fleet.RoleFrom(ctx)) != fleet.Replica {
		return role
	}
	if log := writes.From(ctx); log != nil {
		log.Follow(a.host, a.at)
	}
	if plan := p.Host.Plan(); plan.ReplicaFallback && writes.Recent(*a.missed.Load(), plan.MaxReplicaLag) {
		return fleet.Primary
	}
	return role
}

// leaveReplicas sends a moved schema's replica reads to the primary for a while, after one of them
// did not find it. It reports whether this call is such a read.
func (t *Table) leaveReplicas(ctx context.Context, schema string) bool {
	a := t.arrivals[schema]
	if a == nil || fleet.RoleFrom(ctx) != fleet.Replica {
		return false
	}
	host, _ := t.Plan.HostIndex(a.host) // the plan has placed it there
	if plan := t.Plan.Hosts[host]; len(plan.Replicas) == 0 || !plan.ReplicaFallback {
		return false
	}
	now := time.Now()
	a.missed.Store(&now)
	return true
}
