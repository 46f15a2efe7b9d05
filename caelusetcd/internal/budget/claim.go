package budget

import (
	"context"
	"fmt"
	"time"
)

const (
	// proofLasts is how long a claim that was seen to be held proves a share. The leader
	// waits longer than that after it has seen a claim gone.
	proofLasts = 3 * time.Second
	// proveEvery is how often a member without a lease looks at its claim.
	proveEvery = 500 * time.Millisecond
	// renewEvery is how often a member with a lease does, and retryEvery how often after a failure.
	renewEvery, retryEvery = 20 * time.Second, 3 * time.Second
	// askWithin bounds a question to a server.
	askWithin = 2 * time.Second
	// lastProofWithin takes its place without a lease, since giving up closes the connection that has the claim.
	lastProofWithin = time.Minute
)

// A claim is the state of a seat's named lock, by which the server shows the leader
// that a member lives when etcd cannot.
type claim struct {
	busy        bool // a goroutine is at the server
	lookedAt    time.Time
	renew       time.Duration
	provenUntil time.Time
	// downUntil is ahead while the server has failed every dial since the share was last proven.
	downUntil time.Time
	client    string
}

// awaitsRestart reports whether the server seems to have been down since the share was last
// proven. If it has, no leader can have seen the claim gone, and it may be taken again.
func (c *claim) awaitsRestart(now time.Time) bool { return now.Before(c.downUntil) }

func lockName(member string, seat SeatID) string { return fmt.Sprintf("caelus_%s_%d", member, seat) }

// tendClaim starts what is due on the control connection.
func (s *Seat) tendClaim(now time.Time, usage Usage) {
	if s.claim.busy || s.left {
		return
	}
	due := s.claim.renew
	if !s.member.leased(now.Add(proofLasts)) {
		due = proveEvery
	}
	switch {
	case s.grant.Share > 0 && now.Sub(s.claim.lookedAt) >= due:
		s.claim.busy, s.claim.lookedAt = true, now
		s.member.errands.Go(s.prove)
	case s.grant.Share == 0 && s.granted && s.control && usage.Held == 0:
		s.claim.busy = true
		s.member.errands.Go(s.release)
	}
}

func (s *Seat) prove() {
	began, within := time.Now(), askWithin
	if !s.member.leased(began.Add(proofLasts)) {
		within = lastProofWithin
	}
	ctx, cancel := context.WithTimeout(s.member.life, within)
	defer cancel()
	answer, err := s.server.Claim(ctx, lockName(s.member.id, s.id), s.mayClaim)

	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.claim.busy, s.claim.renew = false, retryEvery
	switch {
	case err == nil:
		s.claim.client, s.claim.renew, s.claim.downUntil = answer.Client, min(answer.Renew, renewEvery), time.Time{}
		if answer.Held {
			s.claim.provenUntil = began.Add(proofLasts)
		}
	case now.Sub(began) < askWithin && (s.proven(now) || s.claim.awaitsRestart(now)):
		s.claim.downUntil = now.Add(proofLasts)
	}
}

func (s *Seat) mayClaim(restarted bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	return s.proven(now) || restarted && s.claim.awaitsRestart(now)
}

func (s *Seat) release() {
	ctx, cancel := context.WithTimeout(s.member.life, askWithin)
	defer cancel()
	err := s.server.Release(ctx)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.claim = claim{client: s.claim.client}
	// With a new share, another control connection may have been opened already.
	s.control = err != nil || s.grant.Share > 0
	signal(s.member.stirred)
}
