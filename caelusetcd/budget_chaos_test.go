package caelusetcd_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
)

var (
	faultsFor  = flag.Duration("faults", 25*time.Second, "how long the budget is tried under random faults")
	faultsSeed = flag.Uint64("faults-seed", 1, "the seed of those faults")
)

// A victim is a member process, and the faults that it has now.
type victim struct {
	*os.Process
	link        *etcdtest.Link
	frozen, cut bool
}

// The server's own peak is checked as the test ends.
func TestTheTotalHoldsUnderRandomFaults(t *testing.T) {
	f := newBudget(t, 50, "max_lifetime: 5s")
	random := rand.New(rand.NewPCG(*faultsSeed, 0))
	healthy := f.join()
	calls := healthy.load(1, work)
	spawn := func() *victim {
		link := etcdtest.NewLink(t, f.etcd.Endpoints()...)
		statement := fmt.Sprintf("DO SLEEP(%v)", []float64{0.1, 0.3, 3}[random.IntN(3)])
		return &victim{Process: f.spawn(link.Endpoints[0], []int{0, 5, 60}[random.IntN(3)], statement), link: link}
	}
	victims := []*victim{spawn(), spawn(), spawn(), spawn(), spawn()}
	for began := time.Now(); time.Since(began) < *faultsFor; time.Sleep(time.Second) {
		i := random.IntN(len(victims))
		switch v := victims[i]; random.IntN(8) {
		case 0, 1, 2:
			v.frozen = !v.frozen
			f.ok(v.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[v.frozen]))
		case 3, 4, 5:
			v.cut = !v.cut
			v.link.Cut(v.cut)
		case 6:
			f.ok(v.Kill())
			victims[i] = spawn()
		case 7:
			f.killClaimOfAny(random)
		}
	}
	for _, v := range victims {
		f.ok(v.Kill())
	}
	f.ok(calls.stop())
	healthy.load(60, work)
	time.Sleep(leaseAndGrace / 2)
	healthy.awaitBorrowed(44)
}

func (f *fleet) killClaimOfAny(random *rand.Rand) {
	var claims []int
	for _, m := range f.roster().Members {
		if id := f.Int("SELECT COALESCE(IS_USED_LOCK(?), 0)", "caelus_"+m.ID+"_1"); id != 0 && m.Name == "child" {
			claims = append(claims, id)
		}
	}
	if slices.Sort(claims); len(claims) > 0 {
		_, _ = f.Server.Admin.Exec(fmt.Sprint("KILL ", claims[random.IntN(len(claims))])) // it may have just ended
	}
}
