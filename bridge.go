package caelus

import (
	"github.com/caelus/caelus/internal/bridge"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/route"
)

func init() {
	bridge.Set(bridge.Funcs[Pool, Config]{
		Open: func(plan *config.Plan) (*Pool, *route.Directory) {
			p := new(Pool)
			p.routes.Open(plan)
			return p, &p.routes
		},
		Public: publicConfig, Internal: Config.internal, PublicError: publicError,
	})
}
