package otel

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestAWaitAndAStatementAreChildrenOfTheCallersSpan(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		rec := record(t, source)
		ctx, parent := rec.request()
		r.Relay.SetGreetingDelay(50 * time.Millisecond)
		before := time.Now()
		harness.Want(ctx, t, dbs[1], "0", "/* a note */ select SLEEP(0.05) FROM t WHERE id=?", 1)
		after := time.Now()

		spans := rec.wantSpans(wait, "SELECT")
		for i, kind := range []trace.SpanKind{trace.SpanKindInternal, trace.SpanKindClient} {
			s := spans[i]
			if !s.Parent.Equal(parent) || s.SpanKind != kind || s.Status.Code != codes.Unset {
				t.Errorf("%s has parent %v, kind %v and status %v", s.Name, s.Parent.SpanID(), s.SpanKind, s.Status)
			}
			if s.StartTime.Before(before) || s.EndTime.After(after) || s.EndTime.Sub(s.StartTime) < 45*time.Millisecond {
				t.Errorf("%s lasted from %v to %v, in a call from %v to %v", s.Name, s.StartTime, s.EndTime, before, after)
			}
			before = s.EndTime
		}
		_, port, _ := net.SplitHostPort(r.Relay.Addr)
		want := map[string]string{
			"db.system.name": "mysql", "db.namespace": r.Schemas[1], "server.address": "127.0.0.1", "server.port": port,
			"db.client.connection.pool.name": source.Stats().Servers[0].Host,
		}
		if got := attributes(spans[0]); !maps.Equal(got, want) {
			t.Errorf("the wait has %v; want %v", got, want)
		}
		want["db.query.summary"], want["db.query.text"] = "SELECT", "select SLEEP(?) FROM t WHERE id=?"
		if got := attributes(spans[1]); !maps.Equal(got, want) {
			t.Errorf("the statement has %v; want %v", got, want)
		}
	})
}

func TestAQuerysSpanEndsWithItsRows(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, _ *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		harness.Check(t, dbs[0].Ping())
		rec := record(t, source)
		for _, read := range []int{0, 1, dbtest.Rows + 1} {
			rows := harness.Must(dbs[0].Query("SELECT id FROM t"))(t)
			rec.wantSpans()
			opened := time.Now()
			for range read {
				rows.Next()
			}
			harness.Check(t, rows.Close())
			if s := rec.wantSpans("SELECT")[0]; s.EndTime.Before(opened) || s.Status.Code != codes.Unset {
				t.Errorf("with %d rows read, the span ended at %v with %v; the rows were open at %v", read, s.EndTime, s.Status, opened)
			}
		}
	})
}

func TestATransactionsEndIsASpanOfItsTrace(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, _ *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		harness.Check(t, dbs[0].Ping())
		rec := record(t, source)
		ctx, parent := rec.request()
		for name, end := range map[string]func(*sql.Tx) error{"COMMIT": (*sql.Tx).Commit, "ROLLBACK": (*sql.Tx).Rollback} {
			tx := harness.Must(dbs[0].BeginTx(ctx, nil))(t)
			harness.Must(tx.ExecContext(ctx, "UPDATE t SET v=v+1"))(t)
			harness.Check(t, end(tx))
			for _, s := range rec.wantSpans("UPDATE", name) {
				if !s.Parent.Equal(parent) {
					t.Errorf("%s is not a child of the request", s.Name)
				}
			}
		}
	})
}

func TestEveryWaitAndStatementUnderLoadHasOneSpan(t *testing.T) {
	harness.EachObservable(t, 2, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		rec := record(t, source)
		harness.Parallel(8, func(worker int) {
			for range 50 {
				harness.Want(t.Context(), t, dbs[worker%2], r.Schemas[worker%2], harness.ReadWho, 1)
			}
		})
		counts := map[string]uint64{}
		for _, s := range rec.GetSpans() {
			counts[s.Name+" "+attributes(s)["db.namespace"]]++
		}
		stats := source.Stats().Servers[0]
		if waits := counts[wait+" "+r.Schemas[0]] + counts[wait+" "+r.Schemas[1]]; waits != stats.Waits || waits == 0 {
			t.Errorf("%d spans for %d waits", waits, stats.Waits)
		}
		if counts["SELECT "+r.Schemas[0]] != 200 || counts["SELECT "+r.Schemas[1]] != 200 || stats.Statements != 400 {
			t.Errorf("the spans are %v for %d statements; want 200 in each schema", counts, stats.Statements)
		}
	})
}

