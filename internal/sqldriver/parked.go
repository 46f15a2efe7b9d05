package sqldriver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/session"
)

const (
	// lookEvery is how often a parked lease looks whether the pool needs its connection.
	lookEvery = 20 * time.Millisecond
	// patience is how long callers must have waited for one. A pool that can grow has done so by then.
	patience = 5 * lookEvery
)

// A parked lease has set up its session under strict_sessions: false, and waits for its virtual
// connection's next call to the same place. Meanwhile the pool can take it back.
type parked struct {
	at        place
	replica   bool
	disturbed func() bool // a pause or an update has begun since

	mu        sync.Mutex // guards the rest
	lease     lease.Lease
	timer     *time.Timer
	lostSetUp error // set if the pool has taken it back
}

// park keeps the lease, if its session says so.
func (c *conn) park(loan server.Loan) bool {
	if !loan.Session().Park() {
		return false
	}
	p := &parked{at: placeOf(loan), replica: loan.Server().IsReplica(), lease: c.lease}
	p.disturbed = c.target.Disturbance(p.at.host, p.at.schema)
	c.parked = append(c.parked, p)
	since, waited := time.Now(), time.Duration(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(lookEvery, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.lease.IsZero() {
			return
		}
		srv := loan.Server()
		waited += lookEvery
		if !isWanted(srv, p.at.schema) {
			waited = 0
		}
		idle := srv.Plan().IdleTimeout > 0 && time.Since(since) > srv.Plan().IdleTimeout
		if waited < patience && !idle && !srv.Draining() && !loan.Session().Halted() && !p.disturbed() {
			p.timer.Reset(lookEvery)
			return
		}
		p.lostSetUp, p.lease = p.lease.End(session.ReleaseStrictly), lease.Lease{}
	})
	return true
}

func isWanted(srv *server.Server, schema string) bool {
	open, most := srv.Open(), srv.Cap()
	return open > most || open == most && srv.Demand() > 0 || srv.Plan().LimitsSchemas() && srv.Schemas()[schema].Waiting > 0
}

// take ends the parking. It returns the zero Lease if the pool has taken the connection back.
func (p *parked) take() (l lease.Lease, lostSetUp error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer.Stop()
	l, p.lease = p.lease, lease.Lease{}
	if loan, ok := l.Loan(); ok && !loan.Session().Unpark() {
		return lease.Lease{}, l.End(session.ReleaseStrictly)
	}
	return l, p.lostSetUp
}

// unpark goes on with the lease that was parked where this call leads, if there is one.
func (c *conn) unpark(ctx context.Context) error {
	at := c.parked[0].at
	if c.target.Directory() != nil {
		found, err := c.target.Place(ctx)
		if err != nil {
			return err
		}
		at = place{found.Host.Plan().Name, found.Schema.Name}
	}
	i := slices.IndexFunc(c.parked, func(p *parked) bool {
		return p.isFor(at) && (!p.replica || fleet.RoleFrom(ctx) == fleet.Replica)
	})
	if i < 0 {
		return nil
	}
	p := c.parked[i]
	c.parked = slices.Delete(c.parked, i, i+1)
	var lostSetUp error
	c.lease, lostSetUp = p.take()
	if lostSetUp != nil {
		c.lost.add(at, lostSetUp)
	}
	if loan, ok := c.lease.Loan(); ok && c.vars != nil {
		if err := c.vars.Err(); err != nil {
			return err
		}
		loan.Session().Want(c.vars)
	}
	return nil
}

// isFor also holds on the host to which its schema may have moved, so that the caller hears of the loss.
func (p *parked) isFor(at place) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.at == at || p.at.schema == at.schema && p.lease.IsZero() && p.disturbed()
}
