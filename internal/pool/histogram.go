package pool

import (
	"sync/atomic"
	"time"
)

// Bounds are the upper bounds of a Histogram's buckets.
var Bounds = [...]time.Duration{
	10 * time.Microsecond, 100 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 500 * time.Millisecond, time.Second, 5 * time.Second, 10 * time.Second,
}

// A Histogram counts waits by their length.
type Histogram struct {
	buckets [len(Bounds) + 1]atomic.Uint64
	sum     atomic.Int64
}

// Durations is a snapshot of histograms.
type Durations struct {
	Buckets [len(Bounds) + 1]uint64 // not cumulative; the last has no bound
	Count   uint64
	Sum     time.Duration
}

// Observe counts one wait.
func (h *Histogram) Observe(d time.Duration) {
	i := 0
	for i < len(Bounds) && d > Bounds[i] {
		i++
	}
	h.buckets[i].Add(1)
	h.sum.Add(int64(d))
}

// AddTo adds the histogram's counts to a snapshot.
func (h *Histogram) AddTo(d *Durations) {
	for i := range h.buckets {
		n := h.buckets[i].Load()
		d.Buckets[i] += n
		d.Count += n
	}
	d.Sum += time.Duration(h.sum.Load())
}
