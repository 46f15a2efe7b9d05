// Package bridge lets caelusetcd reach the root package's insides without the root exporting them.
package bridge

import (
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/server"
)

// Funcs are the root's, for its Pool and Config. This package cannot name the two, since the root imports it.
type Funcs[Pool, Config any] struct {
	// Open returns a pool that follows a plan, and its directory. The governor may be nil.
	Open func(*config.Plan, server.Governor) (*Pool, *route.Directory)
	// Public and Internal convert a configuration, and PublicError a mistake in its file.
	Public      func(config.Config) Config
	Internal    func(Config) config.Config
	PublicError func(error) error
}

var root any

// Set is called by the root package as it is initialised.
func Set[Pool, Config any](f Funcs[Pool, Config]) { root = f }

// Get returns what was set.
func Get[Pool, Config any]() Funcs[Pool, Config] { return root.(Funcs[Pool, Config]) }
