package caelusprom_test

import (
	"context"
	"database/sql"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusprom"
	"github.com/caelus/caelus/internal/membership"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestCountersFollowWhatWasSent(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		registry := register(t, source)
		for _, db := range dbs {
			stmt := harness.Must(db.Prepare(harness.ReadWho))(t) // which every server caches
			for range 3 {
				harness.Must(stmt.Exec(1))(t)
			}
		}
		tx := harness.Must(dbs[1].Begin())(t)
		harness.Must(tx.Exec("UPDATE t SET v=1"))(t)
		harness.Check(t, tx.Commit())

		got := scrape(t, registry)
		got.want(t, samples{
			"caelus_server_up role=primary addr=" + r.Relay.Addr: 1,

			"caelus_max_connections": 1, "caelus_max_idle_connections": 1, "caelus_min_connections": 0,
			"caelus_connections state=idle": 1, "caelus_connections": 1,
			"caelus_dials_total": 1, "caelus_dial_failures_total": 0,
			"caelus_acquires_total": 9, "caelus_statements_total": 7, "caelus_prepared_statements": 1,
			"caelus_statement_cache_hits_total": 4, "caelus_statement_cache_misses_total": 2,
			"caelus_switches_total kind=schema": 2, "caelus_switches_total kind=autocommit": 0, "caelus_cleanups_total kind=reset": 1,
		})
		got.wantSeries(t, "caelus_schema_statements_total", 0)
		got.wantSeries(t, "caelus_replica_lag_seconds", 0)
	})
}

func TestWaitersTimeoutsKillsAndCleanupsShow(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		registry := register(t, source)
		reaches := func(selector string) {
			dbtest.Eventually(t, selector, func() bool { return scrape(t, registry).sum(selector) >= 1 })
		}
		held := harness.Must(dbs[0].Conn(t.Context()))(t)
		harness.Must(held.ExecContext(t.Context(), "DO @changed := 1"))(t)
		harness.WantError(t, dbs[1].PingContext(harness.Within(t, 300*time.Millisecond)), caelus.ErrAcquireTimeout)

		ctx, cancel := context.WithCancel(t.Context())
		var sleeper sync.WaitGroup
		defer sleeper.Wait()
		defer cancel()
		sleeper.Go(func() { _, _ = dbs[1].ExecContext(ctx, "DO SLEEP(60)") })
		reaches("caelus_waiters")
		got := scrape(t, registry)
		got.want(t, samples{
			"caelus_waiters": 1, "caelus_connections state=borrowed": 1, "caelus_connections state=idle": 0,
			"caelus_acquire_timeouts_total": 1, "caelus_kills_total": 0,
			"caelus_wait_duration_seconds_count": 2, // the first call's, for its dial, and the one that timed out
		})
		if sum := got.sum("caelus_wait_duration_seconds_sum"); sum < 0.01 || sum > 60 {
			t.Errorf("the waits add up to %v; want seconds", sum)
		}

		harness.Check(t, held.Close())
		reaches("caelus_cleanups_total kind=undo")
		dbtest.Eventually(t, "the sleep is sent", func() bool {
			return r.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE user=? AND info='DO SLEEP(60)'", r.User) == 1
		})
		cancel()
		reaches("caelus_kills_total")
	})
}

func TestCountersNeverFallWhileConnectionsComeAndGo(t *testing.T) {
	harness.EachObservable(t, 3, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		registry := register(t, source, caelusprom.PerSchema(10))
		ctx, cancel := context.WithCancel(t.Context())
		var load sync.WaitGroup
		defer load.Wait()
		defer cancel()
		for worker := range 6 {
			load.Go(func() {
				for i := 0; ctx.Err() == nil; i++ {
					query := "DO ?"
					if i%10 == 0 {
						query = "DO @retires := ?"
					}
					_, _ = dbs[worker%2].ExecContext(ctx, query, i) // some fail, since connections are cut
				}
			})
		}
		before, scrapes := samples{}, 0
		dbtest.Eventually(t, "many connections were replaced", func() bool {
			now := scrape(t, registry)
			for key, was := range before {
				if (strings.Contains(key, "_total ") || strings.HasPrefix(key, "caelus_wait_duration")) && now[key] < was {
					t.Errorf("%s fell from %v to %v", key, was, now[key])
				}
			}
			if now.sum("caelus_connections") > 3 {
				t.Errorf("%v connections are counted, above max_conns", now.sum("caelus_connections"))
			}
			if before, scrapes = now, scrapes+1; scrapes%25 == 0 {
				r.Relay.CutAll()
			}
			return scrapes >= 100 && now.sum("caelus_connections_retired_total") >= 50
		})
	})
}

