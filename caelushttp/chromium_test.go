package caelushttp_test

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

// browse shows a page for a few polls by the browser's own clock, and returns
// its document and its picture. Anything on the console, such as an exception or
// a breach of the content policy, fails the test.
func browse(t *testing.T, url string, flags ...string) (dom string, picture image.Image) {
	t.Helper()
	// The browser's children can still be writing there when it exits, which would fail t.TempDir.
	dir := harness.Must(os.MkdirTemp("", "caelus-chromium"))(t)
	defer os.RemoveAll(dir)
	shot := filepath.Join(dir, "page.png")
	flags = append(flags,
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+dir, "--enable-logging=stderr", "--window-size=1440,1000", "--virtual-time-budget=3500",
		"--dump-dom", "--screenshot="+shot)
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it does not start as root otherwise
	}
	var log bytes.Buffer
	cmd := exec.CommandContext(harness.Within(t, 3*time.Minute), findChromium(t), append(flags, url)...)
	cmd.Stderr, cmd.WaitDelay = &log, time.Minute
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &log)
	}
	for line := range strings.Lines(log.String()) {
		if strings.Contains(line, ":CONSOLE") {
			t.Errorf("on the console: %s", line)
		}
	}
	// What was sent is in the script elements. Before them is what was drawn.
	dom, _, _ = strings.Cut(string(out), `<script id="first"`)
	return dom, harness.Must(png.Decode(bytes.NewReader(harness.Must(os.ReadFile(shot))(t))))(t)
}
