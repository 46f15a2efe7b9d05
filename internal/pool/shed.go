package pool

import (
	"cmp"
	"time"
)

// A first-come queue that stays too long gives every connection to a caller who is
// about to expire, so nobody finishes. Like CoDel, the pool tells that from a burst by
// how long it lasts. Unlike CoDel it has no target to set: the callers' deadlines are
// the target, and nobody is shed until they have been missed for a while.
//
// How long a lease will last is only a guess, since two transactions look alike until they
// run. Outside a proven overload, that guess may change the order of waiters but fails none.
const (
	// minInterval is the shortest time over which overload is judged.
	minInterval = 100 * time.Millisecond
	// missShare is the grants for each miss past which the misses are no overload.
	missShare = 16
	// waitShare divides a caller's budget, to give its longest wait under overload.
	waitShare = 8
	// spareWaiters are kept beyond one for each connection, so that no lull leaves any idle.
	spareWaiters = 4
	// overloadSpan is how long the pool sheds before it looks for new proof, and regrowthSpan how
	// long a growing queue then counts as proof. Together they are less than a second.
	overloadSpan, regrowthSpan = 400 * time.Millisecond, 500 * time.Millisecond
	// relentIntervals is how long an overload is remembered.
	relentIntervals = 8
)

// timing is when a caller began to wait, and how long it had until its deadline, if it has one.
type timing struct{ since, budget time.Duration }

func (t timing) left(now time.Duration) time.Duration { return t.budget - (now - t.since) }

// waitedLong reports whether the caller has a deadline, and has waited for more than its share of it.
func (t timing) waitedLong(now time.Duration) bool {
	return t.budget != 0 && now-t.since > t.budget/waitShare
}

// A phase is how far a queue is overloaded.
//
//	       a miss           misses for an interval            time
//	calm ─────────► strained ─────────────────────► overloaded ────► relenting
//	  ▲                │                                ▲               │ │
//	  ├─ no more misses┘                                └─ it returns ──┘ │
//	  └──────────────────────────── it does not ──────────────────────────┘
type phase uint8

const (
	// calm has seen no miss.
	calm phase = iota
	// strained serves last those who seem to have too little time left to finish.
	strained
	// overloaded sheds them, and keeps the queue short, so that those who finish do so soon.
	overloaded
	// relenting is like strained, and watches whether the queue grows. A fixed number of
	// workers who come straight back when they are shed would else look like overload for ever.
	relenting
)

// A strain follows the phase of one queue.
type strain struct {
	phase  phase
	budget time.Duration // of those who miss; callers with much more time are left alone

	began, missedAt, grantedAt time.Duration
	misses, grants             int // since began
	queued                     int // at began
	longest                    int // the queue, since began
}

func (s *strain) enter(next phase, queued int, now time.Duration) {
	s.phase, s.began, s.queued, s.longest, s.misses, s.grants = next, now, queued, queued, 0, 0
}

func (s *strain) interval() time.Duration { return max(s.budget, minInterval) }

func (s *strain) over(now time.Duration) bool {
	switch s.phase {
	case strained:
		return now-s.missedAt > s.interval()
	case overloaded, relenting:
		return now-s.began > relentIntervals*s.interval()
	default:
		return true
	}
}

// phaseFor is the phase as it applies to a caller with that budget.
func (s *strain) phaseFor(budget, now time.Duration) phase {
	if s.over(now) || budget > 2*s.budget {
		return calm
	}
	if s.phase == overloaded && now-s.began >= overloadSpan {
		return relenting
	}
	return s.phase
}

func (s *strain) miss(budget, now time.Duration) {
	switch {
	case s.over(now), budget > 2*s.budget:
		s.enter(strained, 0, now)
		s.budget = budget
	case budget < s.budget/2: // it says nothing about the others
		return
	}
	s.missedAt = now
	s.misses++
}

// grant moves between the phases. Only a queue that moves can be overloaded: while the
// server stalls every caller misses, however few they are.
func (s *strain) grant(queued, reserve int, now time.Duration) {
	if s.phase == calm {
		return
	}
	stalled := now-s.grantedAt > s.interval()/2
	s.grantedAt = now
	s.grants++
	s.longest = max(s.longest, queued)
	lasted := now - s.began
	// The backlog of an overload that has ended goes on missing deadlines while it drains.
	draining := queued < s.longest-s.longest/8-reserve
	regrown := lasted < regrowthSpan && queued > s.queued+s.queued/2+reserve
	switch {
	case s.over(now):
		s.phase = calm
	case s.phase == strained && stalled:
		s.enter(strained, queued, now)
	case s.phase == strained && s.missedAt-s.began >= s.interval():
		if s.misses*missShare >= s.grants && !draining {
			s.enter(overloaded, queued, now)
		} else {
			s.enter(strained, queued, now)
		}
	case s.phase == overloaded && lasted >= overloadSpan:
		s.enter(relenting, queued, now)
	case s.phase == relenting && (regrown || s.misses > reserve && !draining):
		s.enter(overloaded, queued, now)
	}
}

// crowded reports whether there are too many lanes for each to be judged alone.
func (p *Pool[T]) crowded() bool { return p.queue.lanes.len > p.Open() }

