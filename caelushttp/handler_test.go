package caelushttp_test

import (
	"database/sql"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// status is the JSON as a script would read it.
type status struct {
	Servers []struct {
		Host, Addr, Problem     string
		Borrowed, Idle, Waiting int
		Statements              int
		Kind                    string    `json:"problem_kind"`
		ProblemAt               time.Time `json:"problem_at"`
		CheckedAt               time.Time `json:"checked_at"`
		MaxConns                int       `json:"max_conns"`
		MaxIdle                 int       `json:"max_idle"`
		Auto                    bool      `json:"max_conns_auto"`
		PausedWaiting           int       `json:"paused_waiting"`
	}
	Schemas []schema
	Delayed []schema `json:"delayed_schemas"`
	Holders []struct {
		Schema, SQL, Stack string
		Running            bool
		ID                 int     `json:"connection_id"`
		Held               float64 `json:"held_seconds"`
	}
}

type schema struct {
	Schema  string
	Waiting int
	Paused  bool
	Rate    float64 `json:"statements_per_second"`
	Errors  float64 `json:"errors_per_second"`
}

func ask(h http.Handler, method, target string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	h.ServeHTTP(reply, httptest.NewRequest(method, target, nil))
	return reply
}

func poll(t *testing.T, h http.Handler) (s status) {
	t.Helper()
	harness.Check(t, json.Unmarshal(ask(h, "GET", "/?format=json").Body.Bytes(), &s))
	return s
}

func TestItShowsWhoHoldsWhatSinceWhenAndRunningWhat(t *testing.T) {
	harness.EachObservable(t, 2, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		h := caelushttp.Handler(source)
		var callers sync.WaitGroup
		defer callers.Wait()
		began, tx, id := time.Now(), harness.Must(dbs[0].Begin())(t), 0
		defer tx.Rollback()
		harness.Check(t, tx.QueryRow("SELECT CONNECTION_ID() FROM t WHERE who <> 'secret' AND id = 42").Scan(&id))
		dbtest.Eventually(t, "the hold ages", func() bool { return poll(t, h).Holders[0].Held > 0 })

		unlock := r.LockRow(r.Schemas[1], 1)
		defer unlock()
		for range 2 {
			callers.Go(func() {
				if _, err := dbs[1].Exec("UPDATE t SET who=? WHERE id=1", "secret"); err != nil {
					t.Error(err)
				}
			})
		}
		var s status
		dbtest.Eventually(t, "one caller runs and one waits", func() bool {
			s = poll(t, h)
			return s.Servers[0].Waiting == 1 && len(s.Holders) == 2 && s.Holders[1].Running
		})
		if got := s.Servers[0]; got.Addr != r.Relay.Addr || got.Borrowed != 2 || got.Idle != 0 || got.Statements != 1 {
			t.Errorf("the server is %+v", got)
		}
		if got := s.Holders[0]; got.ID != id || got.Schema != r.Schemas[0] || got.Running || got.Held > time.Since(began).Seconds() ||
			got.SQL != "SELECT CONNECTION_ID() FROM t WHERE who <> ? AND id = ?" {
			t.Errorf("the first holder is %+v; want the transaction on connection %d", got, id)
		}
		if got := s.Holders[1]; got.Schema != r.Schemas[1] || got.SQL != "UPDATE t SET who=? WHERE id=?" {
			t.Errorf("the second holder is %+v; want the update", got)
		}
		wantNoSecret(t, h, "secret", r.Password)

		unlock()
		callers.Wait()
		harness.Check(t, tx.Rollback())
		if s = poll(t, h); len(s.Holders) != 0 || s.Servers[0].Idle != 2 {
			t.Errorf("at rest the status is %+v", s)
		}
	})
}

func TestAnAutomaticCapIsShownAsItIsNow(t *testing.T) {
	const base, callers = 16, 20
	r := dbtest.New(t, 1)
	pool, db := harness.Pool(t, harness.Config(r, 0))
	h := caelushttp.Handler(pool)
	if s := poll(t, h).Servers[0]; s.MaxConns != base || s.MaxIdle != base || !s.Auto {
		t.Errorf("at first the server is %+v", s)
	}
	for range callers {
		defer harness.Must(db.BeginTx(caelus.WithShard(t.Context(), 0), nil))(t).Rollback()
	}
	if s := poll(t, h).Servers[0]; s.Borrowed != callers || s.MaxConns < callers || !s.Auto {
		t.Errorf("under load the server is %+v", s)
	}
}

func wantNoSecret(t *testing.T, h http.Handler, secrets ...string) {
	t.Helper()
	for _, target := range []string{"/", "/?format=json"} {
		for _, secret := range secrets {
			if strings.Contains(ask(h, "GET", target).Body.String(), secret) {
				t.Errorf("%s shows %q", target, secret)
			}
		}
	}
}

