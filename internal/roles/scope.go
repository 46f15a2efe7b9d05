package roles

import "slices"

// The wildcards in a Scope. No name holds these values.
const (
	anyOne  rune = -1
	anyMany rune = -2
)

// A Scope is the set of schemas that a grant is on.
type Scope []rune

// Scope returns the schemas that a grant of privileges is on.
func (g Grant) Scope() (scope Scope) {
	if g.Global() {
		return Scope{anyMany}
	}
	if !g.wildcards {
		return Scope(g.Schema)
	}
	text := []rune(g.Schema)
	for i := 0; i < len(text); i++ {
		r := text[i]
		switch {
		case r == '\\' && i+1 < len(text):
			i++
			r = text[i]
		case r == '_':
			r = anyOne
		case r == '%':
			r = anyMany
		}
		scope = append(scope, r)
	}
	return scope
}

// Name returns the scope's one schema, unless it has wildcards.
func (s Scope) Name() (schema string, exact bool) {
	if slices.Contains(s, anyOne) || slices.Contains(s, anyMany) {
		return "", false
	}
	return string(s), true
}

// Has reports whether a schema is in the scope.
func (s Scope) Has(schema string) bool {
	name := []rune(schema)
	// After a mismatch, the last anyMany takes one more character and the rest is tried again.
	at, lastMany, taken := 0, -1, 0
	for i := 0; i < len(name); {
		switch {
		case at < len(s) && s[at] == anyMany:
			lastMany, taken = at, i
			at++
		case at < len(s) && (s[at] == anyOne || s[at] == name[i]):
			at++
			i++
		case lastMany >= 0:
			taken++
			at, i = lastMany+1, taken
		default:
			return false
		}
	}
	return !slices.ContainsFunc(s[at:], func(r rune) bool { return r != anyMany })
}

// HasOther reports whether the scope has any name with this prefix and suffix, besides that one.
// It builds names that would be in the scope if any is.
func (s Scope) HasOther(prefix, suffix, besides string) bool {
	head, tail := []rune(prefix), []rune(suffix)
	for _, filler := range "xy" { // one of them may spell besides
		var name []rune
		for _, r := range s {
			switch r {
			case anyOne:
				name = append(name, filler)
			case anyMany:
				name = append(name, slices.Repeat([]rune{filler}, len(head)+len(tail)+1)...)
			default:
				name = append(name, r)
			}
		}
		if len(name) < len(head)+len(tail) {
			return false
		}
		copy(name, head)
		copy(name[len(name)-len(tail):], tail)
		if string(name) != besides && s.Has(string(name)) {
			return true
		}
	}
	return false
}
