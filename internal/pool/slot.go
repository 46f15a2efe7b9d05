package pool

import (
	"sync/atomic"
	"time"
)

// A Slot is a pool's place for one connection. Its states and their moves:
//
//	          claim                      hand over
//	      ┌───────────► borrowed ◄──────────────┐
//	      │   release    │  │ └─────────────────┘
//	dial ─► idle ◄───────┘  │
//	       │ ▲ │            ▼
//	 visit ▼ │ └───────► retired
//	     reserved ──────────▲
//
// Only claim and release happen outside the pool's mutex. A borrowed or
// reserved slot can be marked as condemned, and then its next move is to retired.
// A retired slot is never used again.
type Slot[T any] struct {
	_     cacheLine // neighbours in the heap must not share word's line
	word  atomic.Uint64
	Value T
	Tags

	maxSilence time.Duration // set while dialling

	// The rest is guarded by the pool's mutex.
	account      account[T]
	stay         stay[T]
	retireReason Reason // while it is marked as condemned
	evicted      bool   // it is borrowed, but no longer listed
	dialedAt     time.Duration
	lifeSpan     float64 // this connection's share of MaxLifetime
	seen         word    // the word at the last housekeeping,
	seenAt       time.Duration
	sent         uint64        // Hooks.Sent at the last housekeeping
	heardAt      time.Duration // when it was last known to have talked to the server
}

// A word packs a slot's state, its marks and its generation, which rises
// each time a lease ends. One compare-and-swap thus checks all three.
type word uint64

type state uint8

const (
	idle state = iota
	borrowed
	reserved
	retired
)

const (
	stateMask      word = 3
	condemned      word = 4
	counted        word = 8 // the queue has an account of the lease
	marks               = condemned | counted
	generationStep word = 16
)

func (w word) state() state      { return state(w & stateMask) }
func (w word) in(s state) word   { return w&^stateMask | word(s) }
func (w word) next(s state) word { return (w + generationStep).in(s) }

// leases counts the times that the slot has been lent.
func (w word) leases() uint64 {
	n := uint64(w / generationStep)
	if w.state() == borrowed {
		n++
	}
	return n
}

// A Ticket proves one lease of one slot. It is void once that lease has ended.
type Ticket uint64

// LentAs reports whether the lease with that ticket still lasts.
func (c *Slot[T]) LentAs(t Ticket) bool { return word(c.word.Load())&^marks == word(t) }

// SetMaxSilence brings heartbeats forward for a server that would drop the
// connection before Limits.Keepalive. Only Hooks.Dial may call it.
func (c *Slot[T]) SetMaxSilence(d time.Duration) { c.maxSilence = d }

func (c *Slot[T]) load() word { return word(c.word.Load()) }

func (c *Slot[T]) move(from, to word) bool { return c.word.CompareAndSwap(uint64(from), uint64(to)) }

// claim borrows the slot if it is idle. Of several claimants with the same
// word, the compare-and-swap admits one.
func (c *Slot[T]) claim(w word) (Ticket, bool) {
	t := w.in(borrowed)
	return Ticket(t), w.state() == idle && c.move(w, t)
}
