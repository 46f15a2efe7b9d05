package pool

import "time"

const (
	// maxOvertakes bounds how often a waiter, or a lane, is passed over.
	maxOvertakes = 8
	// backgroundOvertakes is that bound for background work.
	backgroundOvertakes = 16
	// lookahead bounds each search of the queue, and so the cost of a release.
	lookahead = 32
	// maxDebt bounds how long a lane gives way for the time that it has held connections.
	maxDebt = time.Second
	// backgroundWeight is how much dearer that time is for background work.
	backgroundWeight = 4
	// A connection may stay with its schema out of turn for maxStay, and for maxStayLeases leases.
	maxStay, maxStayLeases = 16 * time.Millisecond, 16
)

// A lane is the waiters of one schema, or all background waiters, oldest first.
//
// The lane that holds the fewest connections goes first, which shares time equally
// while there are enough to go round. When there are not, debts do: a lease of d
// among n lanes and c connections uses up its lane's share of the next d*n/c.
type lane[T any] struct {
	waiters list[*waiter[T]]
	place   link[*lane[T]]
	members int // waiters and loans

	held      int
	owesUntil time.Duration
	lastHold  time.Duration // how long its last lease was
	latest    *Slot[T]      // its last grant, until that comes back
	grantedAt time.Duration

	passed        int // grants to lanes behind it, since unservedSince
	unservedSince time.Duration

	strain  strain
	hurried bool // its last grant could go out of order
}

// fairest returns the waiter whose turn it is, among those that a connection with these
// tags fits, or among all if tags is nil. overdue means that nobody may go before it.
func (p *Pool[T]) fairest(tags *Tags, now time.Duration) (best *waiter[T], overdue bool) {
	q := &p.queue
	for at, seen := q.lanes.head, 0; at != nil && seen < lookahead; at = at.next {
		l := at.member
		w := q.first(l, tags)
		if w == nil {
			continue
		}
		if until := l.declinesUntil(tags, now); until > now {
			p.setAlarm(now, until)
			continue
		}
		seen++
		if p.overdue(l, now) {
			return w, true
		}
		if best == nil || q.before(l, best.lane, now) {
			best = w
		}
		if l.held == 0 && l.owesUntil <= now && l != &q.background {
			break // none behind it can do better
		}
	}
	return best, false
}

func (q *queue[T]) first(l *lane[T], tags *Tags) *waiter[T] {
	for at := l.waiters.head; at != nil; at = at.next {
		w := at.member
		if w.tenant.full() && l != &q.background {
			return nil // the rest have the same schema
		}
		if !w.tenant.full() && (tags == nil || tags.cost(w.Want) != unfit) {
			return w
		}
	}
	return nil
}

// before reports whether a has a better right to a connection than b.
func (q *queue[T]) before(a, b *lane[T], now time.Duration) bool {
	switch {
	case a == &q.background || b == &q.background:
		return a != &q.background
	case a.held != b.held:
		return a.held < b.held
	}
	return max(a.owesUntil, now) < b.owesUntil
}

// overdue keeps a lane that always loses from starving: background work, or a schema
// with long transactions open. While its last grant is still out, another would
// probably stay out too, so it then waits a second for each connection that it holds.
func (p *Pool[T]) overdue(l *lane[T], now time.Duration) bool {
	if l.passed == 0 || l.owesUntil > now {
		return false
	}
	most, longest := maxOvertakes, never
	if l == &p.queue.background {
		most = backgroundOvertakes
	}
	if timeout := p.limits.Load().AcquireTimeout; timeout > 0 {
		longest = timeout / 2
	}
	if l.passed < most && now-l.unservedSince < min(maxDebt, longest) {
		return false
	}
	return l.latest == nil || now-l.grantedAt >= min(time.Duration(l.held)*maxDebt, longest)
}

// choose returns the waiter that should get c, or nil if none can take it.
func (p *Pool[T]) choose(c *Slot[T], now time.Duration) *waiter[T] {
	fair, overdue := p.fairest(&c.Tags, now)
	if fair == nil {
		return nil
	}
	if !overdue && c.cost(fair.Want) >= otherSchema {
		if w := p.sameSchema(c, fair, now); w != nil {
			c.stay.next = w.lane
			return cheapest(&c.Tags, w)
		}
	}
	c.stay = stay[T]{}
	return cheapest(&c.Tags, fair)
}

// A stay is a run of leases that a connection gives its schema out of turn, to spare
// the server a switch. It is a time slice: the lane's debt pays for it afterwards.
type stay[T any] struct {
	next   *lane[T] // chosen out of turn, and not yet granted
	began  time.Duration
	leases int
}

// sameSchema returns a waiter for the schema that c is in, if it may go before fair.
// A schema never keeps a connection from one that holds fewer, or whose time is running out.
func (p *Pool[T]) sameSchema(c *Slot[T], fair *waiter[T], now time.Duration) *waiter[T] {
	t := p.queue.tenants[p.hooks.Schema(c.Value)]
	if t == nil || t.lane.held > fair.lane.held || c.stay.leases >= maxStayLeases || fair.waitedLong(now) {
		return nil
	}
	if timeout := p.limits.Load().AcquireTimeout; timeout > 0 && now-fair.since > timeout/2 {
		return nil
	}
	if c.stay.leases == 0 {
		c.stay.began = now
	}
	w := p.queue.first(&t.lane, &c.Tags)
	if w == nil || now-c.stay.began+t.lane.lastHold > maxStay || c.cost(w.Want) >= otherSchema {
		return nil
	}
	return w
}

// cheapest returns the oldest of the waiters, from first to the end of its lane, whom a
// connection with these tags costs least. One that has been passed too often ends the search.
func cheapest[T any](tags *Tags, first *waiter[T]) *waiter[T] {
	best, least := first, unfit
	for at, seen := &first.place, 0; at != nil && seen < lookahead && least > 0; at, seen = at.next, seen+1 {
		w := at.member
		k := tags.cost(w.Want) &^ otherVariables
		if k == unfit || w.tenant.full() {
			continue
		}
		if w.overtaken >= maxOvertakes {
			return w
		}
		if k < least {
			best, least = w, k
		}
	}
	return best
}

// noteGrant sends w's lane to the back, and counts against those whom it passed.
func (q *queue[T]) noteGrant(w *waiter[T], c *Slot[T], now time.Duration) {
	l := w.lane
	for at, seen := l.waiters.head, 0; at != &w.place && seen < lookahead; at, seen = at.next, seen+1 {
		at.member.overtaken++
	}
	if c.stay.next == l {
		c.stay.leases++ // the stay has its own bounds
	} else {
		for at := l.place.prev; at != nil; at = at.prev {
			at.member.passed++
		}
	}
	c.stay.next = nil
	l.latest, l.grantedAt, l.passed, l.unservedSince = c, now, 0, now
	if l.place.next != nil {
		q.lanes.remove(&l.place)
		q.lanes.push(&l.place, l)
	}
}

// charge makes a lane pay for a lease that has ended.
func (p *Pool[T]) charge(l *lane[T], began, now time.Duration) {
	debt := min(now-began, time.Hour) * time.Duration(p.queue.active) / time.Duration(max(p.Open(), 1))
	if l == &p.queue.background {
		debt *= backgroundWeight
	}
	l.owesUntil = min(max(l.owesUntil, began)+debt, now+maxDebt)
}
