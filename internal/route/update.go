package route

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/outcome"
)

// Update applies a plan, and then waits for the leases that it would not have granted.
func (d *Directory) Update(ctx context.Context, plan *config.Plan, mayReshard bool) error {
	t, err := d.replaceTable(ctx, plan, mayReshard)
	if err != nil {
		return err
	}
	outdated, reshard := t.movedFrom(ctx), d.reshard.Load()
	if reshard != nil {
		outdated = func(*fleet.Host, string) bool { return true }
	}
	if err := d.Fleet.Await(ctx, outdated); err != nil {
		return fmt.Errorf("caelus: the update is applied, but earlier leases have not ended: %w", err)
	}
	d.reshard.CompareAndSwap(reshard, nil)
	return nil
}

// Install routes new calls by a plan that was checked elsewhere. Unlike Update,
// it allows a reshard and does not wait for earlier leases.
func (d *Directory) Install(plan *config.Plan) error {
	_, err := d.replaceTable(context.Background(), plan, true)
	return err
}

func (d *Directory) replaceTable(ctx context.Context, configured *config.Plan, mayReshard bool) (*Table, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed.Load() {
		return nil, outcome.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	moves := d.movesUnder(configured)
	plan, err := configured.WithMoves(moves)
	if err != nil {
		return nil, err
	}
	old := d.table.Load()
	change := ShardChange(old.Plan, plan)
	if change != "" && !mayReshard {
		return nil, fmt.Errorf("%w: %s; pass AllowReshard if that is meant", ErrReshard, change)
	}
	if dropped := plan.Dropped(old.Plan); len(dropped) > 0 {
		d.Fleet.Logger().Warn("caelus: the update drops what was set in code, and calls that need it will fail; Pool.Reload keeps it",
			"dropped", strings.Join(dropped, ", "))
	}
	d.configured, d.moves = configured, moves
	t := d.apply(plan, old)
	if change != "" {
		d.reshard.Store(t)
	}
	return t, nil
}

// apply keeps the hosts whose name and address stay, with their connections.
func (d *Directory) apply(plan *config.Plan, old *Table) *Table {
	d.Fleet.SetLogger(plan.Logger)
	hosts := make([]*fleet.Host, len(plan.Hosts))
	for i, h := range plan.Hosts {
		if j, ok := old.Plan.HostIndex(h.Name); ok && old.Plan.Hosts[j].Addr == h.Addr {
			hosts[i] = old.Hosts[j]
			hosts[i].Reconfigure(h)
		} else {
			hosts[i] = d.Fleet.Open(h)
		}
	}
	t := newTable(plan, hosts)
	t.arrivals = arrivalsOf(plan, old)
	d.table.Store(t)
	// Only now, so that a caller whom a drained host turns away finds the new table.
	for _, h := range old.Hosts {
		if !slices.Contains(hosts, h) {
			h.Drain()
		}
	}
	return t
}

// ShardChange describes the first way in which next would send a key to another schema, if any.
func ShardChange(prev, next *config.Plan) string {
	if len(prev.Shards) != len(next.Shards) {
		return fmt.Sprintf("it has %d shards in place of %d", len(next.Shards), len(prev.Shards))
	}
	if (prev.IntKeyShard == nil) != (next.IntKeyShard == nil) || (prev.StringKeyShard == nil) != (next.StringKeyShard == nil) {
		return "it adds or removes a key function"
	}
	for i, was := range prev.Shards {
		is := next.Shards[i]
		from, to := prev.Hosts[was.Host].Name, next.Hosts[is.Host].Name
		// Where several hosts have a schema of one name, the host is part of the shard's name.
		if was.Schema != is.Schema || from != to && (!placesOnce(prev, was.Schema) || !placesOnce(next, is.Schema)) {
			return fmt.Sprintf("shard %d would be %s/%s in place of %s/%s", i, to, is.Schema, from, was.Schema)
		}
	}
	return ""
}

func placesOnce(plan *config.Plan, schema string) bool {
	_, err := plan.Locate(schema)
	return err == nil
}

// movedFrom returns a test for a lease that this table would not grant. It asks
// the resolver at most once about each schema.
func (t *Table) movedFrom(ctx context.Context) func(*fleet.Host, string) bool {
	homes := map[string]*fleet.Host{}
	return func(h *fleet.Host, schema string) bool {
		i := slices.Index(t.Hosts, h)
		if i < 0 {
			return true
		}
		if schema == "" || t.Plan.Places(i, schema) {
			return false
		}
		home, asked := homes[schema]
		if !asked {
			home, _ = t.hostOf(ctx, schema) // a schema with no home has moved too
			homes[schema] = home
		}
		return home != h
	}
}
