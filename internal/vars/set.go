// Package vars holds the variables that a context asks of its leases, and works out
// the one SET that takes a session from the variables it has to those that are wanted.
package vars

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
)

// A Set goes to the server as one small command.
const (
	maxVariables = 256
	maxBytes     = 256 << 10
)

// A Set is some variables with their values. It never changes. The nil Set has none.
type Set struct {
	all []variable // by name, so user variables come first
	err error

	hash     uint64
	settings string
}

type variable struct {
	name string // in lower case; a user variable's begins with @
	value
}

func isUsers(name string) bool { return name[0] == '@' }

func byName(v variable, name string) int { return strings.Compare(v.name, name) }

type contextKey struct{}

var (
	inUse atomic.Bool // spares programs with no variables a search of each context
	seed  = maphash.MakeSeed()
)

// With returns a context with these variables, over any that ctx has. A fault in
// them is kept for the calls that use it.
func With(ctx context.Context, values map[string]any) context.Context {
	if len(values) == 0 {
		return ctx
	}
	if !inUse.Load() {
		inUse.Store(true)
	}
	set, err := From(ctx).with(values)
	if err != nil {
		set = &Set{err: err}
	}
	return context.WithValue(ctx, contextKey{}, set)
}

// From returns the context's variables.
func From(ctx context.Context) *Set {
	if !inUse.Load() {
		return nil
	}
	return find(ctx)
}

// InUse reports whether the program has made any context with variables.
func InUse() bool { return inUse.Load() }

func find(ctx context.Context) *Set {
	set, _ := ctx.Value(contextKey{}).(*Set)
	return set
}

var errTooLarge = errors.New("caelus: WithVars: past the limit of 256 variables, or of 256 KB of values")

func (s *Set) with(values map[string]any) (*Set, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	if len(values) > maxVariables {
		return nil, errTooLarge
	}
	all := make([]variable, 0, len(values)+len(s.list()))
	for given, raw := range values {
		v, err := parse(given, raw)
		at, twice := slices.BinarySearchFunc(all, v.name, byName)
		if err == nil && twice {
			err = errors.New("it is given twice, in two spellings")
		}
		if err != nil {
			return nil, fmt.Errorf("caelus: WithVars: %.80q: %w", given, err)
		}
		all = slices.Insert(all, at, v)
	}
	for _, v := range s.list() {
		if at, replaced := slices.BinarySearchFunc(all, v.name, byName); !replaced {
			all = slices.Insert(all, at, v)
		}
	}
	return newSet(all)
}

func newSet(all []variable) (*Set, error) {
	s, size := &Set{all: all}, 0
	var settings []byte
	for _, v := range all {
		size += len(v.text)
		s.hash = s.hash*31 + maphash.Comparable(seed, v)
		if !isUsers(v.name) {
			settings = append(v.appendSetting(append(append(settings, v.name...), '=')), ',')
		}
	}
	if len(all) > maxVariables || size > maxBytes {
		return nil, errTooLarge
	}
	s.settings = string(settings)
	return s, nil
}

func (s *Set) list() []variable {
	if s == nil {
		return nil
	}
	return s.all
}

func (s *Set) get(name string) (value, bool) {
	if at, ok := slices.BinarySearchFunc(s.list(), name, byName); ok {
		return s.all[at].value, true
	}
	return value{}, false
}

func (s *Set) equal(other *Set) bool { return s == other || slices.Equal(s.list(), other.list()) }

// Err returns what is wrong with the variables that were given.
func (s *Set) Err() error {
	if s == nil {
		return nil
	}
	return s.err
}

// Tag is a hash of the names and values, for matching.
func (s *Set) Tag() uint16 {
	if s == nil {
		return 0
	}
	return uint16(s.hash) | 1
}

// Settings is equal for sets with the same system variables, and empty if there are none.
func (s *Set) Settings() string {
	if s == nil {
		return ""
	}
	return s.settings
}

// Has reports whether the set has a variable, whose name is in lower case.
func (s *Set) Has(name string) bool {
	_, ok := s.get(name)
	return ok
}

// SQLMode returns the sql_mode, if the set has one.
func (s *Set) SQLMode() (string, bool) {
	v, ok := s.get(sqlMode)
	return v.text, ok
}
