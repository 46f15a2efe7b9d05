package fleet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/server"
)

// ErrNoReplica is exported and documented by the root package.
var ErrNoReplica = errors.New("caelus: no healthy replica")

// replicaPatience is how long a call waits to connect before it moves on.
const replicaPatience = time.Second

// replica is the health of a replica server.
type replica struct {
	addr      string
	askedAt   atomic.Pointer[time.Time] // when the first dial began since one last ended
	failed    atomic.Bool               // the last dial did
	full      atomic.Bool               // ... for too many connections
	reached   atomic.Uint64             // dials that succeeded
	lag       atomic.Pointer[lagReading]
	unfitAt   atomic.Pointer[time.Time] // nil while it is fit
	measuring atomic.Bool
	measured  chan struct{} // closed after the first reading
	first     sync.Once
	gauge     dialect.Gauge             // for whoever is measuring
	missedAt  atomic.Pointer[time.Time] // when it last lacked a caller's commits, unless it has had some since

	backend                        backend
	askElsewhere, warnedOfBackends atomic.Bool
}

func (r *replica) dialing() {
	now := time.Now()
	r.askedAt.CompareAndSwap(nil, &now)
}

func (r *replica) dialed(err error) {
	if err == nil {
		r.reached.Add(1)
	}
	r.full.Store(dialect.Means(err, dialect.Full))
	r.failed.Store(err != nil)
	r.askedAt.Store(nil)
}

// silence is how long dials have gone unanswered.
func (r *replica) silence() time.Duration {
	if askedAt := r.askedAt.Load(); askedAt != nil {
		return time.Since(*askedAt)
	}
	return 0
}

// unreachable goes by the dials alone, so that one call's short deadline condemns
// the replica for no other.
func (r *replica) unreachable() bool { return r.failed.Load() || r.silence() >= replicaPatience }

var (
	errNotMeasured = errors.New("its lag has not been measured yet")
	errUnreachable = errors.New("it cannot be reached")
	errPromoted    = errors.New("it is the primary now")
)

// unfit says why a replica should get no reads, or returns nil.
func (m *Member) unfit() error {
	limit, lag := m.Plan().MaxReplicaLag, m.replica.lag.Load()
	switch {
	case m.Plan().FollowPrimary && m.replica.addr == m.host.primaryAddr():
		return errPromoted
	case limit > 0 && lag == nil:
		return errNotMeasured
	case limit > 0 && m.replica.backend.problem() != nil:
		return m.replica.backend.problem()
	case limit > 0 && lag.err != nil:
		return lag.err
	case limit > 0 && lag.behind > limit:
		return fmt.Errorf("it is %v behind, past max_replica_lag of %v", lag.behind, limit)
	case m.replica.unreachable() && !m.saturated() && m.Load() >= m.Open(): // a call would need a dial
		return errUnreachable
	}
	return nil
}

// leastBusy picks among the fit replicas that are not in tried. Starting at a
// random one spreads the ties. With fresh, those that trail come last.
func (h *Host) leastBusy(tried []*Member, fresh bool) (best *Member) {
	replicas, least := *h.replicas.Load(), 0
	for i, first := 0, rand.Int(); i < len(replicas); i++ {
		m := replicas[(first%len(replicas)+i)%len(replicas)]
		if slices.Contains(tried, m) {
			continue
		}
		switch err := m.unfit(); {
		case errors.Is(err, errUnreachable):
			m.Probe() // in the background, so that no call waits to find it back
		case err == nil:
			load := m.Load()
			if fresh && m.replica.trails() {
				load += math.MaxInt32 / 2
			}
			if best == nil || load < least {
				best, least = m, load
			}
		}
	}
	return best
}

