package budget

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

const (
	// sampleEvery is how often a member looks at its load. It looks sooner when
	// a caller waits or it owes connections, but no sooner than leastTick.
	sampleEvery = 200 * time.Millisecond
	leastTick   = 10 * time.Millisecond
)

// A Participant is one member's part in the budget. It is safe for concurrent use.
type Participant struct {
	id, name string
	store    store.Store
	logger   func() *slog.Logger

	life    context.Context
	end     context.CancelFunc
	errands sync.WaitGroup

	leaseUntil atomic.Pointer[time.Time]
	stirred    chan struct{} // has a value when the seats should be looked at now
	drafted    chan struct{} // has a value when the draft may need to be written

	mu        sync.Mutex // guards the rest, and is taken before a seat's
	seats     map[SeatID]*Seat
	lastSeat  SeatID
	version   int64
	grant     Grant
	grantRev  int64
	draft     Ask   // what the seats would say now
	written   Ask   // what etcd has
	askRev    int64 // of written
	uncertain bool  // etcd may have another ask than written
}

// New returns a participant that has no seats. It reaches etcd only through Sync and Close.
func New(s store.Store, id, name string, logger func() *slog.Logger) *Participant {
	p := &Participant{
		id: id, name: name, store: s, logger: logger, seats: map[SeatID]*Seat{},
		stirred: make(chan struct{}, 1), drafted: make(chan struct{}, 1),
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.errands.Go(p.watchSeats)
	return p
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Seat adds a server, whose ceiling the caller has set to the connections that it has now.
func (p *Participant) Seat(server Server, addr string, total, ceiling int) *Seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastSeat++
	s := &Seat{id: p.lastSeat, addr: addr, server: server, member: p, total: total, ceiling: ceiling, control: ceiling > 0}
	p.seats[s.id] = s
	signal(p.stirred)
	return s
}

func (p *Participant) unseat(s *Seat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.seats, s.id)
	signal(p.stirred)
}

// SetVersion says which version of the configuration the seats' totals come from.
func (p *Participant) SetVersion(version int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.version = version
}

// Leased says until when the member's lease is certain to last. After a new lease, Sync must come first.
func (p *Participant) Leased(until time.Time) { p.leaseUntil.Store(&until) }

func (p *Participant) leased(at time.Time) bool {
	until := p.leaseUntil.Load()
	return until != nil && at.Before(*until)
}

func (p *Participant) watchSeats() {
	next := time.NewTimer(0)
	defer next.Stop()
	for store.Pause(p.life, leastTick) {
		select {
		case <-p.life.Done():
			return
		case <-p.stirred:
		case <-next.C:
		}
		owes := p.redraft()
		if owes {
			next.Reset(leastTick)
		} else {
			next.Reset(sampleEvery)
		}
	}
}

// redraft looks at every seat, and reports whether one is over its share.
func (p *Participant) redraft() (owes bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.draft = Ask{Name: p.name, Version: p.version, Seen: p.grantRev, Seats: make(map[SeatID]SeatAsk, len(p.seats))}
	for id, s := range p.seats {
		ask, gone := s.tick(now)
		if gone {
			delete(p.seats, id)
			continue
		}
		p.draft.Seats[id] = ask
		owes = owes || ask.Holds > p.grant.Seats[id].Share
	}
	if p.hasNews() {
		signal(p.drafted)
	}
	return owes
}

// hasNews reports whether the draft would tell the leader anything.
func (p *Participant) hasNews() bool {
	if p.uncertain || len(p.draft.Seats) != len(p.written.Seats) {
		return true
	}
	for id := range p.draft.Seats {
		if isNews(id, p.written, p.draft, p.grant) {
			return true
		}
	}
	return false
}

// obey applies a grant, which is empty if it has been deleted.
func (p *Participant) obey(grant Grant, revision int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grant, p.grantRev = grant, revision
	for id, s := range p.seats {
		part, granted := grant.Seats[id]
		s.obey(part, granted)
	}
	signal(p.stirred)
}

// answered reports whether the leader has read the member's last ask.
func (p *Participant) answered() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.grant.Answers >= p.askRev
}

// AwaitShares returns once the leader has answered for every seat.
func (p *Participant) AwaitShares(ctx context.Context) error {
	for !p.allGranted() {
		if !store.Pause(ctx, leastTick/2) {
			return ctx.Err()
		}
	}
	return nil
}

func (p *Participant) allGranted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id := range p.seats {
		if _, granted := p.grant.Seats[id]; !granted {
			return false
		}
	}
	return true
}

// seatAt returns one of the member's seats at an address, or nil.
func (p *Participant) seatAt(addr string) *Seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(p.seats)) {
		if p.seats[id].addr == addr {
			return p.seats[id]
		}
	}
	return nil
}

func (p *Participant) seated() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.seats) > 0
}

// Close stops the participant and gives its shares back, if etcd answers within ctx.
// Its connections must have been closed, and what Sync returned must have ended.
func (p *Participant) Close(ctx context.Context) {
	p.end()
	p.errands.Wait()
	if p.lastSeat > 0 { // failing that, the leader finds out from the servers
		_, _ = p.store.Txn(ctx).Then(farewell(p.store, p.id)...).Commit()
	}
}
