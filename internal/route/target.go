package route

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/server"
	"github.com/caelus/caelus/internal/session"
)

// A Target is where a handle's leases come from. It is one of three kinds:
//
//   - a fixed place, for a drop-in handle or a ping;
//   - one route, wherever that leads now, for a Shard;
//   - the route that its calls' contexts give, for one virtual connection of the
//     routed handle. Only this kind is not safe for concurrent use.
type Target struct {
	at        atomic.Pointer[Place] // where it was last found; nil if it must be looked up each time
	directory *Directory            // nil for a fixed place
	route     *Route                // nil until a call has given one
	routed    bool
	schema    string // a routed lease's, which a reshard may since have taken from the route
}

// At returns the target that is a schema on a host.
func At(host *fleet.Host, schema borrow.Schema) *Target {
	t := new(Target)
	t.at.Store(&Place{Host: host, Schema: &schema, primary: host.Primary()})
	return t
}

// Routed returns a target that takes its route from Follow.
func (d *Directory) Routed() *Target { return &Target{directory: d, routed: true} }

// Target returns the target of one route. If only the resolver could place it, that
// is asked at each use.
func (d *Directory) Target(r Route) (*Target, error) {
	if d.Closed() {
		return nil, fmt.Errorf("%w (%v)", outcome.ErrClosed, r)
	}
	t := &Target{directory: d, route: &r}
	if table := d.Table(); !table.needsResolver(t.route) {
		if _, err := t.locate(context.Background(), table); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// Route returns the route of a target that has one.
func (t *Target) Route() *Route { return t.route }

// Directory returns the target's directory, or nil for a fixed place.
func (t *Target) Directory() *Directory { return t.directory }

// IsRouted reports whether the target takes its route from Follow.
func (t *Target) IsRouted() bool { return t.routed }

// locate remembers the place, unless it is a resolver's answer, which may change at any time.
func (t *Target) locate(ctx context.Context, table *Table) (Place, error) {
	if at := t.at.Load(); at != nil && at.table == table {
		return *at, nil
	}
	at, err := table.Locate(ctx, t.route)
	if err == nil && !t.routed && !table.needsResolver(t.route) {
		remembered := at
		t.at.Store(&remembered)
	}
	return at, err
}

// Place returns where a target with a route leads now.
func (t *Target) Place(ctx context.Context) (Place, error) { return t.locate(ctx, t.directory.Table()) }

// TryBorrow is Borrow's usual outcome for a borrower with no intent, without the
// layers of calls that cost as much as the claim itself. Otherwise it returns the zero Loan.
func (t *Target) TryBorrow(ctx context.Context) server.Loan {
	at := t.at.Load()
	if at == nil || ctx.Err() != nil || at.Host.HasRoles() && fleet.RoleFrom(ctx) == fleet.Replica {
		return server.Loan{}
	}
	loan := at.primary.TryAcquire(ctx, at.Schema)
	if d := t.directory; d.pauses.Load() != nil && d.pauseAt(*at) != nil || d.Table() != at.table {
		_ = loan.Return(session.Release) // it is unused
		return server.Loan{}
	}
	return loan
}

// Borrow takes a connection at the target's present place, on a server of that role
// or else of the context's.
//
// An update publishes its table and then looks at the leases; a borrower takes its
// lease and then looks at the table. So either the update waits for this lease, or
// the borrower sees the update and follows its schema.
func (t *Target) Borrow(ctx context.Context, intent borrow.Intent, role fleet.Role) (server.Loan, error) {
	if t.directory == nil {
		at := t.at.Load()
		return at.Host.Acquire(ctx, at.Schema, intent, role)
	}
	for d, turns := t.directory, t.directory.turnsOf(t.route.Schema); ; {
		turn := turns.Load()
		at, err := t.locate(ctx, d.Table())
		if err != nil {
			return server.Loan{}, err
		}
		if p := d.pauseAt(at); p != nil {
			if err := p.await(ctx, d, at); err != nil {
				return server.Loan{}, err
			}
			continue
		}
		loan, err := at.Host.Acquire(ctx, at.Schema, intent, at.roleAfterMove(ctx, role))
		// A whole move may fit in the wait. By its end it has changed the table, or else the resolver's answer.
		paused, now := d.pauseAt(at) != nil, d.Table()
		if !paused && (now == at.table && turns.Load() == turn || t.staysAt(ctx, now, at)) {
			if t.routed && err == nil {
				t.schema = at.Schema.Name
			}
			return loan, err
		}
		_ = loan.Return(session.Release) // it is unused
	}
}

// staysAt never asks a resolver, which may need a connection itself.
func (t *Target) staysAt(ctx context.Context, table *Table, at Place) bool {
	if table.needsResolver(t.route) {
		return false
	}
	now, err := table.Locate(ctx, t.route)
	return err == nil && now.same(at)
}

// Follow gives a routed target the context's route, if it has none yet. It fails if
// there is no route at all, or if the context names another.
func (t *Target) Follow(ctx context.Context) error {
	if !t.routed {
		return nil
	}
	switch named := From(ctx); {
	case named == nil && t.route == nil:
		return ErrNoneInContext
	case t.route == nil:
		t.route = named
	case named != nil && *named != *t.route:
		return t.agrees(ctx, named)
	}
	return nil
}

// agrees accepts another name for the same place, such as a key of the same shard.
func (t *Target) agrees(ctx context.Context, named *Route) error {
	table := t.directory.Table()
	there, err := table.Locate(ctx, named)
	if err != nil {
		return err
	}
	if here, err := table.Locate(ctx, t.route); err != nil || !here.same(there) || t.schema != "" && t.schema != there.Schema.Name {
		return fmt.Errorf("%w: it began with %v, and this call has %v", ErrRouteConflict, *t.route, *named)
	}
	return nil
}

// Forget drops the route that Follow took.
func (t *Target) Forget() {
	if t.routed {
		t.route, t.schema = nil, ""
	}
}
