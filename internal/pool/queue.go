package pool

import (
	"time"
)

// A Request says who waits, and for what.
type Request struct {
	Want   Preference
	Schema string
	Class  Class
	// Kind is the same for leases that should last about as long, such as those for one statement.
	Kind uint64
}

// A waiter is a caller of Wait or TakeTurn. The pool's mutex guards it while it is
// queued; whoever takes it off the queue fills in the answer and wakes it, exactly once.
//
//	arrival ─► turns ─► background lane ─┐
//	   │ └──────────────────▲            ├─► granted, shed or expired
//	   └─────► its schema's lane ────────┘
type waiter[T any] struct {
	Request
	timing

	arrival link[*waiter[T]] // in queue.waiters
	place   link[*waiter[T]] // in its lane, or among those who wait for a turn
	tenant  *tenant[T]       // nil for a caller of TakeTurn
	lane    *lane[T]         // nil while it waits for a turn

	queued       bool
	overtaken    int
	patientUntil time.Duration

	conn    *Slot[T]
	ticket  Ticket
	err     error
	endedAt time.Duration
	ready   chan struct{}
}

func (w *waiter[T]) wake() {
	if w != nil {
		w.ready <- struct{}{}
	}
}

// servable reports whether w lacks nothing but a connection.
func (w *waiter[T]) servable() bool { return w.lane != nil && !w.tenant.full() }

// A queue holds the waiters, and the accounts by which it chooses among them.
// fair.go has the order, tenant.go the limits, turn.go background work and shed.go overload.
type queue[T any] struct {
	waiters    list[*waiter[T]] // all who want a connection
	lanes      list[*lane[T]]   // those with waiters, the longest unserved first
	background lane[T]
	tenants    map[string]*tenant[T]
	turns      turns[T]

	demand     int // waiters who could take a connection now
	schemaless int // waiters who need a connection with no schema
	active     int // lanes with a waiter or a loan
	loans      int

	strain         strain // of the lanes together
	holds          holdTimes
	lateTriedUntil time.Duration // see tryOneLate
}

func (p *Pool[T]) enqueue(w *waiter[T]) {
	q := &p.queue
	w.queued, w.tenant = true, p.tenant(w.Schema)
	w.tenant.waiting++
	p.setPatience(w)
	q.waiters.push(&w.arrival, w)
	p.track()
	p.waiting.Add(1)
	if w.Want.schemaless() {
		q.schemaless++
	}
	switch w.Class {
	case Foreground:
		q.enterLane(w, &w.tenant.lane, w.since)
	case InTurn:
		q.enterLane(w, &q.background, w.since)
	case Background:
		q.turns.waiters.push(&w.place, w)
	}
}

// dequeue leaves w's turn, if it has one, to the caller.
func (p *Pool[T]) dequeue(w *waiter[T]) {
	q := &p.queue
	w.queued = false
	if w.lane == nil {
		q.turns.waiters.remove(&w.place)
	} else {
		q.leaveLane(w)
	}
	if w.tenant == nil {
		return
	}
	if w.Want.schemaless() {
		q.schemaless--
	}
	w.tenant.waiting--
	q.waiters.remove(&w.arrival)
	p.waiting.Add(-1)
	p.track()
}

// dismiss takes a waiter off the queue with no connection.
func (p *Pool[T]) dismiss(w *waiter[T]) {
	if w.Class == Background && w.lane != nil {
		p.queue.turns.taken--
	}
	p.dequeue(w)
}

func (p *Pool[T]) fail(w *waiter[T], err error) {
	w.err = err
	p.dismiss(w)
	w.wake()
}

func (q *queue[T]) enterLane(w *waiter[T], l *lane[T], now time.Duration) {
	if l.waiters.len == 0 {
		l.passed, l.unservedSince = 0, now
		q.lanes.push(&l.place, l)
	}
	q.addMembers(l, 1)
	w.lane = l
	l.waiters.push(&w.place, w)
	q.recount(w.tenant, 0, 1)
}

func (q *queue[T]) leaveLane(w *waiter[T]) {
	l := w.lane
	l.waiters.remove(&w.place)
	if l.waiters.len == 0 {
		q.lanes.remove(&l.place)
	}
	q.addMembers(l, -1)
	q.recount(w.tenant, 0, -1)
}

// addMembers counts a lane's waiters and loans. With none left, it is plainly not overloaded.
func (q *queue[T]) addMembers(l *lane[T], n int) {
	if l.members == 0 {
		q.active++
	}
	l.members += n
	if l.members > 0 {
		return
	}
	l.strain = strain{}
	q.active--
	if q.active == 0 {
		q.strain = strain{}
	}
}
