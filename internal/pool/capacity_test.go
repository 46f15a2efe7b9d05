package pool

import (
	"testing"
	"testing/synctest"
)

func elastic(base int) Limits {
	l := limits(base)
	l.Elastic = true
	return l
}

func TestLowerCeilingClosesIdleAtOnceAndBorrowedOnReturn(t *testing.T) {
	inBubble(t, limits(4), func(_ *testing.T, r *rig) {
		held := r.takeMany(4)
		releaseAll(held[:2])
		r.SetCeiling(0)
		r.wantOpen(2)
		releaseAll(held[2:])
		r.wantOpen(0)
		r.wantRetired(Surplus, 4)
	})
}

func TestTheFirstConnectionsToComeBackMeetALowerCeiling(t *testing.T) {
	inBubble(t, limits(4), func(_ *testing.T, r *rig) {
		held := r.takeMany(4)
		r.SetCeiling(2)
		releaseAll(held[:2])
		r.wantOpen(2)
		releaseAll(held[2:])
		r.wantOpen(2)
	})
}

func TestWaitersOutlastACeilingOfZero(t *testing.T) {
	l := limits(4)
	l.MinConns = 2
	inBubble(t, l, func(t *testing.T, r *rig) {
		r.SetCeiling(0)
		served := false
		r.enqueue(Preference{}, func(lease) { served = true })
		if u := r.Usage(); u.Held() != 0 || u.Demand() != 1 {
			t.Errorf("got %+v", u)
		}
		r.SetCeiling(1)
		synctest.Wait()
		if !served || r.mostLive.Load() != 1 {
			t.Errorf("served: %v, with %d connections", served, r.mostLive.Load())
		}
	})
}

func TestCeilingRaisesOnlyAnElasticCap(t *testing.T) {
	inBubble(t, elastic(2), func(_ *testing.T, r *rig) {
		r.SetCeiling(5)
		releaseAll(r.takeMany(5))
		r.wantOpen(5)
		r.SetLimits(limits(3))
		r.wantOpen(3)
	})
}
