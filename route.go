package caelus

import (
	"context"
	"log/slog"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/route"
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
	text := route.Route{
		Kind: route.Kind(r.Kind), Shard: r.Shard, IntKey: r.IntKey, StringKey: r.StringKey, Schema: borrow.NewSchema(r.Schema),
	}.String()
	if r.Replica {
		text += " (replica)"
	}
	return text
}

// LogValue gives log/slog the route's description.
func (r Route) LogValue() slog.Value { return slog.StringValue(r.String()) }

// WithShard routes calls to a shard, numbered from 0 in the order of Config.Shards.
// Like the other routes, it replaces any that ctx has.
func WithShard(ctx context.Context, shard int) context.Context {
	return route.With(ctx, route.ToShard(shard))
}

// WithIntKey routes calls to shard key mod shards, or as Config.IntKeyShard says.
// A negative key fails the call.
func WithIntKey(ctx context.Context, key int64) context.Context {
	return route.With(ctx, route.Route{Kind: route.ByIntKey, IntKey: key})
}

// WithStringKey routes calls to shard CRC32(key) mod shards, the number that SQL
// gives for the same bytes, or as Config.StringKeyShard says.
func WithStringKey(ctx context.Context, key string) context.Context {
	return route.With(ctx, route.Route{Kind: route.ByStringKey, StringKey: key})
}

// WithSchema routes calls to a schema. A name that the configuration does not
// place fails the call, so it may come from a request.
func WithSchema(ctx context.Context, name string) context.Context {
	return route.With(ctx, route.ToSchema(name))
}

// WithReplica sends calls to the least busy healthy replica of their host. With
// none, they go to the primary unless replica_fallback is false.
func WithReplica(ctx context.Context) context.Context { return fleet.WithRole(ctx, fleet.Replica) }

// WithPrimary undoes [WithReplica].
func WithPrimary(ctx context.Context) context.Context { return fleet.WithRole(ctx, fleet.Primary) }

// WithQueryTimeout overrides query_timeout for each statement that is run with
// the returned context. Zero means none.
func WithQueryTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return interrupt.WithTimeout(ctx, timeout)
}

// RouteFrom returns a context's route, and whether it has one.
func RouteFrom(ctx context.Context) (Route, bool) {
	var found Route
	if r := route.From(ctx); r != nil {
		found = Route{Kind: RouteKind(r.Kind), Shard: r.Shard, IntKey: r.IntKey, StringKey: r.StringKey, Schema: r.Schema.Name}
	}
	found.Replica = fleet.RoleFrom(ctx) == fleet.Replica
	return found, found.Kind != 0
}
