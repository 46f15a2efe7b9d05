package pool

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"
)

const budget = 250 * ms

func steady(*rand.Rand) call { return call{Request: in("a"), hold: 20 * ms, budget: budget} }

// varied is steady with one thing changed.
func varied(change func(*rand.Rand, *call)) func(*rand.Rand) call {
	return func(random *rand.Rand) call {
		c := steady(random)
		change(random, &c)
		return c
	}
}

func amongSchemas(n int) func(*rand.Rand) call {
	return varied(func(random *rand.Rand, c *call) { c.Schema = strconv.Itoa(random.IntN(n)) })
}

// Each kind holds a connection for 20 ms on average.
var traffic = map[string]func(*rand.Rand) call{
	"steady":       steady,
	"slow kills":   varied(func(_ *rand.Rand, c *call) { c.stop = 150 * ms }),
	"uneven":       varied(func(random *rand.Rand, c *call) { c.hold = randomSpan(random, 20*ms) }),
	"unique texts": varied(func(random *rand.Rand, c *call) { c.Kind = random.Uint64() }),
	"4 schemas":    amongSchemas(4),
	"12 schemas":   amongSchemas(12),
	"1000 schemas": amongSchemas(1000),
	"mixed deadlines": varied(func(random *rand.Rand, c *call) {
		c.budget = []time.Duration{budget, 2 * budget, 4 * budget}[random.IntN(3)]
	}),
	"short and long": varied(func(random *rand.Rand, c *call) {
		if c.hold = 10 * ms; random.IntN(10) == 0 {
			c.hold, c.budget, c.Kind = 110*ms, 2*time.Second, 1
		}
	}),
}

func TestGoodputHoldsUnderOverload(t *testing.T) {
	const length = 2 * time.Second
	for name, next := range traffic {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed, load := range []float64{1.3, 10} {
				inBubble(t, limits(8), func(t *testing.T, r *rig) {
					n := r.offer(uint64(seed), load*400, length, next)
					share := n.useful.Seconds() / 8 / length.Seconds()
					t.Logf("%vx: goodput %.2f, p50 %v, p99 %v, %d of %d failures early", load, share, n.quantile(0.5), n.quantile(0.99), n.shed, n.failed)
					if share < 0.93 {
						t.Errorf("at %v times the capacity, goodput is %.2f of it", load, share)
					}
				})
			}
		})
	}
}

func TestGoodputHoldsWithFewConnectionsOrLittleTimeToSpare(t *testing.T) {
	const length = 20 * time.Second
	for _, c := range []struct {
		conns int
		hold  time.Duration
	}{{1, 20 * ms}, {2, 20 * ms}, {8, 100 * ms}, {8, 180 * ms}} {
		for seed, load := range []float64{1.3, 5} {
			inBubble(t, limits(c.conns), func(t *testing.T, r *rig) {
				n := r.offer(uint64(seed), load*float64(c.conns)/c.hold.Seconds(), length, varied(func(_ *rand.Rand, k *call) { k.hold = c.hold }))
				share := n.useful.Seconds() / float64(c.conns) / length.Seconds()
				t.Logf("%+v %vx: goodput %.2f, p50 %v", c, load, share, n.quantile(0.5))
				if share < 0.9 {
					t.Errorf("%+v at %v times the capacity: goodput is %.2f of it", c, load, share)
				}
			})
		}
	}
}

func TestUnderOverloadCallsSucceedSoonOrFailEarly(t *testing.T) {
	for seed, load := range []float64{1.3, 5} {
		inBubble(t, limits(8), func(t *testing.T, r *rig) {
			n := r.offer(uint64(seed), load*400, 5*time.Second, steady)
			if p50, p90 := n.quantile(0.5), n.quantile(0.9); p50 > budget/3 || p90 > budget/2 || n.shed < n.failed*95/100 {
				t.Errorf("%vx: p50 %v, p90 %v, and %d of %d failures were early", load, p50, p90, n.shed, n.failed)
			}
			if s := r.Stats(); s.Shed < uint64(n.shed) || s.Timeouts < s.Shed {
				t.Errorf("got %+v", s)
			}
		})
	}
}

func TestNobodyIsShedBelowCapacity(t *testing.T) {
	for name, next := range traffic {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBubble(t, limits(8), func(t *testing.T, r *rig) {
				if n := r.offer(1, 0.85*400, 5*time.Second, next); n.shed > 0 || n.failed > len(n.latencies)/500 {
					t.Errorf("%d were shed and %d failed", n.shed, n.failed)
				}
			})
		})
	}
}

func TestABurstThatFitsItsDeadlinesIsAllServedEvenJustAfterAnOverload(t *testing.T) {
	inBubble(t, limits(8), func(t *testing.T, r *rig) {
		r.offer(1, 2000, time.Second, steady)
		var burst sync.WaitGroup
		var n tally
		for range 96 { // the last ends 10 ms before its deadline
			burst.Go(func() { r.run(steady(nil), &n) })
		}
		if burst.Wait(); n.failed > 0 {
			t.Errorf("%d failed", n.failed)
		}
	})
}

// 64 workers on 8 connections always wait 140 ms of their 250.
func TestALongQueueThatMeetsItsDeadlinesIsLeftAlone(t *testing.T) {
	for name, beside := range map[string]call{
		"callers in too much hurry":    {Request: in("a"), hold: 20 * ms, budget: 10 * ms},
		"a statement that never ends":  {Request: Request{Schema: "a", Kind: 1}, hold: time.Hour, budget: budget},
		"a report":                     {Request: in("a"), hold: time.Second, budget: 5 * time.Second},
		"background work that expires": {Request: Request{Class: Background}, hold: 20 * ms, budget: 30 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, limits(8), func(t *testing.T, r *rig) {
				workers, other := r.loop(64, 5*time.Second, steady(nil)), r.loop(1, 5*time.Second, beside)
				if other(); workers().failed > 0 {
					t.Errorf("%d failed", workers().failed)
				}
			})
		})
	}
}

