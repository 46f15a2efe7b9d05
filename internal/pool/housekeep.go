package pool

import (
	"context"
	"time"
)

// lifetimeJitter is the largest share by which a lifetime is shortened, so that
// connections dialled together are not all replaced together.
const lifetimeJitter = 0.2

// Housekeep applies the limits that depend on time, and returns how soon it
// should be called again. It does no I/O itself.
//
// Borrowers never read a clock. Instead this notes when it first saw each word:
// a word that has not changed means the same lease, or the same idle spell.
func (p *Pool[T]) Housekeep() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, limits := p.now(), p.limits.Load()
	next := Interval(limits.AcquireTimeout, limits.IdleTimeout, limits.MaxLifetime)
	for _, c := range p.list() {
		w := c.load()
		if w.state() == reserved {
			continue
		}
		if w&^marks != c.seen {
			c.seen, c.seenAt = w&^marks, now
		}
		if sent := p.hooks.Sent(c.Value); sent != c.sent { // a lease need not send anything
			c.sent, c.heardAt = sent, now
		}
		keepalive := c.keepalive(limits.Keepalive)
		next = min(next, Interval(keepalive))
		switch {
		case passed(now-c.dialedAt, time.Duration(float64(limits.MaxLifetime)*c.lifeSpan)):
			p.condemn(c, MaxLifetime)
		case passed(now-c.seenAt, limits.IdleTimeout) && p.Open() > limits.MinConns:
			p.retireIdle(c, w, IdleTimeout)
		case passed(now-c.heardAt, keepalive):
			if p.visit(c, w, p.hooks.Heartbeat) {
				c.heardAt = now
			}
		}
	}
	p.queue.forgetIdleTenants(now)
	p.hints.forget()
	p.congestion.forget()
	p.switches.Store(0)
	p.settle(now)
	return next
}

func passed(elapsed, limit time.Duration) bool { return limit > 0 && elapsed >= limit }

func (c *Slot[T]) keepalive(setting time.Duration) time.Duration {
	if c.maxSilence > 0 {
		return min(setting, c.maxSilence)
	}
	return setting
}

// Interval is how often to look, to apply these time limits closely enough.
func Interval(limits ...time.Duration) time.Duration {
	every := 250 * time.Millisecond
	for _, limit := range limits {
		if limit > 0 {
			every = min(every, limit/4)
		}
	}
	return max(every, 5*time.Millisecond)
}

// Visit runs work in the background on each idle connection that pick accepts,
// and retires those on which it fails. pick does not hold the connection that
// it is shown.
func (p *Pool[T]) Visit(pick func(T) bool, work func(context.Context, T) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.list() {
		if w := c.load(); w.state() == idle && pick(c.Value) {
			p.visit(c, w, work)
		}
	}
}

// visit keeps the generation, so the connection's idle spell goes on.
func (p *Pool[T]) visit(c *Slot[T], w word, work func(context.Context, T) error) bool {
	if w.state() != idle || !c.move(w, w.in(reserved)) {
		return false
	}
	go func() {
		ctx, cancel := p.boundedContext(p.life)
		err := work(ctx, c.Value)
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		if err != nil {
			p.condemn(c, Dead)
		}
		p.place(c, w, p.now()).wake()
	}()
	return true
}
