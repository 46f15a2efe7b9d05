package caelusetcd

import (
	"fmt"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/move"
)

// An Option changes what a function of this package does. Each ignores those that are not for it.
type Option func(*options)

type options struct {
	name      string
	force     bool
	move      move.Options
	configure []func(*caelus.Config)
}

func gather(all []Option) (o options) {
	for _, option := range all {
		option(&o)
	}
	return o
}

// WithName names a member in the list of members. The default is the host's name and the process's id.
func WithName(name string) Option { return func(o *options) { o.name = name } }

// WithConfig has fn add to each version of the configuration what a file cannot hold, such as
// a logger, a resolver or credentials. It must not change where schemas live.
func WithConfig(fn func(*caelus.Config)) Option {
	return func(o *options) { o.configure = append(o.configure, fn) }
}

// Force lets [Publish] send existing schemas or keys elsewhere, for when their data has been
// moved by other means. Until each member has applied that version, it writes to the old place.
func Force() Option { return func(o *options) { o.force = true } }

// A loader reads a file, which its errors call name.
type loader func(name string, file []byte) (config.Config, error)

// filePlan returns the plan of a file alone.
func (o options) filePlan(load loader, name string, file []byte) (*config.Plan, error) {
	loaded, err := load(name, file)
	if err != nil {
		return nil, root.PublicError(err)
	}
	cfg := root.Public(loaded)
	for _, configure := range o.configure {
		configure(&cfg)
	}
	return config.Resolve(root.Internal(cfg))
}

// publishedPlan returns the plan of the published file, without the moves.
func (o options) publishedPlan(state *store.State) (*config.Plan, error) {
	return o.filePlan(config.LoadText, versionName(state), state.File)
}

func versionName(state *store.State) string { return fmt.Sprint("version ", state.Version) }
