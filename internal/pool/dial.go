package pool

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	maxDials   = 4
	minBackoff = 5 * time.Millisecond
	// MaxBackoff is the longest pause between dials that fail.
	MaxBackoff = 500 * time.Millisecond
	// outageGrace is how long a waiter waits for a release while dials fail.
	outageGrace = 500 * time.Millisecond
	// staleAfter is the time without a new dial after which the server may well be back.
	staleAfter = MaxBackoff * 3 / 2
	// outageMemory is how long a failure says anything about the next dial.
	outageMemory = 2 * time.Second
)

// A DialError is why a server could not be reached.
type DialError struct{ Err error }

func (e *DialError) Error() string { return e.Err.Error() }
func (e *DialError) Unwrap() error { return e.Err }

// An outage is a run of failed dials.
type outage struct {
	err        *DialError // nil when there is no outage
	full       bool       // the server is up, but has no room
	slow       bool       // the last dial took too long to be worth waiting for
	began      time.Duration
	lastAt     time.Duration
	backoff    time.Duration
	retryAt    time.Duration
	graceUntil time.Duration // callers wait until then, though dials have hung
}

func (o *outage) postponeRetry(now time.Duration) {
	o.retryAt = now + o.backoff/2 + rand.N(o.backoff/2)
}

// Probe dials in the background if the cap and the backoff allow it.
func (p *Pool[T]) Probe() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.dialUpTo(1, p.now())
	}
}

// demand is the number of dials that should be in progress.
func (p *Pool[T]) demand() int {
	return max(p.unmet(), p.limits.Load().MinConns-p.Open())
}

// unmet is the number of waiters who need a new connection. Beside an idle one they wait by
// choice, unless they can take only one with no schema.
func (p *Pool[T]) unmet() int {
	if q := &p.queue; q.demand > 0 && (q.schemaless > 0 || p.count(idle) == 0) {
		return q.demand
	}
	return 0
}

func (p *Pool[T]) dialUpTo(n int, now time.Duration) {
	o := &p.outage
	if o.err != nil && len(p.dials) == 0 && now-o.lastAt > outageMemory {
		*o = outage{}
	}
	if n > 0 && (o.err != nil || now-p.counts.lastDialStart > outageGrace) {
		n = max(n, len(p.dials)+1) // a dial that hangs must not hide the server's return
	}
	for len(p.dials) < min(n, maxDials) && p.hasRoom() {
		if o.err != nil {
			if now < o.retryAt {
				return
			}
			o.postponeRetry(now)
		}
		p.startDial(now)
	}
	if len(p.dials) < n && o.err != nil {
		p.replaceHungDial(now)
	}
}

// An attempt is a dial in progress.
type attempt struct {
	epoch    uint64
	began    time.Duration
	cancel   context.CancelFunc
	replaced bool
}

func (p *Pool[T]) startDial(now time.Duration) {
	p.extendGraceIfStale(now)
	ctx, cancel := p.boundedContext(context.Background())
	a := &attempt{epoch: p.epoch, began: now, cancel: cancel}
	p.dials = append(p.dials, a)
	p.counts.dials++
	p.counts.lastDialStart = now
	go p.dial(ctx, a)
}

// extendGraceIfStale has callers wait for the next dial, if the server may have come back since the last.
func (p *Pool[T]) extendGraceIfStale(now time.Duration) {
	if p.outage.err != nil && now-p.counts.lastDialStart > staleAfter {
		p.outage.graceUntil = now + p.dialPatience()
	}
}

// dialPatience is how long a dial may take before it seems to hang.
func (p *Pool[T]) dialPatience() time.Duration { return max(outageGrace, 2*p.counts.lastDialTook) }

// replaceHungDial makes room for a fresh dial when hung ones fill it all. The older
// ones go on, in case the server is only slow.
func (p *Pool[T]) replaceHungDial(now time.Duration) {
	if len(p.dials) < 2 {
		return
	}
	if a := p.dials[len(p.dials)-1]; !a.replaced && now-a.began > p.dialPatience() {
		p.extendGraceIfStale(now)
		a.replaced = true
		a.cancel()
	}
}

