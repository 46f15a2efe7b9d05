package governor

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/caelus/caelus/caelusetcd/internal/budget"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/transport"
)

// governed is a server as the budget sees it.
type governed struct {
	*server.Server
	budget *budget.Participant

	seating sync.Mutex                  // orders changes of seat
	seat    atomic.Pointer[budget.Seat] // nil without total_conns

	// client is the server's name for the control connection named. Holding that connection's turn guards both.
	client string
	named  *transport.Conn

	mu      sync.Mutex // guards the rest
	pooled  map[*transport.Conn]bool
	control *transport.Conn // the last one
	run     dialect.Run     // of the last connection
	claimed dialect.Run     // in which the claim was last held
}

// reseat returns the seat that the server's plan and address call for, or nil.
func (g *governed) reseat() *budget.Seat {
	g.seating.Lock()
	defer g.seating.Unlock()
	seat, total, addr := g.seat.Load(), g.Plan().TotalConns, g.Addr()
	if seat != nil && total > 0 && seat.Addr() == addr {
		seat.SetTotal(total)
		return seat
	}
	ceiling := g.Server.Usage().Held()
	if seat != nil {
		seat.Leave()
		ceiling = 1 // for the dial that has followed the primary to another address
	}
	if total == 0 {
		if g.seat.Swap(nil) != nil {
			g.SetCeiling(pool.NoCeiling)
		}
		return nil
	}
	g.SetCeiling(ceiling)
	seat = g.budget.Seat(g, addr, total, ceiling)
	g.seat.Store(seat)
	return seat
}

func (g *governed) mayBorrow() error {
	if seat := g.reseat(); seat != nil {
		return seat.MayBorrow()
	}
	return nil
}

// connectPooled asks again after the dial, during which the process may have been frozen.
func (g *governed) connectPooled(dial func() (*transport.Conn, error)) (*transport.Conn, error) {
	if err := g.mayBorrow(); err != nil {
		return nil, err
	}
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	if err := g.mayBorrow(); err != nil {
		conn.Close()
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pooled[conn], g.run = true, conn.Run
	return conn, nil
}

func (g *governed) connectControl(ctx context.Context, toKill bool, dial func() (*transport.Conn, error)) (*transport.Conn, error) {
	if seat := g.reseat(); seat != nil {
		if err := seat.MayControl(ctx, toKill); err != nil {
			return nil, err
		}
	}
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.control, g.run = conn, conn.Run
	return conn, nil
}

func (g *governed) forget(conn *transport.Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.pooled, conn)
}

// Usage counts min_conns as load.
func (g *governed) Usage() budget.Usage {
	u, plan := g.Server.Usage(), g.Plan()
	usage := budget.Usage{Open: u.Open, Held: u.Held(), Load: max(u.Demand(), plan.MinConns), Closed: g.Draining() && u.Held() == 0}
	if !plan.AutoMaxConns {
		usage.Most = plan.MaxConns
	}
	return usage
}

// Threads leaves out connections from before a restart, whose ids others may have now.
func (g *governed) Threads() (ids []uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	add := func(conn *transport.Conn) {
		if conn != nil && !g.run.After(conn.Run) {
			ids = append(ids, conn.ID)
		}
	}
	add(g.control)
	for conn := range g.pooled {
		add(conn)
	}
	return ids
}

// Release closes the control connection.
func (g *governed) Release(ctx context.Context) error { return g.Control().Release(ctx) }