func TestWorkersWhoRetryAtOnceRecoverFromAStallAndFromAnOverload(t *testing.T) {
	for name, upset := range map[string]func(*rig){
		"stall": func(r *rig) {
			r.loop(8, ms, call{Request: in("a"), hold: time.Second})()
			time.Sleep(2 * budget)
		},
		"overload": func(r *rig) {
			r.offer(1, 2000, time.Second, steady)
			time.Sleep(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, limits(8), func(t *testing.T, r *rig) {
				workers := r.loop(64, 10*time.Second, steady(nil))
				time.Sleep(time.Second)
				upset(r)
				before := r.Stats().Timeouts
				if workers(); before == 0 || r.Stats().Timeouts != before {
					t.Errorf("%d failed in the upset, and %d after it", before, r.Stats().Timeouts-before)
				}
			})
		})
	}
}

// Transactions look alike until they run, so the slow ones must not be held against the quick.
func TestQuickLeasesQueuedBehindSlowOnesOfTheirKindAreAllServed(t *testing.T) {
	lasting := func(schema string, hold time.Duration) call {
		return call{Request: in(schema), hold: hold, budget: time.Second}
	}
	for name, c := range map[string]struct {
		schema    string
		earlier   int // at once, of which eight can finish
		interval  time.Duration
		newcomers int // slow ones, who queue behind the quick
	}{
		"at once":                 {"a", 8, 0, 4},
		"another schema, later":   {"b", 8, 10 * time.Second, 4},
		"just after some expired": {"a", 12, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, limits(5), func(t *testing.T, r *rig) {
				defer r.takeAs(in("a")).release() // so the pool is never at rest, which would make it forget
				r.loop(8, ms, lasting("a", 420*ms))()
				r.loop(c.earlier, ms, lasting("a", 420*ms))()
				time.Sleep(c.interval)
				slow := r.loop(4, ms, lasting(c.schema, 600*ms))
				time.Sleep(20 * ms)
				quick := r.loop(50, ms, lasting(c.schema, 2*ms))
				time.Sleep(500 * ms)
				newcomer := r.loop(c.newcomers, ms, lasting(c.schema, 600*ms))
				if n := quick().failed + slow().failed + newcomer().failed; n > 0 {
					t.Errorf("%d failed", n)
				}
			})
		})
	}
}

func TestSheddingStopsWithinASecondOfAnOverloadsEnd(t *testing.T) {
	for _, deadline := range []time.Duration{budget, time.Second, 2 * time.Second} {
		for extra := range 4 { // so that the overload ends in each phase
			inBubble(t, limits(8), func(t *testing.T, r *rig) {
				c := call{Request: in("a"), hold: 20 * ms, budget: deadline}
				end := 3*deadline + time.Duration(extra)*130*ms + time.Second
				workers := r.loop(int(deadline/(10*ms)), end+4*time.Second, c) // they wait for a quarter of their time
				var overload sync.WaitGroup
				overload.Go(func() { r.offer(1, 800, end-time.Second, func(*rand.Rand) call { return c }) })
				time.Sleep(end + time.Second)
				before := r.Stats().Shed
				burst := r.loop(int(deadline/(8*ms)), ms, c)
				overload.Wait()
				burst()
				workers()
				if after := r.Stats().Shed - before; before == 0 || after > 0 {
					t.Errorf("with deadlines of %v, %d were shed in the overload and %d after it", deadline, before, after)
				}
			})
		}
	}
}

func TestACallerWithNoDeadlineIsServedUnderOverload(t *testing.T) {
	for _, schema := range []string{"a", "b"} {
		inBubble(t, limits(8), func(t *testing.T, r *rig) {
			patient := r.loop(2, 4*time.Second, call{Request: in(schema), hold: 20 * ms})
			r.offer(1, 4000, 3*time.Second, steady)
			if n := patient(); n.failed > 0 || n.quantile(1) > 2*budget {
				t.Errorf("%d failed, and the slowest took %v", n.failed, n.quantile(1))
			}
		})
	}
}

func TestOneSchemasOverloadShedsNoneOfItsNeighbours(t *testing.T) {
	for _, neighbours := range []int{1, 20} {
		inBubble(t, limits(8), func(t *testing.T, r *rig) {
			var quiet []func() *tally
			for i := range neighbours {
				quiet = append(quiet, r.loop(1+20/neighbours, 4*time.Second, call{Request: in(strconv.Itoa(i)), hold: 20 * ms, budget: budget}))
			}
			r.offer(1, 2000, 3*time.Second, steady)
			for _, wait := range quiet {
				if n := wait(); n.failed > 0 {
					t.Errorf("%d calls failed of one of %d neighbours", n.failed, neighbours)
				}
			}
		})
	}
}

func TestABacklogOfPatientCallersDoesNotFailEveryCallerWithADeadline(t *testing.T) {
	inBubble(t, limits(8), func(t *testing.T, r *rig) {
		patient := r.loop(300, 5*time.Second, call{Request: in("a"), hold: 20 * ms})
		if n := r.offer(1, 50, 4*time.Second, steady); n.failed > len(n.latencies)/50 {
			t.Errorf("%d failed and %d succeeded", n.failed, len(n.latencies))
		}
		if n := patient(); n.failed > 0 || n.quantile(1) > time.Second {
			t.Errorf("%d patient ones failed, and the slowest took %v", n.failed, n.quantile(1))
		}
	})
}
