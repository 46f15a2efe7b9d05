package pool

import (
	"context"
	"runtime"
	"time"
)

// maxConvoy is the queue length past which the pool is plainly short of
// connections, and stepping aside would only lengthen every wait.
const maxConvoy = 16

// Wait borrows a connection that is idle, released or dialled. It fails with the
// context's error, ErrTimeout, ErrShed, ErrClosed or a *DialError.
func (p *Pool[T]) Wait(ctx context.Context, r Request) (*Slot[T], Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	if r.Class == Foreground && !p.Restricts() {
		if c, t := p.stepAside(r.Want); c != nil {
			return c, t, nil
		}
	}
	w, _ := p.spare.Get().(*waiter[T])
	if w == nil {
		w = &waiter[T]{ready: make(chan struct{}, 1)}
	}
	w.Request, w.since = r, p.now()
	if deadline, ok := ctx.Deadline(); ok {
		w.budget = max(deadline.Sub(p.born)-w.since, 1)
	}

	p.mu.Lock()
	p.enqueue(w)
	p.settle(w.since)
	p.mu.Unlock()

	if !w.await(ctx) {
		p.giveUp(w, ctx.Err())
	}
	if w.conn == nil {
		w.endedAt = p.now()
	}
	p.waits.Observe(max(w.endedAt-w.since, 0))
	c, t, err := w.conn, w.ticket, w.err
	*w = waiter[T]{ready: w.ready}
	p.spare.Put(w)
	return c, t, err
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

// await reports whether the waiter was woken before the context ended.
func (w *waiter[T]) await(ctx context.Context) bool {
	done := ctx.Done()
	if done == nil {
		<-w.ready
		return true
	}
	select {
	case <-w.ready:
		return true
	case <-done:
		return false
	}
}

// giveUp withdraws a waiter. If it was served at the last moment, its
// connection goes on to the next one.
func (p *Pool[T]) giveUp(w *waiter[T], err error) {
	p.mu.Lock()
	queued, now := w.queued, p.now()
	if err == context.DeadlineExceeded && (queued || w.conn != nil) { //nolint:errorlint // Err returns it bare
		p.counts.timeouts++
		if queued && w.lane != nil && w.budget > 0 {
			p.noteMiss(w.lane, w.tenant, w.budget, now)
		}
	}
	if queued {
		p.dismiss(w)
		p.settle(now)
	}
	p.mu.Unlock()
	if !queued {
		<-w.ready
		if w.conn == nil {
			return
		}
		p.Release(w.conn, w.ticket)
	}
	w.conn, w.ticket, w.err = nil, 0, err
}

// grant gives w a connection that is already marked as counted.
func (p *Pool[T]) grant(w *waiter[T], c *Slot[T], t Ticket, now time.Duration) {
	q, l := &p.queue, w.lane
	l.strain.grant(l.waiters.len, p.reserve(), now)
	q.strain.grant(q.demand, p.reserve(), now)
	q.noteGrant(w, c, now)
	p.open(c, account[T]{tenant: w.tenant, lane: l, began: now, granted: true, turn: w.Class == Background, kind: w.Kind, timing: w.timing})
	w.conn, w.ticket, w.endedAt = c, t, now
	p.dequeue(w)
}

// settle restores the pool's invariants after any change made under the mutex:
// no waiter sleeps beside an idle connection that it would take, dials match the
// demand, overdue waiters have failed, and the alarm is set for what comes next.
func (p *Pool[T]) settle(now time.Duration) {
	for {
		p.giveTurns(now)
		if !p.closed {
			p.serveIdle(now)
			p.dialUpTo(p.demand(), now)
			p.startGrower()
			p.makeRoom(now)
		}
		taken := p.queue.turns.taken
		p.setAlarm(now, min(p.expire(now), p.retryAt(now)))
		if p.queue.turns.taken == taken { // or else a waiter who failed has left its turn
			break
		}
	}
	if p.closed && !p.finished && p.total() == 0 {
		p.finished = true
		close(p.drained)
	}
}

func (p *Pool[T]) serveIdle(now time.Duration) {
	if p.queue.waiters.len == 0 {
		return
	}
	p.countAllLeases(now)
	for _, c := range p.list() {
		if p.queue.demand == 0 {
			return
		}
		w := c.load()
		if w.state() != idle {
			continue
		}
		// If the claim is lost to a newcomer, that one's release sees the waiter.
		next, t := p.nextWaiter(c, now), w.in(borrowed)
		if next != nil && c.move(w, t|counted) {
			p.grant(next, c, Ticket(t), now)
			next.wake()
		}
	}
}

// expire fails the overdue waiters and returns when the next will be. All have the
// same patience, so the oldest is the first, but failing dials are nothing to a
// waiter who could not take a connection anyway.
func (p *Pool[T]) expire(now time.Duration) time.Duration {
	next := never
	for at := p.queue.waiters.head; at != nil; {
		w := at.member
		at = at.next
		timeout, dialFailure := never, p.failAt(w.since)
		if limit := p.limits.Load().AcquireTimeout; limit > 0 {
			timeout = w.since + limit
		}
		switch {
		case p.closed:
			p.fail(w, ErrClosed)
		case now >= dialFailure && w.servable():
			p.fail(w, p.outage.err)
		case now >= timeout:
			p.counts.timeouts++
			p.fail(w, ErrTimeout)
		case now >= dialFailure:
			next = min(next, timeout)
		default:
			return min(next, timeout, dialFailure)
		}
	}
	return next
}

// setAlarm only ever brings the alarm forward: an early one costs a spare
// settle, where moving it for each waiter would cost every wait a timer reset.
func (p *Pool[T]) setAlarm(now, at time.Duration) {
	if p.closed && p.alarm != nil {
		p.alarm.Stop()
		return
	}
	if at >= p.alarmAt {
		return
	}
	p.alarmAt = at
	if p.alarm == nil {
		p.alarm = time.AfterFunc(at-now, p.ring)
	} else {
		p.alarm.Reset(at - now)
	}
}

func (p *Pool[T]) ring() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alarmAt = never
	p.settle(p.now())
}
