package pool

import (
	"cmp"
	"maps"
	"math"
	"time"
)

// A tenant is a schema's account. It is kept only while callers wait, and for a
// moment after: the fast path writes no shared line, so it keeps no count.
type tenant[T any] struct {
	limit    int // the most that it may borrow, or zero
	borrowed int
	stuck    int // of those, the ones whose statements could not be stopped
	waiting  int
	inLanes  int // of those waiting, the ones who need no turn, or have it
	lane     lane[T]
}

func (t *tenant[T]) full() bool { return t.limit > 0 && t.borrowed >= t.limit }

// demand is how many of its waiters could take a connection now.
func (t *tenant[T]) demand() int {
	if t.limit == 0 {
		return t.inLanes
	}
	return min(t.inLanes, max(t.limit-t.borrowed, 0))
}

func (q *queue[T]) recount(t *tenant[T], borrowed, inLanes int) {
	q.demand -= t.demand()
	t.borrowed += borrowed
	t.inLanes += inLanes
	q.demand += t.demand()
}

func (p *Pool[T]) tenant(schema string) *tenant[T] {
	t := p.queue.tenants[schema]
	if t == nil {
		t = &tenant[T]{limit: p.limitOf(schema)}
		p.queue.tenants[schema] = t
	}
	return t
}

func (p *Pool[T]) limitOf(schema string) int {
	if limit := p.limits.Load().PerSchema; limit != nil && schema != "" {
		return limit(schema)
	}
	return 0
}

// applySchemaLimits also confines the schemas with stuck connections. Each of those keeps one more
// place free for the neighbours, so once they hold half of the cap their schemas get no more.
func (p *Pool[T]) applySchemaLimits() {
	q := &p.queue
	q.demand = 0
	stuck := 0
	for _, t := range q.tenants {
		stuck += t.stuck
	}
	for schema, t := range q.tenants {
		t.limit = p.limitOf(schema)
		if t.stuck > 0 {
			t.limit = min(cmp.Or(t.limit, math.MaxInt), t.stuck+max(p.Cap()-2*stuck, 0))
		}
		q.demand += t.demand()
	}
	p.anyStuck.Store(stuck > 0)
	p.restricts.Store(stuck > 0 || p.limits.Load().PerSchema != nil)
}

// Restricts reports whether some schema has a limit, so that every borrower must ask Keep.
func (p *Pool[T]) Restricts() bool { return p.restricts.Load() }

// MarkStuck records that a lease's statement cannot be stopped. That holds until
// the connection is released, or has been closed. With a void ticket it does nothing.
func (p *Pool[T]) MarkStuck(c *Slot[T], t Ticket) {
	p.change(func() {
		p.countLease(c, p.now())
		if c.LentAs(t) && c.account.tenant != nil {
			p.setStuck(c, true)
		}
	})
}

// setStuck needs c to have an account.
func (p *Pool[T]) setStuck(c *Slot[T], stuck bool) {
	a := &c.account
	if a.stuck == stuck {
		return
	}
	a.stuck = stuck
	if stuck {
		a.tenant.stuck++
	} else {
		a.tenant.stuck--
	}
	p.applySchemaLimits()
}

func (q *queue[T]) forgetIdleTenants(now time.Duration) {
	maps.DeleteFunc(q.tenants, func(_ string, t *tenant[T]) bool {
		return t.borrowed == 0 && t.waiting == 0 && t.lane.owesUntil <= now
	})
}

// An account is a lease as the queue counts it. Its slot is marked as counted, so
// that its release goes through the mutex.
type account[T any] struct {
	tenant  *tenant[T]
	lane    *lane[T]
	began   time.Duration // or when it was first counted
	granted bool          // it came through the queue, and the rest is known
	turn    bool
	stuck   bool
	kind    uint64
	timing
}

func (p *Pool[T]) open(c *Slot[T], a account[T]) {
	q := &p.queue
	c.account = a
	a.lane.held++
	q.loans++
	q.addMembers(a.lane, 1)
	q.recount(a.tenant, 1, 0)
	p.track()
}

// closeAccount reports whether a waiter may now take a connection that it could not before.
func (p *Pool[T]) closeAccount(c *Slot[T], now time.Duration) (unblocks bool) {
	q, a := &p.queue, &c.account
	if a.tenant == nil {
		return false
	}
	unblocks = a.turn || a.stuck || a.tenant.full()
	p.setStuck(c, false)
	p.charge(a.lane, a.began, now)
	if a.granted {
		a.lane.lastHold = now - a.began
		p.learn(a, now)
	}
	if a.lane.latest == c {
		a.lane.latest = nil
	}
	a.lane.held--
	q.loans--
	q.addMembers(a.lane, -1)
	q.recount(a.tenant, -1, 0)
	if a.turn {
		q.turns.taken--
		p.giveTurns(now)
	}
	*a = account[T]{}
	p.track()
	return unblocks
}

// track tells Keep whether the accounts know something that the slots do not show.
func (p *Pool[T]) track() {
	if on := p.queue.loans+p.queue.waiters.len > 0; on != p.tracking.Load() {
		p.tracking.Store(on)
	}
}

// countAllLeases opens an account for each lease that began on the fast path.
func (p *Pool[T]) countAllLeases(now time.Duration) {
	for _, c := range p.list() {
		p.countLease(c, now)
	}
}

func (p *Pool[T]) countLease(c *Slot[T], now time.Duration) {
	if w := c.load(); w.state() == borrowed && w&counted == 0 && c.move(w, w|counted) {
		t := p.tenant(p.hooks.Schema(c.Value))
		p.open(c, account[T]{tenant: t, lane: &t.lane, began: now})
	}
}

// Keep reports whether a lease from TryAcquire is within the limits on its schema and
// its class, and ends it if not. Background work must ask, and so must every borrower
// while Restricts is true, once Hooks.Schema gives its schema. In the foreground
// it takes no lock unless callers wait.
//
// Each borrower shows its schema and then counts, and a waiter sets tracking and then
// counts, so of any two at least one sees the other.
func (p *Pool[T]) Keep(c *Slot[T], t Ticket, schema string, class Class) bool {
	if class == Foreground && p.plainlyWithinLimit(c, schema) {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.countAllLeases(now)
	// A count between the claim and this call may have read the last borrower's schema.
	p.closeAccount(c, now)
	a := account[T]{tenant: p.tenant(schema), lane: &p.queue.background, began: now, turn: class == Background}
	if class == Foreground {
		a.lane = &a.tenant.lane
	}
	keep := !a.tenant.full() && (!a.turn || p.turnIsFree())
	if !keep {
		p.place(c, word(t), now).wake() // the same generation, since this was no lease
	} else {
		p.open(c, a)
		if a.turn {
			p.queue.turns.taken++
		}
	}
	p.settle(now)
	return keep
}

func (p *Pool[T]) plainlyWithinLimit(c *Slot[T], schema string) bool {
	if p.anyStuck.Load() {
		return false
	}
	limit := p.limitOf(schema)
	if limit == 0 {
		return c.load()&counted == 0
	}
	return !p.tracking.Load() && p.borrowsAtMost(schema, limit)
}

func (p *Pool[T]) borrowsAtMost(schema string, limit int) bool {
	conns := p.list()
	if len(conns) <= limit {
		return true
	}
	for _, c := range conns {
		if c.load().state() == borrowed && p.hooks.Schema(c.Value) == schema {
			limit--
		}
	}
	return limit >= 0
}
