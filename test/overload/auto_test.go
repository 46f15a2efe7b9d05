package overload

import (
	"database/sql"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// base is the cap from which max_conns: auto starts.
const base = 16

// directAndProxied runs a test against a server that shows its load, and against one that seems to be behind a proxy.
func directAndProxied(t *testing.T, test func(t *testing.T, param string)) {
	t.Helper()
	for _, param := range []string{"pool_behind_proxy=false", "pool_behind_proxy=true"} {
		t.Run(param, func(t *testing.T) {
			t.Parallel()
			test(t, param)
		})
	}
}

func TestEveryTenantRunsAQueryInsideALoopOverRows(t *testing.T) {
	t.Parallel()
	directAndProxied(t, func(t *testing.T, param string) {
		r := dbtest.New(t, base)
		dbs := h.DropIns(t, r, param)
		var allOpen sync.WaitGroup
		allOpen.Add(base)
		h.Parallel(base, func(i int) {
			rows, err := dbs[i].Query("SELECT id FROM t WHERE id <= 3")
			allOpen.Done()
			if err != nil {
				t.Error(err)
				return
			}
			defer rows.Close()
			allOpen.Wait()
			for rows.Next() {
				h.Want(t.Context(), t, dbs[i], r.Schemas[i], h.ReadWho, 1)
			}
			if err := rows.Err(); err != nil {
				t.Error(err)
			}
		})
	})
}

func TestAPingGetsThroughBesideFiftyOpenTransactions(t *testing.T) {
	t.Parallel()
	directAndProxied(t, func(t *testing.T, param string) {
		db := h.DropIns(t, dbtest.New(t, 1), param)[0]
		for i := range 50 {
			tx := h.Must(db.Begin())(t)
			defer tx.Rollback()
			h.Must(tx.Exec("UPDATE t SET v = 1 WHERE id = ?", i+1))(t)
		}
		h.Check(t, db.Ping())
	})
}

func TestThirtySlowQueriesRunSideBySide(t *testing.T) {
	t.Parallel()
	for name, query := range map[string]string{
		"a named lock": "SELECT GET_LOCK(DATABASE(), 30) + RELEASE_LOCK(DATABASE())",
		"a row":        "UPDATE t SET v = v + 1 WHERE id = 1",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := dbtest.New(t, 1)
			db := h.DropIns(t, r)[0]
			db.SetMaxOpenConns(30)
			var calls sync.WaitGroup
			defer calls.Wait()
			blocker := h.Must(r.Server.Admin.Conn(t.Context()))(t)
			defer blocker.Close()
			h.Must(blocker.ExecContext(t.Context(), fmt.Sprintf("DO GET_LOCK('%s', 0)", r.Schemas[0])))(t)
			defer func() { h.Must(blocker.ExecContext(t.Context(), "DO RELEASE_ALL_LOCKS()"))(t) }()
			defer r.LockRow(r.Schemas[0], 1)()
			for range 30 {
				calls.Go(func() { mustRun(t, db, query) })
			}
			dbtest.Eventually(t, "all run", func() bool {
				return r.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE db = ? AND info IS NOT NULL", r.Schemas[0]) == 30
			})
		})
	}
}

func mustRun(t *testing.T, db *sql.DB, query string) {
	t.Helper()
	if _, err := db.ExecContext(caelus.WithShard(t.Context(), 0), query); err != nil {
		t.Error(err)
	}
}

// keepBusy has each worker run a query again and again, until stop is called.
func keepBusy(t *testing.T, db *sql.DB, workers int, query string) (stop func()) {
	var all sync.WaitGroup
	var stopped atomic.Bool
	for range workers {
		all.Go(func() {
			for !stopped.Load() {
				mustRun(t, db, query)
			}
		})
	}
	stop = func() { stopped.Store(true); all.Wait() }
	t.Cleanup(stop)
	return stop
}

func autoPools(t *testing.T, r *dbtest.Rig, n int) (scenes []*scene) {
	t.Helper()
	for range n {
		scenes = append(scenes, newSceneOn(t, r, caelus.Settings{AcquireTimeout: time.Minute}))
	}
	return scenes
}

func wantNoRefusedDial(t *testing.T, scenes []*scene) {
	t.Helper()
	for i, s := range scenes {
		if n := s.stats().DialFailures; n > 0 {
			t.Errorf("%d of the dials of pool %d failed", n, i)
		}
	}
}

