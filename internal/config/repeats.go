package config

import (
	"cmp"
	"fmt"
	"strings"
)

// checkRepeatedAddresses refuses what is almost surely a block that was copied and not fully edited.
func (p *Plan) checkRepeatedAddresses(cfg Config) error {
	// One server may be listed once for each of its accounts.
	type account struct{ addr, dsn string }
	primaries := map[account]string{}
	for i, h := range p.Hosts {
		key := account{strings.ToLower(h.Addr), cmp.Or(cfg.Hosts[i].DSN, cfg.DSN)}
		if own := cfg.Hosts[i]; own.MySQL != nil || own.Credentials != nil {
			key.dsn = "\x00" + h.Name // its account is known only at each dial
		}
		if other, twice := primaries[key]; twice {
			return p.owner(i).wrong("addr", fmt.Errorf(
				"%s is listed twice, as hosts %s and %s; merge the two so that they share one budget", h.Addr, other, h.Name))
		}
		primaries[key] = h.Name
		seen := map[string]bool{key.addr: true}
		for j, addr := range h.Replicas {
			if seen[strings.ToLower(addr)] {
				return p.owner(i).wrongEntry("replicas", j, fmt.Errorf("%s is listed twice in host %s; remove one", addr, h.Name))
			}
			seen[strings.ToLower(addr)] = true
		}
	}
	return nil
}

// checkRepeatedSchemas refuses a name that several hosts list and no shard
// tells apart, since no call could reach it.
func (p *Plan) checkRepeatedSchemas(cfg Config) error {
	if len(p.listed.others) == 0 {
		return nil
	}
	sharded := make(map[string]bool, len(p.Shards))
	for _, shard := range p.Shards {
		sharded[shard.Schema] = true
	}
	for host, h := range cfg.Hosts {
		for i, text := range h.Schemas {
			e, _ := parseEntry(text) // Resolve has accepted it
			for n := range e.names() {
				if first := int(p.listed.first[n.text]); n.star < 0 && first != host && !sharded[n.text] {
					return p.owner(host).wrongEntry("schemas", i, fmt.Errorf(
						"%s is listed twice, by hosts %s and %s; remove it from one, or tell them apart in shards, as in %s",
						shown(n.text), p.Hosts[first].Name, p.Hosts[host].Name, shown(p.Hosts[first].Name+"/"+n.text)))
				}
			}
		}
	}
	return nil
}
