package pool

import "time"

// TryAcquire borrows an idle connection, or returns nil if none fits or a better one is worth
// waiting for. It takes no lock, allocates nothing and reads no clock.
//
// It cannot starve waiters: a release goes straight to one of them, so a connection
// is idle only if none will take it. Some borrowers must then ask Keep.
func (p *Pool[T]) TryAcquire(want Preference) (*Slot[T], Ticket) {
	// A hint may be stale, so it is claimed like any other connection.
	hint := hintIndex()
	if c := p.hints.slots[hint].Load(); c != nil {
		if w := c.load(); c.cost(want) == 0 {
			if t, ok := c.claim(w); ok {
				return c, t
			}
		}
	}
	return p.claimBest(want, hint)
}

// Hinted and Claim are TryAcquire's first step for a borrower who takes anything,
// in pieces small enough to be inlined. The connection may be nil.
func (p *Pool[T]) Hinted() *Slot[T] { return p.hints.slots[hintIndex()].Load() }

// Claim borrows a connection from Hinted if it is idle, and no other schema's.
func (c *Slot[T]) Claim(schema uint32) (Ticket, bool) {
	if c == nil || !c.suits(schema) {
		return 0, false
	}
	w := c.word.Load()
	t := w | uint64(borrowed)
	return Ticket(t), word(w)&stateMask == word(idle) && c.word.CompareAndSwap(w, t)
}

func (p *Pool[T]) claimBest(want Preference, hint uint64) (*Slot[T], Ticket) {
	for {
		best, w, least := p.bestIdle(want)
		if best == nil {
			return nil, 0
		}
		if least >= otherSchema {
			if p.worthWaitingFor(want.Schema) {
				return nil, 0
			}
			best, w = p.victim(best, w, want)
		}
		if t, ok := best.claim(w); ok {
			p.hints.set(hint, best)
			return best, t
		}
	}
}

// bestIdle prefers the front of the list, which leaves the connections at the
// back idle for long enough to time out.
func (p *Pool[T]) bestIdle(want Preference) (best *Slot[T], at word, least cost) {
	least = unfit
	for _, c := range p.list() {
		// The word is read before the tags: if a lease changes them in between,
		// the generation has moved on and the claim fails.
		w := c.load()
		if w.state() != idle {
			continue
		}
		k := c.cost(want)
		if k == 0 {
			return c, w, 0
		}
		if k < least {
			best, at, least = c, w, k
		}
	}
	return best, at, least
}

// rareSwitches, between two rounds of housekeeping, are too few to be worth keeping connections open for.
const rareSwitches = 8

// victim returns the idle connection that passes to another schema. While switches are
// frequent the connections take turns, or a few busy schemas would keep taking the
// first from each other while the rest lay idle in schemas that nobody wants.
func (p *Pool[T]) victim(best *Slot[T], at word, want Preference) (*Slot[T], word) {
	conns, n := p.list(), int(p.switches.Add(1))
	if n <= rareSwitches {
		return best, at
	}
	least := best.cost(want)
	for i := range conns {
		c := conns[(n+i)%len(conns)]
		if w := c.load(); w.state() == idle && c.cost(want) <= least {
			return c, w
		}
	}
	return best, at
}

// Release ends a lease. With a void ticket it does nothing.
func (p *Pool[T]) Release(c *Slot[T], t Ticket) {
	// The swap fails if the ticket is void or the connection is marked.
	if p.waiting.Load() != 0 || !c.move(word(t), word(t).next(idle)) {
		p.releaseLocked(c, t)
		return
	}
	if p.idleMatters() {
		p.afterIdling()
	}
}

// idleMatters is asked after a connection was made idle. A waiter announces itself
// and then looks for idle connections, so at least one of the two sees the other.
func (p *Pool[T]) idleMatters() bool { return p.waiting.Load() != 0 || p.trims.Load() }

func (p *Pool[T]) afterIdling() {
	if p.waiting.Load() == 0 && !p.aboveCap() && p.count(idle) <= p.mostIdle() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireSomeIdle(p.Open()-p.Cap(), p.capacity.lowered)
	p.settle(p.now())
	p.trim()
}

func (p *Pool[T]) releaseLocked(c *Slot[T], t Ticket) {
	now := p.now() // the clock is slow enough to be worth reading outside the mutex
	p.mu.Lock()
	if !c.LentAs(t) {
		p.mu.Unlock()
		return
	}
	unblocks := p.closeAccount(c, now)
	next := p.place(c, word(t)+generationStep, now)
	if unblocks {
		p.settle(now)
	}
	p.mu.Unlock()
	// Waking a goroutine is the slowest step, so it is done outside the mutex.
	next.wake()
}

// place finds a use for a connection that the caller holds, at the generation
// in w. It returns the waiter that now has it, if any, for the caller to wake.
func (p *Pool[T]) place(c *Slot[T], w word, now time.Duration) *waiter[T] {
	switch {
	case c.load()&condemned != 0:
		p.retire(c, w, c.retireReason)
	case p.aboveCap():
		p.retire(c, w, p.capacity.lowered)
	case p.needsRoomFor(&c.Tags, now):
		p.retire(c, w, HasSchema)
	default:
		if next := p.nextWaiter(c, now); next != nil {
			c.word.Store(uint64(w.in(borrowed) | counted))
			p.grant(next, c, Ticket(w.in(borrowed)), now)
			return next
		}
		c.word.Store(uint64(w.in(idle)))
		p.trim()
	}
	return nil
}

func (p *Pool[T]) count(s state) (n int) {
	for _, c := range p.list() {
		if c.load().state() == s {
			n++
		}
	}
	return n
}

// Load returns the number of borrowers and waiters, without a lock.
func (p *Pool[T]) Load() int { return p.count(borrowed) + int(p.waiting.Load()) }
