// Package governor ties a pool's servers to their seats in the budget.
package governor

import (
	"context"
	"sync"

	"github.com/caelus/caelus/caelusetcd/internal/budget"
	"github.com/caelus/caelus/internal/membership"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/transport"
)

// A Governor is the [server.Governor] of one member's pool.
type Governor struct {
	budget  *budget.Participant
	servers sync.Map // from a *server.Server to its *governed
}

// New returns a governor that has no servers yet.
func New(participant *budget.Participant) *Governor { return &Governor{budget: participant} }

func (g *Governor) of(s *server.Server) *governed {
	found, _ := g.servers.Load(s)
	gs, _ := found.(*governed)
	return gs
}

// Added keeps a server under total_conns from dialling before it has a seat.
func (g *Governor) Added(s *server.Server) {
	if s.Plan().TotalConns > 0 {
		s.SetCeiling(0)
	}
	g.servers.Store(s, &governed{Server: s, budget: g.budget, pooled: map[*transport.Conn]bool{}})
}

// Starved passes the news on to the server's seat.
func (g *Governor) Starved(s *server.Server) {
	if gs := g.of(s); gs != nil {
		if seat := gs.seat.Load(); seat != nil {
			seat.Starved()
		}
	}
}

// Connect dials if the server's seat allows it.
func (g *Governor) Connect(ctx context.Context, s *server.Server, why server.Purpose, dial func() (*transport.Conn, error)) (*transport.Conn, error) {
	gs := g.of(s)
	if gs == nil {
		return dial()
	}
	if why == server.ForBorrowers {
		return gs.connectPooled(dial)
	}
	return gs.connectControl(ctx, why == server.ForKills, dial)
}

// Closed forgets a pooled connection.
func (g *Governor) Closed(s *server.Server, conn *transport.Conn) {
	if gs := g.of(s); gs != nil {
		gs.forget(conn)
	}
}

// Reconcile gives a seat to each server that has total_conns, and to no other. It follows each change of plan.
func (g *Governor) Reconcile() {
	for key, value := range g.servers.Range {
		if gs := value.(*governed); gs.Usage().Closed {
			g.servers.Delete(key)
		} else {
			gs.reseat()
		}
	}
}

// Shares returns the member's share of each server that has total_conns, by its address.
func (g *Governor) Shares() map[string]membership.Share {
	shares := map[string]membership.Share{}
	for _, value := range g.servers.Range {
		gs := value.(*governed)
		if seat := gs.seat.Load(); seat != nil && !gs.Draining() {
			share, total := seat.Share()
			shares[seat.Addr()] = membership.Share{Conns: shares[seat.Addr()].Conns + share, Total: total}
		}
	}
	return shares
}
