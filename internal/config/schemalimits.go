package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caelus/caelus/internal/placement"
)

const limitsKey = "schema_limits"

// SchemaLimit returns the most connections that a schema may borrow at once on
// one of the host's servers, or 0 if there is no limit. It allocates nothing.
//
// A name in schema_limits wins over a pattern, and among either the host's win
// over the fleet's. A schema that has neither gets max_conns_per_schema.
func (h *HostPlan) SchemaLimit(schema string) int {
	return max(cmp.Or(placement.Limit(h.limits, schema), h.MaxConnsPerSchema), 0)
}

// LimitsSchemas reports whether [HostPlan.SchemaLimit] may be above 0 for some schema.
func (h *HostPlan) LimitsSchemas() bool { return h.MaxConnsPerSchema > 0 || len(h.limits) > 0 }

// expandLimits sets l.limits from the entries or else the DSN's, and adds their names to total.
func (l *level) expandLimits(entries map[string]int, total *int) (err error) {
	for text, n := range entries {
		if n != Off && (n < 1 || n > maxCount) {
			return fmt.Errorf("%s: %d is not allowed; write a whole number from 1 to %d, or Off", shown(text), n, maxCount)
		}
	}
	if len(entries) > 0 {
		if len(l.SchemaLimits) > 0 && !maps.Equal(l.SchemaLimits, entries) {
			return errors.New("is set otherwise by a parameter of the dsn; keep one")
		}
		l.SchemaLimits = maps.Clone(entries)
	}
	if len(l.SchemaLimits) > 0 {
		l.limits, err = placement.NewLimits(l.SchemaLimits, total)
	}
	return err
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
	limit, _ := strconv.Atoi(text)
	limit = cmp.Or(limit, Off)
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
