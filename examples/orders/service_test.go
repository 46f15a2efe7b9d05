//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// The tests run this binary again as the service, so that it can be sent real signals.
const asService = "ORDERS_TEST_SERVICE"

func TestMain(m *testing.M) {
	if os.Getenv(asService) != "" {
		main()
		return
	}
	harness.Main(m)
}

// A service is the program, running on the shipped caelus.yaml with a rig's names.
type service struct {
	*dbtest.Rig
	t          *testing.T
	configPath string
	url        string
	log        harness.Log
	process    *os.Process
	wait       func() error
}

// start takes pairs of old and new text for the configuration.
func start(t *testing.T, server *testdb.Server, edits ...string) *service {
	t.Helper()
	s := &service{Rig: dbtest.NewOn(t, server, 4), t: t, configPath: filepath.Join(t.TempDir(), "caelus.yaml")}
	s.configure(edits...)

	cmd := exec.Command(harness.Must(os.Executable())(t), "-config", s.configPath, "-listen", "127.0.0.1:0")
	cmd.Env = append(os.Environ(), asService+"=1", "DB_ADDR="+s.Relay.Addr, "DB_PASSWORD="+s.Password)
	cmd.Stderr = &s.log
	harness.Check(t, cmd.Start())
	s.process, s.wait = cmd.Process, sync.OnceValue(cmd.Wait)
	t.Cleanup(s.stop)
	s.url = "http://" + s.awaitLog(`msg=listening addr=(\S+)`)[1]
	return s
}

func (s *service) configure(edits ...string) {
	shipped := string(harness.Must(os.ReadFile("caelus.yaml"))(s.t))
	// The shipped timeouts are too short for a busy test machine.
	edits = append(edits, "acquire_timeout: 2s", "acquire_timeout: 1m", "query_timeout: 5s", "query_timeout: 1m")
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(shipped, edits[i]) {
			s.t.Fatalf("caelus.yaml has no %q", edits[i])
		}
	}
	text := strings.ReplaceAll(strings.NewReplacer(edits...).Replace(shipped), "orders", s.User)
	harness.Check(s.t, os.WriteFile(s.configPath, []byte(text), 0o600))
}

// reload changes the shipped configuration, and waits for the service's verdict.
func (s *service) reload(verdict string, edits ...string) {
	s.t.Helper()
	s.configure(edits...)
	harness.Check(s.t, s.process.Signal(syscall.SIGHUP))
	s.awaitLog(verdict)
}

func (s *service) stop() {
	http.DefaultClient.CloseIdleConnections()
	_ = s.process.Signal(syscall.SIGTERM) // it may have ended already
	if err := s.wait(); err != nil {
		s.t.Errorf("the service ended with %v", err)
	}
	if strings.Contains(s.log.String(), s.Password) {
		s.t.Error("the password was logged")
	}
	if s.t.Failed() {
		s.t.Log(s.log.String())
	}
}

func (s *service) awaitLog(pattern string) (match []string) {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	dbtest.Eventually(s.t, "the log has "+pattern, func() bool {
		match = re.FindStringSubmatch(s.log.String())
		return match != nil
	})
	return match
}

type response struct {
	status int
	body   string
}

// do takes pairs of header names and values. Any goroutine may call it.
func (s *service) do(method, path, body string, headers ...string) response {
	req, err := http.NewRequest(method, s.url+path, strings.NewReader(body))
	if err != nil {
		return response{body: err.Error()}
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return response{body: err.Error()}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return response{body: err.Error()}
	}
	return response{resp.StatusCode, string(text)}
}

func (s *service) get(path string, headers ...string) response {
	return s.do(http.MethodGet, path, "", headers...)
}

func (s *service) order(customer int, key string, quantity int) response {
	return s.do(http.MethodPost, fmt.Sprintf("/customers/%d/orders", customer),
		fmt.Sprintf(`{"item": "tea", "quantity": %d}`, quantity), "Idempotency-Key", key)
}

func (s *service) want(got response, status int, text string) {
	s.t.Helper()
	if got.status != status || !strings.Contains(got.body, text) {
		s.t.Errorf("got %d %s; want %d with %s", got.status, got.body, status, text)
	}
}

// wantStored checks, as root, one shard's number of orders and its sales.
func (s *service) wantStored(shard, orders, sold int) {
	s.t.Helper()
	gotOrders := s.Int("SELECT COUNT(*) FROM " + s.Schemas[shard] + ".orders")
	gotSold := s.Int("SELECT COALESCE(SUM(quantity), 0) FROM " + s.Schemas[shard] + ".sales")
	if gotOrders != orders || gotSold != sold {
		s.t.Errorf("shard %d has %d orders and %d sold; want %d and %d", shard, gotOrders, gotSold, orders, sold)
	}
}

// disturb applies an action to the statements that start with prefix.
func (s *service) disturb(prefix string, action func() testdb.Action) {
	s.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if c.Runs() && strings.HasPrefix(c.Text, prefix) {
			return action()
		}
		return testdb.Action{}
	})
}