func TestPerSchemaCountsTheBusiestUntilClosed(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		registry, collector := prometheus.NewPedanticRegistry(), caelusprom.NewCollector(source, caelusprom.PerSchema(1))
		registry.MustRegister(collector)
		harness.Must(dbs[1].Exec("DO SLEEP(0.05)"))(t)
		harness.Must(dbs[0].Exec("DO 1"))(t)
		if _, err := dbs[1].Exec("DELETE FROM missing"); err == nil {
			t.Fatal("a missing table gave no error")
		}
		collector.Close()
		harness.Must(dbs[1].Exec("DO 1"))(t)

		got, schema := scrape(t, registry), " schema="+r.Schemas[1]
		got.wantSeries(t, "caelus_schema_statements_total", 1)
		got.want(t, samples{
			"caelus_schema_statements_total" + schema: 2, "caelus_schema_statement_errors_total" + schema: 1,
			"caelus_schema_waits_total" + schema: 1,
		})
		if took := got.sum("caelus_schema_statement_seconds_total"); took < 0.05 || took > 40 {
			t.Errorf("the statements took %v; want seconds, and at least the sleep", took)
		}
	})
}

func TestEachFigureOfAnIncidentHasItsSeries(t *testing.T) {
	got := scrape(t, register(t, harness.Incident(), caelusprom.PerSchema(1)))
	got.want(t, samples{
		"caelus_server_up role=primary": 1, "caelus_server_up role=replica": 0,
		"caelus_server_problem_start_time_seconds role=replica reason=unreachable": 1000, "caelus_server_last_answer_time_seconds": 2000,
		"caelus_shed_total": 12, "caelus_longest_wait_seconds": 2,
		"caelus_background_calls state=running": 4, "caelus_background_calls state=waiting": 1,
		"caelus_cleanups_total kind=undo": 7, "caelus_cleanups_total kind=reset": 8, "caelus_cleanups_total kind=retire": 9,
		"caelus_schema_paused schema=moving":     1,
		"caelus_budget_connections role=primary": 50, "caelus_budget_share_connections role=primary": 11,
		"caelus_member_config_version": 41, "caelus_member_rejected_config_version": 42,
		"caelus_member_link_up": 0, "caelus_member_link_change_time_seconds": 3000,
		"caelus_schema_waiters schema=stuck": 5, "caelus_schema_borrowed_connections schema=stuck": 7,
	})
	for _, name := range []string{"caelus_schema_waiters", "caelus_budget_connections", "caelus_server_problem_start_time_seconds", "caelus_server_last_answer_time_seconds"} {
		got.wantSeries(t, name, 1)
	}
}

func TestOnlyAMembersPoolHasTheSeriesOfAMember(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, _ := harness.Pool(t, harness.Config(r, 2))
	registry := register(t, pool)
	detach := membership.Attach(pool, func() membership.Report {
		return membership.Report{State: membership.State{Version: 3, Linked: true}, Shares: map[string]membership.Share{r.Relay.Addr: {Conns: 2, Total: 9}}}
	})
	want := samples{"caelus_member_config_version": 3, "caelus_member_link_up": 1, "caelus_budget_share_connections": 2, "caelus_budget_connections": 9}
	scrape(t, registry).want(t, want)
	detach()
	for name := range want {
		scrape(t, registry).wantSeries(t, name, 0)
	}
}

