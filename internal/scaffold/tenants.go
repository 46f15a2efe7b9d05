package scaffold

import (
	"fmt"
	"slices"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/placement"
)

// A Layout says what the schemas are to the service.
type Layout string

// The layouts. Auto takes schemas for tenants if they were asked for by a pattern and most have no number.
const (
	Auto    Layout = "auto"
	Shards  Layout = "shards"
	Tenants Layout = "tenants"
)

// patternsAmong returns those of the valid entries that are patterns.
func patternsAmong(entries []string) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
		plan, err := config.Resolve(config.Config{Settings: placeholderLogin, Hosts: []config.Host{{Addr: "db", Schemas: []string{entry}}}})
		return err != nil || len(plan.Hosts[0].Patterns) == 0
	})
}

// placeholderLogin lets a plan be made only to see where it places names.
var placeholderLogin = config.Settings{DSN: "user@/"}

// duplicate returns a name that several hosts have, if there is one.
func (d *Draft) duplicate() (schema string, found bool) {
	seen := map[string]bool{}
	for _, h := range d.hosts {
		for _, schema := range h.schemas {
			if seen[schema] {
				return schema, true
			}
			seen[schema] = true
		}
	}
	return "", false
}

// looksLikeTenants reports whether no numbering that shards would have fits most of the names.
func (d *Draft) looksLikeTenants() bool {
	counts, all, most := map[numbering]int{}, 0, 0
	for _, h := range d.hosts {
		for _, schema := range h.schemas {
			all++
			if form, _ := numberingOf(schema); form.numbered {
				counts[form]++
				most = max(most, counts[form])
			}
		}
	}
	_, duplicated := d.duplicate()
	return len(d.patterns) > 0 && !duplicated && 2*most <= all
}

// admitTenants gives each pattern to the host that has most of its schemas, and leaves
// each host to list only those that the patterns would not send there.
func (d *Draft) admitTenants() error {
	if schema, found := d.duplicate(); found {
		return fmt.Errorf("several writable servers have a schema named %q, but a tenant lives on one; leave out any replica, or drop the leftover copy", schema)
	}
	d.tenants = true
	for _, pattern := range d.patterns {
		admits, err := placement.Matcher([]string{pattern})
		if err != nil {
			return err
		}
		strangers := func(schema string) bool { return !admits(schema) }
		count := func(h *host) int { return len(slices.DeleteFunc(slices.Clone(h.schemas), strangers)) }
		home := slices.MaxFunc(d.hosts, func(a, b *host) int { return count(a) - count(b) })
		home.patterns = append(home.patterns, pattern)
	}
	cfg := config.Config{Settings: placeholderLogin}
	for _, h := range d.hosts {
		cfg.Hosts = append(cfg.Hosts, config.Host{Addr: h.name, Schemas: h.patterns})
	}
	plan, err := config.Resolve(cfg)
	if err != nil {
		return err
	}
	for i, h := range d.hosts {
		d.count += len(h.schemas)
		h.schemas = slices.DeleteFunc(h.schemas, func(schema string) bool {
			home, err := plan.Locate(schema)
			return err == nil && home == i
		})
	}
	return nil
}
