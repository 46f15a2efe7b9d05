package page

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/caelus/caelus/test/harness"
)

func findChromium(t *testing.T) string {
	candidates := []string{
		"chromium", "chromium-browser", "google-chrome",
		"/Applications/Chromium.app/Contents/MacOS/Chromium", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	}
	if named := os.Getenv("CAELUS_CHROMIUM"); named != "" {
		candidates = []string{named}
	}
	for _, name := range candidates {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatalf("none of %q was found: run `make chromium`, or set CAELUS_CHROMIUM to the browser's path", candidates)
	return ""
}

// A tab is the page in a browser of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

const desk, phone = 1280, 320 // widths in pixels

// serve mounts h at pattern, and fails the test if the browser asks for anything else.
func serve(t *testing.T, pattern string, h http.Handler) (url string) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the browser asked for %s", r.URL) })
	mux.Handle(pattern, h)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + pattern
}

func browse(t *testing.T, h http.Handler) *tab { return browseAt(t, serve(t, "/status", h)) }

// browseAt opens a page at the width of a desk. Anything on the console but a
// failed request, such as an exception or a breach of the content policy, fails the test.
func browseAt(t *testing.T, url string) *tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(harness.Within(t, 5*time.Minute), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var console sync.WaitGroup
	t.Cleanup(func() { closeTab(); stop(); console.Wait() })
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" {
				t.Errorf("on the console: %s", message)
			}
		}
	})
	b := &tab{t, ctx}
	b.resize(desk)
	b.do(chromedp.Navigate(url))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Check(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) press(key string) { b.do(chromedp.KeyEvent(key)) }

func (b *tab) resize(width int64) { b.do(chromedp.EmulateViewport(width, 800)) }

// eval runs JavaScript, in which $ and $$ give the first and all of a selector's elements.
func eval[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	script := "{ const $$ = s => [...document.querySelectorAll(s)], $ = s => $$(s)[0]; " + fmt.Sprintf(format, args...) + " }"
	return harness.Must(chromedp.Run(b.ctx, chromedp.Evaluate[T](script)))(b.t)
}

// text is what the first of a selector's elements shows, with single spaces.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(eval[string](b, `$(%q)?.innerText ?? ""`, selector)), " ")
}

func (b *tab) count(selector string) int { return eval[int](b, `$$(%q).length`, selector) }

// until waits for a condition, and shows the page if it never holds.
func (b *tab) until(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("waited in vain for %s; the page reads:\n%s", what, b.text("body"))
		}
	}
}

// shows waits until the first of a selector's elements matches a pattern.
func (b *tab) shows(selector, pattern string) {
	b.t.Helper()
	re := regexp.MustCompile(pattern)
	b.until(selector+" to match "+pattern, func() bool { return re.MatchString(b.text(selector)) })
}

// inView reports whether an element is on the screen, with nothing over it.
func (b *tab) inView(selector string) bool {
	return eval[bool](b, `const e = $(%q), r = e.getBoundingClientRect();
		e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2))`, selector)
}

// click presses the mouse on an element, as often as a double or a triple click does.
func (b *tab) click(selector string, times int) {
	eval[chromedp.Void](b, `$(%q).scrollIntoView({block: "nearest"})`, selector)
	x, y := b.middle(selector, 10)
	b.point(x, y)
	for n := range times {
		b.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(n+1)))
	}
}

func (b *tab) point(x, y float64) {
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

func (b *tab) setScheme(scheme string) {
	feature := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	harness.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: feature}))(b.t)
}

// clipboard pastes into a text box, as a reader would.
func (b *tab) clipboard() string {
	eval[chromedp.Void](b, `window.focusWas = document.activeElement; document.body.appendChild(document.createElement("textarea")).focus({preventScroll: true})`)
	b.do(chromedp.KeyEvent("v", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	return eval[string](b, `const box = $("textarea"); box.remove(); focusWas.focus(); box.value`)
}

// screenshot saves what is on the screen, if CAELUS_SCREENSHOTS names a folder.
func (b *tab) screenshot(name string) {
	if folder := os.Getenv("CAELUS_SCREENSHOTS"); folder != "" {
		png := harness.Must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))(b.t)
		harness.Check(b.t, os.WriteFile(filepath.Join(folder, name+".png"), png, 0o644))
	}
}

// middle is the point at so many pixels from an element's left edge, on its first line.
func (b *tab) middle(selector string, offset float64) (x, y float64) {
	point := eval[[2]float64](b, `const r = $(%q).getClientRects()[0]; [r.x, r.y + r.height / 2]`, selector)
	return point[0] + offset, point[1]
}