// noteMiss records a caller who failed for having waited. A lane that is far longer
// than the rest, or that waits by design, speaks only for itself.
func (p *Pool[T]) noteMiss(l *lane[T], t *tenant[T], budget, now time.Duration) {
	q := &p.queue
	l.strain.miss(budget, now)
	if p.crowded() && l != &q.background && !t.full() && (l.waiters.len-spareWaiters)*q.lanes.len <= 2*q.waiters.len {
		q.strain.miss(budget, now)
	}
}

func (p *Pool[T]) reserve() int { return p.Open() + spareWaiters }

// phases returns how far w's own lane, and the lanes together, are overloaded for a caller like w.
func (p *Pool[T]) phases(w *waiter[T], now time.Duration) (own, shared phase) {
	if p.crowded() {
		shared = p.queue.strain.phaseFor(w.budget, now)
	}
	return w.lane.strain.phaseFor(w.budget, now), shared
}

// late reports whether w has waited for so long that it will probably not finish.
func (q *queue[T]) late(w *waiter[T], now time.Duration) bool {
	return w.waitedLong(now) && w.left(now) < q.holds.need(w.Kind, w.budget)
}

// nextWaiter returns the waiter that gets c, if any, and sheds those that come before it.
func (p *Pool[T]) nextWaiter(c *Slot[T], now time.Duration) *waiter[T] {
	q := &p.queue
	for {
		w := p.choose(c, now)
		if w == nil {
			return nil
		}
		queued := max(q.demand, w.lane.waiters.len)
		if queued < 2 || !w.waitedLong(now) {
			return cmp.Or(p.hurried(w, &c.Tags, now), w)
		}
		own, shared := p.phases(w, now)
		late := q.late(w, now)
		switch {
		case w.left(now) <= 0, (own == overloaded || shared == overloaded) && (late || queued > p.reserve()):
			p.shed(w, now)
		case late && shared != calm:
			return q.substitute(w, &q.waiters, &c.Tags, now)
		case late && own != calm:
			return q.substitute(w, &w.lane.waiters, &c.Tags, now)
		case late && q.holds.steady(w.Kind, w.budget):
			return q.tryOneLate(w, &c.Tags, now)
		default:
			return cmp.Or(p.hurried(w, &c.Tags, now), w)
		}
	}
}

func (p *Pool[T]) shed(w *waiter[T], now time.Duration) {
	p.noteMiss(w.lane, w.tenant, w.budget, now)
	p.counts.timeouts++
	p.counts.shed++
	p.fail(w, ErrShed)
	p.giveTurns(now)
}

// tryOneLate spares a calm queue a round of misses as it fills. One late waiter goes on, and
// shows by finishing that its kind varies after all. Until then the others give way.
func (q *queue[T]) tryOneLate(w *waiter[T], tags *Tags, now time.Duration) *waiter[T] {
	if now < q.lateTriedUntil {
		return q.substitute(w, &q.waiters, tags, now)
	}
	q.lateTriedUntil = now + w.budget
	return w
}

// substitute returns who goes before a late waiter: the oldest in the list that is not late,
// or failing that the newest. The late one keeps its place, in case the queue clears in time.
func (q *queue[T]) substitute(late *waiter[T], among *list[*waiter[T]], tags *Tags, now time.Duration) *waiter[T] {
	eligible := func(w *waiter[T]) bool {
		return w.servable() && (w.lane == late.lane || w.Class == Foreground) && tags.cost(w.Want) != unfit
	}
	for at, seen := among.head, 0; at != nil && seen < lookahead; at, seen = at.next, seen+1 {
		if eligible(at.member) && !q.late(at.member, now) {
			return at.member
		}
	}
	for at, seen := among.tail, 0; at != nil && seen < lookahead; at, seen = at.prev, seen+1 {
		if eligible(at.member) {
			return at.member
		}
	}
	return late
}

// hurried returns a recent waiter in next's lane who can finish now, but not after
// waiting as long as next has. Once such callers have begun to miss they get every
// other grant, or a backlog of patient ones would fail them all.
func (p *Pool[T]) hurried(next *waiter[T], tags *Tags, now time.Duration) *waiter[T] {
	l, holds := next.lane, &p.queue.holds
	l.hurried = !l.hurried
	if !l.hurried || l.strain.over(now) {
		return nil
	}
	for at, seen := l.waiters.tail, 0; at != &next.place && seen < lookahead; at, seen = at.prev, seen+1 {
		w := at.member
		if w.budget == 0 || next.budget != 0 && next.budget <= 2*w.budget || w.tenant.full() || tags.cost(w.Want) == unfit {
			continue
		}
		need, _ := holds.of(w.Kind, w.budget)
		if w.left(now) > need && w.budget-need < now-next.since && l.strain.phaseFor(w.budget, now) != calm {
			l.strain.miss(w.budget, now)
			return w
		}
	}
	return nil
}

// learn takes in a lease that came through the queue and has ended. One that outlasted
// its deadline is a miss only if the wait is to blame, and not a slow statement.
func (p *Pool[T]) learn(a *account[T], now time.Duration) {
	holds := &p.queue.holds
	switch {
	case a.budget == 0:
		if max(now-a.began, holds.all.mean) >= time.Millisecond { // or else it is not worth a write
			holds.all.observe(1, now-a.began)
		}
	case a.left(now) > 0:
		holds.observe(a.kind, a.budget, now-a.began)
	case a.began-a.since > a.budget/waitShare && a.left(a.began) < max(holds.need(a.kind, a.budget), a.budget/4):
		p.noteMiss(a.lane, a.tenant, a.budget, now)
	}
}
