package budget

import (
	"maps"
	"slices"
	"time"
)

// A seatKey names a seat within the fleet.
type seatKey struct {
	member string
	seat   SeatID
}

// A ledger turns asks into grants. It remembers only times, which a new leader can do without.
type ledger struct {
	// due has the servers whose division may be out of date. Only those are looked at.
	due   map[string]bool
	times map[string]map[seatKey]*seatTimes // by the server's address
}

func newLedger() ledger {
	return ledger{due: map[string]bool{}, times: map[string]map[seatKey]*seatTimes{}}
}

// noteAll makes each server of an ask due.
func (l *ledger) noteAll(ask Ask) {
	for _, seat := range ask.Seats {
		l.due[seat.Addr] = true
	}
}

// noteChange makes the servers due of which an ask says something new.
func (l *ledger) noteChange(was, now Ask, grant Grant) {
	for id, seat := range was.Seats {
		if _, stays := now.Seats[id]; !stays {
			l.due[seat.Addr] = true
		}
	}
	for id, seat := range now.Seats {
		if now.Version != was.Version || isNews(id, was, now, grant) {
			l.due[seat.Addr] = true
		}
	}
}

type seatTimes struct {
	seated, waiting bool
	since           time.Time // when either last changed
	overSince       time.Time // zero unless it is charged for more than its share
}

// A table is all the seats at one server.
type table struct {
	version  int64
	total    int
	keys     []seatKey
	bids     []*bid
	times    map[seatKey]*seatTimes
	vanished map[seatKey]int // their charges
}

// divide returns the grants that change. Afterwards, only the servers that will change without news are due.
func (l *ledger) divide(now time.Time, revision int64, records map[string]*Record, alive map[string]bool, r *reaper) map[string]Grant {
	grants := map[string]Grant{}
	for id, record := range records {
		if alive[id] && record.askRevision != 0 && record.askRevision != record.Grant.Answers {
			grants[id] = record.nextGrant()
		}
	}
	tables := l.dueTables(now, records, alive)
	clear(l.due)
	for addr, t := range tables {
		pressure := allot(t.total, r.reserved(t.vanished), t.bids)
		settled := len(t.vanished) == 0
		for i, b := range t.bids {
			key := t.keys[i]
			record := records[key.member]
			was, granted := record.Grant.Seats[key.seat]
			grant := was
			if b.share > grant.Share {
				grant.Reset, grant.Peak = revision, b.charge
			}
			grant.Share, grant.Pressure = b.share, b.feels(pressure)
			grant.RollCall = r.rollCall(addr, record.Ask.Seats[key.seat])
			settled = settled && b.settled() && grant.Share == was.Share
			if granted && grant == was {
				continue
			}
			if _, begun := grants[key.member]; !begun {
				grants[key.member] = record.nextGrant()
			}
			grants[key.member].Seats[key.seat] = grant
		}
		if !settled {
			l.due[addr] = true
		}
	}
	return grants
}

// nextGrant returns a copy of the grant that answers the ask, without the seats that have been given up.
func (r *Record) nextGrant() Grant {
	next := Grant{Answers: r.askRevision, Seats: make(map[SeatID]SeatGrant, len(r.Ask.Seats))}
	for id, seat := range r.Grant.Seats {
		if _, kept := r.Ask.Seats[id]; kept {
			next.Seats[id] = seat
		}
	}
	return next
}

// feels spares a write to the seats that could give nothing back.
func (b *bid) feels(pressure Pressure) Pressure {
	if pressure == Tight && b.want <= floor {
		return Calm
	}
	return pressure
}

func (b *bid) settled() bool {
	return (b.charge <= b.share || b.stuck) && (b.share > 0 || b.want == 0 && b.age > turn)
}

func (l *ledger) dueTables(now time.Time, records map[string]*Record, alive map[string]bool) map[string]*table {
	tables := map[string]*table{}
	for addr := range l.due {
		tables[addr] = &table{vanished: map[seatKey]int{}, times: make(map[seatKey]*seatTimes, len(l.times[addr]))}
	}
	var seats []SeatID
	for _, id := range slices.Sorted(maps.Keys(records)) {
		record := records[id]
		seats = seats[:0]
		for seat, ask := range record.Ask.Seats {
			if l.due[ask.Addr] {
				seats = append(seats, seat)
			}
		}
		slices.Sort(seats)
		for _, seat := range seats {
			key, ask := seatKey{id, seat}, record.Ask.Seats[seat]
			t := tables[ask.Addr]
			if !alive[id] {
				t.vanished[key] = record.Charge(seat)
				continue
			}
			t.noteTotal(record.Ask.Version, ask.Total)
			b := &bid{want: ask.Want, share: record.Grant.Seats[seat].Share, charge: record.Charge(seat)}
			t.times[key] = l.times[ask.Addr][key].advance(now, b)
			t.keys, t.bids = append(t.keys, key), append(t.bids, b)
		}
	}
	for addr, t := range tables {
		l.times[addr] = t.times
	}
	return tables
}

// noteTotal keeps the total of the newest version, and the least of several.
func (t *table) noteTotal(version int64, total int) {
	if t.total == 0 || version > t.version || version == t.version && total < t.total {
		t.version, t.total = version, total
	}
}

// advance gives a bid its age, and says whether it is stuck. The times may be nil, for a new seat.
func (t *seatTimes) advance(now time.Time, b *bid) *seatTimes {
	seated, waiting := b.share > 0, b.share == 0 && b.want > 0
	if t == nil {
		t = &seatTimes{seated: seated, waiting: waiting, since: now}
	}
	if seated != t.seated || waiting != t.waiting {
		t.seated, t.waiting, t.since = seated, waiting, now
		if !seated && !waiting { // it is no newcomer
			t.since = now.Add(-2 * turn)
		}
	}
	if b.charge <= b.share {
		t.overSince = time.Time{}
	} else if t.overSince.IsZero() {
		t.overSince = now
	}
	b.age, b.stuck = now.Sub(t.since), !t.overSince.IsZero() && now.Sub(t.overSince) > stuckAfter
	return t
}
