package placement

import (
	"fmt"
	"slices"
	"strings"
)

// Host is a host's name, which no other has, and the entries of its schemas list.
type Host struct {
	Name    string
	Entries []string
}

// Listing is what one host lists, with ranges expanded.
type Listing struct{ Schemas, Patterns []string }

// EntryError is a mistake in one entry of a list.
type EntryError struct {
	Host  int // whose schemas hold the entry, or -1 for shards
	Entry int
	Err   error
}

// Error says what is wrong, and the fix.
func (e *EntryError) Error() string { return e.Err.Error() }

// Build places the hosts' schemas and numbers the shards. Its error is an [*EntryError].
func Build(hosts []Host, shards []string) (Map, []Listing, error) {
	size := 0
	for _, h := range hosts {
		size = min(size+countNames(h.Entries), MaxSchemas)
	}
	m := Map{byName: make(map[string]int, len(hosts)), claims: newIndex[[]int](size)}
	listings, total := make([]Listing, len(hosts)), 0
	for host, h := range hosts {
		m.hosts, m.byName[h.Name] = append(m.hosts, h.Name), host
		err := m.claim(host, h.Entries, &listings[host], &total)
		if err != nil {
			return m, listings, err
		}
	}
	if err := m.number(shards); err != nil {
		return m, listings, err
	}
	return m, listings, m.checkReachable(hosts)
}

// expandList visits the names of a host's entries, or of the shards' if host is -1.
func expandList(host int, entries []string, total *int, visit func(name) error) error {
	for i, text := range entries {
		if err := expand(text, total, visit); err != nil {
			return &EntryError{host, i, err}
		}
	}
	return nil
}

func (m *Map) claim(host int, entries []string, l *Listing, total *int) error {
	alone := []int{host} // shared by all that no other host lists; having no spare room, it is never appended to in place
	addHost := func(hosts []int) ([]int, bool) {
		if hosts == nil {
			return alone, false
		}
		return append(hosts, host), hosts[len(hosts)-1] == host
	}
	return expandList(host, entries, total, func(n name) error {
		if n.star < 0 {
			l.Schemas = append(l.Schemas, n.text)
		} else {
			l.Patterns = append(l.Patterns, n.text)
		}
		return m.claims.update(n, addHost)
	})
}

// number fills m.Shards.
func (m *Map) number(shards []string) error {
	size := countNames(shards)
	numbers := make(map[Place]int32, size)
	m.Shards = slices.Grow(m.Shards, size)
	return expandList(-1, shards, new(int), func(n name) error {
		place, err := m.placeShard(n)
		if err != nil {
			return err
		}
		if earlier, twice := numbers[place]; twice {
			return fmt.Errorf("%s is listed twice, as shards %d and %d; remove one", shown(n.text), earlier, len(m.Shards))
		}
		numbers[place] = int32(len(m.Shards))
		m.Shards = append(m.Shards, place)
		return nil
	})
}

func (m *Map) placeShard(n name) (Place, error) {
	if n.star >= 0 {
		return Place{}, fmt.Errorf("%s is a pattern, which gives no order; write names, or a range such as %s",
			shown(n.text), shown(strings.Replace(n.text, "*", "{0..7}", 1)))
	}
	schema := n.text[n.slash+1:]
	hosts := m.claimants(schema)
	switch {
	case len(hosts) == 0:
		return Place{}, fmt.Errorf("no host places %s, shard %d; add it to a host's schemas (shards is a list of schemas, not a count)", shown(schema), len(m.Shards))
	case n.slash < 0 && len(hosts) > 1:
		return Place{}, m.listedByTwo(schema, hosts)
	case n.slash < 0:
		return Place{hosts[0], schema}, nil
	}
	host, err := m.FindHost(n.text[:n.slash])
	if err == nil && !m.Places(host, schema) {
		err = fmt.Errorf("host %s does not place %s, shard %d; add it to that host's schemas", m.hosts[host], shown(schema), len(m.Shards))
	}
	return Place{host, schema}, err
}

// checkReachable refuses a name that several hosts list and no shard tells apart, since no call could reach it.
func (m *Map) checkReachable(hosts []Host) (err error) {
	unreachable := map[string][]int{}
	for schema, claimants := range m.claims.names {
		if len(claimants) > 1 {
			unreachable[schema] = claimants
		}
	}
	for _, shard := range m.Shards {
		delete(unreachable, shard.Schema)
	}
	for host := 0; host < len(hosts) && len(unreachable) > 0 && err == nil; host++ {
		err = expandList(host, hosts[host].Entries, new(int), func(n name) error {
			if n.star < 0 && slices.Index(unreachable[n.text], host) > 0 {
				return m.listedByTwo(n.text, unreachable[n.text])
			}
			return nil
		})
	}
	return err
}

func (m *Map) listedByTwo(schema string, hosts []int) error {
	return fmt.Errorf("%s is listed twice, by hosts %s and %s; remove it from one, or say in shards which is meant, as in %s",
		shown(schema), m.hosts[hosts[0]], m.hosts[hosts[1]], shown(m.hosts[hosts[0]]+"/"+schema))
}
