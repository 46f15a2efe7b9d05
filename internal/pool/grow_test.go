package pool

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A machine is a simulated server, whose statements queue for its processors.
type machine struct {
	cores   chan struct{}
	working atomic.Int64
	room    atomic.Int64 // the most connections that it offers
}

func (r *rig) onMachine(cores, room int) *machine {
	m := &machine{cores: make(chan struct{}, cores)}
	m.room.Store(int64(room))
	r.set(func() {
		r.onSurvey = func() (Survey, error) {
			return Survey{Spare: int(m.room.Load() - r.live.Load()), Working: int(m.working.Load())}, nil
		}
	})
	return m
}

// compute returns a lease's work, which takes a processor for that long on average.
func (m *machine) compute(mean time.Duration) func(*rand.Rand) {
	return func(random *rand.Rand) {
		m.working.Add(1)
		defer m.working.Add(-1)
		m.cores <- struct{}{}
		time.Sleep(randomSpan(random, mean))
		<-m.cores
	}
}

// keepBusy runs workers for a time, and returns the average cap.
func (r *rig) keepBusy(workers int, length time.Duration, use func(*rand.Rand)) (meanCap float64) {
	var all sync.WaitGroup
	start := time.Now()
	for i := range workers {
		all.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for time.Since(start) < length {
				l := r.take(Preference{})
				use(random)
				l.release()
			}
		})
	}
	for range 100 {
		time.Sleep(length / 100)
		meanCap += float64(r.Cap()) / 100
	}
	all.Wait()
	return meanCap
}

func TestHoldersThatWaitForASecondConnectionGetOne(t *testing.T) {
	inBubble(t, elastic(16), func(t *testing.T, r *rig) {
		r.onMachine(2, 200)
		start := time.Now()
		releaseAll(r.takeMany(50))
		if took := time.Since(start); took > 500*ms {
			t.Errorf("it took %v", took)
		}
	})
}

func TestGrowthStopsAtTheServersRoomAndTheExtraConnectionsGoBack(t *testing.T) {
	inBubble(t, elastic(16), func(t *testing.T, r *rig) {
		r.onMachine(2, 50)
		r.loop(150, 2*time.Second, call{hold: 300 * ms})()
		if most, why := r.mostLive.Load(), r.Stats().Restraint; most != 50 || why != ServerFull {
			t.Errorf("%d connections, and restraint %d", most, why)
		}
		r.loop(4, 2*keepUnused+time.Second, call{hold: ms})()
		r.wantOpen(16)
		r.change(func() {
			if r.capacity.growing {
				t.Error("the grower still runs")
			}
		})
	})
}

func TestExtraConnectionsGoBackWhenTheServerFills(t *testing.T) {
	for name, fill := range map[string]func(*rig, *machine){
		"the survey says so": func(_ *rig, m *machine) { m.room.Store(5) },
		"it refuses the survey": func(r *rig, _ *machine) {
			r.set(func() { r.onSurvey = func() (Survey, error) { return Survey{}, errFull } })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, elastic(16), func(t *testing.T, r *rig) {
				m := r.onMachine(2, 100)
				workers := r.loop(60, 3*time.Second, call{hold: 200 * ms})
				time.Sleep(time.Second)
				r.wantOpen(60)
				fill(r, m)
				time.Sleep(surveyEvery + round + 200*ms)
				r.wantOpen(16)
				if n := workers(); n.failed > 0 {
					t.Errorf("%d failed", n.failed)
				}
			})
		})
	}
}

func TestAPoolDoesNotGrowWhenTheServersProcessorsAreTheLimit(t *testing.T) {
	for _, each := range []time.Duration{2 * ms, 20 * ms, 200 * ms} {
		inBubble(t, elastic(16), func(t *testing.T, r *rig) {
			meanCap := r.keepBusy(64, time.Minute, r.onMachine(2, 200).compute(each))
			t.Logf("statements of %v: the cap was %.1f on average, and at most %d", each, meanCap, r.mostLive.Load())
			if meanCap > 20 || r.mostLive.Load() > 30 {
				t.Error("it grew")
			}
		})
	}
}

func TestAPoolGrowsWhileThatGetsMoreDone(t *testing.T) {
	for name, c := range map[string]struct {
		use         func(*machine) func(*rand.Rand)
		least, most float64
	}{
		"a slow link":     {func(*machine) func(*rand.Rand) { return func(*rand.Rand) { time.Sleep(5 * ms) } }, 100, 130},
		"many processors": {func(m *machine) func(*rand.Rand) { return m.compute(20 * ms) }, 40, 70},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, elastic(16), func(t *testing.T, r *rig) {
				use := c.use(r.onMachine(48, 200))
				r.keepBusy(120, 3*time.Second, use)
				meanCap := r.keepBusy(120, 6*time.Second, use)
				t.Logf("the cap was %.1f on average", meanCap)
				if meanCap < c.least || meanCap > c.most {
					t.Errorf("want %v to %v", c.least, c.most)
				}
			})
		})
	}
}

func TestACallIsServedBesideLongStatementsOnEveryConnection(t *testing.T) {
	inBubble(t, elastic(16), func(t *testing.T, r *rig) {
		r.onMachine(2, 200).working.Store(16)
		defer releaseAll(r.takeMany(16))
		start := time.Now()
		r.take(Preference{}).release()
		if took := time.Since(start); took > longStall+2*surveyEvery {
			t.Errorf("it took %v", took)
		}
	})
}

func TestABlindPoolGrowsOnlyOutOfAStallAndOnlySoFar(t *testing.T) {
	inBubble(t, elastic(16), func(t *testing.T, r *rig) {
		r.set(func() { r.onSurvey = func() (Survey, error) { return Survey{Spare: 1000, Blind: true}, nil } })
		r.loop(100, 3*time.Second, call{hold: 20 * ms})()
		r.wantOpen(16)
		defer releaseAll(r.takeMany(blindFactor * 16))
		if _, err := r.acquire(t.Context(), Preference{}); !errors.Is(err, ErrTimeout) || r.Stats().Restraint != ServerUnseen {
			t.Errorf("got %v, and %+v", err, r.Stats())
		}
	})
}

func TestNeitherAFixedCapNorACeilingNorASchemasLimitCausesASurvey(t *testing.T) {
	perSchema := elastic(4)
	perSchema.PerSchema = func(string) int { return 4 }
	for name, c := range map[string]struct {
		limits  Limits
		ceiling int
	}{"fixed": {limits(4), NoCeiling}, "ceiling": {elastic(4), 4}, "schema": {perSchema, NoCeiling}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, c.limits, func(t *testing.T, r *rig) {
				r.set(func() { r.onSurvey = func() (Survey, error) { t.Error("it asked"); return Survey{Spare: 9}, nil } })
				r.SetCeiling(c.ceiling)
				r.loop(20, time.Second, call{Request: in("a"), hold: 300 * ms})()
				r.wantOpen(4)
			})
		})
	}
}
