package caelus

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/server"
)

// A table maps routes to hosts under one configuration. It never changes; an
// update replaces it.
type table struct {
	plan    *config.Plan
	hosts   []*server.Host  // in the order of plan.Hosts
	schemas []server.Schema // of the shards
}

func newTable(plan *config.Plan, hosts []*server.Host) *table {
	t := &table{plan: plan, hosts: hosts, schemas: make([]server.Schema, len(plan.Shards))}
	for i, shard := range plan.Shards {
		t.schemas[i] = server.NewSchema(shard.Schema)
	}
	return t
}

// A place is where a table sends a route.
type place struct {
	table  *table
	host   *server.Host
	schema *server.Schema
}

func (p place) same(other place) bool {
	return p.host == other.host && p.schema.Name == other.schema.Name
}

func (t *table) locate(ctx context.Context, r *route) (place, error) {
	if r.Kind == BySchema {
		host, err := t.hostOf(ctx, r.Schema)
		return place{t, host, &r.schema}, err
	}
	shard, err := t.shardOf(&r.Route)
	if err != nil {
		return place{}, err
	}
	return place{t, t.hosts[t.plan.Shards[shard].Host], &t.schemas[shard]}, nil
}

func (t *table) hostOf(ctx context.Context, schema string) (*server.Host, error) {
	host, err := t.plan.Locate(schema)
	if err == nil {
		return t.hosts[host], nil
	}
	if !t.mayResolve(schema, err) {
		return nil, err
	}
	name, resolveErr := t.plan.Resolver(ctx, schema)
	if resolveErr != nil {
		return nil, fmt.Errorf("caelus: resolving schema %q: %w", schema, resolveErr)
	}
	if name == "" {
		return nil, err
	}
	host, ok := t.plan.HostIndex(name)
	if !ok {
		return nil, fmt.Errorf("%w %q: the resolver puts it on host %q, which the configuration does not have", ErrUnknownSchema, schema, name)
	}
	return t.hosts[host], nil
}

func (t *table) needsResolver(r *route) bool {
	if r.Kind != BySchema || t.plan.Resolver == nil {
		return false
	}
	_, err := t.plan.Locate(r.Schema)
	return t.mayResolve(r.Schema, err)
}

// mayResolve reports whether the resolver has a say on a schema that the plan
// failed to place. Like a pattern, it never admits the server's own schemas.
func (t *table) mayResolve(schema string, err error) bool {
	return t.plan.Resolver != nil && errors.Is(err, ErrUnknownSchema) &&
		config.CheckSchemaName(schema) == nil && !config.IsSystemSchema(schema)
}

// shardOf decides where users' rows live. Its results must never change.
func (t *table) shardOf(r *Route) (shard int, err error) {
	shards := len(t.schemas)
	switch {
	case shards == 0:
		return 0, fmt.Errorf("%w for %v: the configuration has no shards", ErrUnknownShard, *r)
	case r.Kind == ByShard:
		shard = r.Shard
	case r.Kind == ByIntKey && t.plan.IntKeyShard != nil:
		shard, err = t.plan.IntKeyShard(r.IntKey, shards)
	case r.Kind == ByIntKey && r.IntKey < 0:
		err = errors.New("it is negative")
	case r.Kind == ByIntKey:
		shard = int(r.IntKey % int64(shards))
	case t.plan.StringKeyShard != nil:
		shard, err = t.plan.StringKeyShard(r.StringKey, shards)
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
