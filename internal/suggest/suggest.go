// Package suggest finds the name for an error's "did you mean".
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that a misspelt one most likely means.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name[:min(len(name), 255)])
	best, least := "", 0
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(name, strings.ToLower(candidate))
		// People lengthen and shorten names: address for addr, timeout for query_timeout.
		if len(name) > 2 && (strings.Contains(candidate, name) || strings.HasPrefix(name, candidate)) {
			distance = (distance + 2) / 3
		}
		if best == "" || distance < least {
			best, least = candidate, distance
		}
	}
	return best
}
