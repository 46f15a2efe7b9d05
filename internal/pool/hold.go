package pool

import (
	"math/bits"
	"time"
)

// holdTimes remember how long leases last, by their kind and the size of their budget,
// so that a report's minutes are not held against a look-up.
type holdTimes struct {
	byKind *[1 << holdBits]holdTime // made when first needed
	all    holdTime
}

const holdBits = 8

// A holdTime is smoothed as TCP smooths round trips.
type holdTime struct {
	key             uint64
	mean, deviation time.Duration
}

func (h *holdTime) observe(key uint64, d time.Duration) {
	if h.key != key {
		*h = holdTime{key: key, mean: d, deviation: d / 2}
	}
	h.deviation += ((d - h.mean).Abs() - h.deviation) / 4
	h.mean += (d - h.mean) / 8
}

func (h *holdTime) enough() time.Duration { return h.mean + h.mean/8 + 2*h.deviation }

func holdKey(kind uint64, budget time.Duration) uint64 {
	return (kind+uint64(bits.Len64(uint64(budget))))*fibonacci | 1 //nolint:gosec // a budget is positive
}

func (h *holdTimes) observe(kind uint64, budget, d time.Duration) {
	if h.byKind == nil {
		h.byKind = new([1 << holdBits]holdTime)
	}
	key := holdKey(kind, budget)
	h.byKind[key>>(64-holdBits)].observe(key, d)
	h.all.observe(1, d)
}

func (h *holdTimes) find(kind uint64, budget time.Duration) *holdTime {
	if key := holdKey(kind, budget); h.byKind != nil && h.byKind[key>>(64-holdBits)].key == key {
		return &h.byKind[key>>(64-holdBits)]
	}
	return nil
}

// steady reports whether such leases hardly vary.
func (h *holdTimes) steady(kind uint64, budget time.Duration) bool {
	t := h.find(kind, budget)
	return t != nil && t.deviation < t.mean/5
}

// of is the time that such a lease should have left when it begins. Unless its kind is known, that is a guess.
func (h *holdTimes) of(kind uint64, budget time.Duration) (need time.Duration, known bool) {
	if t := h.find(kind, budget); t != nil {
		return t.enough(), true
	}
	return h.all.enough(), false
}

// need is like of, but lets no guess take more than half of a budget.
func (h *holdTimes) need(kind uint64, budget time.Duration) time.Duration {
	need, known := h.of(kind, budget)
	if !known {
		return min(need, budget/2)
	}
	return need
}
