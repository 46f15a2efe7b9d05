// Package chaos moves money between accounts in many schemas on real servers
// while things break, and then audits the books against what each caller was told.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus/test/harness"
)

var (
	length = flag.Duration("chaos.length", 25*time.Second, "how long to inject faults")
	seed   = flag.Uint64("chaos.seed", 1, "chooses the transfers and the faults; their timing is the machine's")
)

const (
	tellers = 16
	// overtime is how much longer a slow machine gets to see every kind of fault and outcome.
	overtime = 3 * time.Minute
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestTheBooksMatchWhatCallersWereToldWhileEverythingBreaks(t *testing.T) {
	f := newFleet(t)
	began := time.Now()
	working, stop := context.WithCancel(t.Context())
	var load, trouble sync.WaitGroup
	for i := range uint64(tellers) {
		load.Go(func() { newTeller(f, random(100+i)).work(working) })
	}
	more := func() bool {
		elapsed := time.Since(began)
		return !t.Failed() && (elapsed < *length || elapsed < *length+overtime && len(f.tally.missing(dueWhileRunning())) > 0)
	}
	for i, faults := range lanes {
		trouble.Go(func() { f.inject(faults, random(uint64(i)), more) })
	}
	trouble.Wait()
	stop()
	load.Wait()
	elapsed := time.Since(began)

	f.wantFullCapacity()
	f.close()
	problems := f.journal.audit(f.readBooks(), f.tally)
	for _, problem := range problems[:min(len(problems), 20)] {
		t.Error(problem)
	}
	t.Logf("seed %d, %v on %s, %d violations\n%v", *seed, elapsed.Round(time.Second), f.version(), len(problems), f.tally)
	if missing := f.tally.missing(append(dueWhileRunning(), unknownCommitted, unknownAbsent)); len(missing) > 0 {
		t.Errorf("the run proves too little, since it never saw: %s", strings.Join(missing, "; "))
	}
}

func random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, stream)) }

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// dueWhileRunning lists what must have happened for a clean audit to mean something.
func dueWhileRunning() []string {
	due := []string{
		readOnReplica, readOnPrimary, resumedAfterKill,
		"error: cancelled", "error: deadline or query timeout", "error: connection lost", "error: cannot connect", "error: server 1290",
	}
	for _, f := range slices.Concat(lanes...) {
		due = append(due, "fault: "+f.name)
	}
	for _, s := range styles {
		due = append(due, s.label(acknowledged), s.label(refused), s.label(unknown))
	}
	return due
}

// A tally counts events by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (t *tally) add(name string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[name] += n
}

func (t *tally) missing(names []string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(names, func(name string) bool { return t.counts[name] > 0 })
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&b, "%8d  %s\n", t.counts[name], name)
	}
	return b.String()
}
