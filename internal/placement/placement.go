// Package placement expands the names, ranges and patterns that stand for schemas,
// and says on which host a schema lives and which one each shard is.
package placement

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/caelus/caelus/internal/suggest"
)

var (
	// ErrUnknownSchema means that the configuration places a schema on no host.
	ErrUnknownSchema = errors.New("caelus: unknown schema")

	// ErrAmbiguousSchema means that several hosts claim a schema equally.
	ErrAmbiguousSchema = errors.New("caelus: ambiguous schema")
)

// Place is a schema on a host.
type Place struct {
	Host   int // an index into the hosts
	Schema string
}

// Map places schemas on hosts. Once it is built, any number of goroutines may read it.
type Map struct {
	Shards []Place
	Moved  map[string]string // the hosts of the schemas that WithMoves placed

	hosts  []string
	byName map[string]int
	claims index[[]int] // the hosts that list each, in ascending order
}

// HostIndex returns the index of the host with this name.
func (m *Map) HostIndex(name string) (host int, ok bool) {
	host, ok = m.byName[name]
	return host, ok
}

// FindHost is HostIndex for a name that a user has typed.
func (m *Map) FindHost(name string) (host int, err error) {
	host, ok := m.byName[name]
	if !ok {
		return 0, fmt.Errorf("no host is named %s; did you mean %s?", shown(name), suggest.Nearest(name, m.hosts))
	}
	return host, nil
}

// Locate returns the index of the host that a schema lives on. An exact name
// wins over a pattern, and a pattern over one that admits all its names and
// more. The error wraps [ErrUnknownSchema] or [ErrAmbiguousSchema].
func (m *Map) Locate(schema string) (host int, err error) {
	hosts := m.claimants(schema)
	switch {
	case len(hosts) == 1:
		return hosts[0], nil
	case len(hosts) > 1:
		return 0, fmt.Errorf("%w %s: hosts %s and %s both claim it; ask for it by shard, or list it on one host only",
			ErrAmbiguousSchema, shown(schema), m.hosts[hosts[0]], m.hosts[hosts[1]])
	}
	if fault := NameFault(schema); fault != "" {
		return 0, fmt.Errorf("%w %s: the name %s", ErrUnknownSchema, shown(schema), fault)
	}
	return 0, fmt.Errorf("%w %s: no host lists it or has a pattern that admits it", ErrUnknownSchema, shown(schema))
}

// Places reports whether a host lists a schema, or is where its pattern puts
// it. It is true for each of several hosts that claim the schema equally.
func (m *Map) Places(host int, schema string) bool {
	_, found := slices.BinarySearch(m.claimants(schema), host)
	return found
}

// claimants returns the hosts with the best claim on a schema, in ascending order.
// It allocates only where different hosts' patterns tie.
func (m *Map) claimants(schema string) []int {
	hosts, listed := m.claims.names[schema]
	if listed {
		return hosts
	}
	m.claims.eachTightest(schema, func(more []int) {
		if hosts != nil && !slices.Equal(hosts, more) {
			more = slices.Concat(hosts, more)
			slices.Sort(more)
			more = slices.Compact(more)
		}
		hosts = more
	})
	return hosts
}

// WithMoves returns a map with each of some schemas on the named host, whatever the hosts list.
func (m Map) WithMoves(homes map[string]string) (Map, error) {
	m.Moved, m.Shards, m.claims.names = maps.Clone(homes), slices.Clone(m.Shards), maps.Clone(m.claims.names)
	for schema, name := range homes {
		host, ok := m.byName[name]
		if !ok {
			return Map{}, fmt.Errorf("caelus: schema %s has been moved to host %s, which the configuration does not have", shown(schema), name)
		}
		if len(m.claims.names[schema]) > 1 {
			return Map{}, fmt.Errorf("caelus: schema %s has been moved to host %s, so it cannot be listed on several hosts", shown(schema), name)
		}
		m.claims.names[schema] = []int{host}
	}
	for i, shard := range m.Shards {
		if name, moved := homes[shard.Schema]; moved {
			m.Shards[i].Host = m.byName[name]
		}
	}
	return m, nil
}

// Matcher returns a test for the schemas that the given entries name or admit,
// as if one host listed them all.
func Matcher(entries []string) (func(schema string) bool, error) {
	m, _, err := Build([]Host{{Entries: entries}}, nil)
	return func(schema string) bool { return m.Places(0, schema) }, err
}

// Unmatched returns what the entries ask for and schemas lacks: names, and whole
// entries if they are patterns that admit nothing. The entries must be valid.
func Unmatched(entries, schemas []string) (absent []string) {
	present := make(map[string]bool, len(schemas))
	for _, schema := range schemas {
		present[schema] = true
	}
	for _, text := range entries {
		m, listings, _ := Build([]Host{{Entries: []string{text}}}, nil)
		if listings[0].Patterns != nil && !slices.ContainsFunc(schemas, func(schema string) bool { return m.Places(0, schema) }) {
			absent = append(absent, text)
		}
		absent = append(absent, slices.DeleteFunc(listings[0].Schemas, func(schema string) bool { return present[schema] })...)
	}
	return absent
}
