package bench

import (
	"context"
	"fmt"
	"testing"
	"time"
)

const workers = 16

// The delays that a link adds to each round trip.
const (
	loopback = time.Duration(0)
	near     = time.Millisecond
	far      = 5 * time.Millisecond
)

// A workload makes one call on one of the clients.
type workload func(ctx context.Context, w *worker, clients []client) error

func (w *worker) pick(clients []client) *client { return &clients[w.random.IntN(len(clients))] }

// mix is point reads and a share of one-statement transactions. The hot share
// goes to the first schema, and the rest to any.
func mix(transactions, hot float64) workload {
	return func(ctx context.Context, w *worker, clients []client) error {
		c := &clients[0]
		if w.random.Float64() >= hot {
			c = w.pick(clients)
		}
		if w.random.Float64() < transactions {
			return c.transact(ctx, w.id)
		}
		return c.readRow(ctx, w.id)
	}
}

// anyOf runs any of n different point reads in any schema.
func anyOf(n int, format string, args ...any) workload {
	queries := make([]string, n)
	for i := range queries {
		queries[i] = fmt.Sprintf(format, i)
	}
	return func(ctx context.Context, w *worker, clients []client) error {
		return w.pick(clients).query(ctx, queries[w.random.IntN(n)], args...)
	}
}

// A scenario is a workload on a real server, through *sql.DB.
type scenario struct {
	contest
	size
	work     workload
	deadline bool
}

// standard gives every contender 16 connections for 4 schemas.
func standard(work workload, deadline bool, delays ...time.Duration) scenario {
	return scenario{contest{workers: workers, warmUp: 24, delays: delays}, size{schemas: 4, conns: 16, perSchema: 4}, work, deadline}
}

func (s scenario) run(b *testing.B, name string, forms ...form) {
	contenders := make([]contender, len(forms))
	for i, f := range forms {
		contenders[i] = s.in(f)
	}
	s.contest.run(b, name, contenders...)
}

func (s scenario) in(f form) contender {
	return contender{f.name, func(t testing.TB, l *link) operation {
		clients := f.open(t, l, s.size)
		return func(w *worker) error {
			ctx, cancel := callContext(s.deadline)
			defer cancel()
			return s.work(ctx, w, clients)
		}
	}}
}

// BenchmarkDelay runs single calls on a few schemas, where the network is the limit.
func BenchmarkDelay(b *testing.B) {
	for _, c := range []struct {
		name string
		work workload
	}{{"reads", mix(0, 0)}, {"tx", mix(1, 0)}, {"hot", mix(0, 0.8)}} {
		s := standard(c.work, true, far)
		// The warm-up has no delay, and Caelus takes a network that slows for congestion until its next housekeeping.
		s.settle = 250 * time.Millisecond
		s.run(b, "work="+c.name, dropIn, stock, interpolate, kept, oneStock)
	}
}

// BenchmarkLoopback runs them with no delay, where the processor is the limit.
func BenchmarkLoopback(b *testing.B) {
	standard(mix(0, 0), true, loopback).run(b, "work=reads", dropIn, stock, interpolate, kept, oneStock)
	standard(mix(1, 0), true, loopback).run(b, "work=tx", dropIn, stock, interpolate, kept, oneStock)
	standard(anyOf(16, "SELECT who FROM t WHERE id=%d"), true, loopback).run(b, "work=no-arguments", dropIn, stock, oneStock)
}

// BenchmarkKept sets point reads on loopback against the stock driver at its fastest.
func BenchmarkKept(b *testing.B) {
	for _, schemas := range []int{1, 4} {
		for _, deadline := range []bool{false, true} {
			s := standard(mix(0, 0), deadline, loopback)
			s.schemas, s.perSchema = schemas, s.conns/schemas
			s.run(b, fmt.Sprintf("schemas=%d/deadline=%s", schemas, yesNo(deadline)), dropIn, dropInKept, kept)
		}
	}
}

// BenchmarkTrips counts round trips on a saturated pool.
func BenchmarkTrips(b *testing.B) {
	for _, percent := range []float64{0, 10, 50, 100} {
		s := standard(mix(percent/100, 0), false, loopback)
		s.conns, s.perSchema, s.warmUp = 8, 2, 100
		s.run(b, fmt.Sprintf("transactions=%v%%", percent), dropIn, stock)
	}
}

// BenchmarkTenants spreads 20 statements evenly over 1,000 schemas, so that a shared
// connection is seldom in the right schema or has the statement. The stock driver
// cannot keep these 20,000 statements either: the server allows 16,382.
func BenchmarkTenants(b *testing.B) {
	s := standard(anyOf(20, "SELECT who AS c%d FROM t WHERE id=?", 1), false, loopback, near, far)
	s.schemas, s.perSchema, s.warmUp = 1000, 1, 400
	for _, mode := range prepareModes {
		s.run(b, "prepare="+mode.name,
			form{name: "caelus", layout: shared, params: mode.params},
			form{name: "caelus-seen", layout: shared, params: mode.params + "&pool_reset_sessions=seen"},
			form{name: "per-tenant", layout: perSchema, params: mode.params},
			form{name: "per-host", layout: perHost, params: mode.params})
	}
}
