package page

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/caelus/caelus/internal/demo"
	"github.com/caelus/caelus/test/harness"
)

// browseDemo opens the page of caelus demo --serve.
func browseDemo(t *testing.T, opts demo.Options) (*tab, *demo.Service) {
	service := harness.Must(demo.StartService(t.Context(), opts, io.Discard))(t)
	t.Cleanup(service.Stop)
	listener := harness.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() {
		if err := service.Serve(t.Context(), listener, io.Discard); t.Context().Err() == nil {
			t.Errorf("the demo ended by itself: %v", err)
		}
	})
	return browseAt(t, fmt.Sprint("http://", listener.Addr())), service
}

// column reads a column of figures, such as 7.5 or 1.2K.
func (b *tab) column(table string, n int) []float64 {
	return eval[[]float64](b, `$$("%s td:nth-child(%d)").map(e => parseFloat(e.innerText) * (e.innerText.endsWith("K") ? 1000 : 1))`, table, n)
}

func TestTheDemoThroughAPauseAFreezeAndAKill(t *testing.T) {
	b, service := browseDemo(t, demo.Options{Hosts: 2, Schemas: 12, Workers: 8, MaxConns: 4})
	b.until("a full table", func() bool { return b.count("#schemas tr") == 10 })

	// Each of the 16 callers comes to the paused schema sooner or later.
	shard := harness.Must(service.Pool.Shard(3))(t)
	resume := harness.Must(shard.Pause(t.Context()))(t)
	b.shows("#troubles", "orders_3 is paused 16 callers waiting")
	b.shows("#delayed tr", "^orders_3 ?paused db1 16 ")
	b.shows(".host", "16 waiting")
	resume()

	service.Primaries[1].Freeze(true)
	b.shows("#headline", "^db2 is not answering.* "+since+" · no answer")
	b.shows(".host.down", "^db2 .* not answering .*"+since)
	b.screenshot("frozen")
	service.Primaries[1].Freeze(false)
	b.until("the mark to go", func() bool { return b.count(".host.down") == 0 })

	service.Primaries[0].Crash()
	b.shows("#delayed", `orders_\d+ db1 \d+ [1-9]`)
	b.shows("#schemas tr", `^orders_\d+ db2 `)
	if rates := b.column("#schemas", 2); len(rates) != 10 || !slices.IsSortedFunc(rates, func(a, b float64) int { return int(10 * (b - a)) }) {
		t.Errorf("the busiest have the rates %v", rates)
	}
	for _, width := range []int64{desk, phone} {
		b.resize(width)
		eval[chromedp.Void](b, `$(".tables").scrollIntoView()`)
		b.shows("#headline", "^db1 is down.* "+since+" · .*connection refused$")
		if !b.inView("#headline") || b.inView("#troubles li") || eval[bool](b, `$("#headline").scrollHeight > $("#headline").clientHeight`) {
			t.Errorf("at %d px and far down the page, the header does not show all of %q", width, b.text("#headline"))
		}
		b.wantReadable()
		b.screenshot(fmt.Sprint("scrolled-", width))
	}
}

func TestTheDemoThroughAFailover(t *testing.T) {
	b, service := browseDemo(t, demo.Options{Hosts: 1, Schemas: 4, Workers: 4, MaxConns: 8, Replicas: true})
	replica := regexp.QuoteMeta(service.Replicas[0].Addr)
	b.shows(".replica", "^replica "+replica+` (healthy|.* behind) .* [1-9][\d.K]* stmts/s`)

	service.Primaries[0].Crash()
	b.shows("#headline", "^db1 is down.* "+since)
	b.shows(".host:not(.down, .impaired)", "^db1 "+replica+` healthy .* [1-9][\d.K]* stmts/s.* replica `+replica+" now the primary")
	if troubles := b.text("#troubles"); strings.Contains(troubles, "is down") || !strings.Contains(troubles, "is now the primary") {
		t.Errorf("after the failover, the alerts are %q", troubles)
	}
	b.screenshot("failover")
}
