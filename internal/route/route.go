// Package route leads from a route, such as a key or a tenant's name, to a host and a
// schema, also while an update changes where that is.
package route

import (
	"context"
	"errors"
	"fmt"

	"github.com/caelus/caelus/internal/borrow"
)

// The root package exports and documents these.
var (
	ErrNoRoute       = errors.New("caelus: no route")
	ErrUnknownShard  = errors.New("caelus: unknown shard")
	ErrInvalidKey    = errors.New("caelus: invalid key")
	ErrRouteConflict = errors.New("caelus: the call names another route than its transaction or connection")
	ErrReshard       = errors.New("caelus: the update would move keys")
)

// ErrNoneInContext is ErrNoRoute with its remedy.
var ErrNoneInContext = fmt.Errorf("%w: give the call a context from WithShard, WithIntKey, WithStringKey or WithSchema", ErrNoRoute)

// A Kind says how a Route names its schema. The numbers are those of the API.
type Kind uint8

// The kinds of route. Zero is no route.
const (
	ByShard Kind = iota + 1
	ByIntKey
	ByStringKey
	BySchema
)

// A Route names a schema. Only the field that Kind names is set, and it never changes.
type Route struct {
	Kind      Kind
	Shard     int
	IntKey    int64
	StringKey string
	Schema    borrow.Schema
}

// ToShard returns the route to a shard.
func ToShard(shard int) Route { return Route{Kind: ByShard, Shard: shard} }

// ToSchema returns the route to a schema.
func ToSchema(name string) Route { return Route{Kind: BySchema, Schema: borrow.NewSchema(name)} }

func (r Route) String() string {
	switch r.Kind {
	case ByShard:
		return fmt.Sprint("shard ", r.Shard)
	case ByIntKey:
		return fmt.Sprint("key ", r.IntKey)
	case ByStringKey:
		return fmt.Sprintf("key %q", r.StringKey)
	case BySchema:
		return fmt.Sprintf("schema %q", r.Schema.Name)
	}
	return "no route"
}

type contextKey struct{}

// routeContext is context.WithValue in one allocation rather than two.
type routeContext struct {
	context.Context
	route Route
}

func (c *routeContext) Value(key any) any {
	if key == (contextKey{}) {
		return &c.route
	}
	return c.Context.Value(key)
}

// With returns a context that has that route, in place of any that ctx has.
func With(ctx context.Context, r Route) context.Context { return &routeContext{ctx, r} }

// From returns a context's route, or nil.
func From(ctx context.Context) *Route {
	r, _ := ctx.Value(contextKey{}).(*Route)
	return r
}
