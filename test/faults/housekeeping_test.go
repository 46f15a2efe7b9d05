package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func pings(c testdb.Command) bool { return c.Code == testdb.ComPing }

// awaitOpen waits until the pool and the server both count n connections.
func (s *scene) awaitOpen(n int) {
	s.t.Helper()
	s.await(fmt.Sprint(n, " connections are open"), func() bool { return s.stats().Open == n && s.Threads() == n })
}

func (s *scene) wantRetired(reason string, want uint64) {
	s.t.Helper()
	if retired := s.stats().Retired; retired[reason] != want {
		s.t.Errorf("retired %v; want %d as %q", retired, want, reason)
	}
}

func TestMinConnsAreOpenedAndReplacedWithNoCall(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 8, MinConns: 3, Keepalive: 50 * time.Millisecond})
	s.awaitOpen(3)
	s.Relay.CutAll()
	s.await("heartbeats find them dead", func() bool { return s.stats().Retired["dead"] == 3 })
	s.awaitOpen(3)
}

func TestConnectionsReturnedBeyondMaxIdleAreClosed(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 6, MaxIdle: 2})
	s.borrow(6)()
	s.awaitOpen(2)
	s.wantRetired("max_idle", 4)
}

func TestIdleTimeoutClosesDownToMinConnsInSpiteOfHeartbeats(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 6, MinConns: 2, IdleTimeout: 2 * brief, Keepalive: brief / 4})
	release := s.borrow(6)
	time.Sleep(4 * brief) // a borrowed connection is not idle, however quiet
	s.awaitOpen(6)
	release()
	s.awaitOpen(2)
	dials := s.stats().Dials
	time.Sleep(4 * brief) // time for a faulty pool to close the last two
	s.wantRetired("idle_timeout", dials-2)
	s.await("heartbeats go on", func() bool { return s.sent(pings) > 0 })
}

func TestMaxLifetimeReplacesConnectionsUnderLoadButNeverUnderATransaction(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 3, MaxLifetime: brief})
	tx := handle(s).mustBump(s.ctx, t, 1)
	writes := 0
	s.await("several generations have passed", func() bool {
		harness.Check(t, s.exec(s.ctx, bump, 2))
		writes++
		return s.stats().Retired["max_lifetime"] >= 5
	})
	harness.Check(t, errors.Join(tx.exec(s.ctx, bump, 1), tx.commit()))
	s.wantValue(1, 2)
	s.wantValue(2, writes)
	s.awaitOpen(0)
}

func TestConnectionsDialledTogetherDoNotExpireTogether(t *testing.T) {
	t.Parallel()
	const conns, lifetime = 12, 2 * time.Second
	r := dbtest.New(t, 1)
	bestOf(t, func() error {
		began := time.Now()
		// A short acquire_timeout makes the housekeeper look often.
		s := newSceneOn(t, r, caelus.Settings{MaxConns: conns, MinConns: conns, MaxLifetime: lifetime, AcquireTimeout: brief})
		defer s.pool.Close()
		var first uint64
		s.await("the first connection expires", func() bool { first = s.stats().Retired["max_lifetime"]; return first > 0 })
		if first == conns {
			return errors.New("all expired at once")
		}
		return within(t, lifetime, began) // only jitter can end one sooner
	})
}

func TestEitherHeartbeatKeepsAConnectionPastTheServersWaitTimeout(t *testing.T) {
	t.Parallel()
	bestOf(t, func() error {
		beats := map[string]match{"ping": pings, "SELECT 42": runs("SELECT 42")}
		scenes := map[string]*scene{}
		for heartbeat := range beats {
			scenes[heartbeat] = newScene(t, caelus.Settings{Heartbeat: heartbeat}, "wait_timeout=2")
			scenes[heartbeat].wantHealthy()
		}
		without := newScene(t, caelus.Settings{Keepalive: caelus.Off}, "wait_timeout=3")
		without.bypassRelay()
		without.wantHealthy()
		without.await("the server drops a connection that has no heartbeat", func() bool { return without.Threads() == 0 })
		without.wantHealthy()

		var miss error
		for heartbeat, s := range scenes {
			s.wantHealthy()
			if miss = errors.Join(miss, s.kept()); s.sent(beats[heartbeat]) == 0 {
				miss = errors.Join(miss, fmt.Errorf("no %s was sent", heartbeat))
			}
		}
		if n := scenes["SELECT 42"].sent(pings); n > 0 {
			t.Errorf("%d pings were sent beside the statement", n)
		}
		return miss
	})
}

