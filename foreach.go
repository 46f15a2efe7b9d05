package caelus

import (
	"context"
	"fmt"
	"sync"

	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/server"
)

// A ForEachOption changes how [Pool.ForEachShard] and [Pool.ForEachSchema] run.
type ForEachOption func(*forEachOptions)

type forEachOptions struct {
	perHost    int // zero to wait for turns
	onProgress func(Progress)
}

// PerHost runs up to n calls at once on each host, whatever other background work is
// running. They still give way to waiting callers. An n below 1 keeps the default.
func PerHost(n int) ForEachOption { return func(o *forEachOptions) { o.perHost = n } }

// OnProgress calls report each time a shard has succeeded, failed or been interrupted.
// The calls come one at a time, and the work waits for them.
func OnProgress(report func(Progress)) ForEachOption {
	return func(o *forEachOptions) { o.onProgress = report }
}

// ForEachShard calls f for every shard, with a context that is routed to it.
//
// The calls run concurrently, as background work (see [WithBackground]): with all other
// such work on a host, as many as half its max_conns. Each counts once, however many
// connections it takes with its context. Called from within f, it runs one at a time
// on each host, unless [PerHost] says otherwise.
//
// A failure does not stop the other shards; the end of ctx stops those that have not
// begun. Unless every shard succeeds, the error is a [*ForEachError].
// As on any goroutine, a panic in f ends the program.
func (p *Pool) ForEachShard(ctx context.Context, f func(context.Context, *Shard) error, options ...ForEachOption) error {
	t := p.routes.Table()
	if len(t.Shards) == 0 {
		return fmt.Errorf("%w: the configuration has no shards; for tenants, use ForEachSchema", ErrUnknownShard)
	}
	return p.forEach(ctx, len(t.Shards), route.ToShard, f, options)
}

// ForEachSchema is [Pool.ForEachShard] for a list of schemas, such as tenants.
func (p *Pool) ForEachSchema(ctx context.Context, names []string, f func(context.Context, *Shard) error, options ...ForEachOption) error {
	return p.forEach(ctx, len(names), func(i int) route.Route { return route.ToSchema(names[i]) }, f, options)
}

func (p *Pool) forEach(ctx context.Context, n int, routeOf func(int) route.Route, f func(context.Context, *Shard) error, options []ForEachOption) error {
	var o forEachOptions
	for _, option := range options {
		option(&o)
	}
	if o.perHost < 1 && server.InTurn(ctx) { // its caller's turn may be the only one
		o.perHost = 1
	}
	results := newResults(n, o.onProgress)
	record := func(i int, end ending, err error) {
		r := routeOf(i)
		results.add(i, end, ShardError{Shard: indexOf(&r), Schema: p.routes.Table().SchemaName(&r), Err: err})
	}
	var workers sync.WaitGroup
	backlogs := map[*fleet.Host]*backlog{}
	// Work starts as each place is known, since a resolver may be slow.
	for i, t := 0, p.routes.Table(); i < n; i++ {
		if err := ctx.Err(); err != nil {
			record(i, notStarted, err)
			continue
		}
		r := routeOf(i)
		at, err := t.Locate(ctx, &r)
		if err != nil {
			record(i, endingOf(ctx, false, err), err)
			continue
		}
		b := backlogs[at.Host]
		if b == nil {
			b = &backlog{vacancies: o.workers(at.Host)}
			backlogs[at.Host] = b
		}
		if b.add(i) {
			workers.Go(func() {
				for job, ok := i, true; ok; job, ok = b.next() {
					started, err := p.visit(ctx, routeOf(job), at.Host, o.perHost < 1, f)
					record(job, endingOf(ctx, started, err), err)
				}
			})
		}
	}
	workers.Wait()
	return results.err()
}

// A backlog holds the jobs for one host that its workers have not reached.
type backlog struct {
	mu        sync.Mutex
	jobs      []int
	vacancies int // workers that may still start
}

// add queues a job, unless a new worker can take it, which the caller then starts.
func (b *backlog) add(job int) (needsWorker bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.vacancies > 0 {
		b.vacancies--
		return true
	}
	b.jobs = append(b.jobs, job)
	return false
}

// next gives a worker another job, or dismisses it.
func (b *backlog) next() (job int, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.jobs) == 0 {
		b.vacancies++
		return 0, false
	}
	job, b.jobs = b.jobs[0], b.jobs[1:]
	return job, true
}

func (o forEachOptions) workers(host *fleet.Host) int {
	if o.perHost > 0 {
		return o.perHost
	}
	return pool.MostTurns(host.Plan().MaxConns)
}

func (p *Pool) visit(ctx context.Context, r route.Route, host *fleet.Host, wait bool, f func(context.Context, *Shard) error) (started bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	shard, err := p.newShard(r)
	if err != nil {
		return false, err
	}
	err = host.Primary().RunInTurn(ctx, wait, func(ctx context.Context) error {
		started = true
		return f(route.With(ctx, r), shard)
	})
	return started, err
}
