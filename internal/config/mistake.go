package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/caelus/caelus/internal/login"
)

// A spot is a place in a Config, for which Load can find a line.
type spot struct {
	host  int // an index into Hosts, or fleet
	key   string
	entry int // an index into the key's list, or whole
}

const (
	fleet = -1
	whole = -1
)

// A mistake is something wrong at one spot in a Config.
type mistake struct {
	spot
	hostName string
	err      error
}

func (m *mistake) Error() string {
	switch {
	case m.host == fleet:
		return fmt.Sprintf("%s: %v", m.key, m.err)
	case m.hostName == "":
		return fmt.Sprintf("hosts[%d]: %s: %v", m.host, m.key, m.err)
	}
	return fmt.Sprintf("host %s: %s: %v", m.hostName, m.key, m.err)
}

func (m *mistake) Unwrap() error { return m.err }

// An owner is the fleet or one host, as the holder of keys that may be wrong.
type owner struct {
	host int
	name string
}

var theFleet = owner{host: fleet}

func (o owner) wrong(key string, err error) error { return o.wrongEntry(key, whole, err) }

func (o owner) wrongEntry(key string, entry int, err error) error {
	return &mistake{spot{o.host, key, entry}, o.name, err}
}

func shown(text string) string { return login.Quote(text) }

// nearest returns the known name that a misspelt one most likely means.
func nearest(name string, known []string) string {
	name = strings.ToLower(name[:min(len(name), maxHostName)])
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
