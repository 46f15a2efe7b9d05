package fleet

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// A linkedPair is a primary and a replica that follows it through a relay.
type linkedPair struct {
	*dbtest.Rig
	t       *testing.T
	replica *testdb.Server
	link    *testdb.Relay
}

func newLinkedPair(t *testing.T, flags ...string) linkedPair {
	primary := dbtest.Start(t, testdb.Options{Binlog: true, Flags: flags})
	p := linkedPair{dbtest.NewOn(t, primary, 1), t, dbtest.Start(t, testdb.Options{Binlog: true, Flags: flags}), dbtest.NewRelay(t, primary.Addr)}
	p.Exec("GRANT " + primary.ReplicaStatusPrivilege() + " ON *.* TO " + p.User)
	return p
}

// follow starts a channel that goes by the position in the log, and not by GTIDs.
func (p linkedPair) follow(channel, addr string) {
	host, port, _ := net.SplitHostPort(addr)
	change := "CHANGE MASTER '%[1]s' TO MASTER_HOST = '%[2]s', MASTER_PORT = %[3]s, MASTER_USER = 'root', MASTER_USE_GTID = no; START SLAVE '%[1]s'"
	switch {
	case p.replica.IsMySQL57():
		p.t.Skip("its channels need other options")
	case p.replica.IsMySQL():
		change = "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%[2]s', SOURCE_PORT = %[3]s, SOURCE_USER = 'root', GET_SOURCE_PUBLIC_KEY = 1 " +
			"FOR CHANNEL '%[1]s'; START REPLICA FOR CHANNEL '%[1]s'"
	}
	h.Must(p.replica.Admin.Exec(fmt.Sprintf(change, channel, host, port)))(p.t)
}

// open returns a function that waits until a new pool has that problem with the replica, or none.
func (p linkedPair) open() (becomes func(problem string)) {
	cfg := h.Config(p.Rig, 2)
	cfg.Hosts[0].Replicas, cfg.MaxReplicaLag = []string{p.replica.Addr}, time.Second
	pool, db := h.Pool(p.t, cfg)
	return func(problem string) {
		p.t.Helper()
		want := map[bool]string{true: p.replica.Addr, false: p.Server.Addr}[problem == ""]
		dbtest.Eventually(p.t, "the replica's problem is "+problem, func() bool {
			var addr string
			err := db.QueryRowContext(caelus.WithReplica(caelus.WithShard(p.t.Context(), 0)), "SELECT CONCAT('127.0.0.1:', @@port)").Scan(&addr)
			return err == nil && addr == want && strings.Contains(pool.Stats().Servers[1].Problem, problem)
		})
	}
}

func TestAReplicaWhoseLinkStallsInSilenceIsTakenOut(t *testing.T) {
	t.Parallel()
	for _, byGTID := range []bool{true, false} {
		t.Run(fmt.Sprint("by GTID ", byGTID), func(t *testing.T) {
			t.Parallel()
			var p linkedPair
			if byGTID {
				p = newLinkedPair(t)
				h.Check(t, p.replica.ReplicateThrough(t.Context(), p.Server, p.link.Addr))
			} else {
				p = newLinkedPair(t, "--loose-gtid-mode=OFF")
				p.follow("", p.link.Addr)
			}
			becomes := p.open()
			becomes("")

			p.link.Stall()
			for range 20 { // MariaDB numbers these as it does the primary's commits
				h.Must(p.replica.Admin.Exec("ANALYZE TABLE " + p.Schemas[0] + ".t"))(t)
			}
			time.Sleep(2 * time.Second)
			becomes("") // it lacks nothing yet
			p.Exec("UPDATE " + p.Schemas[0] + ".t SET v = 1")
			began := time.Now()
			becomes("behind")
			t.Log("out of use after", time.Since(began))
			startedLate := p.open()
			startedLate("unknown age")

			p.link.Resume()
			becomes("")
			startedLate("")
		})
	}
}

