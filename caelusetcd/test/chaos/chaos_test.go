// Package chaos moves tenants back and forth among real processes while everything fails
// around them, and then audits each write that was acknowledged.
//
// CAELUS_SOAK, such as "10m", says how long to go on, and CAELUS_SEED picks the faults.
package chaos

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/caelusetcd/internal/movetest"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

const (
	members  = 3
	shortRun = 25 * time.Second
	// leastMoves must finish before the faults stop, however slow the machine is.
	leastMoves = 3
)

func TestMain(m *testing.M) {
	if text := os.Getenv(orderVariable); text != "" {
		os.Exit(runChild(text))
	}
	h.Main(m)
}

// A world is all that one run has started.
type world struct {
	*testing.T
	*movetest.Fleet
	tenants []string
	servers map[string]*testdb.Server
	dir     string // has what the members have recorded
	members [members]*member
	// moverNetwork is shared by the movers.
	moverNetwork *network
	movers       []*process
	fates        int // how many movers have been given one

	mu     sync.Mutex
	events map[string]int
}

func (w *world) note(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events[event]++
	w.Log(time.Now().Format("15:04:05.000"), event)
}

func (w *world) count(event string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.events[event]
}

func newWorld(t *testing.T) *world {
	db1, db2 := dbtest.Start(t, testdb.Options{}), dbtest.Start(t, testdb.Options{})
	w := &world{T: t, Fleet: movetest.NewOn(t, etcdtest.Start(t, 3), db1, db2), dir: t.TempDir(), events: map[string]int{}}
	w.servers, w.tenants = map[string]*testdb.Server{"db1": db1, "db2": db2}, []string{w.Tenant, w.AddTenant()}
	for _, tenant := range w.tenants {
		h.Must(db1.Admin.Exec(strings.ReplaceAll(tenantTables, "$", tenant)))(t)
	}
	// Each process reaches the servers through relays of its own.
	file := strings.NewReplacer(strconv.Quote(db1.Addr), `"${db1}"`, strconv.Quote(db2.Addr), `"${db2}"`).Replace(w.File) + "total_conns: 60\n"
	t.Setenv("db1", db1.Addr)
	t.Setenv("db2", db2.Addr)
	h.Check(t, caelusetcd.Publish(t.Context(), w.Client, w.Prefix, []byte(file)))
	w.moverNetwork = w.newNetwork()
	for i := range w.members {
		w.members[i] = &member{network: w.newNetwork()}
		w.startMember(w.members[i])
	}
	return w
}

func TestNoAcknowledgedWriteIsLostOrDoubled(t *testing.T) {
	h.Slow(t)
	seed := h.Must(strconv.ParseUint(cmp.Or(os.Getenv("CAELUS_SEED"), "1"), 10, 64))(t)
	w, length := newWorld(t), cmp.Or(h.Soak(t), shortRun)
	w.awaitWrites()

	ctx, stop := context.WithCancel(t.Context())
	var actors sync.WaitGroup
	for i, act := range []func(context.Context, *rand.Rand){w.operate, w.disturbAMember, w.disturbAService} {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		actors.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				act(ctx, random)
			}
		})
	}
	for began := time.Now(); time.Since(began) < length || w.count(moved) < leastMoves; time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > length+3*time.Minute {
			t.Error("the moves have stopped finishing")
		}
		if t.Failed() {
			break
		}
	}
	stop()
	actors.Wait()

	w.finishMoves()
	w.awaitWrites()
	for _, m := range w.members {
		m.kill()
	}
	acknowledged := w.audit()
	t.Logf("seed %d: %d acknowledged writes, after %v", seed, acknowledged, w.events)
}
