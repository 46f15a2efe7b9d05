package fleet

import (
	"context"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/writes"
)

const (
	// trailsFor is how long a replica that missed a caller's commits comes last for such callers.
	trailsFor = time.Second
	// trailingWait is all that they then wait for it.
	trailingWait = 5 * time.Millisecond
)

// acquireCaughtUp borrows from a replica that has the log's commits, and otherwise
// from the primary. It waits for one replica only.
func (h *Host) acquireCaughtUp(ctx context.Context, schema *borrow.Schema, intent borrow.Intent, log *writes.Log) (server.Loan, error) {
	mark := log.Mark(h.Plan().Name)
	if !mark.Owed() && !writes.Recent(mark.Unplaced, h.Plan().MaxReplicaLag) {
		m, loan, err := h.acquireReplica(ctx, schema, intent, len(mark.Position) > 0)
		if m == nil || err != nil || m.catchUp(ctx, loan, intent, mark) {
			return loan, err
		}
		_ = loan.Return(session.Release) // nothing was set up
	}
	loan, err := h.primary.Acquire(ctx, schema, intent)
	if err == nil {
		loan.Session().SettleWrites(log)
	}
	return loan, err
}

func (m *Member) catchUp(ctx context.Context, loan server.Loan, intent borrow.Intent, mark writes.Mark) bool {
	wait := writes.CatchUpWithin
	if m.replica.trails() {
		wait = trailingWait
	}
	if loan.Session().CatchUp(ctx, mark, withinHalf(ctx, wait), intent.HasCall()) {
		if m.replica.missedAt.Load() != nil {
			m.replica.missedAt.Store(nil)
		}
		return true
	}
	if now := time.Now(); ctx.Err() == nil {
		m.replica.missedAt.Store(&now)
	}
	return false
}

func (r *replica) trails() bool {
	at := r.missedAt.Load()
	return at != nil && time.Since(*at) < trailsFor
}