func TestAStallIsSeenWhileThePrimaryLetsNoControlConnectionIn(t *testing.T) {
	t.Parallel()
	p := newLinkedPair(t)
	h.Check(t, p.replica.ReplicateThrough(t.Context(), p.Server, p.link.Addr))
	alterUser := func(how string) {
		p.Exec("SET sql_log_bin = 0; ALTER USER " + p.User + " " + how + "; SET sql_log_bin = 1")
	}
	alterUser("WITH MAX_USER_CONNECTIONS 5") // the server counts only connections that were opened under a limit
	cfg, log := h.Config(p.Rig, 1), new(h.Log)
	cfg.Hosts[0].Replicas, cfg.MaxReplicaLag, cfg.Logger = []string{p.replica.Addr}, time.Second, log.Logger()
	pool, db := h.Pool(t, cfg)
	ctx := caelus.WithShard(t.Context(), 0)
	inUse := func() bool { return pool.Stats().Servers[1].Problem == "" }
	var pooled int
	h.Check(t, db.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&pooled))
	dbtest.Eventually(t, "the replica is in use, and the control connection open", func() bool { return inUse() && p.Threads() == 2 })
	alterUser("WITH MAX_USER_CONNECTIONS 1")
	p.Exec(fmt.Sprint("KILL ", p.Int("SELECT id FROM information_schema.processlist WHERE user = ? AND id <> ?", p.User, pooled)))

	p.link.Stall()
	h.Must(db.ExecContext(ctx, "UPDATE t SET v = 9"))(t)
	dbtest.Eventually(t, "the stalled replica is out of use", func() bool { return pool.Stats().Servers[1].ReplicaLag > time.Second })
	h.Want(onReplica(t.Context()), t, db, "9", "SELECT v FROM t WHERE id = 1")
	p.link.Resume()
	dbtest.Eventually(t, "it is back in use", inUse)
	h.Want(ctx, t, db, fmt.Sprint(pooled), "SELECT CONNECTION_ID()")

	// A session that does not log shows no position, and the log says so.
	warnings := func() int { return strings.Count(log.String(), "cannot read the primary's position") }
	if !p.Server.IsMySQL() {
		p.Exec("CREATE PROCEDURE " + p.Schemas[0] + ".set_logging(logs INT) SET sql_log_bin = logs")
		before := warnings()
		h.Must(db.ExecContext(ctx, "CALL set_logging(0)"))(t)
		dbtest.Eventually(t, "a sample has failed", func() bool { return warnings() > before })
		h.Must(db.ExecContext(ctx, "CALL set_logging(1)"))(t)
		dials := p.Relay.Dials()
		dbtest.Eventually(t, "a later sample has ended", func() bool { return p.Relay.Dials() >= dials+2 })
	}

	// With no connection left to ask on, the replica serves on, and the log says so once.
	before, dials := warnings(), p.Relay.Dials()
	alterUser("ACCOUNT LOCK")
	p.Relay.CutAll()
	dbtest.Eventually(t, "several samples have failed", func() bool { return warnings() > before && p.Relay.Dials() >= dials+4 })
	if n := warnings() - before; n != 1 {
		t.Errorf("%d warnings; want 1", n)
	}
	dbtest.Eventually(t, "the replica is still in use", inUse)
}

func TestEveryReplicationChannelCounts(t *testing.T) {
	t.Parallel()
	p := newLinkedPair(t)
	p.follow("shop", p.Server.Addr)
	becomes := p.open()
	becomes("")

	other := dbtest.Start(t, testdb.Options{Binlog: true, Flags: []string{"--loose-gtid-domain-id=7"}})
	p.follow("", other.Addr)
	stop := map[bool]string{false: "STOP SLAVE 'shop'", true: "STOP REPLICA FOR CHANNEL 'shop'"}[other.IsMySQL()]
	h.Must(p.replica.Admin.Exec(stop))(t)
	becomes("stopped")
	h.Must(p.replica.Admin.Exec(strings.Replace(stop, "STOP", "START", 1)))(t)
	becomes("")
}

func TestAReplicaServesWhileItsPrimaryCannotBeAsked(t *testing.T) {
	t.Parallel()
	p := newLinkedPair(t)
	h.Check(t, p.replica.ReplicateFrom(t.Context(), p.Server))
	p.Relay.Stall()
	defer p.Relay.Resume()
	p.open()("")
}

func TestACallStopsWaitingForAFullReplicaThatIsTakenOut(t *testing.T) {
	t.Parallel()
	p := newLinkedPair(t)
	h.Check(t, p.replica.ReplicateFrom(t.Context(), p.Server))
	cfg := h.Config(p.Rig, 1)
	cfg.Hosts[0].Replicas, cfg.MaxReplicaLag, cfg.AcquireTimeout = []string{p.replica.Addr}, time.Minute, caelus.Off
	pool, db := h.Pool(t, cfg)
	dbtest.Eventually(t, "the replica is in use", func() bool { return pool.Stats().Servers[1].Problem == "" })
	defer h.Must(h.Must(pool.Shard(0))(t).Acquire(onReplica(t.Context())))(t).Release()

	var waiter sync.WaitGroup
	defer waiter.Wait()
	waiter.Go(func() { h.Want(onReplica(h.Within(t, 30*time.Second)), t, db, "0", "SELECT @@read_only + 0") })
	dbtest.Eventually(t, "a call waits for it", func() bool { return pool.Stats().Servers[1].Waiting == 1 })
	h.Check(t, p.replica.StopReplication(t.Context()))
}
