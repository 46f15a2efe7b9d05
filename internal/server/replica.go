package server

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/pool"
)

// replicaPatience is how long a call waits to connect before it moves on.
const replicaPatience = time.Second

// replica is the health of a replica server.
type replica struct {
	addr        string
	unreachable atomic.Bool
	lag         atomic.Pointer[lagReading]
	measuring   atomic.Bool
	measured    chan struct{} // closed after the first reading
	first       sync.Once
}

func newReplica(addr string) *replica { return &replica{addr: addr, measured: make(chan struct{})} }

var (
	errNotMeasured = errors.New("its lag has not been measured yet")
	errUnreachable = errors.New("it cannot be reached")
	errPromoted    = errors.New("it is the primary now")
)

// unfit says why a replica should get no reads, or returns nil.
func (s *Server) unfit() error {
	limit, lag := s.plan().MaxReplicaLag, s.replica.lag.Load()
	switch {
	case s.plan().FollowPrimary && s.replica.addr == s.host.primaryAddr():
		return errPromoted
	case limit > 0 && lag == nil:
		return errNotMeasured
	case limit > 0 && lag.err != nil:
		return lag.err
	case limit > 0 && lag.behind > limit:
		return fmt.Errorf("it is %v behind, past max_replica_lag of %v", lag.behind, limit)
	case s.replica.unreachable.Load() && s.pool.Open() == 0:
		return errUnreachable
	}
	return nil
}

// leastBusy picks among the fit replicas that are not in tried. Starting at a
// random one spreads the ties.
func (h *Host) leastBusy(tried []*Server) (best *Server) {
	replicas, least := *h.replicas.Load(), 0
	for i, first := 0, rand.Int(); i < len(replicas); i++ {
		s := replicas[(first%len(replicas)+i)%len(replicas)]
		if slices.Contains(tried, s) {
			continue
		}
		switch err := s.unfit(); {
		case errors.Is(err, errUnreachable):
			s.pool.Probe() // in the background, so that no call waits to find it back
		case err == nil:
			if load := s.pool.Load(); best == nil || load < least {
				best, least = s, load
			}
		}
	}
	return best
}

func (h *Host) acquireReplica(ctx context.Context, schema *Schema, need Need) (*conn, pool.Ticket, error) {
	var tried []*Server
	var failures []error
	for {
		s := h.leastBusy(tried)
		if s == nil && h.Plan().MaxReplicaLag > 0 {
			h.awaitFirstReadings(ctx)
			s = h.leastBusy(tried)
		}
		if s == nil {
			break
		}
		c, ticket, err := s.acquireOrMoveOn(ctx, schema, need)
		if err == nil || ctx.Err() != nil || errors.Is(err, ErrAcquireTimeout) && s.pool.Open() > 0 {
			return c, ticket, err
		}
		tried, failures = append(tried, s), append(failures, err)
	}
	if h.Plan().ReplicaFallback || h.primary.isDraining() {
		return h.primary.acquire(ctx, schema, need)
	}
	for _, s := range *h.replicas.Load() {
		if err := s.unfit(); err != nil && !slices.Contains(tried, s) {
			failures = append(failures, fmt.Errorf("replica %s: %w", s.replica.addr, err))
		}
	}
	err := fmt.Errorf("%w (%s), and replica_fallback is false", ErrNoReplica, h.primary.where(schema))
	return nil, 0, errors.Join(append([]error{err}, failures...)...)
}

// acquireOrMoveOn leaves a call time for another server if this one does not answer.
func (s *Server) acquireOrMoveOn(ctx context.Context, schema *Schema, need Need) (*conn, pool.Ticket, error) {
	if s.pool.Open() > 0 {
		return s.acquire(ctx, schema, need)
	}
	brief, cancel := withPatience(ctx)
	defer cancel()
	c, ticket, err := s.acquire(brief, schema, need)
	switch {
	case err == nil, ctx.Err() != nil, brief.Err() == nil:
		return c, ticket, err
	case s.pool.Open() > 0: // it answers, and is only busy
		return s.acquire(ctx, schema, need)
	}
	s.replica.unreachable.Store(true)
	return nil, 0, fmt.Errorf("%w (%s): %w", ErrUnavailable, s.where(schema), errUnreachable)
}

func withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	patience := replicaPatience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	return context.WithTimeout(ctx, patience)
}

// awaitFirstReadings keeps the calls just after Open from finding no replica.
func (h *Host) awaitFirstReadings(ctx context.Context) {
	unmeasured := slices.DeleteFunc(slices.Clone(*h.replicas.Load()), func(s *Server) bool { return !errors.Is(s.unfit(), errNotMeasured) })
	if len(unmeasured) == 0 {
		return
	}
	ctx, cancel := withPatience(ctx)
	defer cancel()
	for _, s := range unmeasured {
		select {
		case <-s.replica.measured:
		case <-ctx.Done():
		}
	}
}
