package fleet

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// A cluster is a primary with real replicas, each behind a relay.
type cluster struct {
	*dbtest.Rig
	t        *testing.T
	replicas []*testdb.Server
	relays   []*testdb.Relay
	pool     *caelus.Pool
	db       *sql.DB
}

func newCluster(t *testing.T, replicas int, params ...string) *cluster {
	t.Parallel()
	c := &cluster{Rig: dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Binlog: true}), 1), t: t}
	cfg := h.Config(c.Rig, 8, params...)
	cfg.Logger = new(h.Log).Logger()
	for range replicas {
		replica := dbtest.Start(t, testdb.Options{Binlog: true})
		h.Check(t, replica.ReplicateFrom(t.Context(), c.Server))
		relay := dbtest.NewRelay(t, replica.Addr)
		c.replicas, c.relays = append(c.replicas, replica), append(c.relays, relay)
		cfg.Hosts[0].Replicas = append(cfg.Hosts[0].Replicas, relay.Addr)
	}
	c.pool, c.db = h.Pool(t, cfg)
	return c
}

func (c *cluster) as(user *caelus.Writes) context.Context {
	return caelus.WithWrites(caelus.WithShard(c.t.Context(), 0), user)
}

// save sets a row as a new request would, and returns its cookie.
func (c *cluster) save(id, v int, inTx bool) []byte {
	const set = "UPDATE t SET v=? WHERE id=?"
	var user caelus.Writes
	var err error
	if !inTx {
		_, err = c.db.ExecContext(c.as(&user), set, v, id)
	} else if tx, beginErr := c.db.BeginTx(c.as(&user), nil); beginErr != nil {
		err = beginErr
	} else if _, err = tx.Exec(set, v, id); err == nil {
		err = tx.Commit()
	}
	if err != nil {
		c.t.Error(err)
	}
	cookie, _ := user.MarshalText()
	return cookie
}

// load reads a row as the next request would, and reports whether a replica served it.
func (c *cluster) load(cookie []byte, id, want int) (byReplica bool) {
	var user caelus.Writes
	err, got := user.UnmarshalText(cookie), 0
	if err == nil {
		err = c.db.QueryRowContext(caelus.WithReplica(c.as(&user)), "SELECT v, @@read_only FROM t WHERE id=?", id).Scan(&got, &byReplica)
	}
	if err != nil || got != want {
		c.t.Errorf("read %d, %v; want %d", got, err, want)
	}
	return byReplica
}

func TestNoneOfTenThousandReadsIsStaleBesideADelayedAndAStoppedReplica(t *testing.T) {
	h.Slow(t)
	c := newCluster(t, 3)
	h.Check(t, c.replicas[0].DelayReplication(t.Context(), 2*time.Second))
	h.Check(t, c.replicas[1].StopReplication(t.Context()))
	var byReplicas atomic.Int32
	h.Parallel(4, func(worker int) {
		for v := 1; v <= 2500 && !t.Failed(); v++ {
			if c.load(c.save(worker+1, v, v%2 == 0), worker+1, v) {
				byReplicas.Add(1)
			}
		}
	})
	if t.Logf("replicas served %d", byReplicas.Load()); byReplicas.Load() == 0 {
		t.Error("the replica that keeps up served no read")
	}
}

func TestAWriteAndAReadTakeFourTripsAndALaterReadOne(t *testing.T) {
	c := newCluster(t, 1)
	trips := func() int { return c.Relay.Trips() + c.relays[0].Trips() }
	for v := 1; v <= 12; v++ {
		inTx, before := v > 6, trips()
		cookie := c.save(1, v, inTx)
		h.Check(t, c.replicas[0].CatchUp(t.Context(), c.Server))
		for range 2 {
			if !c.load(cookie, 1, v) {
				t.Error("the primary served a read that the replica could")
			}
		}
		if v%6 != 1 && trips()-before != 5 {
			t.Errorf("a write (transaction %v) and two reads took %d trips", inTx, trips()-before)
		}
	}
	h.Must(c.db.ExecContext(caelus.WithShard(t.Context(), 0), "UPDATE t SET v=? WHERE id=?", 0, 1))(t)
	before := trips()
	if h.Must(c.db.ExecContext(caelus.WithShard(t.Context(), 0), "UPDATE t SET v=? WHERE id=?", 1, 1))(t); trips()-before != 1 {
		t.Errorf("a write by a caller with no Writes took %d trips", trips()-before)
	}
}

func TestReadsSeeTheirWritesAcrossAFailover(t *testing.T) {
	c := newCluster(t, 2, "pool_follow_primary=true")
	heir, laggard := c.replicas[0], c.replicas[1]
	h.Check(t, laggard.StopReplication(t.Context()))
	before := c.save(1, 1, false)
	h.Check(t, heir.CatchUp(t.Context(), c.Server))
	c.Server.Crash()
	h.Check(t, heir.Promote(t.Context()))
	dbtest.Eventually(t, "the heir takes writes", func() bool {
		_, err := c.db.ExecContext(caelus.WithShard(t.Context(), 0), "UPDATE t SET v=1 WHERE id=9")
		return err == nil
	})
	after := c.save(2, 1, true)
	if c.load(before, 1, 1) || c.load(after, 2, 1) {
		t.Error("the replica that lacks the writes served")
	}
	h.Check(t, laggard.ReplicateFrom(t.Context(), heir))
	if !c.load(before, 1, 1) || !c.load(after, 2, 1) {
		t.Error("the replica did not serve once it had caught up")
	}
}