func TestAHeartbeatThatReadsATableLeavesNoSnapshotForTheNextTransaction(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	heartbeat := "SELECT v FROM " + r.Schemas[0] + ".t"
	s := newSceneOn(t, r, caelus.Settings{Keepalive: 20 * time.Millisecond, Heartbeat: heartbeat})
	harness.Check(t, handle(s).transact(s.ctx, bump, 1))
	s.Relay.Record()
	s.await("a whole heartbeat", func() bool { return s.sent(runs(heartbeat)) >= 2 })
	tx := harness.Must(s.db.BeginTx(s.ctx, nil))(t)
	defer tx.Rollback()
	s.Exec("UPDATE " + r.Schemas[0] + ".t SET v = 7")
	harness.Want(s.ctx, t, tx, "7", "SELECT v FROM t WHERE id = 1")
}

func TestAMistakeInTheHeartbeatCostsNoConnection(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MinConns: 1, Keepalive: 20 * time.Millisecond, Heartbeat: "SELECT nonsense"})
	s.await("three heartbeats", func() bool { return s.sent(runs("SELECT nonsense")) >= 3 })
	harness.Check(t, s.kept())
}

func TestAHeartbeatWithNoReplyRetiresItsConnection(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MinConns: 1, Keepalive: 20 * time.Millisecond}, "timeout=1s")
	s.strike(pings, testdb.HoldReply)()
	s.await("the connection is replaced", func() bool { return s.stats().Retired["dead"] > 0 && s.db.PingContext(s.ctx) == nil })
}

func TestASilentHostDelaysNoOtherHostsHousekeeping(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 2, MinConns: 2, Keepalive: 20 * time.Millisecond, MaxLifetime: 3 * brief}, "timeout=1h")
	silent := dbtest.NewRelay(t, s.Server.Addr)
	s.cfg.Hosts = slices.Insert(s.cfg.Hosts, 0, caelus.Host{Name: "silent", Addr: silent.Addr, Schemas: []string{"elsewhere"}})
	harness.Check(t, s.pool.Update(s.cfg))
	dbtest.Eventually(t, "both hosts are in use", func() bool { return silent.Trips() > 10 })
	silent.Stall()
	expired := func() uint64 { return s.pool.Stats().Servers[1].Retired["max_lifetime"] }
	before := expired()
	s.Relay.Record()
	s.await("the other host's connections are pinged and replaced", func() bool { return expired() >= before+6 && s.sent(pings) >= 6 })
}

// slowToClose is a socket whose Close waits for a gate.
type slowToClose struct {
	net.Conn
	gate <-chan struct{}
}

func (c slowToClose) Close() error {
	<-c.gate
	return c.Conn.Close()
}

// dialingWith returns the rig's account with a dialer of the test's own.
func dialingWith(r *dbtest.Rig, wrap func(net.Conn) (net.Conn, error)) *mysql.Config {
	cfg := mysql.NewConfig()
	cfg.User, cfg.Passwd = r.User, r.Password
	cfg.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return wrap(conn)
	}
	return cfg
}

func TestACloseHoldsUpNoCallerButCountsAgainstTheCap(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	gate, open := newGate(t)
	account := dialingWith(r, func(c net.Conn) (net.Conn, error) { return slowToClose{c, gate}, nil })
	s := newSceneOn(t, r, caelus.Settings{MySQL: account, MaxIdle: caelus.Off, AcquireTimeout: caelus.Off})
	harness.Check(t, start(t, func() error { return s.exec(s.ctx, bump, 1) })())
	next := start(t, func() error { return s.exec(s.ctx, bump, 1) })
	s.await("the next call waits", func() bool { return s.stats().Waiting == 1 })
	if stats := s.stats(); stats.Closing != 1 || stats.Dials != 1 {
		t.Errorf("%d closing after %d dials; want 1 and 1", stats.Closing, stats.Dials)
	}
	open()
	harness.Check(t, next())
}
