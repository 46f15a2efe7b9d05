package pool

import (
	"context"
	"testing"
	"time"
)

const us = time.Microsecond

// inSchemas leaves the pool with an idle connection in each of the schemas 1 and 2.
func (r *rig) inSchemas() {
	leases := r.takeMany(2)
	for i, l := range leases {
		l.SetState(State{Schema: uint32(i + 1)})
	}
	releaseAll(leases)
}

// noteTrips gives the pool one trip that met no queue, and many that did.
func (r *rig) noteTrips(least, usual time.Duration) {
	r.NoteTrip(least)
	for range 50 {
		r.NoteTrip(usual)
	}
}

func TestABorrowerWaitsForItsOwnSchemaOnlyUnderCongestion(t *testing.T) {
	congest := func(r *rig) { r.noteTrips(100*us, 600*us) }
	const patience = patienceFactor * 500 * us
	for what, c := range map[string]struct {
		set          func(*rig)
		hold, budget time.Duration // of the schema's other borrower, and of this one
		wait         time.Duration
		schema       uint32 // of the connection that it gets
	}{
		"no trip is known":           {func(*rig) {}, ms, 0, 0, 2},
		"the server is far":          {func(r *rig) { r.noteTrips(5*ms, 7*ms) }, ms, 0, 0, 2},
		"a near one has some jitter": {func(r *rig) { r.noteTrips(50*us, 200*us) }, ms, 0, 0, 2},
		"the process paused once":    {func(r *rig) { r.noteTrips(100*us, 120*us); r.NoteTrip(time.Second) }, ms, 0, 0, 2},
		"it paused at the start":     {func(r *rig) { r.NoteTrip(time.Second); r.NoteTrip(100 * us) }, ms, 0, 0, 2},
		"the congestion is old":      {func(r *rig) { congest(r); r.Housekeep() }, ms, 0, 0, 2},
		"its own comes back":         {congest, ms, 0, ms, 1},
		"its own stays out":          {congest, time.Second, 0, patience, 2},
		"its deadline is near":       {congest, time.Second, 8 * ms, ms, 2},
		"the delay is long":          {func(r *rig) { r.noteTrips(ms, time.Second) }, time.Second, 0, maxPatience, 2},
	} {
		inBubble(t, limits(8), func(t *testing.T, r *rig) {
			r.inSchemas()
			c.set(r)
			request := Request{Schema: "one", Want: Preference{Schema: 1, First: Text}}
			other, _ := r.request(t.Context(), request)
			time.AfterFunc(c.hold, other.release)
			ctx, began := t.Context(), time.Now()
			if c.budget > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, c.budget)
				defer cancel()
			}
			l, err := r.request(ctx, request)
			if err != nil {
				t.Fatalf("%s: %v", what, err)
			}
			if wait := time.Since(began); wait != c.wait || l.schema() != c.schema || r.Open() != 2 {
				t.Errorf("%s: after %v it got a connection in schema %d, of %d", what, wait, l.schema(), r.Open())
			}
			l.release()
			time.Sleep(c.hold)
		})
	}
}

func TestUnderCongestionASchemaWithNoConnectionDoesNotWait(t *testing.T) {
	inBubble(t, limits(2), func(t *testing.T, r *rig) {
		r.inSchemas()
		r.noteTrips(100*us, ms)
		began := time.Now()
		r.take(Preference{Schema: 3, First: Text}).release()
		if wait := time.Since(began); wait != 0 {
			t.Errorf("it waited %v", wait)
		}
	})
}

// congested returns a lease in schema 1 of a congested pool, which has an idle connection in schema 2.
func (r *rig) congested() (lease, Request) {
	r.inSchemas()
	r.noteTrips(100*us, 2*ms)
	request := Request{Schema: "one", Want: Preference{Schema: 1, First: Text}}
	held, _ := r.request(context.Background(), request)
	return held, request
}

// waitOf returns how long a borrower waits.
func (r *rig) waitOf(request Request, budget time.Duration) time.Duration {
	var n tally
	r.run(call{Request: request, budget: budget}, &n)
	return n.quantile(1)
}

func TestABorrowerDoesNotWaitForALeaseThatMayBeItsOwn(t *testing.T) {
	inBubble(t, limits(2), func(t *testing.T, r *rig) {
		held, request := r.congested()
		defer held.release()
		held.SetWithCaller(true)
		if wait := r.waitOf(request, 0); wait != 0 {
			t.Errorf("it waited %v", wait)
		}
	})
}

func TestOnlyTheFirstBorrowerWaitsForALongStatement(t *testing.T) {
	inBubble(t, limits(2), func(t *testing.T, r *rig) {
		held, request := r.congested()
		defer held.release()
		if first, second := r.waitOf(request, 0), r.waitOf(request, 0); first != maxPatience || second != 0 {
			t.Errorf("they waited %v and %v", first, second)
		}
	})
}

func TestABorrowerWithADeadlineIsNotHeldUpByAPatientOne(t *testing.T) {
	inBubble(t, limits(2), func(t *testing.T, r *rig) {
		held, request := r.congested()
		defer held.release()
		go r.waitOf(request, 0)
		time.Sleep(ms)
		if wait := r.waitOf(request, 40*ms); wait != 5*ms {
			t.Errorf("it waited %v", wait)
		}
	})
}
