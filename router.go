package caelus

import (
	"context"
	"fmt"

	"github.com/caelus/caelus/internal/server"
)

var errNoRoute = fmt.Errorf("%w: give the call a context from WithShard, WithIntKey, WithStringKey or WithSchema", ErrNoRoute)

// A router holds the route of one virtual connection of the routed handle.
type router struct {
	pool   *Pool
	route  *route // nil until a call has given one
	schema string // the lease's, which a reshard may since have taken from the route
}

func (r *router) Follow(ctx context.Context) error {
	switch named := routeIn(ctx); {
	case named == nil && r.route == nil:
		return errNoRoute
	case r.route == nil:
		r.route = named
	case named != nil && named.Route != r.route.Route:
		return r.agrees(ctx, named)
	}
	return nil
}

// agrees accepts another name for the same place, such as a key of the same shard.
func (r *router) agrees(ctx context.Context, named *route) error {
	t := r.pool.table.Load()
	there, err := t.locate(ctx, named)
	if err != nil {
		return err
	}
	if here, err := t.locate(ctx, r.route); err != nil || !here.same(there) || r.schema != "" && r.schema != there.schema.Name {
		return fmt.Errorf("%w: it began with %v, and this call has %v", ErrRouteConflict, r.route.Route, named.Route)
	}
	return nil
}

func (r *router) Forget() { r.route, r.schema = nil, "" }

func (r *router) Borrow(ctx context.Context, need server.Need) (server.Lease, error) {
	at, err := r.pool.table.Load().locate(ctx, r.route)
	if err != nil {
		return server.Lease{}, err
	}
	lease, err := r.pool.borrow(ctx, r, r.route, at, need)
	if err == nil {
		r.schema = lease.Schema().Name
	}
	return lease, err
}

func (r *router) PingAny(ctx context.Context) (bool, error) {
	if r.route != nil || routeIn(ctx) != nil {
		return false, nil
	}
	return true, r.pool.pingAny(ctx)
}