// acquireReplica also returns the lender, or nil if that is not a replica.
func (h *Host) acquireReplica(ctx context.Context, schema *borrow.Schema, intent borrow.Intent, fresh bool) (*Member, server.Loan, error) {
	var tried []*Member
	var failures []error
	for {
		m := h.leastBusy(tried, fresh)
		if m == nil && h.Plan().MaxReplicaLag > 0 {
			h.awaitFirstReadings(ctx)
			m = h.leastBusy(tried, fresh)
		}
		if m == nil {
			break
		}
		loan, err := m.Acquire(ctx, schema, intent)
		if err == nil || ctx.Err() != nil || errors.Is(err, server.ErrAcquireTimeout) && m.Open() > 0 {
			return m, loan, err
		}
		tried, failures = append(tried, m), append(failures, err)
	}
	if h.Plan().ReplicaFallback || h.primary.Draining() {
		loan, err := h.primary.Acquire(ctx, schema, intent)
		return nil, loan, err
	}
	for _, m := range *h.replicas.Load() {
		if err := m.unfit(); err != nil && !slices.Contains(tried, m) {
			failures = append(failures, fmt.Errorf("replica %s: %w", m.replica.addr, err))
		}
	}
	err := fmt.Errorf("%w (%s), and replica_fallback is false", ErrNoReplica, h.primary.Where(schema))
	err = errors.Join(append([]error{err}, failures...)...)
	h.primary.TraceWait(ctx, schema, h.primary.TraceStart(), err) // each replica that it waited for has had its own span
	return nil, server.Loan{}, err
}

// waitOrMoveOn leaves a call time for another server if this one answers no dial.
// Its open connections prove nothing: their borrowers may be waiting in silence too.
func (m *Member) waitOrMoveOn(ctx context.Context, wait func(context.Context) error) error {
	if m.Plan().MaxReplicaLag > 0 {
		wait = m.whileFit(wait)
	}
	if m.saturated() {
		return wait(ctx)
	}
	r := m.replica
	if r.unreachable() { // found since it was picked
		return &pool.DialError{Err: errUnreachable}
	}
	reached := r.reached.Load()
	silent := func() bool { return r.reached.Load() == reached && !m.saturated() }
	patience := replicaPatience - r.silence()
	if m.Open() == 0 || m.Plan().ReplicaFallback || len(m.Plan().Replicas) > 1 { // or else its own are the best hope
		patience = withinHalf(ctx, patience)
	}

	waiting, leave := context.WithCancel(ctx)
	defer leave()
	var look func()
	look = func() {
		if waiting.Err() != nil || !silent() {
			return
		}
		if m.Demand() > 0 {
			leave()
		} else { // a limit holds the call back, so no dial was asked for
			time.AfterFunc(replicaPatience, look)
		}
	}
	defer time.AfterFunc(patience, look).Stop()
	err := wait(waiting)
	if ctx.Err() == nil && (errors.Is(err, context.Canceled) || errors.Is(err, pool.ErrTimeout) && silent() && r.silence() > 0) {
		err = &pool.DialError{Err: errUnreachable}
	}
	return err
}

// whileFit ends a wait once the replica's lag takes it out of use.
func (m *Member) whileFit(wait func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		waiting, leave := context.WithCancelCause(ctx)
		defer leave(nil)
		var look func()
		look = func() {
			if err := m.unfit(); err != nil && !errors.Is(err, errUnreachable) {
				leave(err)
			} else if waiting.Err() == nil {
				time.AfterFunc(lagInterval/2, look)
			}
		}
		defer time.AfterFunc(lagInterval/2, look).Stop()
		err := wait(waiting)
		if ctx.Err() == nil && errors.Is(err, context.Canceled) {
			return &pool.DialError{Err: context.Cause(waiting)}
		}
		return err
	}
}

// saturated reports whether a replica has all the connections that it can get.
func (m *Member) saturated() bool {
	open := m.Open()
	return open >= m.Cap() || open > 0 && m.replica.full.Load()
}

// withinHalf shortens a wait to half of the time that a call has left.
func withinHalf(ctx context.Context, wait time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(wait, time.Until(deadline)/2)
	}
	return wait
}

// awaitFirstReadings keeps the calls just after Open from finding no replica.
func (h *Host) awaitFirstReadings(ctx context.Context) {
	unmeasured := slices.DeleteFunc(slices.Clone(*h.replicas.Load()), func(m *Member) bool { return !errors.Is(m.unfit(), errNotMeasured) })
	if len(unmeasured) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, withinHalf(ctx, replicaPatience))
	defer cancel()
	for _, m := range unmeasured {
		select {
		case <-m.replica.measured:
		case <-ctx.Done():
		}
	}
}
