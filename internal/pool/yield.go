package pool

import (
	"runtime"
	"slices"
	"time"
)

const (
	// maxYields is where further turns stopped paying, in the benchmark of statements
	// without arguments.
	maxYields = 3
	// slowYield shows that the processors are busy with more than short statements.
	slowYield = 5 * time.Millisecond
	// maxConvoy is the queue length past which the pool is plainly short of
	// connections, and stepping aside would only lengthen every wait.
	maxConvoy = 16
)

// yieldForMatch gives other goroutines a turn before a borrower settles for a
// connection in another schema, and reports whether it did. One of them may have
// its reply and be about to release one in that schema. With none ready to run it
// returns at once, so the borrower never sleeps beside an idle connection.
func (p *Pool[T]) yieldForMatch(schema uint32) bool {
	inSchema := func(c *Slot[T]) bool { return c.schema() == schema }
	if p.yieldsSlow.Load() || !slices.ContainsFunc(p.list(), inSchema) {
		return false
	}
	began := p.now()
	runtime.Gosched()
	if p.now()-began > slowYield {
		p.yieldsSlow.Store(true)
	}
	return true
}

// stepAside breaks up a convoy. Once callers queue, each release wakes one and the
// releaser queues in its place, so short leases would cost a park each for good.
// Yielding first lets the woken ones run, and the queue empty. A borrower with a
// statement to send holds its lease too long for this to matter.
func (p *Pool[T]) stepAside(want Preference) (*Slot[T], Ticket) {
	if want.First != Anything || p.waiting.Load() > maxConvoy {
		return nil, 0
	}
	runtime.Gosched()
	return p.TryAcquire(want)
}
