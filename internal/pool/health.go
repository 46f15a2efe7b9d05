package pool

import "time"

// failureMemory is how long a failed dial counts against a server that has answered since.
// Its open connections may be enough, and then no later dial would clear it.
const failureMemory = 10 * time.Second

// Health is what is known of the server behind a pool.
type Health struct {
	DialErr      error     // why dials fail, or nil if they do not
	FailingSince time.Time // when the first of them failed
	AnsweredAt   time.Time // zero if the server never has

	failedAt time.Time // when the last did
}

func (h *Health) noteFailure(err error, now time.Time) {
	h.forget(now)
	if h.DialErr == nil {
		h.FailingSince = now
	}
	h.DialErr, h.failedAt = err, now
}

func (h *Health) forget(now time.Time) {
	if h.AnsweredAt.After(h.failedAt) && now.Sub(h.failedAt) > failureMemory {
		*h = Health{AnsweredAt: h.AnsweredAt}
	}
}

// NoteAnswer records that the server answered on an open connection, at that time or later.
func (p *Pool[T]) NoteAnswer(at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at.After(p.health.AnsweredAt) {
		p.health.AnsweredAt = at
	}
}

// Health returns a snapshot.
func (p *Pool[T]) Health() Health {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.health.forget(time.Now())
	return p.health
}
