// Package chaos calls on many schemas of real servers while things break, and then
// audits what is stored against what each caller was told. One test moves money
// while servers and networks fail. Another writes notes while tenants are dropped,
// restored and migrated. A third crashes a primary that replicates semi-synchronously.
//
//	CAELUS_SOAK=10m go test -race -v -parallel 3 -timeout 30m ./test/chaos # a long run of all three
package chaos

import (
	"cmp"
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

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

var (
	length = flag.Duration("chaos.length", 20*time.Second, "how long to inject faults, unless CAELUS_SOAK says")
	seed   = flag.Uint64("chaos.seed", 1, "chooses the calls and the faults; their timing is the machine's")
)

// overtime is how much longer a slow machine gets to see every kind of fault and outcome.
const overtime = 3 * time.Minute

func TestMain(m *testing.M) { harness.Main(m) }

// A trial is one test's servers, and its account of what happened on them.
type trial struct {
	t       *testing.T
	nodes   []*node
	journal journal
	tally   *tally
	elapsed time.Duration
}

// run has callers repeat a call while the lanes inject their faults, until the time is up and all that is due was seen.
func (tr *trial) run(callers uint64, call func(caller), lanes []lane, due []string) {
	for _, l := range lanes {
		for _, f := range l.faults {
			due = append(due, "fault: "+f.name)
		}
	}
	began, length := time.Now(), cmp.Or(harness.Soak(tr.t), *length)
	working, stop := context.WithCancel(tr.t.Context())
	var load, trouble sync.WaitGroup
	for i := range callers {
		load.Go(func() { tr.repeat(working, random(100+i), call) })
	}
	more := func() bool {
		elapsed := time.Since(began)
		return !tr.t.Failed() && (elapsed < length || elapsed < length+overtime && len(tr.tally.missing(due)) > 0)
	}
	for i, l := range lanes {
		trouble.Go(func() { tr.inject(l, random(uint64(i)), more) })
	}
	trouble.Wait()
	stop()
	load.Wait()
	tr.elapsed = time.Since(began)
	tr.wantSeen(due...)
}

func (tr *trial) repeat(working context.Context, rng *rand.Rand, call func(caller)) {
	for working.Err() == nil && !tr.t.Failed() {
		call(caller{tr, rng})
		time.Sleep(time.Duration(rng.IntN(20)) * time.Millisecond)
	}
}

// wantSeen fails the test for what had to happen for a clean audit to mean something.
func (tr *trial) wantSeen(due ...string) {
	if missing := tr.tally.missing(due); len(missing) > 0 && !tr.t.Failed() {
		tr.t.Errorf("the run proves too little, since it never saw: %s", strings.Join(missing, "; "))
	}
}

// close waits for the servers' threads too, after which nothing can commit any more.
func (tr *trial) close(pools ...*caelus.Pool) {
	for _, pool := range pools {
		harness.Check(tr.t, pool.Close())
	}
	for _, n := range tr.nodes {
		dbtest.Eventually(tr.t, "no thread or socket is left", func() bool {
			return harness.Must(n.Threads(user))(tr.t) == 0 && n.relay.Live() == 0
		})
	}
}

func (tr *trial) fail(problems []string) {
	for _, problem := range problems[:min(len(problems), 20)] {
		tr.t.Error(problem)
	}
}

func (tr *trial) report(problems []string) {
	tr.fail(problems)
	var version string
	harness.Check(tr.t, tr.nodes[0].Admin.QueryRow("SELECT VERSION()").Scan(&version))
	tr.t.Logf("seed %d, %v on %s, %d violations\n%v", *seed, tr.elapsed.Round(time.Second), version, len(problems), tr.tally)
}

func random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, stream)) }

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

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
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return t.counts[name] > 0 })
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
