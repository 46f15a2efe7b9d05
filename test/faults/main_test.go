// Package faults tests what callers see when calls are cancelled and when
// connections, servers and hooks fail, one fault at a time and on real servers.
package faults

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const (
	bump = "UPDATE t SET v = v + 1 WHERE id = ?"
	// endless has a hundred million rows. Its joins use an index, because a server
	// that works through a join buffer looks for a kill only now and then.
	endless = "SELECT REPEAT('x', 2000) FROM t a STRAIGHT_JOIN t b FORCE INDEX (PRIMARY) ON b.id > a.v " +
		"STRAIGHT_JOIN t c FORCE INDEX (PRIMARY) ON c.id > b.v STRAIGHT_JOIN t d FORCE INDEX (PRIMARY) ON d.id > c.v"
	// patience is long because only a failing test waits it out.
	patience = 30 * time.Second
)

func TestMain(m *testing.M) { harness.Main(m) }

// A scene is a pool on one schema behind a relay.
type scene struct {
	*dbtest.Rig
	t     *testing.T
	cfg   caelus.Config
	pool  *caelus.Pool
	db    *sql.DB
	shard *caelus.Shard
	log   harness.Log
	ctx   context.Context // routed to the schema
}

func newScene(t *testing.T, settings caelus.Settings, params ...string) *scene {
	t.Helper()
	return newSceneOn(t, dbtest.New(t, 1), settings, params...)
}

// newSceneOn gives the pool one connection unless the settings say otherwise,
// so that each call meets what the last one left.
func newSceneOn(t *testing.T, r *dbtest.Rig, settings caelus.Settings, params ...string) *scene {
	t.Helper()
	s := &scene{Rig: r, t: t, cfg: harness.Config(r, 0), ctx: caelus.WithShard(context.Background(), 0)}
	if settings.MySQL == nil {
		settings.DSN = r.FleetDSN(params...)
	}
	settings.MaxConns = max(settings.MaxConns, 1)
	s.cfg.Settings, s.cfg.Logger = settings, s.log.Logger()
	s.pool, s.db = harness.Pool(t, s.cfg)
	s.shard = harness.Must(s.pool.Shard(0))(t)
	r.Relay.Record()
	return s
}

func (s *scene) stats() caelus.ServerStats { return s.pool.Stats().Servers[0] }

func (s *scene) cancellable() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(s.ctx)
	s.t.Cleanup(cancel)
	return ctx, cancel
}

func (s *scene) exec(ctx context.Context, query string, args ...any) error {
	return errorOf(s.db.ExecContext(ctx, query, args...))
}

func (s *scene) lock(id int) (unlock func()) { return s.LockRow(s.Schemas[0], id) }

// value reads a row's committed v, once every writer that holds or awaits its lock is done.
func (s *scene) value(id int) int {
	s.t.Helper()
	return s.Int("SELECT v FROM "+s.Schemas[0]+".t WHERE id = ? FOR UPDATE", id)
}

func (s *scene) wantValue(id, want int) {
	s.t.Helper()
	if got := s.value(id); got != want {
		s.t.Errorf("row %d was written %d times; want %d", id, got, want)
	}
}

// wantHealthy checks that nothing is still borrowed, and that the next borrower is served.
func (s *scene) wantHealthy() {
	s.t.Helper()
	s.await("every lease has ended", func() bool { return s.stats().Borrowed == 0 })
	harness.Want(caelus.WithQueryTimeout(s.ctx, patience), s.t, s.db, s.Schemas[0], harness.ReadWho, 1)
}

// kept says if the pool has given up a connection.
func (s *scene) kept() error {
	for reason, n := range s.stats().Retired {
		if n > 0 {
			return fmt.Errorf("%d connections were retired as %q", n, reason)
		}
	}
	return nil
}

func (s *scene) await(what string, holds func() bool) {
	s.t.Helper()
	dbtest.Eventually(s.t, what, holds)
}

// running counts the rig's statements on the server that start with prefix. Inside a
// routine, a thread may show under the definer's name. One that is only being prepared
// does not count, or a test could act before the statement has begun.
func running(r *dbtest.Rig, prefix string) int {
	return r.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE (user = ? OR db = ?) AND info LIKE ? AND command <> 'Prepare'",
		r.User, r.Schemas[0], prefix+"%")
}

func awaitRunning(t *testing.T, r *dbtest.Rig, prefix string, n int) {
	t.Helper()
	dbtest.Eventually(t, fmt.Sprintf("the server runs %d of %q", n, prefix), func() bool { return running(r, prefix) == n })
}

func (s *scene) awaitRunning(prefix string, n int) {
	s.t.Helper()
	awaitRunning(s.t, s.Rig, prefix, n)
}

// borrow takes n connections at once, and uses each.
func (s *scene) borrow(n int) (release func()) {
	s.t.Helper()
	conns := make([]caelus.Conn, n)
	for i := range conns {
		conns[i] = harness.Must(s.shard.Acquire(s.ctx))(s.t)
		harness.Must(conns[i].Exec(s.ctx, "DO 1"))(s.t)
	}
	return func() {
		for _, conn := range conns {
			conn.Release()
		}
	}
}

// newGate returns a channel that closes on demand, or when the test ends.
func newGate(t *testing.T) (gate <-chan struct{}, open func()) {
	c := make(chan struct{})
	open = sync.OnceFunc(func() { close(c) })
	t.Cleanup(open)
	return c, open
}

// start makes a call in the background. The returned function waits for its error.
func start(t *testing.T, call func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return func() error {
		t.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(patience):
			t.Fatalf("the call has not returned after %v", patience)
			return nil
		}
	}
}

// bestOf is for what a busy machine can spoil: a time bound, or a result that depends
// on one. A try returns such a miss, and one try without any is enough. What must
// hold on any machine, a try reports through t as usual.
func bestOf(t *testing.T, try func() error) {
	t.Helper()
	const tries = 5
	for range tries {
		miss := try()
		if miss == nil || t.Failed() {
			return
		}
		t.Log("missed:", miss)
	}
	t.Errorf("all %d tries missed", tries)
}

// within logs the time since began, and says if that is past the limit.
func within(t *testing.T, limit time.Duration, began time.Time) error {
	t.Helper()
	took := time.Since(began)
	t.Logf("took %v", took.Round(100*time.Microsecond))
	if took > limit {
		return fmt.Errorf("took %v; want at most %v", took, limit)
	}
	return nil
}

// certain says if an error leaves the outcome open.
func certain(err error) error {
	if errors.Is(err, caelus.ErrOutcomeUnknown) {
		return err
	}
	return nil
}

// wantCause also refuses the error on which database/sql would run a statement again.
func wantCause(t *testing.T, err, cause error) {
	t.Helper()
	if !errors.Is(err, cause) || errors.Is(err, driver.ErrBadConn) {
		t.Errorf("got error %v; want %v, and never driver.ErrBadConn", err, cause)
	}
}

func wantRefused(t *testing.T, err, cause error) {
	t.Helper()
	if wantCause(t, err, cause); certain(err) != nil {
		t.Errorf("got error %v; want one that leaves no doubt", err)
	}
}

func wantUnknown(t *testing.T, err, cause error) {
	t.Helper()
	wantCause(t, err, cause)
	harness.WantError(t, err, caelus.ErrOutcomeUnknown)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}
