package page

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/test/harness"
)

// faintText lists the text whose contrast is below the 4.5:1 of WCAG AA. A canvas mixes the colours as the browser does.
const faintText = `const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const paint = (colour, alpha = 1) => { Object.assign(canvas, {fillStyle: colour, globalAlpha: alpha}).fillRect(0, 0, 1, 1) };
	const luminance = () => [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3).map(v => v / 255)
		.map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4).reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0);
	$$("body *").filter(e => e.checkVisibility() && [...e.childNodes].some(n => n instanceof Text && n.data.trim())).flatMap(e => {
		const styles = [];
		for (let at = e; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
		styles.forEach(style => paint(style.backgroundColor));
		const behind = luminance() + 0.05;
		paint(styles.at(-1).color, styles.reduce((alpha, style) => alpha * style.opacity, 1));
		const text = luminance() + 0.05, ratio = Math.max(text / behind, behind / text);
		return ratio < 4.5 ? [e.textContent + ": " + ratio.toFixed(1)] : [];
	})`

const smallTargets = `$$("a, button").filter(e => e.offsetWidth < 44 || e.offsetHeight < 44).map(e => e.textContent)`

// crowdedCells lists the cells whose text is wider than they are, and so runs into the next.
const crowdedCells = `$$("td, th").filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent)`

// boxes gives the place and the size of each of the page's parts.
const boxes = `$$("header, #controls, button, #json, section, .card").map(e => JSON.stringify(e.getBoundingClientRect()))`

func (b *tab) wantNone(what, script string) {
	b.t.Helper()
	if found := eval[[]string](b, "%s", script); len(found) > 0 {
		b.t.Errorf("at %d px and %s, %s: %q", eval[int](b, "innerWidth"), b.text("#state"), what, found)
	}
}

func (b *tab) wantReadable() {
	b.t.Helper()
	b.wantNone("this is cut off", cutText)
	b.wantNone("these cells overflow", crowdedCells)
	b.wantNone("these targets are small", smallTargets)
	for _, scheme := range []string{"dark", "light"} {
		b.setScheme(scheme)
		b.wantNone("this is faint in the "+scheme+" scheme", faintText)
	}
}

func TestThePageIsReadableAndDoesNotMoveWhenItIsPausedOrStale(t *testing.T) {
	scene := harness.Incident()
	scene.Hold(holding(1, 9, statement))
	page := caelushttp.Handler(scene)
	var failing atomic.Bool
	b := browse(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failing.Load() {
			panic(http.ErrAbortHandler)
		}
		page.ServeHTTP(w, r)
	}))
	b.shows(".rate", "^0 ")
	for _, width := range []int64{desk, phone} {
		b.resize(width)
		var live []string
		for _, state := range []string{"live", "paused", "stale"} {
			failing.Store(state == "stale")
			if state != "live" {
				eval[chromedp.Void](b, `$("#pause").click()`)
			}
			b.shows("#state", state)
			b.wantReadable()
			b.screenshot(fmt.Sprint(state, "-", width))
			now := eval[[]string](b, "%s", boxes)
			if live == nil {
				live = now
			}
			if !slices.Equal(now, live) {
				t.Errorf("at %d px and %s, the parts are at\n%s\nand were at\n%s", width, state, now, live)
			}
		}
	}
}
