package budget

import (
	"context"
	"maps"
	"sync"
	"time"
)

const (
	// claimGrace is how long a claim must have been gone before its member is sure to have stopped dialling.
	claimGrace = proofLasts + time.Second
	// longestRollCall bounds the growing pause between roll calls.
	longestRollCall = time.Minute
)

// A reaper finds out which connections the members that have lost their leases still have.
//
// A killed process leaves threads that are still at work, and a frozen one may lose its
// claim alone. So once a claim has gone, every thread from the member's user and host is
// suspected of being its own, until the thread ends or a live member names it in a roll call.
type reaper struct {
	ctx     context.Context
	member  *Participant
	workers *sync.WaitGroup

	inquests map[string]*inquest // by the server's address
	suspects map[seatKey]*suspect
}

// An inquest is the looking at one server.
type inquest struct {
	askedAt time.Time
	answer  chan finding // nil unless a question is out

	rollCall int64
	calledAt time.Time
	pause    time.Duration
	clients  map[string]bool // whom the roll call is for
}

type finding struct {
	Inspection
	err error
	at  time.Time
}

// A suspect is a vanished member's seat.
type suspect struct {
	addr, client string
	askRevision  int64
	goneAt       time.Time       // when its claim was first seen to have gone
	threads      map[uint64]bool // nil until the grace has passed
}

func newReaper(ctx context.Context, member *Participant, workers *sync.WaitGroup) reaper {
	return reaper{ctx: ctx, member: member, workers: workers}
}

// review brings the suspects up to date with the records and the servers. It does not block.
func (r *reaper) review(now time.Time, revision int64, records map[string]*Record, alive map[string]bool) {
	byAddr := r.listSuspects(records, alive)
	inquests := map[string]*inquest{}
	for addr, suspects := range byAddr {
		q := r.inquests[addr]
		if q == nil {
			q = new(inquest)
		}
		inquests[addr] = q
		q.hear(suspects)
		r.inspect(now, addr, q, suspects)
		q.callRoll(now, revision, suspects)
	}
	r.inquests = inquests
	if len(inquests) == 0 {
		return
	}
	unused := maps.Clone(byAddr)
	for id, record := range records {
		for _, ask := range record.Ask.Seats {
			q := inquests[ask.Addr]
			if q == nil || !alive[id] {
				continue
			}
			if ask.RollCall != 0 && ask.RollCall == q.rollCall {
				acquit(byAddr[ask.Addr], ask.Threads)
			}
			delete(unused, ask.Addr)
		}
	}
	for addr, suspects := range unused {
		if r.member.seatAt(addr) != nil {
			continue
		}
		// The server has left the budget, so there is nothing to guard.
		for _, s := range suspects {
			s.threads = map[uint64]bool{}
		}
	}
}

func (r *reaper) listSuspects(records map[string]*Record, alive map[string]bool) map[string]map[seatKey]*suspect {
	all, byAddr := map[seatKey]*suspect{}, map[string]map[seatKey]*suspect{}
	for id, record := range records {
		if alive[id] {
			continue
		}
		for seat, ask := range record.Ask.Seats {
			if record.Charge(seat) == 0 {
				continue
			}
			key := seatKey{id, seat}
			s := r.suspects[key]
			if s == nil || s.askRevision != record.askRevision {
				s = &suspect{addr: ask.Addr, client: ask.Client, askRevision: record.askRevision}
			}
			if byAddr[ask.Addr] == nil {
				byAddr[ask.Addr] = map[seatKey]*suspect{}
			}
			all[key], byAddr[ask.Addr][key] = s, s
		}
	}
	r.suspects = all
	return byAddr
}

// inspect asks the server in the background, if that is due.
func (r *reaper) inspect(now time.Time, addr string, q *inquest, suspects map[seatKey]*suspect) {
	if q.answer != nil || now.Sub(q.askedAt) < q.interval(suspects) {
		return
	}
	seat := r.member.seatAt(addr)
	if seat == nil { // the leader's configuration lacks the server
		return
	}
	var locks []string
	for key := range suspects {
		locks = append(locks, lockName(key.member, key.seat))
	}
	answer := make(chan finding, 1)
	q.askedAt, q.answer = now, answer
	r.workers.Go(func() {
		ctx, cancel := context.WithTimeout(r.ctx, askWithin)
		defer cancel()
		share, _ := seat.Share()
		inspection, err := seat.server.Inspect(ctx, locks, share > 0)
		answer <- finding{inspection, err, time.Now()}
	})
}

// interval is short until every claim has gone for good. After that it grows, since a thread may stay for hours.
func (q *inquest) interval(suspects map[seatKey]*suspect) time.Duration {
	for _, s := range suspects {
		if s.threads == nil {
			return proveEvery
		}
	}
	return max(q.pause/16, proveEvery)
}

// hear takes the server's answer, if it has come.
func (q *inquest) hear(suspects map[seatKey]*suspect) {
	if len(q.answer) == 0 {
		return
	}
	found := <-q.answer
	q.answer = nil
	for key, s := range suspects {
		held, asked := found.Held[lockName(key.member, key.seat)]
		switch {
		case s.threads != nil && found.err != nil:
			continue
		case found.err != nil || !asked || held:
			s.goneAt, s.threads = time.Time{}, nil
		case s.goneAt.IsZero():
			s.goneAt = found.at
		case q.askedAt.Sub(s.goneAt) > claimGrace:
			if s.threads == nil {
				q.pause = 0
			}
			s.narrow(found.Threads)
		}
	}
}

// narrow keeps the suspected threads that are still listed. The first list gives them all.
func (s *suspect) narrow(listed []Thread) {
	threads := map[uint64]bool{}
	for _, t := range listed {
		if s.threads[t.ID] || s.threads == nil && (s.client == "" || s.client == t.Client) {
			threads[t.ID] = true
		}
	}
	s.threads = threads
}

func acquit(suspects map[seatKey]*suspect, threads []uint64) {
	for _, s := range suspects {
		for _, id := range threads {
			delete(s.threads, id)
		}
	}
}

// callRoll asks the live members that look like a suspect for their threads. It repeats
// that, since a connection that was being opened is in no answer.
func (q *inquest) callRoll(now time.Time, revision int64, suspects map[seatKey]*suspect) {
	q.clients = map[string]bool{}
	for _, s := range suspects {
		if len(s.threads) > 0 {
			q.clients[s.client] = true
		}
	}
	if len(q.clients) > 0 && now.Sub(q.calledAt) >= q.pause {
		q.rollCall, q.calledAt, q.pause = revision, now, min(max(2*q.pause, time.Second), longestRollCall)
	}
}

// rollCall returns the number of the roll call that is for a live seat, or zero.
func (r *reaper) rollCall(addr string, ask SeatAsk) int64 {
	if q := r.inquests[addr]; q != nil && (q.clients[ask.Client] || q.clients[""]) {
		return q.rollCall
	}
	return 0
}

// left returns how many connections a vanished member's seat may still have, if its server has shown that.
func (r *reaper) left(key seatKey) (n int, known bool) {
	s := r.suspects[key]
	if s == nil || s.threads == nil {
		return 0, false
	}
	return len(s.threads), true
}

// reserved sums the charges of vanished seats at one server. A thread that several are suspected of counts once.
func (r *reaper) reserved(charges map[seatKey]int) int {
	unknown, suspected, threads := 0, 0, map[uint64]bool{}
	for key, charge := range charges {
		if _, known := r.left(key); !known {
			unknown += charge
			continue
		}
		suspected += charge
		maps.Copy(threads, r.suspects[key].threads)
	}
	return unknown + min(suspected, len(threads))
}
