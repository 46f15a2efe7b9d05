package placement

import (
	"maps"
	"slices"
)

// Limits gives some names and patterns a limit each.
type Limits struct{ index[int] }

// NewLimits expands the keys of entries, and adds their names to total.
// A limit is positive, or negative for none.
func NewLimits(entries map[string]int, total *int) (*Limits, error) {
	l := &Limits{newIndex[int](len(entries))}
	for _, text := range slices.Sorted(maps.Keys(entries)) {
		set := func(old int) (int, bool) { return entries[text], old != 0 }
		err := expand(text, total, func(n name) error { return l.update(n, set) })
		if err != nil {
			return nil, err
		}
	}
	return l, nil
}

// Limit returns a schema's limit, or 0 if no level mentions it. A name wins over a
// pattern, and among either an earlier level wins. Where no pattern of a level is
// the narrowest, the lowest limit holds.
func Limit(levels []*Limits, schema string) (lowest int) {
	for _, l := range levels {
		if limit, listed := l.names[schema]; listed {
			return limit
		}
	}
	for i := 0; i < len(levels) && lowest == 0; i++ {
		levels[i].eachTightest(schema, func(limit int) {
			if lowest <= 0 || limit > 0 && limit < lowest {
				lowest = limit
			}
		})
	}
	return lowest
}
