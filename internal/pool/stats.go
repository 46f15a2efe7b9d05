package pool

import "time"

// counts change only on slow paths. Leases are counted by the generations that
// the slots keep anyway, so the fast path writes no shared line.
type counts struct {
	dials, dialFailures uint64
	timeouts, shed      uint64
	pastLeases          uint64 // of connections that are gone
	retired             [NumReasons]uint64
	lastDialStart       time.Duration
	lastDialAt          time.Duration // the last success
	lastDialTook        time.Duration
	lastDialErr         error
	lastRecycle         Reason
}

// Stats is a snapshot of a pool.
type Stats struct {
	Cap       int  // the most that may be open now
	Shared    bool // a ceiling sets Cap
	Restraint Restraint

	Open, Borrowed, Dialing, Closing, Waiting int

	Leases, Dials, DialFailures, Timeouts uint64
	Shed                                  uint64 // of the timeouts, those that were failed early

	LongestWait time.Duration // of those who wait now

	Background, BackgroundWaiting int // turns in use, and background work that waits for a turn or a connection

	Retired     [NumReasons]uint64
	Waits       Durations
	LastDialErr error
}

// Stats returns a snapshot.
func (p *Pool[T]) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, q := &p.counts, &p.queue
	s := Stats{
		Cap: p.Cap(), Shared: p.Cap() == p.capacity.ceiling, Restraint: p.capacity.restraint,
		Open: p.Open(), Dialing: len(p.dials), Closing: p.closing, Waiting: int(p.waiting.Load()),
		Leases: n.pastLeases, Dials: n.dials, DialFailures: n.dialFailures, Timeouts: n.timeouts,
		Shed: n.shed, Background: q.turns.taken + q.turns.seized, BackgroundWaiting: q.turns.waiters.len + q.background.waiters.len,
		Retired: n.retired, LastDialErr: n.lastDialErr,
	}
	for _, c := range p.list() {
		w := c.load()
		s.Leases += w.leases()
		if w.state() == borrowed {
			s.Borrowed++
		}
	}
	if oldest := q.waiters.head; oldest != nil {
		s.LongestWait = p.now() - oldest.member.since
	}
	for at := q.background.waiters.head; at != nil; at = at.next {
		if at.member.Class == Background { // it has its turn, but does not run yet
			s.Background--
		}
	}
	p.waits.AddTo(&s.Waits)
	return s
}

// SchemaLoad is one schema's borrowers and waiters.
type SchemaLoad struct{ Borrowed, Waiting int }

// Schemas returns the load of each schema that has any.
func (p *Pool[T]) Schemas() map[string]SchemaLoad {
	p.mu.Lock()
	defer p.mu.Unlock()
	loads := map[string]SchemaLoad{}
	for schema, t := range p.queue.tenants {
		if t.borrowed+t.waiting > 0 {
			loads[schema] = SchemaLoad{t.borrowed, t.waiting}
		}
	}
	for _, c := range p.list() {
		if w := c.load(); w.state() == borrowed && w&counted == 0 {
			schema := p.hooks.Schema(c.Value)
			load := loads[schema]
			load.Borrowed++
			loads[schema] = load
		}
	}
	return loads
}

// A Standing is what counts against a schema, and whether that is all that it may have.
type Standing struct {
	Borrowed int
	Stuck    int // of those, the ones whose statements could not be stopped
	Full     bool
}

// Standing returns that of a schema that has just had a waiter.
func (p *Pool[T]) Standing(schema string) Standing {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.tenant(schema)
	return Standing{Borrowed: t.borrowed, Stuck: t.stuck, Full: t.full()}
}

// Demand returns the number of waiters who lack nothing but a connection, and would take any.
func (p *Pool[T]) Demand() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unmet()
}

// A Loan is a lease as seen from outside.
type Loan[T any] struct {
	Slot   *Slot[T]
	Ticket Ticket
	Age    time.Duration // short by up to one housekeeping interval
}

// Loans lists the current leases.
func (p *Pool[T]) Loans() []Loan[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	var loans []Loan[T]
	for _, c := range p.list() {
		if w := c.load() &^ marks; w.state() == borrowed {
			loan := Loan[T]{Slot: c, Ticket: Ticket(w)}
			if w == c.seen {
				loan.Age = p.now() - c.seenAt
			}
			loans = append(loans, loan)
		}
	}
	return loans
}