func TestPoolsGrowToHalfOfALimitAndGiveBackWhatIdles(t *testing.T) {
	h.Slow(t)
	t.Parallel()
	for name, c := range map[string]struct {
		pools, limit int
		rig          func(*testing.T) *dbtest.Rig
	}{
		"the server's": {5, 400, func(t *testing.T) *dbtest.Rig {
			return dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--max-connections=400"}}), 1)
		}},
		"the account's": {2, 120, func(t *testing.T) *dbtest.Rig {
			r := dbtest.New(t, 1)
			r.Exec("ALTER USER " + r.User + " WITH MAX_USER_CONNECTIONS 120")
			return r
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := c.rig(t)
			scenes := autoPools(t, r, c.pools)
			var stops []func()
			for _, s := range scenes { // each takes its first connections, which need no room
				h.Parallel(base, func(int) { mustRun(t, s.db, "DO SLEEP(0.3)") })
			}
			for _, s := range scenes {
				stops = append(stops, keepBusy(t, s.db, 80, "DO SLEEP(0.3)"))
			}
			dbtest.Eventually(t, "the pools have grown", func() bool { return r.Relay.Live() >= c.limit*45/100 })
			time.Sleep(time.Second) // time for a faulty pool to go on
			h.Parallel(len(stops), func(i int) { stops[i]() })
			t.Logf("the peak was %d of %d", r.Relay.Peak(), c.limit)
			if r.Relay.Peak() > c.limit*55/100 {
				t.Error("want about half")
			}
			dbtest.Eventually(t, "the extra connections are gone", func() bool { return r.Relay.Live() <= c.pools*(base+1) })
			wantNoRefusedDial(t, scenes)
		})
	}
}

// Twenty pools need 340 connections before any grows, so what the first has added must go back.
func TestTwentyPoolsFitAServerOnWhichTheFirstHasGrown(t *testing.T) {
	h.Slow(t)
	t.Parallel()
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--max-connections=400"}}), 1)
	scenes := autoPools(t, r, 20)
	stops := []func(){keepBusy(t, scenes[0].db, 250, "DO SLEEP(0.2)")}
	dbtest.Eventually(t, "the first has grown", func() bool { return scenes[0].stats().Open > 180 })
	for _, s := range scenes[1:] {
		stops = append(stops, keepBusy(t, s.db, 30, "DO SLEEP(0.2)"))
		time.Sleep(100 * time.Millisecond)
	}
	dbtest.Eventually(t, "each has its first connections and no more", func() bool {
		return !slices.ContainsFunc(scenes, func(s *scene) bool { return s.stats().Open != base })
	})
	h.Parallel(len(stops), func(i int) { stops[i]() })
	t.Logf("the peak was %d of 400", r.Relay.Peak())
	wantNoRefusedDial(t, scenes)
}

func TestATimeoutSaysThatTheAccountHasNoRoomToGrow(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	r.Exec("ALTER USER " + r.User + " WITH MAX_USER_CONNECTIONS 30")
	s := autoPools(t, r, 1)[0]
	s.crowd(s.in(0), base)
	s.awaitLoad(base, 0)
	dbtest.Eventually(t, "a timeout gives the cause", func() bool {
		err := s.exec(caelus.WithShard(h.Within(t, 200*time.Millisecond), 0), "DO 1")
		h.WantError(t, err, caelus.ErrAcquireTimeout)
		return strings.Contains(fmt.Sprint(err), "cannot grow, as half of the server's or the account's connections are in use; 16 open of max_conns auto")
	})
}

// It is not parallel, since it takes every processor.
func TestAPoolDoesNotGrowWhenTheServersProcessorsAreTheLimit(t *testing.T) {
	h.Slow(t)
	if runtime.NumCPU() > base/2 {
		t.Skip("this machine has processors for more connections")
	}
	s := newScene(t, 1, caelus.Settings{AcquireTimeout: time.Minute})
	defer keepBusy(t, s.db, 100, "DO BENCHMARK(20000, SHA2('x', 256))")()
	var open []int
	for range 40 {
		time.Sleep(100 * time.Millisecond)
		open = append(open, s.stats().Open)
	}
	t.Log("open connections:", open)
	// A trial may pass by chance on a busy machine, and then the next is larger.
	if slices.Sort(open); open[len(open)/2] > 2*base {
		t.Errorf("the median is %d", open[len(open)/2])
	}
}
