package caelushttp_test

import (
	"fmt"
	"image"
	"image/color"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// serve mounts h at pattern, calls beforePoll for each of the page's updates, and
// fails the test if the browser asks for anything else.
func serve(t *testing.T, pattern string, h http.Handler, beforePoll func(n int32)) (url string) {
	var polls atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the browser asked for %s", r.URL) })
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("format") {
			beforePoll(polls.Add(1))
		}
		h.ServeHTTP(w, r)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + pattern
}

func wantCounts(t *testing.T, dom string, want map[string]int) {
	t.Helper()
	for text, n := range want {
		if got := strings.Count(dom, text); got != n {
			t.Errorf("the page has %q %d times; want %d", text, got, n)
		}
	}
}

// brightness is that of the page's background, from 0 to 255.
func brightness(picture image.Image) uint8 {
	return color.GrayModel.Convert(picture.At(2, 2)).(color.Gray).Y
}

func TestThePageUpdatesAndHostileNamesStayText(t *testing.T) {
	r := dbtest.New(t, 0)
	names := []string{`<img src=x onerror=alert(1)>`, `</script><script>alert(2)</script>`, `"'><!--&amp;{{.}}`}
	for _, name := range names {
		r.AddSchema(name)
	}
	dbs := harness.DropIns(t, r, "pool_max_conns=4")
	const query = "SELECT 'secret' AS `</code><iframe src=x>`"
	for _, db := range dbs {
		tx := harness.Must(db.Begin())(t)
		defer tx.Rollback()
		harness.Must(tx.Exec(query))(t)
	}
	url := serve(t, "/no/slash", caelushttp.Handler(caelus.DropIns()), func(int32) {
		for _, db := range dbs {
			harness.Want(t.Context(), t, db, "1", "SELECT 1")
		}
	})
	dom, picture := browse(t, url, "--blink-settings=preferredColorScheme=1")

	want := map[string]int{
		"<img ": 0, "<iframe": 0, "<script": 0, "<!--": 0, "secret": 0, r.Password: 0,
		"<code>SELECT ? AS `&lt;/code&gt;&lt;iframe src=x&gt;`</code>": 3,
		`class="card host"`: 1, "3/4 borrowed · 1 idle": 1, ">live<": 1, "<polyline": 5,
	}
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	for _, name := range names {
		want[">"+escape.Replace(name)+"</td>"] = 2 // as a holder, and among the schemas that only an update brings
	}
	wantCounts(t, dom, want)
	if got := brightness(picture); got < 230 || got == 255 {
		t.Errorf("the background's brightness is %d; want the light style's", got)
	}
}

// fleet has a host with a replica for each schema, all of them relays to one server.
func fleet(t *testing.T, r *dbtest.Rig) caelus.Config {
	cfg := harness.Config(r, 4)
	cfg.Hosts = nil
	for i, schema := range r.Schemas {
		cfg.Hosts = append(cfg.Hosts, caelus.Host{
			Name: fmt.Sprint("db", i+1), Addr: dbtest.NewRelay(t, r.Server.Addr).Addr,
			Replicas: []string{dbtest.NewRelay(t, r.Server.Addr).Addr}, Schemas: []string{schema},
		})
	}
	return cfg
}

func TestThirtyTwoHostsFitOneScreenAndShowTheirTroubles(t *testing.T) {
	r := dbtest.New(t, 32)
	r.Relay.Refuse(true)
	cfg := fleet(t, r)
	cfg.Hosts[30].Replicas[0], cfg.Hosts[31].Addr = r.Relay.Addr, r.Relay.Addr
	cfg.Logger = new(harness.Log).Logger()
	pool, db := harness.Pool(t, cfg)
	harness.WantError(t, pool.Ping(t.Context()), caelus.ErrUnavailable)
	harness.Want(caelus.WithReplica(caelus.WithShard(t.Context(), 30)), t, db, r.Schemas[30], harness.ReadWho, 1)

	url := serve(t, "/debug/caelus/", http.StripPrefix("/debug/caelus/", caelushttp.Handler(pool)), func(int32) {})
	dom, picture := browse(t, url, "--blink-settings=preferredColorScheme=0")
	wantCounts(t, dom, map[string]int{
		`class="card host"`: 31, `class="card host down"`: 1, "32 hosts · 32 replicas": 1, "2 servers out of use": 1,
		">healthy<": 31, ">out of use<": 1, `class="bar"`: 64, ">live<": 1,
	})
	if got := brightness(picture); got > 40 {
		t.Errorf("the background's brightness is %d; want the dark style's", got)
	}
	if rows := rowsWith(picture, color.RGBA{0xff, 0x7b, 0x72, 0xff}, 200); rows != 2 {
		t.Errorf("%d of the last host's red top and bottom edges are on the screen; want both", rows)
	}
}

// rowsWith counts the rows of a picture that have at least so many pixels of one colour.
func rowsWith(picture image.Image, c color.RGBA, least int) (rows int) {
	for y := range picture.Bounds().Dy() {
		n := 0
		for x := range picture.Bounds().Dx() {
			if color.RGBAModel.Convert(picture.At(x, y)) == c {
				n++
			}
		}
		if n >= least {
			rows++
		}
	}
	return rows
}

func TestThePageSaysWhenItIsStale(t *testing.T) {
	url := serve(t, "/status", caelushttp.Handler(caelus.DropIns()), func(int32) { panic(http.ErrAbortHandler) })
	dom, _ := browse(t, url)
	wantCounts(t, dom, map[string]int{`<body class="stale">`: 1, "no update since": 1, "No pool is open.": 1})
}
