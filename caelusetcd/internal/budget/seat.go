package budget

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

var (
	// errNoShare is the error of a dial by a member that has no share of the server.
	errNoShare = errors.New("this process has no share of total_conns at the moment")
	// errNoProof is the error of a dial by a member whose share may have been given to others.
	errNoProof = errors.New("this process has lost both etcd and its claim on the server, so it may open no connection under total_conns until etcd is back")
)

// A Seat is a member's place at one server.
type Seat struct {
	id     SeatID
	addr   string
	server Server
	member *Participant

	starved atomic.Bool // since the last sample

	mu      sync.Mutex // guards the rest
	total   int
	grant   SeatGrant
	granted bool // the leader knows of the seat
	left    bool
	ceiling int
	holds   int
	// control is set while the control connection may be open.
	control bool
	demand  demand
	claim   claim
	// threads answer the roll call with this number.
	rollCall int64
	threads  []uint64
}

// Starved is told of a call that is about to wait for a connection. It does not block.
func (s *Seat) Starved() {
	if !s.starved.Load() {
		s.starved.Store(true)
		signal(s.member.stirred)
	}
}

// Leave gives the seat up. It sets no ceiling after that, and its connections are no longer counted.
func (s *Seat) Leave() {
	s.mu.Lock()
	s.left = true
	s.mu.Unlock()
	s.member.unseat(s)
}

// Addr returns the address of the seat's server.
func (s *Seat) Addr() string { return s.addr }

// SetTotal gives the seat its server's total_conns.
func (s *Seat) SetTotal(total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total = total
}

// Share returns the seat's share, and the total of which it is a part.
func (s *Seat) Share() (share, total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.grant.Share, s.total
}

// MayBorrow returns nil if a pooled connection, for which the ceiling has room, may be opened or kept.
func (s *Seat) MayBorrow() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.proven(time.Now()) {
		return errNoProof
	}
	return nil
}

// controlWait is how long a dial of the control connection waits for a share.
const controlWait = time.Second

// MayControl returns nil if the control connection may be opened. A kill needs no proof of the share.
func (s *Seat) MayControl(ctx context.Context, toKill bool) error {
	ctx, cancel := context.WithTimeout(ctx, controlWait)
	defer cancel()
	for {
		err := s.reserveControl(toKill)
		if !errors.Is(err, errNoShare) {
			return err
		}
		s.Starved()
		if !store.Pause(ctx, leastTick) {
			return err
		}
	}
}

func (s *Seat) reserveControl(toKill bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	switch {
	case s.holds == 0, s.grant.Share == 0 && !toKill:
		return errNoShare
	case !toKill && !s.proven(now) && !s.claim.awaitsRestart(now):
		return errNoProof
	}
	s.control = true
	return nil
}

// proven reports whether the seat's share is certain not to have gone to others.
func (s *Seat) proven(now time.Time) bool {
	return s.member.leased(now) || now.Before(s.claim.provenUntil)
}

// obey takes the seat's part of a new grant, if it has one.
func (s *Seat) obey(grant SeatGrant, granted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grant, s.granted = grant, s.granted || granted
	s.enforce(time.Now())
}

// enforce sets the ceiling, and only then looks at what the pool holds, which can no longer rise above it.
func (s *Seat) enforce(now time.Time) Usage {
	ceiling := max(s.grant.Share-1, 0)
	switch {
	case !s.granted: // it keeps the connections that it came with
		ceiling = s.ceiling
	case !s.proven(now): // with no room at all, callers would wait instead of learning why
		ceiling = min(ceiling, max(s.server.Usage().Open, 1))
	}
	if ceiling != s.ceiling && !s.left {
		s.server.SetCeiling(ceiling)
	}
	s.ceiling = ceiling
	usage := s.server.Usage()
	s.holds = s.grant.Share
	if pooled := max(usage.Held, ceiling); pooled > 0 || s.control {
		s.holds = max(s.holds, pooled+1)
	}
	return usage
}

// tick samples the load, tends the claim, and returns the seat's ask, unless its pool has closed.
func (s *Seat) tick(now time.Time) (ask SeatAsk, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	usage := s.enforce(now)
	load := usage.Load
	if s.starved.Swap(false) {
		load = max(load, s.ceiling+1)
	}
	if usage.Most > 0 {
		load = min(load, usage.Most)
	}
	s.demand.sample(now, load, s.ceiling, s.grant.Pressure)
	s.tendClaim(now, usage)
	if s.rollCall != s.grant.RollCall {
		s.rollCall, s.threads = s.grant.RollCall, nil
		if s.rollCall != 0 {
			s.threads = s.server.Threads()
		}
	}
	return SeatAsk{
		Addr: s.addr, Total: s.total, Want: s.want(usage), Holds: s.holds,
		Client: s.claim.client, RollCall: s.rollCall, Threads: s.threads,
	}, usage.Closed
}

func (s *Seat) want(usage Usage) int {
	switch {
	case s.demand.want == 0:
		return 0
	case usage.Most > 0:
		return min(s.demand.want, usage.Most) + 1
	}
	return s.demand.want + 1
}
