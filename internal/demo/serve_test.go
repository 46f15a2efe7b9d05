package demo

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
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

func TestServeGoesOnAndMarksAHostThatIsKilled(t *testing.T) {
	service, err := StartService(t.Context(), small, io.Discard)
	must(t, err)
	defer service.Stop()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, interrupt := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer interrupt()
	serving.Go(func() {
		if err := service.Serve(ctx, listener, io.Discard); ctx.Err() == nil {
			t.Errorf("it ended by itself: %v", err)
		}
	})
	type server struct {
		Problem    string
		Statements int
	}
	servers := func() []server {
		response, err := http.Get("http://" + listener.Addr().String() + "/?format=json")
		must(t, err)
		defer response.Body.Close()
		var status struct{ Servers []server }
		must(t, json.NewDecoder(response.Body).Decode(&status))
		return status.Servers
	}

	dbtest.Eventually(t, "the second host is in use", func() bool { return servers()[1].Statements > 0 })
	service.Primaries[1].Crash()
	dbtest.Eventually(t, "the page marks it", func() bool { return servers()[1].Problem != "" })
	before := servers()[0].Statements
	dbtest.Eventually(t, "the first goes on", func() bool { s := servers()[0]; return s.Statements > before+20 && s.Problem == "" })
	must(t, service.Primaries[1].Restart(ctx))
	dbtest.Eventually(t, "the mark goes", func() bool { return servers()[1].Problem == "" })
}

func TestReplicasAreOnlyForTheStatusPage(t *testing.T) {
	opts := small
	opts.Replicas = true
	wantError(t, Compare(t.Context(), opts, io.Discard, io.Discard), "add --serve")
}

func TestServeReportsATakenPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	port := uint16(taken.Addr().(*net.TCPAddr).Port)
	wantError(t, Serve(t.Context(), small, port, io.Discard, io.Discard), "address already in use")
}