func TestEveryWayToCommitIsNoted(t *testing.T) {
	c := newCluster(t, 1, "multiStatements=true")
	c.Exec("USE " + c.Schemas[0] + "; CREATE PROCEDURE put(n INT) UPDATE t SET v=n WHERE id=1;" +
		"CREATE FUNCTION putting(n INT) RETURNS INT DETERMINISTIC BEGIN UPDATE t SET v=n WHERE id=1; RETURN n; END")
	h.Check(t, c.replicas[0].CatchUp(t.Context(), c.Server))
	h.Check(t, c.replicas[0].StopReplication(t.Context()))
	for i, write := range []string{
		"CALL put(%d)", "SELECT putting(%d)", "BEGIN; UPDATE t SET v=%d WHERE id=1; COMMIT", "UPDATE t SET v=%d WHERE id=1; DO missing()",
	} {
		var user caelus.Writes
		conn := h.Must(c.db.Conn(t.Context()))(t)
		_, _ = conn.ExecContext(c.as(&user), fmt.Sprintf(write, i+1))
		c.load(h.Must(user.MarshalText())(t), 1, i+1) // while the connection is still held
		h.Check(t, conn.Close())
		c.load(h.Must(user.MarshalText())(t), 1, i+1)
	}

	var user caelus.Writes
	tx := h.Must(c.db.BeginTx(c.as(&user), nil))(t)
	h.Must(tx.Exec("UPDATE t SET v=99 WHERE id=1"))(t)
	c.Relay.Intercept(func(command testdb.Command) testdb.Action {
		if strings.HasPrefix(command.Text, "COMMIT") {
			return testdb.Action{Fault: testdb.LoseReply}
		}
		return testdb.Action{}
	})
	h.WantError(t, tx.Commit(), caelus.ErrOutcomeUnknown)
	c.load(h.Must(user.MarshalText())(t), 1, 99)
}

func TestAHeldReplicaConnectionRefusesToReadPastItsCallersWrite(t *testing.T) {
	c := newCluster(t, 1)
	var user caelus.Writes
	held := h.Must(h.Must(c.pool.Shard(0))(t).Acquire(caelus.WithReplica(c.as(&user))))(t)
	defer held.Release()
	h.Must(held.Exec(c.as(&user), "SELECT 1"))(t)
	h.Check(t, c.replicas[0].StopReplication(t.Context()))
	h.Must(c.db.ExecContext(c.as(&user), "UPDATE t SET v=1"))(t)
	_, err := held.Exec(c.as(&user), "SELECT v FROM t")
	h.WantError(t, err, caelus.ErrSessionState)
}

func TestAnUnusedReplicaConnectionGivesWayToOneThatHasItsCallersWrite(t *testing.T) {
	c := newCluster(t, 1)
	h.Check(t, c.replicas[0].StopReplication(t.Context()))
	var user caelus.Writes
	reading := caelus.WithVars(caelus.WithReplica(c.as(&user)), map[string]any{"@a": 1})
	native := h.Must(h.Must(c.pool.Shard(0))(t).Acquire(reading))(t)
	defer native.Release()
	pinged := h.Must(c.db.Conn(reading))(t)
	defer pinged.Close()
	h.Check(t, pinged.PingContext(reading))

	h.Must(c.db.ExecContext(c.as(&user), "UPDATE t SET v=1"))(t)
	h.Want(reading, t, pinged, "1", "SELECT MAX(v) FROM t")
	var v int
	if err := native.QueryRow(reading, "SELECT MAX(v) FROM t").Scan(&v); err != nil || v != 1 {
		t.Errorf("read %d, %v", v, err)
	}
}

func TestATransactionKeepsItsWritesWhenItsReplicasConnectionIsReplaced(t *testing.T) {
	c := newCluster(t, 2)
	h.Check(t, c.replicas[1].StopReplication(t.Context()))
	var user caelus.Writes
	h.Must(c.db.ExecContext(c.as(&user), "UPDATE t SET v=1"))(t)
	for range 12 {
		tx := h.Must(c.db.BeginTx(caelus.WithReplica(c.as(&user)), nil))(t)
		c.relays[0].CutAll()
		h.Want(t.Context(), t, tx, "1", "SELECT v FROM t WHERE id=?", 1)
		h.Check(t, tx.Commit())
	}
}

func TestWithoutGTIDsReadsGoToThePrimaryForAWhile(t *testing.T) {
	h.Slow(t)
	t.Parallel()
	r, other := twoServers(t, 1)
	cfg := h.Config(r, 1)
	cfg.Hosts[0].Replicas = []string{other.Addr}
	_, db := h.Pool(t, cfg)
	var user caelus.Writes
	ctx := caelus.WithWrites(caelus.WithShard(t.Context(), 0), &user)
	h.Want(caelus.WithReplica(ctx), t, db, "other", h.ReadWho, 1)
	began := time.Now()
	h.Must(db.ExecContext(ctx, "UPDATE t SET v=1"))(t)
	dbtest.Eventually(t, "the replica serves again", func() bool {
		var who string
		h.Check(t, db.QueryRowContext(caelus.WithReplica(ctx), h.ReadWho, 1).Scan(&who))
		return who == "other"
	})
	if took := time.Since(began); took < 5*time.Second {
		t.Errorf("the replica served after %v", took)
	}
}

func TestAReadSeesWhatABatchHasCommitted(t *testing.T) {
	c := newCluster(t, 1)
	h.Check(t, c.replicas[0].CatchUp(t.Context(), c.Server))
	h.Check(t, c.replicas[0].StopReplication(t.Context()))
	var user caelus.Writes
	var b caelus.Batch
	b.Exec("UPDATE t SET v=? WHERE id=1", 7)
	h.Check(t, b.Run(c.as(&user), c.db))
	if c.load(h.Must(user.MarshalText())(t), 1, 7) {
		t.Error("a replica that lacks the batch served the read")
	}
}
