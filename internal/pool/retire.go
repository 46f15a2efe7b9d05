package pool

import (
	"slices"
	"time"
)

// A Reason is why a connection was retired.
type Reason uint8

// The reasons. Their names reach logs and metrics, so they never change.
const (
	Closed       Reason = iota // the pool was closed
	Dead                       // it was found dead while it ran nothing
	Broken                     // it failed while in use
	Changed                    // a borrower changed its session
	Unstoppable                // a cancelled call could be ended no other way
	IdleTimeout                // it was idle for too long
	MaxIdle                    // too many were idle
	MaxLifetime                // it was too old
	HasSchema                  // a borrower needed one with no schema
	Demoted                    // its server became read-only
	Reconfigured               // the settings changed
	Sick                       // its server runs no statement
	Paused                     // a pause stopped its lease
	Surplus                    // the server, or a shared budget, needed its place
	NumReasons
)

var reasonNames = [NumReasons]string{
	Closed: "closed", Dead: "dead", Broken: "broken", Changed: "session_changed", Unstoppable: "cancelled",
	IdleTimeout: "idle_timeout", MaxIdle: "max_idle", MaxLifetime: "max_lifetime",
	HasSchema: "has_schema", Demoted: "demoted", Reconfigured: "reconfigured", Sick: "sick", Paused: "paused",
	Surplus: "surplus",
}

func (r Reason) String() string { return reasonNames[r] }

// Retire ends a lease and closes its connection, off the caller's path. With a
// void ticket it does nothing.
func (p *Pool[T]) Retire(c *Slot[T], t Ticket, why Reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !c.LentAs(t) {
		return
	}
	now := p.now()
	if p.hooks.Lingers(c.Value) {
		p.countLease(c, now) // it counts for its schema until it is closed
		p.setStuck(c, true)
	} else {
		p.closeAccount(c, now)
	}
	p.retire(c, word(t)+generationStep, why)
	p.settle(now)
}

// Condemn has a connection retired when that lease ends, and reports whether the lease still lasts.
func (p *Pool[T]) Condemn(c *Slot[T], t Ticket, why Reason) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := c.load(); w&^marks == word(t); w = c.load() {
		if c.move(w, w|condemned) {
			c.retireReason = why
			return true
		}
	}
	return false
}

// Evict frees the place of a condemned connection that the caller has ended, whose borrower
// may take long to notice. Hooks.Close is still called when the lease ends.
func (p *Pool[T]) Evict(c *Slot[T], t Ticket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.LentAs(t) && p.unlist(c, c.retireReason) {
		c.evicted = true
		now := p.now()
		p.closeAccount(c, now)
		p.settle(now)
	}
}

// Recycle replaces every connection, the borrowed ones as they come back.
func (p *Pool[T]) Recycle(why Reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.epoch++
	p.counts.lastRecycle = why
	p.outage = outage{}
	p.condemnAll(why)
	p.settle(p.now())
}

// retire is the one way out of the pool. The caller must hold c. It counts
// against the cap until it is closed.
func (p *Pool[T]) retire(c *Slot[T], w word, why Reason) {
	c.word.Store(uint64(w.in(retired)))
	if !p.unlist(c, why) && !c.evicted {
		return
	}
	p.closing++
	go func() {
		p.hooks.Close(c.Value, why)
		p.mu.Lock()
		defer p.mu.Unlock()
		now := p.now()
		p.closing--
		p.closeAccount(c, now)
		p.settle(now)
	}()
}

// unlist reports false for a connection that was abandoned or evicted.
func (p *Pool[T]) unlist(c *Slot[T], why Reason) bool {
	old := p.list()
	i := slices.Index(old, c)
	if i < 0 {
		return false
	}
	conns := slices.Concat(old[:i], old[i+1:])
	p.conns.Store(&conns)
	p.noteSurplus()
	p.counts.retired[why]++
	p.counts.pastLeases += c.load().leases()
	return true
}

// retireIdle retires c if it is still idle at w.
func (p *Pool[T]) retireIdle(c *Slot[T], w word, why Reason) bool {
	if w.state() != idle || !c.move(w, w.in(reserved)) {
		return false
	}
	p.retire(c, w, why)
	return true
}

// condemn retires c now if it is idle, and otherwise when its holder is done. The
// mark is part of the word, so a release cannot slip past it.
func (p *Pool[T]) condemn(c *Slot[T], why Reason) {
	for {
		w := c.load()
		if w&condemned != 0 {
			return
		}
		if p.retireIdle(c, w, why) {
			return
		}
		if w.state() != idle && c.move(w, w|condemned) {
			c.retireReason = why
			return
		}
	}
}

func (p *Pool[T]) condemnAll(why Reason) {
	for _, c := range p.list() {
		p.condemn(c, why)
	}
}

// retireSomeIdle retires up to n idle connections, from the back of the list.
func (p *Pool[T]) retireSomeIdle(n int, why Reason) {
	for _, c := range slices.Backward(p.list()) {
		if n > 0 && p.retireIdle(c, c.load(), why) {
			n--
		}
	}
}

// mostIdle is never below MinConns, or the pool would dial and close in turns.
func (p *Pool[T]) mostIdle() int {
	limits := p.limits.Load()
	return max(limits.MaxIdle, limits.MinConns)
}

func (p *Pool[T]) trim() {
	if p.trims.Load() {
		p.retireSomeIdle(p.Open()-p.Cap(), p.capacity.lowered)
		p.retireSomeIdle(p.count(idle)-p.mostIdle(), MaxIdle)
	}
}

// needsRoomFor reports whether the next waiter can be served only by closing the
// connection with these tags, which has a schema, and dialling one that has none.
func (p *Pool[T]) needsRoomFor(tags *Tags, now time.Duration) bool {
	if p.queue.schemaless == 0 || len(p.dials)+p.closing > 0 || p.hasRoom() && !p.outage.full {
		return false
	}
	next, _ := p.fairest(nil, now)
	return next != nil && tags.cost(next.Want) == unfit
}

func (p *Pool[T]) makeRoom(now time.Duration) {
	if p.queue.schemaless == 0 {
		return
	}
	for _, c := range slices.Backward(p.list()) {
		if w := c.load(); w.state() == idle && p.needsRoomFor(&c.Tags, now) {
			p.retireIdle(c, w, HasSchema)
		}
	}
}
