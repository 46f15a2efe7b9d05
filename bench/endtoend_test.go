package bench

import (
	"context"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/caelus/caelus/internal/testdb/dbtest"
)

const workers = rows

var countTrips = flag.Bool("trips", true, "count a loopback case's round trips, in a pass of its own through a relay")

// A workload makes one call on one of the clients.
type workload func(ctx context.Context, w *worker, clients []client) error

// mix is point reads and a share of one-statement transactions. The hot share
// goes to the first schema, and the rest to any.
func mix(transactions, hot float64) workload {
	return func(ctx context.Context, w *worker, clients []client) error {
		c := &clients[0]
		if w.random.Float64() >= hot {
			c = &clients[w.random.IntN(len(clients))]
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
		c := &clients[w.random.IntN(len(clients))]
		return c.check(c.db.QueryRowContext(ctx, queries[w.random.IntN(n)], args...))
	}
}

// A scenario is a workload on a real server, through *sql.DB.
type scenario struct {
	work           workload
	schemas, conns int
	deadline       bool
	relayed        bool
	delay          time.Duration // that the relay adds to each trip
	warmUp         int           // calls by each worker that fill the caches
}

func standard(work workload, deadline bool) scenario {
	return scenario{work: work, schemas: 4, conns: 16, deadline: deadline, warmUp: 24}
}

// BenchmarkLoopback runs the three workloads with nothing between client and server.
func BenchmarkLoopback(b *testing.B) { runWorkloads(b, "", 0) }

// BenchmarkDelay runs them through a relay that delays every round trip.
func BenchmarkDelay(b *testing.B) {
	for _, delay := range []time.Duration{time.Millisecond, 5 * time.Millisecond} {
		runWorkloads(b, fmt.Sprintf("delay=%v/", delay), delay)
	}
}

func runWorkloads(b *testing.B, prefix string, delay time.Duration) {
	for _, c := range []struct {
		name string
		work workload
	}{{"reads", mix(0, 0)}, {"tx", mix(1, 0)}, {"hot", mix(0, 0.8)}} {
		for _, deadline := range []bool{false, true} {
			s := standard(c.work, deadline)
			s.relayed, s.delay = delay > 0, delay
			s.run(b, fmt.Sprintf("%swork=%s/deadline=%s", prefix, c.name, yesNo(deadline)), dropIn, stock, interpolate, kept)
		}
	}
}

// BenchmarkKept sets point reads on loopback against the stock driver at its fastest.
func BenchmarkKept(b *testing.B) {
	for _, schemas := range []int{1, 4} {
		for _, deadline := range []bool{false, true} {
			s := standard(mix(0, 0), deadline)
			s.schemas = schemas
			s.run(b, fmt.Sprintf("schemas=%d/deadline=%s", schemas, yesNo(deadline)), dropIn, kept)
		}
	}
}

// BenchmarkTrips counts round trips on a saturated pool.
func BenchmarkTrips(b *testing.B) {
	for _, percent := range []float64{0, 10, 50, 100} {
		s := standard(mix(percent/100, 0), false)
		s.conns, s.relayed, s.warmUp = 8, true, 100
		s.run(b, fmt.Sprintf("transactions=%v%%", percent), dropIn, stock)
	}
}

// BenchmarkWorst runs the cases in which sharing connections costs extra trips.
func BenchmarkWorst(b *testing.B) {
	// The stock driver cannot keep these 20,000 statements: the server allows 16,382.
	overflow := standard(anyOf(20, "SELECT who AS c%d FROM t WHERE id=?", 1), false)
	overflow.schemas, overflow.warmUp = 1000, 300
	overflow.run(b, "work=overflow", dropIn, dropInClient, interpolate)

	standard(anyOf(rows, "SELECT who FROM t WHERE id=%d"), false).run(b, "work=no-arguments", dropIn, interpolate)
}

func (s scenario) run(b *testing.B, name string, forms ...form) {
	for _, f := range forms {
		b.Run(fmt.Sprintf("%s/%s/pool=%s", serverName(), name, f.name), func(b *testing.B) {
			seed(b, s.schemas)
			if s.relayed {
				s.measureRelayed(b, f)
			} else {
				s.measureDirect(b, f)
			}
		})
	}
}

func (s scenario) measureRelayed(b *testing.B, f form) {
	relay := dbtest.NewRelay(b, login(b).Addr)
	l, _ := s.warm(b, f, relay.Addr)
	relay.ResetCounts()
	relay.SetDelay(s.delay)
	ops := l.measure(b)
	b.ReportMetric(float64(relay.Trips())/float64(ops), "trips/op")
}

func (s scenario) measureDirect(b *testing.B, f form) {
	l, conns := s.warm(b, f, login(b).Addr)
	l.measure(b)
	b.ReportMetric(float64(conns), "conns")
	if *countTrips {
		const calls = 50
		relay := dbtest.NewRelay(b, login(b).Addr)
		l, _ = s.warm(b, f, relay.Addr)
		relay.ResetCounts()
		repeat(b, newWorkers(workers, measureSeed), calls, l.op)
		b.ReportMetric(float64(relay.Trips())/(workers*calls), "trips/op")
	}
}

// warm opens the form's pools at addr and fills their caches.
func (s scenario) warm(b *testing.B, f form, addr string) (l load, conns int) {
	clients, conns := f.open(b, addr, s.schemas, s.conns)
	op := func(w *worker) error {
		ctx, cancel := callContext(s.deadline)
		err := s.work(ctx, w, clients)
		cancel()
		w.lap()
		return err
	}
	repeat(b, newWorkers(workers, warmUpSeed), s.warmUp, op)
	return load{workers: workers, op: op, quantiles: map[string]float64{"p50-ns": 50, "p99-ns": 99}}, conns
}
