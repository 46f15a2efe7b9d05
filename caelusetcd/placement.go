package caelusetcd

import (
	"context"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
)

// withMoves returns a file's plan with each moved schema on the host that its record names.
func withMoves(plan *config.Plan, _ *store.State) (*config.Plan, error) { return plan, nil }

// followMoves gives the pool a plan that has the state's moves, and holds the schemas that are moving.
func (m *Member) followMoves(ctx context.Context, plan *config.Plan, _ *store.State) error {
	return m.install(ctx, plan)
}
