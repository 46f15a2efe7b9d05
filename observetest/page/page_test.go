package page

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestThePageUpdatesAndHostileNamesStayText(t *testing.T) {
	r := dbtest.New(t, 0)
	names := []string{`<img src=x onerror=alert(1)>`, `</script><script>alert(2)</script>`, `"'><!--&amp;{{.}}`}
	for _, name := range names {
		r.AddSchema(name)
	}
	dbs := harness.DropIns(t, r, "pool_max_conns=4")
	for _, db := range dbs {
		tx := harness.Must(db.Begin())(t)
		defer tx.Rollback()
		harness.Must(tx.Exec("SELECT 'secret' AS `</code><iframe src=x>`"))(t)
	}
	b := browseAt(t, serve(t, "/no/slash", caelushttp.Handler(caelus.DropIns())))
	b.shows(".host", "3/4 borrowed · 0 idle · 0 waiting")
	for _, db := range dbs {
		harness.Want(t.Context(), t, db, "1", "SELECT 1")
	}
	b.shows(".host", "3/4 borrowed · 1 idle · 0 waiting")
	b.until("three schemas", func() bool { return b.count("#schemas .schema") == 3 })

	page := b.text("#schemas") + b.text("#holders") + b.text("#hosts")
	want := map[string]int{"secret": 0, r.Password: 0, "SELECT ? AS `</code><iframe src=x>`": 3}
	for _, name := range names {
		want[name] = 2 // as a holder, and among the busiest
	}
	for text, n := range want {
		if got := strings.Count(page, text); got != n {
			t.Errorf("the page has %q %d times; want %d", text, got, n)
		}
	}
	if n := b.count("img, iframe, main script"); n != 0 {
		t.Errorf("names made %d elements", n)
	}
	for scheme, background := range map[string]string{"light": "rgb(244, 246, 249)", "dark": "rgb(14, 19, 26)"} {
		b.setScheme(scheme)
		if got := eval[string](b, `getComputedStyle(document.body).backgroundColor`); got != background {
			t.Errorf("the %s background is %s", scheme, got)
		}
	}
}

// cutText lists the text that lies outside the window, or outside an element that hides or scrolls sideways.
const cutText = `const cut = [], walk = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
	while (walk.nextNode()) {
		const node = walk.currentNode;
		// The header's text is whole in the list below it, and the others are for screen readers.
		if (!node.parentElement.checkVisibility() || node.parentElement.closest("#headline, #announcement, th:first-child")) continue;
		range.selectNode(node);
		const r = range.getBoundingClientRect();
		let hidden = r.right > innerWidth;
		for (let e = node.parentElement; e; e = e.parentElement) {
			const box = e.getBoundingClientRect(), {overflowX, overflowY} = getComputedStyle(e);
			hidden ||= (overflowX !== "visible" || e.matches(".card")) && r.right > box.right + 1 || overflowY === "hidden" && r.bottom > box.bottom + 1;
		}
		if (hidden) cut.push(node.data);
	}
	cut`

func TestNothingIsCutOffOnAPhoneOrByLongNames(t *testing.T) {
	const statement = "SELECT o.id, o.total, c.name FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.id = ?"
	s := new(harness.Scene)
	for i, host := range []string{"orders-db-01.prod.internal:3306", "orders-db-02.prod.internal:3306", strings.Repeat("eu_west_1_", 9) + "3"} {
		id, schema := caelus.ServerID{Host: host, Addr: "primary." + host}, fmt.Sprint(strings.Repeat("tenant_", 9), i)
		replica := caelus.ServerID{Host: host, Addr: "replica." + host, Replica: true}
		s.Figures.Servers = append(s.Figures.Servers,
			caelus.ServerStats{ServerID: id, MaxConns: 128, Open: 128, Borrowed: 128, Waiting: 1047, Shed: 12345, Background: 64, LongestWait: time.Minute},
			caelus.ServerStats{ServerID: replica, MaxConns: 128, Problem: "dial tcp: lookup " + replica.Addr + ": no such host", ProblemAt: time.Now()})
		s.Figures.Schemas = append(s.Figures.Schemas, caelus.SchemaStats{ServerID: id, Schema: schema, Borrowed: 128, Waiting: 1047})
		s.Figures.Paused = append(s.Figures.Paused, schema)
		s.Held = append(s.Held, caelus.Holder{ServerID: replica, ConnectionID: 123456747, Schema: schema, SQL: statement})
	}
	b := browse(t, caelushttp.Handler(s))
	for _, width := range []int64{desk, 700, phone} {
		b.resize(width)
		if cut := eval[[]string](b, "%s", cutText); len(cut) > 0 {
			t.Errorf("at %d px, this is cut off: %q", width, cut)
		}
		b.shows("#holders li:nth-child(2)", `orders-db-02\.prod\.internal:3306 #123456747 SELECT .* WHERE o\.id = \? Copy More$`)
	}
}