func TestAChangedPasswordShowsWhileAConnectionIsOpen(t *testing.T) {
	harness.EachObservable(t, 2, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		registry := register(t, source, caelusprom.PerSchema(2))
		defer harness.Must(dbs[0].Begin())(t).Rollback()
		r.Exec("ALTER USER " + r.User + " IDENTIFIED BY 'changed'")
		before := time.Now()
		if dbs[1].Ping() == nil {
			t.Fatal("the old password was accepted")
		}
		got := scrape(t, registry)
		got.want(t, samples{"caelus_server_up": 0, "caelus_schema_wait_errors_total schema=" + r.Schemas[1]: 1})
		if at := int64(got.sum("caelus_server_problem_start_time_seconds reason=refused")); at < before.Unix()-1 || at > time.Now().Unix() {
			t.Errorf("the problem began at %d; want about %d", at, before.Unix())
		}
	})
}

func TestSeveralSourcesShareARegistry(t *testing.T) {
	r, registry := dbtest.New(t, 1), prometheus.NewPedanticRegistry()
	one, _ := harness.Pool(t, harness.Config(r, 1))
	two, _ := harness.Pool(t, harness.Config(r, 2))
	harness.DropIns(t, r, "pool_max_conns=3")
	harness.DropIns(t, r, "pool_max_conns=4")
	for name, source := range map[string]caelus.Observable{"one": one, "two": two, "dsn": caelus.DropIns()} {
		prometheus.WrapRegistererWith(prometheus.Labels{"pool": name}, registry).MustRegister(caelusprom.NewCollector(source))
	}
	scrape(t, registry).want(t, samples{
		"caelus_max_connections pool=one": 1, "caelus_max_connections pool=two": 2,
		"caelus_max_connections pool=dsn host=" + r.Relay.Addr:        3,
		"caelus_max_connections pool=dsn host=" + r.Relay.Addr + "#2": 4,
	})
}

func TestSeriesComeAndGoWithUpdates(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := harness.Config(r, 1)
	pool, db := harness.Pool(t, cfg)
	registry := register(t, pool)
	harness.Want(caelus.WithShard(t.Context(), 0), t, db, "1", "SELECT 1")

	gone := dbtest.NewRelay(t, r.Server.Addr)
	gone.Refuse(true)
	cfg.Hosts = append(cfg.Hosts, caelus.Host{Name: "db2", Addr: gone.Addr, Schemas: []string{"other"}})
	harness.Check(t, pool.Update(cfg))
	harness.WantError(t, pool.Ping(t.Context()), caelus.ErrUnavailable)
	got := scrape(t, registry)
	got.want(t, samples{"caelus_server_up host=db1": 1, "caelus_server_up host=db2": 0, "caelus_statements_total host=db1": 1})
	if got.sum("caelus_dial_failures_total host=db2") == 0 {
		t.Error("no dial failure is counted")
	}

	harness.Check(t, pool.Update(harness.Config(r, 5)))
	got = scrape(t, registry)
	got.wantSeries(t, "host=db2", 0)
	got.want(t, samples{"caelus_max_connections": 5, "caelus_statements_total": 1})
}

func TestAPrimaryFollowedToAReplicasAddressKeepsItsOwnSeries(t *testing.T) {
	demoted, promoted := dbtest.Start(t, testdb.Options{}), dbtest.Shared(t)
	r := dbtest.NewOn(t, promoted, 1)
	r.SeedOn(demoted)
	harness.Check(t, demoted.SetReadOnly(t.Context(), true))
	cfg := harness.Config(r, 1)
	cfg.FollowPrimary = caelus.On
	cfg.Hosts[0].Addr, cfg.Hosts[0].Replicas = demoted.Addr, []string{promoted.Addr}
	pool, db := harness.Pool(t, cfg)
	dbtest.Eventually(t, "a write succeeds", func() bool {
		_, err := db.ExecContext(caelus.WithShard(t.Context(), 0), "UPDATE t SET v=1")
		return err == nil
	})
	got := scrape(t, register(t, pool))
	got.wantSeries(t, "caelus_server_up role=primary addr="+promoted.Addr, 1)
	got.wantSeries(t, "caelus_server_up role=replica addr="+promoted.Addr, 1)
}

