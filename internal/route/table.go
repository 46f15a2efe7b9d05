package route

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/server"
)

// A Table maps routes to hosts under one configuration. It never changes; an
// update replaces it.
type Table struct {
	Plan   *config.Plan
	Hosts  []*fleet.Host   // in the order of Plan.Hosts
	Shards []borrow.Schema // in the order of Plan.Shards

	arrivals map[string]*arrival // of Plan.Moved
}

func newTable(plan *config.Plan, hosts []*fleet.Host) *Table {
	t := &Table{Plan: plan, Hosts: hosts, Shards: make([]borrow.Schema, len(plan.Shards))}
	for i, shard := range plan.Shards {
		t.Shards[i] = borrow.NewSchema(shard.Schema)
	}
	return t
}

// A Place is where a table sends a route.
type Place struct {
	Host   *fleet.Host
	Schema *borrow.Schema

	table   *Table
	primary *server.Server // the host's, two loads nearer
}

func (p Place) same(other Place) bool {
	return p.Host == other.Host && p.Schema.Name == other.Schema.Name
}

// Locate may ask the resolver.
func (t *Table) Locate(ctx context.Context, r *Route) (Place, error) {
	if r.Kind == BySchema {
		host, err := t.hostOf(ctx, r.Schema.Name)
		if err != nil {
			return Place{}, err
		}
		return Place{host, &r.Schema, t, host.Primary()}, nil
	}
	shard, err := t.ShardOf(r)
	if err != nil {
		return Place{}, err
	}
	host := t.Hosts[t.Plan.Shards[shard].Host]
	return Place{host, &t.Shards[shard], t, host.Primary()}, nil
}

// SchemaName returns the name of a shard's or a tenant's schema. It is empty for a
// shard that a reshard has removed.
func (t *Table) SchemaName(r *Route) string {
	if r.Kind == ByShard && r.Shard < len(t.Shards) {
		return t.Shards[r.Shard].Name
	}
	return r.Schema.Name
}

func (t *Table) hostOf(ctx context.Context, schema string) (*fleet.Host, error) {
	host, err := HostOf(ctx, t.Plan, schema)
	if err != nil {
		return nil, err
	}
	return t.Hosts[host], nil
}

// HostOf returns the index of a schema's host. It may ask the resolver.
func HostOf(ctx context.Context, plan *config.Plan, schema string) (int, error) {
	host, err := plan.Locate(schema)
	if err == nil || !mayResolve(plan, schema, err) {
		return host, err
	}
	name, resolveErr := plan.Resolver(ctx, schema)
	if resolveErr != nil {
		return 0, fmt.Errorf("caelus: resolving schema %q: %w", schema, resolveErr)
	}
	if name == "" {
		return 0, err
	}
	host, ok := plan.HostIndex(name)
	if !ok {
		return 0, fmt.Errorf("%w %q: the resolver puts it on host %q, which the configuration does not have", placement.ErrUnknownSchema, schema, name)
	}
	return host, nil
}

// PlacedOn returns those of the names that the table places on a host.
func (t *Table) PlacedOn(ctx context.Context, host int, names []string) (placed []string, err error) {
	for _, name := range names {
		home, err := t.hostOf(ctx, name)
		switch {
		case t.Plan.Places(host, name), home == t.Hosts[host]:
			placed = append(placed, name)
		case err != nil && !errors.Is(err, placement.ErrUnknownSchema) && !errors.Is(err, placement.ErrAmbiguousSchema):
			return nil, err
		}
	}
	return placed, nil
}

func (t *Table) needsResolver(r *Route) bool {
	if r.Kind != BySchema || t.Plan.Resolver == nil {
		return false
	}
	_, err := t.Plan.Locate(r.Schema.Name)
	return mayResolve(t.Plan, r.Schema.Name, err)
}

// mayResolve reports whether the resolver has a say on a schema that the plan
// failed to place. Like a pattern, it never admits the server's own schemas.
func mayResolve(plan *config.Plan, schema string, err error) bool {
	return plan.Resolver != nil && errors.Is(err, placement.ErrUnknownSchema) &&
		placement.CheckSchemaName(schema) == nil && !placement.IsSystemSchema(schema)
}

// ShardOf decides where users' rows live. Its results must never change.
func (t *Table) ShardOf(r *Route) (shard int, err error) {
	shards := len(t.Shards)
	switch {
	case shards == 0:
		return 0, fmt.Errorf("%w for %v: the configuration has no shards", ErrUnknownShard, *r)
	case r.Kind == ByShard:
		shard = r.Shard
	case r.Kind == ByIntKey && t.Plan.IntKeyShard != nil:
		shard, err = t.Plan.IntKeyShard(r.IntKey, shards)
	case r.Kind == ByIntKey && r.IntKey < 0:
		err = errors.New("it is negative")
	case r.Kind == ByIntKey:
		shard = int(r.IntKey % int64(shards))
	case t.Plan.StringKeyShard != nil:
		shard, err = t.Plan.StringKeyShard(r.StringKey, shards)
	default:
		shard = int(crc32.ChecksumIEEE([]byte(r.StringKey)) % uint32(shards))
	}
	if err != nil {
		return 0, fmt.Errorf("%w (%v): %w", ErrInvalidKey, *r, err)
	}
	if shard < 0 || shard >= shards {
		return 0, fmt.Errorf("%w: %d is out of range; the shards are 0 to %d", ErrUnknownShard, shard, shards-1)
	}
	return shard, nil
}
