package route

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/move"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/placement"
)

// A LookUp brings a directory up to date on a schema whose fence a call has met. It
// reports whether a move of that schema has only just ended.
type LookUp func(ctx context.Context, schema string) (justEnded bool)

// Share says that the directory's placement is kept elsewhere, for many processes.
func (d *Directory) Share(lookUp LookUp) { d.lookUp.Store(&lookUp) }

// Moved reports whether a statement that a host refused with err met the fence of a
// move, and should be sent again to where the route leads now. It may wait, within ctx.
// The caller bounds how often one call is sent again.
func (t *Target) Moved(ctx context.Context, schema, host string, err error) bool {
	var refusal *mysql.MySQLError
	if t.directory == nil || t.route == nil || !errors.As(err, &refusal) {
		return false
	}
	fenced := move.IsFence(refusal.Number)
	if !fenced && !move.IsAbsence(refusal.Number) {
		return false
	}
	if t.hasLeft(ctx, schema, host) || t.directory.Table().leaveReplicas(ctx, schema) {
		return true
	}
	// Any name from a request can be absent, so that alone must not cause a look-up.
	lookUp := t.directory.lookUp.Load()
	if !fenced || lookUp == nil {
		return false
	}
	return (*lookUp)(ctx, schema) || t.hasLeft(ctx, schema, host)
}

// hasLeft reports whether the table has a schema on another host, or holds it. It asks no resolver.
func (t *Target) hasLeft(ctx context.Context, schema, host string) bool {
	table := t.directory.Table()
	if table.needsResolver(t.route) {
		return false
	}
	at, err := table.Locate(ctx, t.route)
	if err != nil || at.Schema.Name != schema {
		return false
	}
	return at.Host.Plan().Name != host || t.directory.lookUp.Load() != nil && t.directory.pauseAt(at) != nil
}

// Hold makes a schema's new borrowers wait, as a pause does, but leaves its leases alone.
func (d *Directory) Hold(schema string) (release func()) {
	key := pauseKey{schema: schema}
	d.countHolder(key, 1)
	return sync.OnceFunc(func() { d.countHolder(key, -1) })
}

// AwaitLeases returns when the leases that a schema has now have ended, or ctx has.
func (d *Directory) AwaitLeases(ctx context.Context, schema string) {
	_ = d.Fleet.Await(ctx, func(_ *fleet.Host, name string) bool { return name == schema })
}

// Home returns a target's schema and its host, for a move that this pool makes alone.
func (t *Target) Home(ctx context.Context) (schema string, host *config.HostPlan, err error) {
	if t.directory.Closed() {
		return "", nil, outcome.ErrClosed
	}
	if t.directory.lookUp.Load() != nil {
		return "", nil, errors.New("caelus: this pool shares its placement through etcd, so use package caelusetcd for its moves")
	}
	at, err := t.Place(ctx)
	if err != nil {
		return "", nil, err
	}
	if _, err := at.table.Plan.Locate(at.Schema.Name); errors.Is(err, placement.ErrAmbiguousSchema) {
		return "", nil, fmt.Errorf("a schema whose name several hosts have cannot move: %w", err)
	}
	return at.Schema.Name, at.Host.Plan(), nil
}

// Rehome routes a schema to a host, until a configuration changes that schema's place itself.
func (d *Directory) Rehome(schema, host string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed.Load() {
		return outcome.ErrClosed
	}
	moves := map[string]string{}
	maps.Copy(moves, d.moves)
	moves[schema] = host
	plan, err := d.configured.WithMoves(moves)
	if err != nil {
		return err
	}
	d.moves = moves
	d.apply(plan, d.Table())
	return nil
}

// movesUnder returns the moves that outlast a change of configuration: those that it has not heard of.
func (d *Directory) movesUnder(next *config.Plan) map[string]string {
	moves := maps.Clone(d.moves)
	maps.DeleteFunc(moves, func(schema, _ string) bool { return hostName(next, schema) != hostName(d.configured, schema) })
	return moves
}

func hostName(plan *config.Plan, schema string) string {
	host, err := plan.Locate(schema)
	if err != nil {
		return ""
	}
	return plan.Hosts[host].Name
}
