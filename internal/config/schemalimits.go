package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const limitsKey = "schema_limits"

// SchemaLimit returns the most connections that a schema may borrow at once on
// one of the host's servers, or 0 if there is no limit. It allocates nothing.
//
// A name in schema_limits wins over a pattern, and among either the host's win
// over the fleet's. A schema that has neither gets max_conns_per_schema.
func (h *HostPlan) SchemaLimit(schema string) int {
	for _, limits := range h.limits {
		if limit, ok := limits.names[schema]; ok {
			return max(limit, 0)
		}
	}
	for _, limits := range h.limits {
		if limit, ok := limits.byPattern(schema); ok {
			return max(limit, 0)
		}
	}
	return h.MaxConnsPerSchema
}

// LimitsSchemas reports whether [HostPlan.SchemaLimit] may be above 0 for some schema.
func (h *HostPlan) LimitsSchemas() bool { return h.MaxConnsPerSchema > 0 || len(h.limits) > 0 }

// schemaLimits is one level's schema_limits, with its ranges expanded.
type schemaLimits struct {
	entries  map[string]int // as written
	names    map[string]int
	patterns map[pattern]int
	shapes   []shape
}

// expandLimits returns nil for no entries. It adds their number to total.
func expandLimits(entries map[string]int, total *int) (*schemaLimits, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	l := &schemaLimits{entries: maps.Clone(entries), names: map[string]int{}, patterns: map[pattern]int{}}
	for _, text := range slices.Sorted(maps.Keys(entries)) {
		if n := entries[text]; n != Off && (n < 1 || n > maxCount) {
			return nil, fmt.Errorf("%s: %d is not allowed; write a whole number from 1 to %d, or Off", shown(text), entries[text], maxCount)
		}
		e, err := parseCounted(text, total)
		if err != nil {
			return nil, err
		}
		for n := range e.names() {
			if err := l.add(n, entries[text]); err != nil {
				return nil, err
			}
		}
	}
	l.shapes = shapesOf(l.patterns)
	return l, nil
}

func (l *schemaLimits) add(n name, limit int) error {
	if err := n.checkPlain(); err != nil {
		return err
	}
	before := len(l.names) + len(l.patterns)
	if n.star < 0 {
		l.names[n.text] = limit
	} else {
		l.patterns[n.pattern()] = limit
	}
	if len(l.names)+len(l.patterns) == before {
		return n.listedTwice()
	}
	return nil
}

// byPattern returns the limit of the narrowest pattern that admits a schema.
// Where none is narrowest, the lowest limit holds.
func (l *schemaLimits) byPattern(schema string) (lowest int, found bool) {
	for match := range tightest(l.patterns, l.shapes, schema) {
		if limit := l.patterns[match]; !found || lowest == Off || limit != Off && limit < lowest {
			lowest, found = limit, true
		}
	}
	return lowest, found
}

var limitEntry = regexp.MustCompile(`^(.+?):\s*(\w+)\s*(?:,\s*|$)`)

// parseLimits reads schema_limits from one line of text, such as big:8,tenant_*:2.
func parseLimits(text string) (map[string]int, error) {
	limits := map[string]int{}
	if meansOff(text) {
		return limits, nil
	}
	for first := true; first || text != ""; first = false {
		match := limitEntry.FindStringSubmatch(text)
		if match == nil {
			return nil, errors.New("is not a list of names and limits; write big:8,tenant_*:2, or max_conns_per_schema for one limit on every schema")
		}
		if err := addLimit(limits, match[1], match[2]); err != nil {
			return nil, fmt.Errorf("has a limit that %w", err)
		}
		text = text[len(match[0]):]
	}
	return limits, nil
}

func addLimit(limits map[string]int, entry, text string) error {
	text, err := normalCount(text, []string{none})
	if err != nil {
		return err
	}
	limit, err := strconv.Atoi(text)
	if err != nil {
		limit = Off
	}
	if earlier, twice := limits[entry]; twice && earlier != limit {
		return errors.New("is given twice; keep one")
	}
	limits[entry] = limit
	return nil
}

func formatLimits(limits map[string]int) string {
	var entries []string
	for _, entry := range slices.Sorted(maps.Keys(limits)) {
		entries = append(entries, entry+":"+spell(reflect.ValueOf(limits[entry])))
	}
	return strings.Join(entries, ",")
}
