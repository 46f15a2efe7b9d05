package caelushttp_test

import (
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestAFrozenServerWithAFullPoolIsMarkedFromItsLastAnswer(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	pool, db := harness.Pool(t, harness.Config(r, 1))
	ctx, h := caelus.WithShard(t.Context(), 0), caelushttp.Handler(pool)
	began := time.Now()
	harness.Must(db.ExecContext(ctx, "DO 1"))(t)
	r.Relay.Stall()
	var caller sync.WaitGroup
	caller.Go(func() { harness.Want(ctx, t, db, "1", "SELECT 1") })
	dbtest.Eventually(t, "the call hangs", func() bool { held := pool.Holders(); return len(held) == 1 && held[0].Held > time.Second })

	opened := time.Now()
	dbtest.Eventually(t, "it is marked", func() bool { return poll(t, h).Servers[0].Kind == "silent" })
	if at := poll(t, h).Servers[0].ProblemAt; at.Before(began) || at.After(opened) || pool.Stats().Servers[0].Up() {
		t.Errorf("it has been silent since %v; want a time from %v to %v", at, began, opened)
	}
	r.Relay.Resume()
	caller.Wait()
	dbtest.Eventually(t, "the mark goes", func() bool { return poll(t, h).Servers[0].Problem == "" })
}

func TestAServerThatOnlyRunsALongStatementIsNotMarked(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]string{"with room for a check": "9", "with none": "1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := dbtest.New(t, 1)
			r.Exec("ALTER USER " + r.User + " WITH MAX_USER_CONNECTIONS " + limit)
			pool, db := harness.Pool(t, harness.Config(r, 1))
			h, unlock := caelushttp.Handler(pool), r.LockRow(r.Schemas[0], 1)
			var caller sync.WaitGroup
			defer caller.Wait()
			defer unlock()
			caller.Go(func() { _, _ = db.ExecContext(caelus.WithShard(t.Context(), 0), "UPDATE t SET v=1 WHERE id=1") })
			dbtest.Eventually(t, "the call hangs", func() bool { held := pool.Holders(); return len(held) == 1 && held[0].Held > time.Second })
			opened := time.Now()
			dbtest.Eventually(t, "a check is answered", func() bool { return poll(t, h).Servers[0].CheckedAt.After(opened) })
			if s := poll(t, h).Servers[0]; s.Problem != "" || s.Borrowed != 1 {
				t.Errorf("the server is %+v", s)
			}
		})
	}
}

func TestAServerThatGetsNoCallsIsCheckedOnAnIdleConnection(t *testing.T) {
	harness.EachObservable(t, 2, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		harness.Must(dbs[0].Exec("DO 1"))(t)
		r.Relay.ResetCounts()
		h, later := caelushttp.Handler(source), time.Now().Add(time.Second)
		dbtest.Eventually(t, "a check is answered", func() bool { return poll(t, h).Servers[0].CheckedAt.After(later) })
		if s := poll(t, h).Servers[0]; r.Relay.Trips() == 0 || s.Statements != 1 || source.Stats().Servers[0].Dials != 1 {
			t.Errorf("after %d trips, the server is %+v", r.Relay.Trips(), s)
		}

		r.Relay.Refuse(true)
		r.Relay.CutAll()
		dbtest.Eventually(t, "it is marked", func() bool { return poll(t, h).Servers[0].Kind == "unreachable" })
		r.Relay.Refuse(false)
		dbtest.Eventually(t, "the mark goes", func() bool { return poll(t, h).Servers[0].Problem == "" })
	})
}
