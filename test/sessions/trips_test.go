package sessions

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const (
	workers    = 16
	sharedPool = 8
)

// tripsPerOperation shares the operations among the workers as they come free, so
// the pool is saturated to the end.
func tripsPerOperation(r *dbtest.Rig, operations int, operate func(worker, n int)) float64 {
	var next atomic.Int64
	r.Relay.ResetCounts()
	harness.Parallel(workers, func(worker int) {
		for n := int(next.Add(1)); n <= operations; n = int(next.Add(1)) {
			operate(worker, n-1)
		}
	})
	return float64(r.Relay.Trips()) / float64(operations)
}

func bumpInTransaction(db *sql.DB, id int) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.Exec(bump, id); err != nil {
		return err
	}
	return tx.Commit()
}

func TestSaturatedPoolTakesOneTripPerReadAndTwoPerTransaction(t *testing.T) {
	const operations = 2000
	for _, c := range []struct {
		percent int // of the operations, exactly, are transactions
		most    float64
	}{{0, 1.05}, {10, 1.15}, {50, 1.55}, {100, 2.05}} {
		t.Run(fmt.Sprint(c.percent, "% transactions"), func(t *testing.T) {
			r := dbtest.New(t, 4)
			dbs := harness.DropIns(t, r, fmt.Sprint("pool_max_conns=", sharedPool))
			order := rand.New(rand.NewPCG(1, 2)).Perm(operations)
			operate := func(worker, n int) {
				schema := order[n] / 100 % len(dbs)
				if order[n]%100 >= c.percent {
					harness.Want(t.Context(), t, dbs[schema], r.Schemas[schema], readWho, worker+1)
				} else if err := bumpInTransaction(dbs[schema], worker+1); err != nil {
					t.Error(err)
				}
			}
			tripsPerOperation(r, operations/4, operate)
			got := tripsPerOperation(r, operations, operate)
			t.Logf("%.3f trips per operation", got)
			if got > c.most {
				t.Errorf("want at most %.2f", c.most)
			}
		})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAThousandSchemasKeepMemoryAndStatementsBounded(t *testing.T) {
	const tenants, texts, operations = 1000, 10, 1500
	r := dbtest.New(t, 1)
	tenant := func(n int) string { return fmt.Sprintf("%s_tenant%d", r.User, n) }
	var create strings.Builder
	for n := range tenants {
		fmt.Fprintf(&create, "CREATE DATABASE %s;", tenant(n))
	}
	r.Exec(create.String())

	for _, c := range []struct {
		prepare        string
		warmUp         int // operations
		mostTrips      float64
		mostStatements int
	}{
		{"server", 500, 1.05, 2 * sharedPool},
		{"client", 200, 1.05, 0},
	} {
		t.Run("prepare "+c.prepare, func(t *testing.T) {
			dbtest.Eventually(t, "earlier statements are closed", func() bool { return serverStatements(t, r.Server) == 0 })
			cfg := harness.Config(r, sharedPool, "pool_prepare="+c.prepare)
			cfg.Hosts[0].Schemas = append(cfg.Hosts[0].Schemas, r.User+"_tenant*")
			pool, db := harness.Pool(t, cfg)
			var round uint64
			operate := func(_, n int) {
				random := rand.New(rand.NewPCG(round, uint64(n)))
				name, text := tenant(random.IntN(tenants)), fmt.Sprint("SELECT DATABASE() FROM DUAL WHERE ? >= ", random.IntN(texts))
				harness.Want(caelus.WithSchema(t.Context(), name), t, db, name, text, texts)
			}
			tripsPerOperation(r, c.warmUp, operate)
			warm := liveHeap()
			round++
			trips := tripsPerOperation(r, operations, operate)
			growth, statements := liveHeap()-warm, serverStatements(t, r.Server)

			t.Logf("%.3f trips per read, %d statements on the server, the heap grew by %d KB", trips, statements, growth>>10)
			if trips > c.mostTrips || statements > c.mostStatements || growth > 256<<10 {
				t.Errorf("want at most %.2f trips, %d statements and 256 KB", c.mostTrips, c.mostStatements)
			}
			if got := pool.Stats().Servers[0].Prepared; got != statements {
				t.Errorf("the statistics count %d statements", got)
			}
		})
	}
}

func TestStatisticsCountWhatWasSent(t *testing.T) {
	f := open(t, 2, "pool_statement_cache=1", "pool_autocommit_groups=true")
	f.want(f.dbs[0], f.Schemas[0], readWho, 1) // a switch and a miss
	f.want(f.dbs[0], f.Schemas[0], readWho, 1) // a hit
	f.run(f.dbs[0], bump, 1)                   // a miss and an eviction
	f.transact(f.dbs[0], "DO 1")               // a change of group
	if got := f.stats().Prepared; got != 1 {
		t.Errorf("Prepared = %d; want 1", got)
	}
	f.run(f.dbs[1], "SELECT 1 INTO @x") // a switch, a reset and an undo
	if got := f.stats().Cleanups; got != (caelus.Cleanups{Undo: 1, Reset: 1}) {
		t.Errorf("the clean-ups are %+v; want one undo and one reset", got)
	}

	s := f.stats()
	got := fmt.Sprint(s.Statements, s.SchemaSwitches, s.GroupChanges, s.CacheHits, s.CacheMisses, s.CacheEvictions)
	if want := "5 2 1 1 2 1"; got != want {
		t.Errorf("statements, switches, group changes, hits, misses and evictions are %s; want %s", got, want)
	}
}
