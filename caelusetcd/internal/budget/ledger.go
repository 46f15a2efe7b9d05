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
type ledger struct{ seats map[seatKey]*seatTimes }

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
	vanished map[seatKey]int // their charges
}

// divide returns the grant of each live member, and whether they will stay so without news.
func (l *ledger) divide(now time.Time, revision int64, records map[string]*Record, alive map[string]bool, r *reaper) (grants map[string]Grant, settled bool) {
	grants, settled = map[string]Grant{}, true
	for id, record := range records {
		if alive[id] && record.askRevision != 0 {
			grants[id] = Grant{Answers: record.askRevision, Seats: make(map[SeatID]SeatGrant, len(record.Ask.Seats))}
		}
	}
	for addr, t := range l.tables(now, records, alive) {
		pressure := allot(t.total, r.reserved(t.vanished), t.bids)
		settled = settled && len(t.vanished) == 0
		for i, b := range t.bids {
			key := t.keys[i]
			record := records[key.member]
			grant := record.Grant.Seats[key.seat]
			if b.share > grant.Share {
				grant.Reset, grant.Peak = revision, b.charge
			}
			grant.Share, grant.Pressure = b.share, b.feels(pressure)
			grant.RollCall = r.rollCall(addr, record.Ask.Seats[key.seat])
			grants[key.member].Seats[key.seat] = grant
			settled = settled && b.settled()
		}
	}
	return grants, settled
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

func (l *ledger) tables(now time.Time, records map[string]*Record, alive map[string]bool) map[string]*table {
	tables := map[string]*table{}
	times := make(map[seatKey]*seatTimes, len(l.seats))
	for _, id := range slices.Sorted(maps.Keys(records)) {
		record := records[id]
		for _, seat := range slices.Sorted(maps.Keys(record.Ask.Seats)) {
			key, ask := seatKey{id, seat}, record.Ask.Seats[seat]
			t := tables[ask.Addr]
			if t == nil {
				t = &table{vanished: map[seatKey]int{}}
				tables[ask.Addr] = t
			}
			if !alive[id] {
				t.vanished[key] = record.Charge(seat)
				continue
			}
			t.noteTotal(record.Ask.Version, ask.Total)
			b := &bid{want: ask.Want, share: record.Grant.Seats[seat].Share, charge: record.Charge(seat)}
			times[key] = l.seats[key].advance(now, b)
			t.keys, t.bids = append(t.keys, key), append(t.bids, b)
		}
	}
	l.seats = times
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