func TestNoValueIsRecordedEvenWhenTheServerQuotesIt(t *testing.T) {
	for _, prepare := range []string{"server", "client"} {
		t.Run(prepare, func(t *testing.T) {
			r := dbtest.New(t, 1)
			db := harness.DropIns(t, r, "pool_prepare="+prepare)[0]
			harness.Must(db.Exec("CREATE TABLE u (email VARCHAR(40) PRIMARY KEY) SELECT 'secret@example.com' email"))(t)
			rec := record(t, caelus.DropIns())
			_, bound := db.Exec("INSERT INTO u VALUES (?)", "secret@example.com")
			_, literal := db.Exec("INSERT INTO u VALUES ('secret@example.com') -- secret")
			for i, s := range rec.wantSpans("INSERT", "INSERT") {
				if err := []error{bound, literal}[i]; !strings.Contains(fmt.Sprint(err), "secret") {
					t.Fatalf("the server's error does not quote the value: %v", err)
				}
				got := attributes(s)
				if s.Status.Code != codes.Error || got["error.type"] != "1062" || got["db.response.status_code"] != "1062" {
					t.Errorf("status %v, attributes %v; want error 1062", s.Status, got)
				}
				all := fmt.Sprint(s.Name, got, s.Status, s.Events, rec.points())
				if strings.Contains(all, "secret") || strings.Contains(all, r.Password) {
					t.Errorf("a secret was recorded: %s", all)
				}
			}
		})
	}
}

func TestThePoolsErrorsAreNamed(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, db := harness.Pool(t, harness.Config(r, 1))
	ctx := caelus.WithShard(t.Context(), 0)
	tx := harness.Must(db.BeginTx(ctx, nil))(t)
	rec := record(t, pool)
	wantType := func(name, want string) {
		t.Helper()
		if s := rec.wantSpans(name)[0]; attributes(s)["error.type"] != want || s.Status.Code != codes.Error {
			t.Errorf("%s has status %v and attributes %v; want %s", name, s.Status, attributes(s), want)
		}
	}

	_, err := db.ExecContext(caelus.WithShard(harness.Within(t, 300*time.Millisecond), 0), "DO 1")
	harness.WantError(t, err, caelus.ErrAcquireTimeout)
	wantType(wait, "caelus.ErrAcquireTimeout")
	harness.Check(t, tx.Rollback())

	r.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if strings.HasPrefix(c.Text, "DELETE") {
			return testdb.Action{Fault: testdb.LoseReply}
		}
		return testdb.Action{}
	})
	_, err = db.ExecContext(ctx, "DELETE FROM t WHERE id=1")
	harness.WantError(t, err, caelus.ErrOutcomeUnknown)
	wantType("DELETE", "caelus.ErrOutcomeUnknown")

	harness.Check(t, pool.Ping(ctx))
	rec.Reset()
	err = db.QueryRowContext(caelus.WithQueryTimeout(ctx, 300*time.Millisecond), "SELECT SLEEP(60)").Scan(new(int))
	harness.WantError(t, err, context.DeadlineExceeded)
	wantType("SELECT", "context.DeadlineExceeded")
}

func TestSpansAreNamedFromAClosedList(t *testing.T) {
	pool, _ := harness.Pool(t, harness.Config(dbtest.New(t, 1), 1))
	shard, rec := harness.Must(pool.Shard(0))(t), record(t, pool)
	for query, name := range map[string]string{
		"\n\t( (select 1) )": "SELECT", "SELECT*FROM t": "SELECT", "# why\nupdate`t`set v=0": "UPDATE",
		"SELECT'a'": "SELECT", "SELECT-1": "SELECT", "SELECTED": "mysql", "tenant_17 is no statement": "mysql", "": "mysql",
	} {
		harness.Check(t, pool.Ping(t.Context())) // a refused statement can cost the connection
		rec.Reset()
		_, _ = shard.Exec(t.Context(), query)
		rec.wantSpans(name)
	}
}
