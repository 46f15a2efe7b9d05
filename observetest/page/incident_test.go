package page

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// since matches the time at which a trouble began, and its age.
const since = `since \d+:\d\d:\d\d.* \(\d+ s\)`

func quietConfig(r *dbtest.Rig, maxConns int) caelus.Config {
	cfg := harness.Config(r, maxConns)
	cfg.Logger = new(harness.Log).Logger()
	return cfg
}

// keepCalling repeats a call from so many goroutines until stop is called or the test ends.
func keepCalling(t *testing.T, callers int, call func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var load sync.WaitGroup
	for range callers {
		load.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				call(ctx)
			}
		})
	}
	t.Cleanup(load.Wait)
	return func() { cancel(); load.Wait() }
}

func TestFailingDialsAreMarkedWhileATransactionIsOpen(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, db := harness.Pool(t, quietConfig(r, 4))
	defer harness.Must(db.BeginTx(caelus.WithShard(t.Context(), 0), nil))(t).Rollback()
	b := browse(t, caelushttp.Handler(pool))
	b.shows("#verdict", "No problem seen")

	r.Exec("ALTER USER " + r.User + " IDENTIFIED BY 'changed'")
	r.Relay.CutAll() // the page's checks may have left an idle connection, on which calls would go on
	keepCalling(t, 1, func(ctx context.Context) { _, _ = db.ExecContext(caelus.WithShard(ctx, 0), "DO 1") })
	b.shows("#troubles", "^db1 is refusing logins "+since+" .*Access denied")

	r.Relay.Refuse(true)
	r.Relay.CutAll()
	b.shows("#troubles", "^db1 is down "+since+" .*connection refused")
	b.shows(".host.down", "down 1/4 borrowed .*connection refused "+since)

	r.Exec("ALTER USER " + r.User + " IDENTIFIED BY '" + r.Password + "'")
	r.Relay.Refuse(false)
	b.shows(".host:not(.down)", "healthy")
}

func TestAServerThatGetsNoCallsIsMarkedWhenItDiesAndWhenItIsBack(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg, replica := quietConfig(r, 2), dbtest.NewRelay(t, r.Server.Addr)
	cfg.Hosts[0].Replicas = []string{replica.Addr}
	pool, _ := harness.Pool(t, cfg)
	b := browse(t, caelushttp.Handler(pool))
	b.shows("#headline", "^No problem seen Every server has answered")

	replica.Refuse(true)
	replica.CutAll()
	b.shows("#headline", "^db1's replica .* is down "+since+" · .*connection refused")
	replica.Refuse(false)
	b.shows(".replica .health", "^healthy$")
	b.shows("#verdict", "^No problem seen$")
}

func TestNothingIsClaimedWithoutARecentAnswer(t *testing.T) {
	old := caelus.ServerStats{ServerID: caelus.ServerID{Host: "db1"}, MaxConns: 16, AutoMaxConns: true, CheckedAt: time.Now().Add(-time.Minute)}
	b := browse(t, caelushttp.Handler(&harness.Scene{Figures: caelus.Stats{Servers: []caelus.ServerStats{old}}}))
	b.shows("#headline", "^No recent answer from 1 server db1$")
	b.shows(".host", "not known 0/16 borrowed .* cap is auto$")
	if n := b.count("#verdict.good, .host .good"); n != 0 {
		t.Errorf("%d things are green", n)
	}
}

func TestTheOneHostThatIsDownAmongThirtyTwoIsNamedAndFirst(t *testing.T) {
	r := dbtest.New(t, 32)
	r.Relay.Refuse(true)
	cfg := quietConfig(r, 4)
	cfg.Hosts = nil
	for i, schema := range r.Schemas {
		cfg.Hosts = append(cfg.Hosts, caelus.Host{
			Name: fmt.Sprint("db", i+1), Addr: dbtest.NewRelay(t, r.Server.Addr).Addr,
			Replicas: []string{dbtest.NewRelay(t, r.Server.Addr).Addr}, Schemas: []string{schema},
		})
	}
	cfg.Hosts[30].Replicas[0], cfg.Hosts[31].Addr = r.Relay.Addr, r.Relay.Addr
	pool, db := harness.Pool(t, cfg)
	b := browseAt(t, serve(t, "/debug/caelus/", http.StripPrefix("/debug/caelus/", caelushttp.Handler(pool))))
	harness.WantError(t, pool.Ping(t.Context()), caelus.ErrUnavailable)
	harness.Want(caelus.WithReplica(caelus.WithShard(t.Context(), 30)), t, db, r.Schemas[30], harness.ReadWho, 1)

	b.shows("#verdict", "^db32 is down · 1 more alert$")
	b.shows("#troubles li:nth-child(2)", "^db31's replica "+r.Relay.Addr+" is down "+since)
	b.shows("#summary", "^32 hosts · 32 replicas")
	for i, want := range []string{"db32", "db31", "db1"} {
		b.shows(fmt.Sprintf(".host:nth-child(%d)", i+1), "^"+want+" ")
	}
	for _, width := range []int64{desk, phone} {
		b.resize(width)
		if !b.inView("#troubles li") || width == desk && !b.inView(".host.down h3") {
			t.Errorf("at %d px, the host is not on the first screen", width)
		}
	}
	if title := eval[string](b, "document.title"); title != "db32 is down · 1 more alert · Caelus" || b.count(".host") != 32 {
		t.Errorf("the title is %q, over %d hosts", title, b.count(".host"))
	}
}
