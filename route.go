package caelus

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/caelus/caelus/internal/server"
)

// A RouteKind says how a [Route] names its schema.
type RouteKind uint8

// The kinds of route. Zero is no route.
const (
	ByShard RouteKind = iota + 1
	ByIntKey
	ByStringKey
	BySchema
)

// A Route is where a context sends its calls. Of Shard, IntKey, StringKey and
// Schema, only the one that Kind names is set.
type Route struct {
	Kind      RouteKind
	Shard     int
	IntKey    int64
	StringKey string
	Schema    string
	Replica   bool
}

// String describes the route, as in `shard 7` or `schema "acme" (replica)`.
func (r Route) String() string {
	text := "no route"
	switch r.Kind {
	case ByShard:
		text = fmt.Sprint("shard ", r.Shard)
	case ByIntKey:
		text = fmt.Sprint("key ", r.IntKey)
	case ByStringKey:
		text = fmt.Sprintf("key %q", r.StringKey)
	case BySchema:
		text = fmt.Sprintf("schema %q", r.Schema)
	}
	if r.Replica {
		text += " (replica)"
	}
	return text
}

// LogValue gives log/slog the route's description.
func (r Route) LogValue() slog.Value { return slog.StringValue(r.String()) }

// A route is a Route with its schema ready for borrowing. It never changes.
type route struct {
	Route
	schema server.Schema
}

func schemaRoute(name string) route {
	return route{Route{Kind: BySchema, Schema: name}, server.NewSchema(name)}
}

type routeKey struct{}

// routeContext is context.WithValue in one allocation rather than two.
type routeContext struct {
	context.Context
	route route
}

func (c *routeContext) Value(key any) any {
	if key == (routeKey{}) {
		return &c.route
	}
	return c.Context.Value(key)
}

func routeIn(ctx context.Context) *route {
	r, _ := ctx.Value(routeKey{}).(*route)
	return r
}

// WithShard routes calls to a shard, numbered from 0 in the order of Config.Shards.
// Like the other routes, it replaces any that ctx has.
func WithShard(ctx context.Context, shard int) context.Context {
	return &routeContext{ctx, route{Route: Route{Kind: ByShard, Shard: shard}}}
}

// WithIntKey routes calls to shard key mod shards, or as Config.IntKeyShard says.
// A negative key fails the call.
func WithIntKey(ctx context.Context, key int64) context.Context {
	return &routeContext{ctx, route{Route: Route{Kind: ByIntKey, IntKey: key}}}
}

// WithStringKey routes calls to shard CRC32(key) mod shards, the number that SQL
// gives for the same bytes, or as Config.StringKeyShard says.
func WithStringKey(ctx context.Context, key string) context.Context {
	return &routeContext{ctx, route{Route: Route{Kind: ByStringKey, StringKey: key}}}
}

// WithSchema routes calls to a schema. A name that the configuration does not
// place fails the call, so it may come from a request.
func WithSchema(ctx context.Context, name string) context.Context {
	return &routeContext{ctx, schemaRoute(name)}
}

// WithReplica sends calls to the least busy healthy replica of their host. With
// none, they go to the primary unless replica_fallback is false.
func WithReplica(ctx context.Context) context.Context { return server.WithRole(ctx, server.Replica) }

// WithPrimary undoes [WithReplica].
func WithPrimary(ctx context.Context) context.Context { return server.WithRole(ctx, server.Primary) }

// WithQueryTimeout overrides query_timeout for each statement that is run with
// the returned context. Zero means none.
func WithQueryTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return server.WithQueryTimeout(ctx, timeout)
}

// RouteFrom returns a context's route, and whether it has one.
func RouteFrom(ctx context.Context) (Route, bool) {
	var found Route
	if r := routeIn(ctx); r != nil {
		found = r.Route
	}
	found.Replica = server.RoleFrom(ctx) == server.Replica
	return found, found.Kind != 0
}
