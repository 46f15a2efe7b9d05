package config

import (
	"fmt"
	"maps"
	"slices"
)

// WithMoves returns the plan with each of some schemas on the named host, whatever its
// configuration says. With none, it returns p itself.
func (p *Plan) WithMoves(homes map[string]string) (*Plan, error) {
	if len(homes) == 0 {
		return p, nil
	}
	next := *p
	next.listed = claims[string]{maps.Clone(p.listed.first), p.listed.others}
	for schema, name := range homes {
		host, ok := p.HostIndex(name)
		if !ok {
			return nil, fmt.Errorf("caelus: schema %s has been moved to host %s, which the configuration does not have", shown(schema), name)
		}
		if len(p.listed.others[schema]) > 0 {
			return nil, fmt.Errorf("caelus: schema %s has been moved to host %s, so it cannot be listed on several hosts", shown(schema), name)
		}
		next.listed.first[schema] = int32(host)
	}
	next.Shards = slices.Clone(p.Shards)
	for i, shard := range next.Shards {
		if _, moved := homes[shard.Schema]; moved {
			next.Shards[i].Host = int(next.listed.first[shard.Schema])
		}
	}
	next.Moved = maps.Clone(homes)
	return &next, nil
}

// HostNamed returns the host that a user has named.
func (p *Plan) HostNamed(name string) (*HostPlan, error) {
	if host, ok := p.HostIndex(name); ok {
		return p.Hosts[host], nil
	}
	return nil, fmt.Errorf("caelus: no host is named %s; did you mean %s?", shown(name), nearest(name, slices.Sorted(maps.Keys(p.byName))))
}
