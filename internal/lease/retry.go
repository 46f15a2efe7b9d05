package lease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/session"
)

const (
	// mostMisses bounds the attempts with a wrong id, the last of which await theirs.
	mostMisses = 4
	// mostMoves bounds how often one call follows its schema.
	mostMoves = 3
	// roomWithin bounds the wait for this pool's other borrowers to give up their statements.
	roomWithin = time.Second
)

// tries is what a call has been through. Each count is bounded, and so are its attempts.
type tries struct {
	*session.Caution
	misses, moves, replaced int
	redialed                bool
}

// do makes attempts until one has the call's outcome.
func (l Lease) do(ctx context.Context, intent borrow.Intent, c *session.Call, attempt func(*session.Session) outcome.Outcome) error {
	loan, err := l.loan.Current()
	t := tries{Caution: &c.Caution}
	for err == nil {
		s := loan.Session()
		out := attempt(s)
		if out.Fate == outcome.Done {
			return s.Finish(ctx, c, nil, true)
		}
		if err := l.whyNotAgain(ctx, loan, out, &t); err != nil {
			return s.Finish(ctx, c, err, true)
		}
		if !s.Lost() {
			continue
		}
		t.replaced++
		if loan, err = l.replace(ctx, loan, intent); err != nil {
			return s.Finish(ctx, c, err, false)
		}
	}
	return err
}

// whyNotAgain is the whole retry policy. It returns the caller's error, or nil for another
// attempt: on another connection if this one is lost, and otherwise on the same.
//
// A call is sent again only if it is certain that none of it has run, or if the server
// refused it whole and that was all that its lease had done.
func (l Lease) whyNotAgain(ctx context.Context, loan server.Loan, out outcome.Outcome, t *tries) error {
	s, srv := loan.Session(), loan.Server()
	if out.Fate == outcome.Unknown {
		return out.Err
	}
	if s.StoppedByMistake() {
		s.Leave(pool.Dead, out.Err)
		return nil
	}
	if out.Fate == outcome.Refused {
		return l.whyNotElsewhere(ctx, loan, out, t)
	}
	if s.Lost() {
		// After a restart every idle connection is dead, but no more than that.
		return unless(s.Replaceable() && t.replaced <= srv.Cap()+1, out.Err)
	}
	before := *t.Caution
	switch out.Obstacle {
	case outcome.WrongID:
		t.misses++
		t.AwaitID = t.misses > 1
		return unless(t.misses < mostMisses, out.Err)
	case outcome.Unescapable:
		t.OnServer = true
	case outcome.Unguardable:
		t.Apart = true
	case outcome.NoRoom, outcome.NoRoomOfOurs:
		return t.awaitRoom(ctx, out)
	default:
	}
	return unless(*t.Caution != before, out.Err)
}

// whyNotElsewhere is the policy for a call that was refused.
func (l Lease) whyNotElsewhere(ctx context.Context, loan server.Loan, out outcome.Outcome, t *tries) error {
	s, plan := loan.Session(), loan.Server().Plan()
	if !out.First {
		return l.explain(out)
	}
	if out.Obstacle == outcome.Demoted && plan.RetryReadOnly && !t.redialed {
		t.redialed = true
		s.Leave(pool.Demoted, out.Err)
		return nil
	}
	if t.moves < mostMoves && l.target.Moved(ctx, s.Schema.Load().Name, plan.Name, out.Err) {
		t.moves++
		s.Leave(pool.Reconfigured, out.Err)
		return nil
	}
	// A connection does not notice that its current schema has been dropped.
	if out.Obstacle == outcome.NoTable && l.target.Directory() != nil {
		if check := s.CheckSchema(ctx); check.Obstacle == outcome.NoSchema {
			out = check
		}
	}
	return l.explain(out)
}

// explain leaves a drop-in handle the driver's own error.
func (l Lease) explain(out outcome.Outcome) error {
	if out.Obstacle == outcome.NoSchema && l.target.Directory() != nil {
		return fmt.Errorf("%w: %w", placement.ErrUnknownSchema, out.Err)
	}
	return out.Err
}

func unless(again bool, err error) error {
	if again {
		return nil
	}
	return err
}

// awaitRoom pauses for as long as any of the server's statements may be this pool's. One
// that was closed just now may not have reached the server yet.
func (t *tries) awaitRoom(ctx context.Context, out outcome.Outcome) error {
	if out.Obstacle == outcome.NoRoomOfOurs && t.Paused > 4*time.Millisecond || 2*t.Paused > roomWithin {
		return out.Err
	}
	pause := t.Paused + time.Millisecond
	t.Paused += pause
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// replace moves a lease whose connection is lost to another.
func (l Lease) replace(ctx context.Context, old server.Loan, intent borrow.Intent) (server.Loan, error) {
	role, s := fleet.Primary, old.Session()
	if old.Server().IsReplica() {
		role = fleet.Replica
	}
	handover := s.Handover(&intent)
	_ = old.Return(session.Release) // a lost connection is retired, so s stays as it is

	next, err := l.target.Borrow(handover.Context(ctx), intent, role)
	if err == nil && next.Session().Schema.Load().Name != s.Schema.Load().Name { // the shards were renumbered meanwhile
		_ = next.Return(session.Release)
		next, err = server.Loan{}, s.Explain(outcome.ErrConnLost, "its route now leads to another schema")
	}
	switch {
	case err == nil:
		next.Session().Adopt(handover)
		old.SucceededBy(next, nil)
	case errors.Is(err, outcome.ErrClosed):
		old.SucceededBy(next, err)
	default: // later calls have contexts of their own
		old.SucceededBy(next, s.Explain(outcome.ErrConnLost, "it could not be replaced: "+err.Error()))
	}
	return next, err
}
