package otel

import (
	"database/sql"
	"fmt"
	"maps"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusotel"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestMetricsFollowTheConventionsAndTheDocs(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		rec := record(t, source)
		var waiter sync.WaitGroup
		defer waiter.Wait()
		tx := harness.Must(dbs[0].Begin())(t)
		defer tx.Rollback()
		harness.Must(tx.Exec("DO 1"))(t)
		harness.WantError(t, dbs[1].PingContext(harness.Within(t, 300*time.Millisecond)), caelus.ErrAcquireTimeout)
		waiter.Go(func() { harness.Want(t.Context(), t, dbs[1], "1", "SELECT 1") })
		dbtest.Eventually(t, "a caller waits", func() bool { return source.Stats().Servers[0].Waiting == 1 })

		pool := " db.client.connection.pool.name=" + source.Stats().Servers[0].Host
		_, port, _ := net.SplitHostPort(r.Relay.Addr)
		want := map[string]int64{
			"db.client.connection.count" + pool + ",db.client.connection.state=idle": 0,
			"db.client.connection.count" + pool + ",db.client.connection.state=used": 1,

			"db.client.connection.max" + pool:              1,
			"db.client.connection.idle.max" + pool:         1,
			"db.client.connection.idle.min" + pool:         0,
			"db.client.connection.pending_requests" + pool: 1,
			"db.client.connection.timeouts" + pool:         1,
			"db.client.connection.wait_time" + pool:        2,

			"db.client.operation.duration db.query.summary=DO,db.system.name=mysql,server.address=127.0.0.1,server.port=" + port: 1,
		}
		rec.wantDocumented("db.client.", want)
	})
}

func TestEachFigureOfAnIncidentHasItsMetric(t *testing.T) {
	const primary, replica = "db.client.connection.pool.name=shop/db1", "db.client.connection.pool.name=shop/db1/b:1"
	record(t, harness.Incident(), caelusotel.WithName("shop"), caelusotel.WithSchemaInMetrics()).wantDocumented("caelus.", map[string]int64{
		"caelus.server.up " + primary: 1, "caelus.server.up " + replica: 0,
		"caelus.wait.longest " + primary: 2, "caelus.wait.longest " + replica: 0,
		"caelus.shed " + primary: 12, "caelus.shed " + replica: 0,
		"caelus.budget.total " + primary: 50, "caelus.budget.share " + primary: 11,
		"caelus.member.config.version caelus.name=shop": 41, "caelus.member.config.rejected_version caelus.name=shop": 42,
		"caelus.member.link.up caelus.name=shop": 0, "caelus.member.link.change_time caelus.name=shop": 3000,

		"caelus.server.problem.start_time caelus.problem.kind=unreachable," + replica: 1000,
		"caelus.server.last_answer_time " + primary:                                   2000,
		"caelus.background caelus.background.state=running," + primary:                4,
		"caelus.background caelus.background.state=waiting," + primary:                1,
		"caelus.background caelus.background.state=running," + replica:                0,
		"caelus.background caelus.background.state=waiting," + replica:                0,
		"caelus.cleanups caelus.cleanup.kind=undo," + primary:                         7,
		"caelus.cleanups caelus.cleanup.kind=reset," + primary:                        8,
		"caelus.cleanups caelus.cleanup.kind=retire," + primary:                       9,
		"caelus.cleanups caelus.cleanup.kind=undo," + replica:                         0,
		"caelus.cleanups caelus.cleanup.kind=reset," + replica:                        0,
		"caelus.cleanups caelus.cleanup.kind=retire," + replica:                       0,
		"caelus.schema.paused caelus.name=shop,db.namespace=moving":                   1,
		"caelus.schema.pending_requests " + primary + ",db.namespace=stuck":           5,
		"caelus.schema.pending_requests " + primary + ",db.namespace=calm":            0,
	})
}

// wantDocumented checks the points of the metrics whose names begin with prefix, and that the docs list just those.
func (r *recorder) wantDocumented(prefix string, want map[string]int64) {
	r.t.Helper()
	got := r.points()
	if maps.DeleteFunc(got, func(key string, _ int64) bool { return !strings.HasPrefix(key, prefix) }); !maps.Equal(got, want) {
		r.t.Errorf("the points are\n%v\nwant\n%v", got, want)
	}
	docs, metrics := string(harness.Must(os.ReadFile("../../docs/observability.md"))(r.t)), 0
	for _, m := range r.metrics() {
		if !strings.HasPrefix(m.Name, prefix) {
			continue
		}
		metrics++
		if row := fmt.Sprintf("| `%s` | `%s` |", m.Name, m.Unit); !strings.Contains(docs, row) {
			r.t.Errorf("the docs lack the row %s", row)
		}
	}
	if rows := strings.Count(docs, "\n| `"+prefix); rows != metrics {
		r.t.Errorf("the docs list %d metrics; want %d", rows, metrics)
	}
}

func TestNamesTellPoolsAndReplicasApart(t *testing.T) {
	r, rec := dbtest.New(t, 1), newRecorder(t)
	cfg := harness.Config(r, 1)
	orders, _ := harness.Pool(t, cfg)
	billing, _ := harness.Pool(t, harness.Config(r, 2))
	rec.instrument(orders, caelusotel.WithName("orders"))
	rec.instrument(billing, caelusotel.WithName("billing"))
	cfg.Hosts[0].Replicas = []string{r.Server.Addr}
	harness.Check(t, orders.Update(cfg))

	got := rec.points()
	for name, want := range map[string]int64{"orders/db1": 1, "orders/db1/" + r.Server.Addr: 1, "billing/db1": 2} {
		if n := got["db.client.connection.max db.client.connection.pool.name="+name]; n != want {
			t.Errorf("%s has a maximum of %d; want %d", name, n, want)
		}
	}
}

func TestSchemasCanBeAddedToDurationsOverASocket(t *testing.T) {
	r, rec := dbtest.New(t, 1), record(t, caelus.DropIns(), caelusotel.WithSchemaInMetrics())
	db := harness.Open(t, "caelus", fmt.Sprintf("root@unix(%s)/%s", r.Server.Socket, r.Schemas[0]))
	harness.Must(db.Exec("DO 1"))(t)
	key := fmt.Sprintf("db.client.operation.duration db.namespace=%s,db.query.summary=DO,db.system.name=mysql,server.address=%s", r.Schemas[0], r.Server.Socket)
	if got := rec.points(); got[key] != 1 {
		t.Errorf("the points are %v; want one for %s", got, key)
	}
}

func TestStopEndsOnlyItsOwnReporting(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, _ *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		stopped, kept := newRecorder(t), record(t, source)
		stop := stopped.instrument(source)
		harness.Check(t, stop())
		harness.Check(t, stop())
		harness.Must(dbs[0].Exec("DO 1"))(t)
		kept.wantSpans(wait, "DO")
		stopped.wantSpans()
		if got := stopped.points(); len(got) > 0 {
			t.Errorf("after stop, the points are %v", got)
		}
	})
}

func TestTheGlobalProvidersAreTheDefault(t *testing.T) {
	rec := newRecorder(t)
	otel.SetTracerProvider(rec.tracers)
	otel.SetMeterProvider(rec.meters)
	stop := harness.Must(caelusotel.Instrument(caelus.DropIns()))(t)
	defer func() { harness.Check(t, stop()) }()
	harness.Must(harness.DropIns(t, dbtest.New(t, 1))[0].Exec("DO 1"))(t)
	rec.wantSpans(wait, "DO")
	if len(rec.points()) == 0 {
		t.Error("no metric reached the global provider")
	}
}
