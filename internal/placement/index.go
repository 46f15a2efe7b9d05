package placement

import (
	"cmp"
	"fmt"
	"slices"
)

// A pattern admits the names that have its prefix and, after that, its suffix.
type pattern struct{ prefix, suffix string }

// A shape is the lengths of a pattern's prefix and suffix. A name can match
// only one pattern of each shape, so a search costs one lookup for each shape,
// however many patterns there are.
type shape struct{ prefix, suffix int }

// An index holds a value for each of some names and patterns.
type index[V any] struct {
	names    map[string]V
	patterns map[pattern]V
	shapes   []shape // longest prefix first, then longest suffix
}

func newIndex[V any](size int) index[V] {
	return index[V]{names: make(map[string]V, size), patterns: map[pattern]V{}}
}

// update replaces the value of a name or pattern, which starts as zero.
// change reports whether n had been listed already, which is an error.
func (x *index[V]) update(n name, change func(old V) (next V, twice bool)) error {
	if n.slash >= 0 {
		return fmt.Errorf(`%s has a slash, but only shards names a host; write the schema alone, or \/ for a slash in its name`, shown(n.text))
	}
	var twice bool
	if n.star < 0 {
		x.names[n.text], twice = change(x.names[n.text])
	} else {
		p := pattern{n.text[:n.star], n.text[n.star+1:]}
		x.patterns[p], twice = change(x.patterns[p])
		x.addShape(shape{len(p.prefix), len(p.suffix)})
	}
	if twice {
		return fmt.Errorf("%s is listed twice; remove one, or make the ranges not overlap", shown(n.text))
	}
	return CheckSchemaName(n.text)
}

func (x *index[V]) addShape(s shape) {
	at, known := slices.BinarySearchFunc(x.shapes, s, func(a, b shape) int { return cmp.Or(b.prefix-a.prefix, b.suffix-a.suffix) })
	if !known {
		x.shapes = slices.Insert(x.shapes, at, s)
	}
}

// eachTightest visits the values of the patterns that admit a schema, less
// those that are looser at both ends than another.
func (x *index[V]) eachTightest(schema string, visit func(V)) {
	if len(x.shapes) == 0 || NameFault(schema) != "" || IsSystemSchema(schema) {
		return
	}
	// Prefixes only get shorter, so a later match must have a longer suffix.
	longestSuffix := -1
	for _, s := range x.shapes {
		if s.suffix <= longestSuffix || s.prefix+s.suffix > len(schema) {
			continue
		}
		if value, ok := x.patterns[pattern{schema[:s.prefix], schema[len(schema)-s.suffix:]}]; ok {
			longestSuffix = s.suffix
			visit(value)
		}
	}
}