func TestALaggingReplicaShowsItsLagAndAStoppedOneShowsNone(t *testing.T) {
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{})
	r := dbtest.NewOn(t, primary, 1)
	r.Exec("GRANT " + replica.ReplicaStatusPrivilege() + " ON *.* TO " + r.User)
	harness.Check(t, replica.ReplicateFrom(t.Context(), primary))
	cfg := harness.Config(r, 1)
	cfg.Hosts[0].Replicas, cfg.MaxReplicaLag, cfg.Logger = []string{replica.Addr}, time.Second, new(harness.Log).Logger()
	pool, _ := harness.Pool(t, cfg)
	registry := register(t, pool)
	dbtest.Eventually(t, "both are up", func() bool { return scrape(t, registry).sum("caelus_server_up") == 2 })
	scrape(t, registry).wantSeries(t, "caelus_replica_lag_seconds", 1)

	delayed := time.Now()
	harness.Check(t, replica.DelayReplication(t.Context(), time.Hour))
	r.Exec("UPDATE " + r.Schemas[0] + ".t SET v=1")
	dbtest.Eventually(t, "the replica is down, and some seconds behind", func() bool {
		got := scrape(t, registry)
		lag := got.sum("caelus_replica_lag_seconds role=replica")
		return lag > 1 && lag < 600 && got.sum("caelus_server_up role=replica") == 0 && got.sum("caelus_server_up role=primary") == 1
	})
	const start = "caelus_server_problem_start_time_seconds role=replica reason=lag"
	first := scrape(t, registry).sum(start)
	time.Sleep(5 * time.Millisecond)
	if again := scrape(t, registry).sum(start); first < float64(delayed.Unix()) || again != first {
		t.Errorf("the problem began at %v, and then at %v; want one time after %v", first, again, delayed.Unix())
	}

	harness.Check(t, replica.StopReplication(t.Context()))
	dbtest.Eventually(t, "its replication is stopped", func() bool { return strings.Contains(pool.Stats().Servers[1].Problem, "stopped") })
	scrape(t, registry).wantSeries(t, "caelus_replica_lag_seconds", 0)
}

func TestACallThatNoReplicaCanTakeIsOneError(t *testing.T) {
	r := dbtest.New(t, 1)
	gone := dbtest.NewRelay(t, r.Server.Addr)
	gone.Refuse(true)
	cfg := harness.Config(r, 1)
	cfg.Hosts[0].Replicas = []string{gone.Addr}
	pool, db := harness.Pool(t, cfg)
	registry, ctx := register(t, pool, caelusprom.PerSchema(1)), caelus.WithReplica(caelus.WithShard(t.Context(), 0))
	harness.Want(ctx, t, db, "1", "SELECT 1")
	scrape(t, registry).want(t, samples{"caelus_schema_wait_errors_total": 0}) // the primary took it

	cfg.ReplicaFallback = caelus.Off
	harness.Check(t, pool.Update(cfg))
	for range 3 {
		harness.WantError(t, db.QueryRowContext(ctx, "SELECT 1").Err(), caelus.ErrNoReplica)
	}
	scrape(t, registry).want(t, samples{"caelus_schema_wait_errors_total": 3})
}

func TestASocketPathThatIsNotUTF8DoesNotFailTheScrape(t *testing.T) {
	dir := t.TempDir()
	pool, _ := harness.Pool(t, caelus.Config{
		Settings: caelus.Settings{DSN: "app@/"},
		Hosts:    []caelus.Host{{Name: "db1", Addr: dir + "/caf\xe9.sock", Schemas: []string{"orders"}}},
	})
	scrape(t, register(t, pool)).wantSeries(t, "caelus_server_up addr="+dir+"/caf\uFFFD.sock", 1)
}
