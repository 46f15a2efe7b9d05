package config

import (
	"fmt"

	"github.com/caelus/caelus/internal/login"
)

// An owner is the fleet or one host, as the holder of keys that may be wrong.
type owner struct {
	host int // an index into Hosts, or -1 for the fleet
	name string
}

var theFleet = owner{host: -1}

// A mistake is something wrong at one place in a Config, for which Load can find a line.
type mistake struct {
	owner
	key   string
	entry int // an index into the key's list, or -1
	err   error
}

func (o owner) wrong(key string, err error) error { return &mistake{o, key, -1, err} }

func (m *mistake) Error() string {
	switch {
	case m.owner == theFleet:
		return fmt.Sprintf("%s: %v", m.key, m.err)
	case m.name == "":
		return fmt.Sprintf("hosts[%d]: %s: %v", m.host, m.key, m.err)
	}
	return fmt.Sprintf("host %s: %s: %v", m.name, m.key, m.err)
}

func (m *mistake) Unwrap() error { return m.err }

func shown(text string) string { return login.Quote(text) }
