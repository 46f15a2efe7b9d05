package caelus

import (
	"github.com/caelus/caelus/internal/bridge"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/server"
)

func init() {
	bridge.Set(bridge.Funcs[Pool, Config]{
		Open: func(plan *config.Plan, governor server.Governor) (*Pool, *route.Directory) {
			p := new(Pool)
			p.routes.Fleet.Governor = governor
			p.routes.Open(plan)
			return p, &p.routes
		},
		Public: publicConfig, Internal: Config.internal, PublicError: publicError,
	})
}
