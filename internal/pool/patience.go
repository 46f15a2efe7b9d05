package pool

import (
	"slices"
	"sync/atomic"
	"time"
)

// A switch of schema costs no trip, only the server's time. While the processors have time to spare,
// a borrower therefore takes any idle connection. Once commands queue for them, another at once would
// get nothing more done, so a borrower whose schema has a connection out waits a little for that one.
const (
	// leastDelay is the time in such queues that counts as congestion. Less is the network's own jitter.
	leastDelay = 200 * time.Microsecond
	// A borrower waits for up to patienceFactor times that delay, and never for more than maxPatience.
	patienceFactor, maxPatience = 32, 50 * time.Millisecond
)

// congestion follows the round trips of a command that always takes the same work, since
// the last housekeeping. A race between its writers only loses a sample.
type congestion struct{ least, median atomic.Int64 }

// NoteTrip takes the time that the server took to answer a reset. Any goroutine may call it.
func (p *Pool[T]) NoteTrip(trip time.Duration) {
	c, sample := &p.congestion, int64(trip)
	if least := c.least.Load(); least == 0 || sample < least {
		c.least.Store(sample)
	}
	// The estimate starts low and moves by steps, so that one pause of the process does not pass for congestion.
	median := max(c.median.Load(), int64(leastDelay))
	c.median.Store(min(max(sample, median-median/5), median+median/4))
}

func (c *congestion) forget() {
	c.least.Store(0)
	c.median.Store(0)
}

// patience is how long a borrower may wait for a connection in its schema, beside an idle one in another.
func (p *Pool[T]) patience() time.Duration {
	least := time.Duration(p.congestion.least.Load())
	delay := time.Duration(p.congestion.median.Load()) - least
	if delay < max(least, leastDelay) || p.trims.Load() { // trimming would close the idle one
		return 0
	}
	return min(patienceFactor*delay, maxPatience)
}

// worthWaitingFor reports whether a borrower should queue rather than switch an idle connection to its schema.
func (p *Pool[T]) worthWaitingFor(schema uint32) bool {
	return p.patience() > 0 && slices.ContainsFunc(p.list(), func(c *Slot[T]) bool { return c.worksFor(schema) })
}

// setPatience leaves a new waiter most of its time, and has it wait for no lease that is known to be long.
func (p *Pool[T]) setPatience(w *waiter[T]) {
	patience := p.patience()
	if patience == 0 || w.Class != Foreground {
		return
	}
	for _, limit := range [...]time.Duration{w.budget, p.limits.Load().AcquireTimeout} {
		if limit > 0 {
			patience = min(patience, limit/waitShare)
		}
	}
	if w.tenant.lane.lastHold >= patience {
		return
	}
	endsSoon := func(c *Slot[T]) bool {
		return c.worksFor(w.Want.Schema) && (c.account.tenant == nil || w.since-c.account.began < patience)
	}
	if slices.ContainsFunc(p.list(), endsSoon) {
		w.patientUntil = w.since + patience
	}
}

// declinesUntil returns when the lane will take a connection with these tags. Its waiters
// go in order, so the least patient speaks for all.
func (l *lane[T]) declinesUntil(tags *Tags, now time.Duration) time.Duration {
	first := l.waiters.head.member
	if first.patientUntil <= now || tags == nil || l.held == 0 || l.waiters.len > lookahead || tags.cost(first.Want) < otherSchema {
		return now
	}
	until := never
	for at := l.waiters.head; at != nil && until > now; at = at.next {
		until = min(until, at.member.patientUntil)
	}
	return until
}
