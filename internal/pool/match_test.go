package pool

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// switchIn borrows a connection for a schema, and reports whether that was in another.
func (r *rig) switchIn(schema uint32, hold time.Duration) (switched bool) {
	l := r.takeAs(Request{Schema: strconv.Itoa(int(schema)), Want: text(schema)})
	defer l.release()
	switched = l.schema() != schema
	l.SetState(State{Schema: schema})
	time.Sleep(hold)
	return switched
}

func TestANewConnectionIsTakenBeforeAnotherSchemas(t *testing.T) {
	inBubble(t, limits(2), func(t *testing.T, r *rig) {
		both := r.takeMany(2)
		for _, l := range both {
			if l.Slot == r.list()[0] {
				l.SetState(State{Schema: 1})
			}
		}
		releaseAll(both)
		l := r.take(text(2))
		defer l.release()
		if l.schema() != 0 {
			t.Error("it took the other schema's")
		}
	})
}

func TestBusySchemasSettleOnAConnectionEach(t *testing.T) {
	inBubble(t, limits(8), func(t *testing.T, r *rig) {
		all := r.takeMany(8)
		for i, l := range all {
			l.SetState(State{Schema: uint32(100 + i)})
		}
		releaseAll(all)
		switches := 0
		for i := range uint32(600) {
			if r.switchIn(i%6+1, ms) {
				switches++
			}
		}
		if switches > 30 {
			t.Errorf("%d switches for 6 schemas on 8 connections", switches)
		}
	})
}

// Served in turn, nearly every lease here would be a switch.
func TestAConnectionStaysWithItsSchemaForAWhileAndStarvesNobody(t *testing.T) {
	const schemas, workers, length = 16, 64, 2 * time.Second
	inBubble(t, limits(4), func(t *testing.T, r *rig) {
		var all sync.WaitGroup
		var leases [schemas]atomic.Int64
		var total, switches, longest atomic.Int64
		start := time.Now()
		for i := range uint32(workers) {
			all.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(i)))
				for time.Since(start) < length {
					began := time.Now()
					if r.switchIn(i%schemas+1, ms+randomSpan(random, ms)) {
						switches.Add(1)
					}
					leases[i%schemas].Add(1)
					total.Add(1)
					raise(&longest, int64(time.Since(began)))
				}
			})
		}
		all.Wait()
		t.Logf("%d switches in %d leases, and the longest call took %v", switches.Load(), total.Load(), time.Duration(longest.Load()))
		if switches.Load() > total.Load()/4 || time.Duration(longest.Load()) > 200*ms {
			t.Error("want a quarter of the leases at most, and 200 ms")
		}
		for i := range leases {
			if share := float64(leases[i].Load()*schemas) / float64(total.Load()); share < 0.8 || share > 1.25 {
				t.Errorf("schema %d had %.2f of its share", i, share)
			}
		}
	})
}

func TestASchemaKeepsNoConnectionFromOneThatHoldsFewer(t *testing.T) {
	inBubble(t, limits(4), func(t *testing.T, r *rig) {
		var hot sync.WaitGroup
		start := time.Now()
		for range 40 {
			hot.Go(func() {
				for time.Since(start) < time.Second {
					r.switchIn(1, ms)
				}
			})
		}
		for range 50 {
			time.Sleep(7 * ms)
			began := time.Now()
			if r.switchIn(2, 0); time.Since(began) > ms {
				t.Errorf("the quiet schema waited %v", time.Since(began))
			}
		}
		hot.Wait()
	})
}