func (p *Pool[T]) hasRoom() bool { return p.total() < p.limits.Load().MaxConns }

// retryAt is when a dial that the backoff holds up may start.
func (p *Pool[T]) retryAt(now time.Duration) time.Duration {
	if p.outage.err == nil || p.closed || p.outage.retryAt <= now || p.demand() <= 0 {
		return never
	}
	return p.outage.retryAt
}

// failAt is when a waiter fails with the outage's cause.
func (p *Pool[T]) failAt(since time.Duration) time.Duration {
	o, open := &p.outage, p.Open()
	switch {
	case o.err == nil, open >= p.limits.Load().MaxConns, o.full && open > 0:
		return never
	case open == 0 && !o.full && len(p.dials) == 0:
		return 0
	case open == 0 && !o.full && o.slow:
		return o.graceUntil
	}
	return max(max(since, o.began)+outageGrace, o.graceUntil)
}

var errDialExited = errors.New("the dial's goroutine exited")

// dial belongs to the pool and not to the caller who caused it, so that short
// deadlines cannot keep every dial from finishing. Its connection serves every
// tenant, so it sees none of that caller's values.
func (p *Pool[T]) dial(ctx context.Context, a *attempt) {
	defer a.cancel()
	defer context.AfterFunc(p.life, a.cancel)()
	c, err := new(Slot[T]), errDialExited
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic while connecting: %v", v)
		}
		p.dialed(c, err, a)
	}()
	c.Value, err = p.hooks.Dial(ctx, c)
}

func (p *Pool[T]) boundedContext(parent context.Context) (context.Context, context.CancelFunc) {
	if limit := p.limits.Load().DialTimeout; limit > 0 {
		return context.WithTimeout(parent, limit)
	}
	return context.WithCancel(parent)
}

func (p *Pool[T]) dialed(c *Slot[T], err error, a *attempt) {
	full := err != nil && p.hooks.Full(err)
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.dials = slices.DeleteFunc(p.dials, func(other *attempt) bool { return other == a })
	switch {
	case err == nil:
		p.outage, p.health = outage{}, Health{AnsweredAt: time.Now()}
		p.counts.lastDialTook = now - a.began
		p.admit(c, a.epoch, now)
	case !p.closed && !a.replaced:
		p.counts.dialFailures++
		// A dial that hung since before a good one, or before a change of
		// address, says nothing about the server as it is now.
		if a.epoch == p.epoch && (a.began >= p.counts.lastDialAt || now-a.began < outageGrace) {
			p.recordFailure(err, full, a.began, now)
		}
	}
	p.settle(now)
}

func (p *Pool[T]) recordFailure(err error, full bool, began, now time.Duration) {
	o := &p.outage
	first := o.err == nil
	if first {
		o.began = now
	}
	o.err, o.full, o.slow, o.lastAt = &DialError{err}, full, now-began >= outageGrace, now
	o.backoff = min(max(2*o.backoff, minBackoff), MaxBackoff)
	// A hung dial that ends is old news. Pausing for it too would leave a gap after which callers wait again.
	if first || !o.slow {
		o.postponeRetry(now)
	}
	p.counts.lastDialErr = err
	p.health.noteFailure(err, time.Now())
}

func (p *Pool[T]) admit(c *Slot[T], epoch uint64, now time.Duration) {
	p.counts.lastDialAt = now
	c.dialedAt, c.seenAt, c.heardAt = now, now, now
	c.lifeSpan = 1 - lifetimeJitter*rand.Float64()
	c.word.Store(uint64(reserved))
	conns := append(slices.Clip(p.list()), c)
	p.conns.Store(&conns)
	switch {
	case p.closed:
		p.condemn(c, Closed)
	case epoch != p.epoch:
		p.condemn(c, p.counts.lastRecycle)
	}
	p.place(c, 0, now).wake()
}
