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
	"time"

	"github.com/caelus/caelus/caelustest"
)

// The tests run this binary again as the service, so that it can be sent real signals.
const asService = "ORDERS_TEST_SERVICE"

func TestMain(m *testing.M) {
	if os.Getenv(asService) != "" {
		main()
		return
	}
	m.Run()
}

// A service is the program, running on the shipped caelus.yaml and a throwaway server.
type service struct {
	t                   *testing.T
	db                  *caelustest.Server
	configPath, logPath string
	url                 string
	process             *os.Process
	wait                func() error
}

// start takes pairs of old and new text for the configuration.
func start(t *testing.T, edits ...string) *service {
	t.Helper()
	dir := t.TempDir()
	s := &service{t: t, db: caelustest.Start(t), configPath: filepath.Join(dir, "caelus.yaml"), logPath: filepath.Join(dir, "log")}
	for shard := range 4 {
		s.db.DSN(fmt.Sprint("orders_", shard)) // which makes the schema
	}
	s.configure(edits...)

	program, err := os.Executable()
	s.check(err)
	log, err := os.Create(s.logPath)
	s.check(err)
	defer log.Close()
	cmd := exec.Command(program, "-config", s.configPath, "-listen", "127.0.0.1:0")
	cmd.Env = append(os.Environ(), asService+"=1", "DB_ADDR="+s.db.Addr, "DB_PASSWORD="+s.db.Password)
	cmd.Stderr = log
	s.check(cmd.Start())
	s.process, s.wait = cmd.Process, sync.OnceValue(cmd.Wait)
	t.Cleanup(s.stop)
	s.url = "http://" + s.awaitLog(`msg=listening addr=(\S+)`)[1]
	return s
}

func (s *service) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *service) read(path string) string {
	s.t.Helper()
	text, err := os.ReadFile(path)
	s.check(err)
	return string(text)
}

func (s *service) configure(edits ...string) {
	shipped := s.read("caelus.yaml")
	// The shipped timeouts are too short for a busy test machine.
	edits = append(edits, "acquire_timeout: 2s", "acquire_timeout: 1m", "query_timeout: 5s", "query_timeout: 1m", "dsn: orders:", "dsn: "+s.db.User+":")
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(shipped, edits[i]) {
			s.t.Fatalf("caelus.yaml has no %q", edits[i])
		}
	}
	s.check(os.WriteFile(s.configPath, []byte(strings.NewReplacer(edits...).Replace(shipped)), 0o600))
}

// reload changes the shipped configuration, and waits for the service's verdict.
func (s *service) reload(verdict string, edits ...string) {
	s.t.Helper()
	s.configure(edits...)
	s.check(s.process.Signal(syscall.SIGHUP))
	s.awaitLog(verdict)
}

func (s *service) stop() {
	http.DefaultClient.CloseIdleConnections()
	_ = s.process.Signal(syscall.SIGTERM) // it may have ended already
	if err := s.wait(); err != nil {
		s.t.Errorf("the service ended with %v", err)
	}
	log := s.read(s.logPath)
	if strings.Contains(log, s.db.Password) {
		s.t.Error("the password was logged")
	}
	if s.t.Failed() {
		s.t.Log(log)
	}
}

func (s *service) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("still waiting until", what)
		}
	}
}

func (s *service) awaitLog(pattern string) (match []string) {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	s.await("the log has "+pattern, func() bool {
		match = re.FindStringSubmatch(s.read(s.logPath))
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

// number runs a query as root.
func (s *service) number(query string, args ...any) (n int) {
	s.t.Helper()
	s.check(s.db.Admin.QueryRow(query, args...).Scan(&n))
	return n
}

// wantStored checks one shard's number of orders and its sales.
func (s *service) wantStored(shard, orders, sold int) {
	s.t.Helper()
	gotOrders := s.number(fmt.Sprintf("SELECT COUNT(*) FROM orders_%d.orders", shard))
	gotSold := s.number(fmt.Sprintf("SELECT COALESCE(SUM(quantity), 0) FROM orders_%d.sales", shard))
	if gotOrders != orders || gotSold != sold {
		s.t.Errorf("shard %d has %d orders and %d sold; want %d and %d", shard, gotOrders, gotSold, orders, sold)
	}
}

// blockOrders makes a shard's orders wait for a lock until release is called.
func (s *service) blockOrders(shard int) (release func()) {
	s.t.Helper()
	tx, err := s.db.Admin.Begin()
	s.check(err)
	_, err = tx.Exec(fmt.Sprintf("INSERT INTO orders_%d.sales VALUES ('tea', 0) ON DUPLICATE KEY UPDATE quantity = 0", shard))
	s.check(err)
	release = func() { _ = tx.Rollback() }
	s.t.Cleanup(release)
	return release
}

func inParallel(n int, f func(int)) {
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { f(i) })
	}
	calls.Wait()
}
