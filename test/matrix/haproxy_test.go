package matrix

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestHAProxy(t *testing.T) {
	needClusters(t)
	t.Parallel()
	primary := dbtest.Start(t, testdb.Options{Binlog: true})
	// On MySQL the twins differ in nothing that the pool asks but their port and UUID.
	twins := []*testdb.Server{dbtest.Start(t, testdb.Options{}), dbtest.Start(t, testdb.Options{})}
	for _, twin := range twins {
		h.Check(t, twin.ReplicateFrom(t.Context(), primary))
	}
	balancer := h.Must(testdb.StartHAProxy(t.Context(), twins[0].Addr, twins[1].Addr))(t)
	t.Cleanup(balancer.Stop)

	t.Run("a stopped backend serves no read", func(t *testing.T) {
		r := dbtest.NewOn(t, primary, 1)
		cfg := withReplicas(r, time.Minute, balancer.Addr)
		cfg.ReplicaFallback = caelus.Off
		for _, twin := range twins {
			h.Check(t, twin.CatchUp(t.Context(), primary))
		}
		pool, db := h.Pool(t, cfg)
		// oldest holds every connection at once, and returns the oldest value that they read.
		oldest := func() (least int, err error) {
			least = 1 << 30
			for range cfg.MaxConns {
				conn, err := h.Must(pool.Shard(0))(t).Acquire(onReplica(t))
				if err != nil {
					return 0, err
				}
				defer conn.Release()
				var v int
				h.Check(t, conn.QueryRow(t.Context(), "SELECT v FROM t WHERE id = ?", 1).Scan(&v))
				least = min(least, v)
			}
			return least, nil
		}
		// The balancer decides which twin the pool measures. First the other stops, and then that one.
		for i, stopsServing := range []bool{false, true} {
			var addr string
			dbtest.Eventually(t, "a twin serves", func() bool { return db.QueryRowContext(onReplica(t), whoServes).Scan(&addr) == nil })
			stopped, running := twins[0], twins[1]
			if (stopped.Addr == addr) != stopsServing {
				stopped, running = running, stopped
			}
			h.Must(oldest())(t)
			h.Check(t, stopped.StopReplication(t.Context()))
			r.Exec("UPDATE "+r.Schemas[0]+".t SET v = ?", i+1)
			h.Check(t, running.CatchUp(t.Context(), primary))
			dbtest.Eventually(t, "only the running backend serves", func() bool {
				v, _ := oldest()
				return v == i+1
			})
			for range 50 {
				if v, err := oldest(); err == nil && v != i+1 {
					t.Fatalf("read %d after %d was written", v, i+1)
				}
			}
			h.Check(t, stopped.StartReplication(t.Context()))
			h.Check(t, stopped.CatchUp(t.Context(), primary))
		}
	})

	t.Run("before one primary it changes nothing", func(t *testing.T) {
		front := h.Must(testdb.StartHAProxy(t.Context(), primary.Addr))(t)
		defer front.Stop()
		r := dbtest.NewOn(t, primary, 2)
		r.Relay.SetTarget(front.Addr)
		_, db := h.Pool(t, h.Config(r, 1))
		exerciseRig(t, r, db)
		wantKilled(t, r, db)
	})
}

func TestCancelledStatementsAreKilledBehindHAProxyOverFourServers(t *testing.T) {
	needClusters(t)
	t.Parallel()
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{}), 1)
	servers, addrs := []*testdb.Server{r.Server}, []string{r.Server.Addr}
	for range 3 {
		other := dbtest.Start(t, testdb.Options{})
		r.SeedOn(other)
		servers, addrs = append(servers, other), append(addrs, other.Addr)
	}
	balancer := h.Must(testdb.StartHAProxy(t.Context(), addrs...))(t)
	t.Cleanup(balancer.Stop)
	r.Relay.SetTarget(balancer.Addr)
	_, db := h.Pool(t, h.Config(r, 2))
	busy := func() (all int) {
		for _, server := range servers {
			var n int
			h.Check(t, server.Admin.QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'DO BENCHMARK%'").Scan(&n))
			all += n
		}
		return all
	}
	for range 10 {
		ctx, cancel := context.WithCancel(onPrimary(t))
		var call sync.WaitGroup
		// A plain SLEEP would notice its closed socket within seconds, and end with no kill.
		call.Go(func() { _, _ = db.ExecContext(ctx, "DO BENCHMARK(1e12, SLEEP(0.01))") })
		dbtest.Eventually(t, "the statement runs", func() bool { return busy() == 1 })
		cancel()
		call.Wait()
		dbtest.Eventually(t, "the statement is stopped", func() bool { return busy() == 0 })
	}
}
