// Package dbtest gives tests real servers, users, schemas and relays from
// package testdb, and cleans them up. With no server installed, tests fail.
package dbtest

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus/internal/testdb"
)

// patience is long because only a failing test waits it out.
const patience = 30 * time.Second

// Main runs the tests, stops every server that they started, and exits. Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	testdb.StopAll()
	os.Exit(code)
}

var shared = sync.OnceValues(func() (*testdb.Server, error) {
	return testdb.Start(context.Background(), testdb.Options{})
})

// Shared returns the test binary's one common server, started at first use.
// A test that crashes or reconfigures a server should [Start] its own.
func Shared(t testing.TB) *testdb.Server {
	t.Helper()
	s, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Start returns a private server that stops when the test ends.
func Start(t testing.TB, opts testdb.Options) *testdb.Server {
	t.Helper()
	s, err := testdb.Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// NewRelay returns a relay to target that closes when the test ends.
func NewRelay(t testing.TB, target string) *testdb.Relay {
	t.Helper()
	r, err := testdb.NewRelay(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// Eventually waits until holds returns true, and fails the test after 30 seconds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting after %v: %s", patience, what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
