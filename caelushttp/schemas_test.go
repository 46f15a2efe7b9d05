package caelushttp_test

import (
	"cmp"
	"slices"
	"sync"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestAnOutageHidesNeitherTheBusiestSchemaNorTheMostDelayed(t *testing.T) {
	t.Parallel()
	const each = 12
	r := dbtest.New(t, 2*each)
	cfg, dead := harness.Config(r, 2), dbtest.NewRelay(t, r.Server.Addr)
	dead.Refuse(true)
	cfg.Hosts[0].Schemas = r.Schemas[:each]
	cfg.Hosts = append(cfg.Hosts, caelus.Host{Name: "db2", Addr: dead.Addr, Schemas: r.Schemas[each:]})
	pool, db := harness.Pool(t, cfg)
	h := caelushttp.Handler(pool)
	poll(t, h)
	for shard := range 2 * each {
		for range 1 + shard%each {
			_, _ = db.ExecContext(caelus.WithShard(t.Context(), shard), "DO 1")
		}
	}
	s := poll(t, h)
	if s.Schemas[0].Schema != r.Schemas[each-1] || !slices.IsSortedFunc(s.Schemas, func(a, b schema) int { return cmp.Compare(b.Rate, a.Rate) }) {
		t.Errorf("the busiest are %+v", s.Schemas)
	}
	if len(s.Delayed) != 10 || s.Delayed[0].Schema != r.Schemas[2*each-1] || !slices.Contains(s.Schemas, s.Delayed[9]) {
		t.Errorf("the most delayed are %+v", s.Delayed)
	}
}

func TestTheCallersThatAPauseHoldsAreCountedAsWaiting(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	pool, db := harness.Pool(t, harness.Config(r, 2))
	h := caelushttp.Handler(pool)
	resume := harness.Must(harness.Must(pool.Shard(1))(t).Pause(t.Context()))(t)
	defer resume()
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() { harness.Want(caelus.WithShard(t.Context(), 1), t, db, "1", "SELECT 1") })
	}
	dbtest.Eventually(t, "three wait", func() bool { return poll(t, h).Servers[0].Waiting == 3 })
	if s := poll(t, h); s.Servers[0].PausedWaiting != 3 || !slices.Equal(s.Delayed, []schema{{Schema: r.Schemas[1], Waiting: 3, Paused: true}}) {
		t.Errorf("the status is %+v", s)
	}
	resume()
	callers.Wait()
	if s := poll(t, h).Servers[0]; s.Waiting != 0 || s.PausedWaiting != 0 {
		t.Errorf("after the pause, the server is %+v", s)
	}
}
