package roles

import (
	"math"
	"slices"
)

// Holds reports whether grants give a privilege on the whole of a schema. Of one grantee's grants that
// match the schema, a server applies only the closest. Where that may be any of several, each must give it.
func (s Syntax) Holds(grants []Grant, privilege, schema string) bool {
	matching := map[string][]Grant{} // by grantee
	for _, g := range grants {
		if g.Global() && g.Gives(privilege) {
			return true
		}
		if g.Schema != "" && g.Object == "" && g.Scope().Has(schema) {
			matching[g.To] = append(matching[g.To], g)
		}
	}
	for _, own := range matching {
		closest := s.closeness(slices.MaxFunc(own, func(a, b Grant) int { return s.closeness(a) - s.closeness(b) }))
		if !slices.ContainsFunc(own, func(g Grant) bool { return s.closeness(g) == closest && !g.Gives(privilege) }) {
			return true
		}
	}
	return false
}

// closeness ranks a grant among those that match one schema. MariaDB goes by how many of its
// characters are no wildcards, and MySQL by how many come before the first.
func (s Syntax) closeness(g Grant) int {
	scope := g.Scope()
	isWildcard := func(r rune) bool { return r == anyOne || r == anyMany }
	first := slices.IndexFunc(scope, isWildcard)
	if first < 0 {
		return math.MaxInt
	}
	if s.MariaDB {
		return len(slices.DeleteFunc(scope, isWildcard))
	}
	return first
}