func TestEachFigureIsInItsPlace(t *testing.T) {
	b := browse(t, caelushttp.Handler(harness.Incident()))
	b.shows(".server", "5/8 borrowed · 2 idle · 3 waiting .* stmts/s · share 11 of 50 · 4 background · 12 shed")
	b.shows(".replica", "6/8 borrowed · 1 idle · 2 waiting")
	b.shows("#facts", "^Failed waits 21 timed out · 12 shed Background 4 running · 1 waiting Clean-ups 7 undone · 8 reset · 9 retired Paused 1 schema$")
	b.shows("#troubles", "^db1's replica b:1 is down since .*1970.* connection refused "+
		"This process is cut off from etcd since .*1970.* etcd does not answer · it keeps version 41 and its shares "+
		"Version 42 of the configuration was not applied DB_PASSWORD is not set moving is paused .* 3 callers waiting, the oldest for 2 s")
	b.shows("#member", "^Member web-7 Configuration version 41, not 42 etcd cut off since .*1970")
	b.shows("#schemas", "^stuck db1 0 – 7 0 calm db1 0 – 4 0$")
	b.shows("#delayed", "^stuck db1 5 0 – 7$")
	b.screenshot("member")
}

func TestThePageIsPlainlyStaleWhenTheProcessFreezesOrStops(t *testing.T) {
	s := new(harness.Scene)
	for id := range uint64(60) {
		s.Held = append(s.Held, holding(id, 1, "DO ?"))
	}
	page := caelushttp.Handler(s)
	var answer atomic.Pointer[http.HandlerFunc]
	answerWith := func(f http.HandlerFunc) { answer.Store(&f) }
	answerWith(page.ServeHTTP)
	b := browse(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*answer.Load())(w, r) }))
	b.resize(phone)
	eval[chromedp.Void](b, `scrollTo(0, document.body.scrollHeight)`)
	lines := func() int { return b.count("#charts .card:nth-child(2) polyline") }

	// The page must not need the request to fail. Its own clock times it, since the test's may be held up.
	thaw := make(chan struct{})
	answerWith(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-thaw:
			page.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
	eval[chromedp.Void](b, `new MutationObserver(() => { if (/^Stale/.test($("#headline").textContent)) window.firstNotice ??= $("#headline").textContent })
		.observe($("#headline"), {subtree: true, childList: true, characterData: true})`)
	b.until("a notice", func() bool { return eval[bool](b, `"firstNotice" in window`) })
	if got := eval[string](b, `firstNotice`); !regexp.MustCompile(`^Stale: the process is not answering\. These figures are from .+, \d s ago\. Last known: No pool is open$`).MatchString(got) {
		t.Errorf("the first notice is %q", got)
	}
	if b.inView("#charts") || !b.inView("#headline") || b.text("#state") != "stale" {
		t.Errorf("far down the page, the notice is out of view or the state is %q", b.text("#state"))
	}
	before := lines()
	close(thaw)
	b.shows("#state", "live")
	if got := lines(); got <= before {
		t.Errorf("the chart has %d lines after the gap, and had %d", got, before)
	}

	b.do(chromedp.Click("#pause"))
	b.shows("#notice", `^Paused\. These figures are from`)
	for words, fail := range map[string]http.HandlerFunc{
		"the process cannot be reached":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"the answer was HTTP 502":              func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"the answer was not the pool's status": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<h1>Sign in</h1>") },
	} {
		answerWith(fail)
		b.shows("#headline", "^Stale: "+words+`\. These`)
	}
	b.do(chromedp.Click("#pause"), chromedp.Click("#pause"))
	if got := b.text("#headline"); !strings.HasPrefix(got, "Stale") || !b.inView("#headline") {
		t.Errorf("after Pause, the notice is %q", got)
	}
	s.Hold()
	answerWith(page.ServeHTTP)
	b.shows("#state", "paused")
	b.shows("#held", "60 borrowed")
	b.do(chromedp.Click("#pause"))
	b.shows("#holders", "No connection is borrowed")
	b.shows("#hosts", "No pool is open")
}
