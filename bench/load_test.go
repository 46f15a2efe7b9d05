package bench

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"

	"github.com/caelus/caelus/test/harness"
)

const (
	// leadIn is how long the workers run before the window opens.
	leadIn = 25 * time.Millisecond
	// tick is one iteration of the benchmark's loop, which only keeps the window open.
	tick = 5 * time.Millisecond
)

// The phases of a load.
const (
	leading int32 = iota
	measuring
	over
)

// An operation is what a benchmark counts.
type operation func(*worker) error

// A worker is one goroutine's state.
type worker struct {
	_      [128]byte // keeps workers off each other's cache lines
	id     int
	source rand.PCG
	random *rand.Rand
	turn   int // for operations that go round a list
	count  int
	phase  *atomic.Int32
	began  time.Duration
	laps   *hdrhistogram.Histogram // nil unless the load has quantiles
}

var epoch = time.Now()

// lap records the time since the operation began. A lap that ends after the
// window counts too, or a starved worker's wait would go unseen.
func (w *worker) lap() {
	if w.laps != nil && w.phase.Load() != leading {
		_ = w.laps.RecordValue(int64(time.Since(epoch) - w.began)) // it fails only past an hour
	}
}

func (w *worker) run(op operation) error {
	for {
		if w.laps != nil {
			w.began = time.Since(epoch)
		}
		if err := op(w); err != nil {
			return err
		}
		switch w.phase.Load() {
		case measuring:
			w.count++
		case over:
			return nil
		}
	}
}

func newWorkers(n int, seed uint64) []*worker {
	workers := make([]*worker, n)
	for i := range workers {
		w := &worker{id: i, source: *rand.NewPCG(seed, uint64(i))}
		w.random, workers[i] = rand.New(&w.source), w
	}
	return workers
}

// repeat has each worker run op n times, untimed.
func repeat(b *testing.B, workers []*worker, n int, op operation) {
	var group errgroup.Group
	for _, w := range workers {
		group.Go(func() (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = op(w)
			}
			return err
		})
	}
	harness.Check(b, group.Wait())
}

// A load is a number of workers that repeat an operation as fast as they can.
type load struct {
	workers   int
	op        operation
	quantiles map[string]float64    // of the laps: the percentile for each unit
	counters  map[string]func() int // totals to report per operation, by unit
}

// measure counts the operations that end in a window of -benchtime. The workers
// run before and after it, so neither their start nor their end is measured, as
// both would be if they shared b.N operations.
func (l load) measure(b *testing.B) {
	workers, phase := newWorkers(l.workers, 0), new(paddedInt32)
	for _, w := range workers {
		w.phase = &phase.Int32
		if l.quantiles != nil {
			w.laps = newLaps()
		}
	}
	runtime.GC()
	var group errgroup.Group
	start := make(chan struct{})
	for _, w := range workers {
		group.Go(func() error { <-start; return w.run(l.op) })
	}
	close(start)
	time.Sleep(leadIn)

	before, opened := l.totals(), time.Now()
	phase.Store(measuring)
	for until := opened.Add(tick); b.Loop(); until = until.Add(tick) {
		time.Sleep(time.Until(until))
	}
	phase.Store(over)
	window, after := time.Since(opened), l.totals()
	harness.Check(b, group.Wait())

	ops, laps := 0, newLaps()
	for _, w := range workers {
		if ops += w.count; w.laps != nil {
			laps.Merge(w.laps)
		}
	}
	if ops == 0 {
		b.Fatal("no operation ended in the window: raise -benchtime")
	}
	b.ReportMetric(float64(window)/float64(ops), "ns/op")
	for unit := range after {
		b.ReportMetric(float64(after[unit]-before[unit])/float64(ops), unit)
	}
	for unit, percentile := range l.quantiles {
		b.ReportMetric(float64(laps.ValueAtPercentile(percentile)), unit)
	}
}

func (l load) totals() map[string]int {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	// The testing package would round "allocs/op" down to a whole number.
	totals := map[string]int{"mallocs/op": int(memory.Mallocs)}
	for unit, read := range l.counters {
		totals[unit] = read()
	}
	return totals
}

func newLaps() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(time.Hour), 2) }

// A paddedInt32 has a cache line to itself.
type paddedInt32 struct {
	_ [128]byte
	atomic.Int32
	_ [128]byte
}
