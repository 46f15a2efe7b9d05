package caelusetcd

import (
	"fmt"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
)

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

// placedPlan returns the plan of a file with a state's moves.
func (o options) placedPlan(load loader, name string, file []byte, state *store.State) (*config.Plan, error) {
	filePlan, err := o.filePlan(load, name, file)
	if err != nil {
		return nil, err
	}
	v, err := newView(filePlan, state)
	if err != nil {
		return nil, err
	}
	return v.plan, nil
}
