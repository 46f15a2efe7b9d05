package caelusetcd

import (
	"fmt"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
)

// An Option adds to the published file what exists only in code.
type Option func(*options)

type options struct {
	name      string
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

// filePlan returns the plan of a file alone, which its errors call name.
func (o options) filePlan(name string, file []byte) (*config.Plan, error) {
	loaded, err := config.LoadText(name, file)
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
	return o.filePlan(fmt.Sprint("version ", state.Version), state.File)
}