func TestANewBorrowerDoesNotShowTheLastOnesStatement(t *testing.T) {
	r := dbtest.New(t, 2)
	db := harness.DropIns(t, r, "pool_max_conns=1", "pool_leak_threshold=1h")
	harness.Must(db[0].Exec("DO 1"))(t)
	defer harness.Must(db[1].Begin())(t).Rollback()
	got := poll(t, caelushttp.Handler(caelus.DropIns())).Holders
	if len(got) != 1 || got[0].SQL != "" || got[0].Schema != r.Schemas[1] || !strings.Contains(got[0].Stack, t.Name()) {
		t.Errorf("the holders are %+v; want one with this test's stack and no statement", got)
	}
}

func TestARefusedLoginShowsItsCauseButNotThePassword(t *testing.T) {
	r := dbtest.New(t, 1)
	if harness.Open(t, "caelus", r.User+":hunter2@tcp("+r.Relay.Addr+")/").Ping() == nil {
		t.Fatal("a wrong password was accepted")
	}
	h := caelushttp.Handler(caelus.DropIns())
	if got := poll(t, h).Servers[0].Problem; !strings.Contains(got, "Access denied") {
		t.Errorf("the problem is %q", got)
	}
	wantNoSecret(t, h, "hunter2")
}

func TestTheBusiestSchemaComesFirst(t *testing.T) {
	harness.EachObservable(t, 1, func(t *testing.T, r *dbtest.Rig, source caelus.Observable, dbs []*sql.DB) {
		h := caelushttp.Handler(source)
		harness.Must(dbs[0].Exec("DO 1"))(t)
		if got := poll(t, h).Schemas; len(got) != 0 {
			t.Errorf("before anyone looked, it counted %+v", got)
		}
		_, _ = dbs[0].Exec("DELETE FROM missing")
		for range 20 {
			harness.Must(dbs[1].Exec("DO 1"))(t)
		}
		got := poll(t, h).Schemas
		if len(got) != 2 || got[0].Schema != r.Schemas[1] || got[0].Errors != 0 || got[0].Rate < 19*got[1].Rate ||
			got[1].Errors <= 0 || got[1].Errors != got[1].Rate {
			t.Errorf("the schemas are %+v; want 20 statements in %s and one error in the other", got, r.Schemas[1])
		}
	})
}

// tracerCount counts the tracers that are on a source.
type tracerCount struct {
	caelus.Observable
	atomic.Int32
}

func (c *tracerCount) AddTracer(t caelus.Tracer) func() {
	c.Add(1)
	remove := c.Observable.AddTracer(t)
	return func() { remove(); c.Add(-1) }
}

func TestItTracesOnlyWhileSomeoneIsLooking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &tracerCount{Observable: caelus.DropIns()}
		h := caelushttp.Handler(source)
		wantAfter := func(d time.Duration, want int32) {
			t.Helper()
			time.Sleep(d)
			if got := source.Load(); got != want {
				t.Fatalf("%d tracers; want %d", got, want)
			}
		}
		ask(h, "HEAD", "/")
		wantAfter(time.Second, 0)
		for range 2 {
			for range 4 {
				harness.Parallel(4, func(int) { ask(h, "GET", "/?format=json") })
				wantAfter(59*time.Second, 1)
			}
			wantAfter(2*time.Second, 0)
		}
	})
}

func TestItAnswersOnlyReads(t *testing.T) {
	h := caelushttp.Handler(caelus.DropIns())
	for _, c := range []struct {
		method, target    string
		code              int
		contentType, body string
	}{
		{"GET", "/debug/caelus", 200, "text/html", "<!doctype html>"},
		{"GET", "/a/b/?format=json", 200, "application/json", `"servers":[],"schemas":[],"delayed_schemas":[],"member":null,"holders":[]`},
		{"HEAD", "/", 200, "text/html", ""},
		{"GET", "/?format=xml", 400, "text/plain", "html or json"},
		{"POST", "/", 405, "text/plain", "read-only"},
		{"DELETE", "/?format=json", 405, "text/plain", "read-only"},
	} {
		reply := ask(h, c.method, c.target)
		header, body := reply.Header(), reply.Body.String()
		if reply.Code != c.code || !strings.HasPrefix(header.Get("Content-Type"), c.contentType) ||
			!strings.Contains(body, c.body) || (body == "") != (c.body == "") || (c.code == 405) != (header.Get("Allow") == "GET, HEAD") {
			t.Errorf("%s %s gave %d, %v, %.80q", c.method, c.target, reply.Code, header, body)
		}
		policy := header.Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") || header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s %s has the headers %v", c.method, c.target, header)
		}
	}
}

func TestTheDocsNameEveryKeyOfTheJSON(t *testing.T) {
	scene := harness.Incident()
	scene.Hold(caelus.Holder{})
	h := caelushttp.Handler(scene)
	if s := poll(t, h); len(s.Servers) == 0 || len(s.Schemas) == 0 || len(s.Holders) == 0 {
		t.Fatalf("a list is empty in %+v", s)
	}
	docs := string(harness.Must(os.ReadFile("../docs/observability.md"))(t))
	for _, key := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(ask(h, "GET", "/?format=json").Body.String(), -1) {
		if !strings.Contains(docs, "`"+key[1]+"`") {
			t.Errorf("the docs lack %s", key[1])
		}
	}
}
