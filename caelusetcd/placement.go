package caelusetcd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/route"
)

// A view is the fleet's placement at one revision.
type view struct {
	state   *store.State
	records map[string]moveRecord
	plan    *config.Plan // with the moves
}

// newView puts each moved schema of a file's plan on the host that its record names.
// A schema that is moving stays on its source, and one whose host has left the file follows the file.
func newView(filePlan *config.Plan, state *store.State) (*view, error) {
	records, err := moveRecords(state)
	if err != nil {
		return nil, err
	}
	homes := map[string]string{}
	for schema, r := range records {
		if _, ok := filePlan.HostIndex(r.Home); ok {
			homes[schema] = r.Home
		}
		if r.Move == nil {
			continue
		}
		homes[schema] = r.Move.From
		if _, ok := filePlan.HostIndex(r.Move.To); !ok {
			return nil, fmt.Errorf("caelusetcd: %q is moving to host %s, which the configuration does not have; finish or undo that move first", schema, r.Move.To)
		}
	}
	plan, err := filePlan.WithMoves(homes)
	if err != nil {
		return nil, err
	}
	return &view{state, records, plan}, nil
}

// mayHaveHost also says yes if any host is named by a variable, whose value the members alone may know.
func mayHaveHost(unexpanded *config.Plan, name string) bool {
	return slices.ContainsFunc(unexpanded.Hosts, func(h *config.HostPlan) bool { return h.Name == name || strings.Contains(h.Name, "${") })
}

func readView(ctx context.Context, s store.Store, o options) (*view, error) {
	var state *store.State
	err := retry(ctx, etcdWithin, func(ctx context.Context) (err error) {
		state, err = s.State(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	if state.Version == 0 {
		return nil, fmt.Errorf("%w under %q", store.ErrNotPublished, s.Prefix())
	}
	filePlan, err := o.publishedPlan(state)
	if err != nil {
		return nil, err
	}
	return newView(filePlan, state)
}

// ends returns the host where a schema lives, and the one with this name.
func (v *view) ends(ctx context.Context, schema, name string) (home, other *config.HostPlan, err error) {
	host, err := route.HostOf(ctx, v.plan, schema)
	if err != nil {
		return nil, nil, err
	}
	other, err = v.plan.HostNamed(name)
	return v.plan.Hosts[host], other, err
}
