package pool

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var stressSeeds = flag.Uint64("seeds", 30, "how many seeds the stress test runs")

// The rig reports a second holder and a second close. checkAtRest reports a
// waiter beside an idle connection and a lost connection, at every pause.
func TestStressKeepsEveryInvariant(t *testing.T) {
	var served, failed atomic.Int64
	for seed := range *stressSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			maxConns := 1 + random.IntN(6)
			inBubble(t, stressLimits(random, maxConns), func(t *testing.T, r *rig) {
				r.makeFlaky(seed)
				keeper := NewKeeper(r.Housekeep)
				var workers sync.WaitGroup
				for i := range 16 {
					workers.Go(func() { r.work(rand.New(rand.NewPCG(seed, uint64(i+1))), &served, &failed) })
				}
				closeEarly := seed%3 == 0
				r.meddle(random, maxConns)
				if closeEarly {
					r.Drain()
				}
				workers.Wait()
				time.Sleep(time.Millisecond) // for the last turns to end
				keeper.Stop()
				if most := r.mostLive.Load(); most > int64(maxConns) {
					t.Errorf("%d connections at once, past the cap of %d", most, maxConns)
				}
				if !closeEarly {
					r.wantFullCapacity(maxConns)
				}
			})
		})
	}
	if served.Load() == 0 || failed.Load() == 0 {
		t.Errorf("%d acquires succeeded and %d failed; the test needs both", served.Load(), failed.Load())
	}
}

func stressLimits(random *rand.Rand, most int) Limits {
	maxConns := 1 + random.IntN(most)
	var perSchema func(string) int
	if limit := random.IntN(4); limit > 1 {
		perSchema = func(string) int { return limit - 1 }
	}
	return Limits{
		PerSchema: perSchema,
		MaxConns:  maxConns, MinConns: random.IntN(maxConns), MaxIdle: random.IntN(maxConns + 2),
		AcquireTimeout: 20 * time.Millisecond, DialTimeout: 10 * time.Millisecond,
		IdleTimeout: 20 * time.Millisecond, MaxLifetime: 100 * time.Millisecond, Keepalive: 5 * time.Millisecond,
	}
}

func (r *rig) makeFlaky(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 100))
	fault := func() (err error) {
		var delay time.Duration
		r.set(func() {
			delay = time.Duration(random.IntN(3)) * time.Millisecond
			err = map[int]error{0: errRefused, 1: errFull}[random.IntN(12)]
		})
		time.Sleep(delay)
		return err
	}
	r.set(func() {
		r.onDial = func(context.Context, *Slot[*fake]) error { return fault() }
		r.onBeat = func(context.Context) error { return fault() }
		r.onClose = func() { _ = fault() }
	})
}

// work sleeps in whole milliseconds, so that many workers wake at one instant and race.
func (r *rig) work(random *rand.Rand, served, failed *atomic.Int64) {
	for range 300 {
		want := Preference{Schema: random.Uint32N(4), CommitMode: CommitMode(random.IntN(3)), First: FirstStep(random.IntN(4))}
		class := Class(max(random.IntN(8)-5, 0))
		if class == InTurn {
			r.takeTurnWithin(time.Duration(1+random.IntN(3)) * time.Millisecond)
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Duration(1+random.IntN(30))*time.Millisecond)
		if random.IntN(8) == 0 {
			go cancel()
		}
		l, err := r.request(ctx, Request{Want: want, Schema: []string{"", "a", "b", "c"}[want.Schema], Class: class})
		cancel()
		switch {
		case errors.Is(err, ErrClosed):
			return
		case err != nil:
			failed.Add(1)
		default:
			served.Add(1)
			r.use(random, l, want)
		}
		time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
	}
}

func (r *rig) takeTurnWithin(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if done, err := r.TakeTurn(ctx); err == nil {
		time.AfterFunc(time.Millisecond, done)
	}
}

func (r *rig) use(random *rand.Rand, l lease, want Preference) {
	if l.cost(want) == unfit {
		r.t.Errorf("%+v got a connection that has a schema", want)
	}
	if want.Schema != 0 {
		l.SetState(State{Schema: want.Schema, CommitMode: want.CommitMode})
	}
	switch random.IntN(4) {
	case 0:
		time.Sleep(time.Millisecond)
	case 1:
		runtime.Gosched()
	}
	switch random.IntN(40) {
	case 0:
		l.retire()
	case 1:
		l.strand()
	default:
		l.release()
	}
	r.Release(l.Slot, l.ticket) // void by now
}

func (r *rig) meddle(random *rand.Rand, maxConns int) {
	for range 400 {
		time.Sleep(time.Millisecond)
		switch random.IntN(40) {
		case 0:
			r.Recycle(Demoted)
		case 1:
			r.SetLimits(stressLimits(random, maxConns))
		case 2:
			r.Visit(func(*fake) bool { return true }, r.beat)
		case 3:
			r.SetCeiling(random.IntN(maxConns + 1))
		case 4, 5:
			r.SetCeiling(NoCeiling)
		}
		r.checkAtRest()
	}
}

func (r *rig) wantFullCapacity(maxConns int) {
	r.set(func() { r.onDial, r.onBeat, r.onClose = nil, nil, nil })
	r.SetLimits(limits(maxConns))
	r.SetCeiling(NoCeiling)
	time.Sleep(time.Minute)
	releaseAll(r.takeMany(maxConns))
}
