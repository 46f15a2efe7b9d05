package demo

import (
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// addressWatch passes on the loopback URL that is written to it.
type addressWatch chan string

func (w addressWatch) Write(p []byte) (int, error) {
	if url := regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).Find(p); url != nil {
		w <- string(url)
	}
	return len(p), nil
}

func TestServeShowsTheLoadUntilInterrupted(t *testing.T) {
	expectNoFilesLeft(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	address, ended := make(addressWatch, 1), make(chan error, 1)
	go func() { ended <- Serve(ctx, small, 0, address, io.Discard) }()
	var url string
	select {
	case url = <-address:
	case err := <-ended:
		t.Fatalf("ended before it served: %v", err)
	}
	dbtest.Eventually(t, "the page shows one of the load's statements", func() bool {
		response, err := http.Get(url)
		must(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		must(t, err)
		return strings.Contains(string(page), "UPDATE orders")
	})
	interrupt()
	must(t, <-ended)
}

func TestServeReportsATakenPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	port := uint16(taken.Addr().(*net.TCPAddr).Port)
	wantError(t, Serve(t.Context(), small, port, io.Discard, io.Discard), "address already in use")
}
