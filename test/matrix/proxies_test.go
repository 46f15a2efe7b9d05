package matrix

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	h "github.com/caelus/caelus/test/harness"
)

func TestBehindASplittingProxyATransactionStaysOnThePrimary(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	replica := standIn(t, r)
	mimic.SplitReads(r.Relay, replica)
	for _, setting := range []caelus.Switch{caelus.On, caelus.Auto} {
		h.Check(t, replica.SetReadOnly(t.Context(), setting == caelus.Auto)) // which gives the proxy away
		cfg := h.Config(r, 1)
		cfg.BehindProxy = setting
		_, db := h.Pool(t, cfg)
		const read = "SELECT who FROM t WHERE id = 1"
		for range 3 {
			h.Want(onPrimary(t), t, db, "other", read)
			tx := h.Must(db.BeginTx(onPrimary(t), nil))(t)
			h.Want(t.Context(), t, tx, r.Schemas[0], read)
			h.Check(t, tx.Commit())
		}
	}
}

func TestProxySQLRunsEachStatementInItsOwnSchemaAndPinsNothing(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	proxy := mimic.NewProxySQL(r.Relay)
	_, db := h.Pool(t, h.Config(r, 1))
	var want []string
	for i := range 6 {
		h.Want(onShard(t, i%2), t, db, r.Schemas[i%2], h.ReadWho, 1)
		want = append(want, r.Schemas[i%2])
	}
	if got := proxy.ExecutedIn(); !slices.Equal(got, want) {
		t.Errorf("the statements ran while %v were current; want %v", got, want)
	}
	exerciseRig(t, r, db)
	for i := range 100 { // enough statements for the pool to ask again how many the server allows
		h.Want(onPrimary(t), t, db, r.Schemas[0], fmt.Sprint(h.ReadWho, " AND v > -", i+1), 1)
	}
	if pinning := proxy.Pinning(); len(pinning) > 0 {
		t.Errorf("a backend was pinned by %q", pinning)
	}
}

func TestACancelBehindAProxyWithItsOwnIDsKillsNoStranger(t *testing.T) {
	t.Parallel()
	server := dbtest.Start(t, testdb.Options{}) // where nobody else takes an id
	for name, proxy := range map[string]func(*testdb.Relay){
		"ProxySQL": func(relay *testdb.Relay) { mimic.NewProxySQL(relay) },
		"MaxScale": func(relay *testdb.Relay) { mimic.MaxScale(relay, server) },
		"one that passes another number on": func(relay *testdb.Relay) {
			relay.Intercept(func(c testdb.Command) testdb.Action {
				scope, id := "", 0
				if _, err := fmt.Sscanf(c.Text, "KILL %s %d", &scope, &id); err != nil {
					return testdb.Action{}
				}
				return testdb.Action{Replace: fmt.Sprintln("KILL", scope, id-1)}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := dbtest.NewOn(t, server, 1)
			proxy(r.Relay)
			wantNoStrangerKilled(t, r)
		})
	}
}

func wantNoStrangerKilled(t *testing.T, r *dbtest.Rig) {
	r.Relay.Record()
	unlock := r.LockRow(r.Schemas[0], 2)
	r.Int("SELECT 1")
	stranger := make(chan error, 1)
	go func() {
		_, err := h.Open(t, "mysql", r.DSN(r.Schemas[0])).Exec("DELETE FROM t WHERE id = 2")
		stranger <- err
	}()
	dbtest.Eventually(t, "the stranger waits", func() bool { return running(r, "DELETE") == 1 })

	pool, db := h.Pool(t, h.Config(r, 1))
	h.Check(t, db.PingContext(onPrimary(t)))
	err := cancelBlockedWrite(t, r, db)
	h.WantError(t, err, context.Canceled)
	h.WantError(t, err, caelus.ErrOutcomeUnknown)
	if err := pool.UpdateContext(h.Within(t, 300*time.Millisecond), elsewhere(r)); err == nil && running(r, "UPDATE") > 0 {
		t.Error("the schema was moved while its write still waited")
	}
	h.Check(t, pool.Close()) // which waits for any kill
	unlock()
	ofNobody := sent(r.Relay, "KILL QUERY 4294967295") + sent(r.Relay, "KILL CONNECTION 4294967295")
	if err, kills := <-stranger, sent(r.Relay, "KILL")-ofNobody; err != nil || kills != 0 {
		t.Errorf("after %d kills, the stranger got %v", kills, err)
	}
}

// elsewhere is the rig's configuration with its host at another address.
func elsewhere(r *dbtest.Rig) caelus.Config {
	cfg := h.Config(r, 1)
	cfg.Hosts[0].Addr = r.Server.Addr
	return cfg
}

func TestAShardsErrorFromACommitThroughVitessLeavesTheOutcomeUnknown(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	r.Relay.Intercept(func(c testdb.Command) testdb.Action {
		switch {
		case strings.Contains(c.Text, "@@version_comment limit"):
			return testdb.Action{Replace: "SELECT 'Version: 24.0.4 (Git revision 0123abc branch main)'"}
		case c.Runs() && (strings.HasPrefix(c.Text, "COMMIT") || strings.HasPrefix(c.Text, "DELETE")):
			return mimic.Refuse(1290, "target: ks.80-.primary: vttablet: the --read-only option (errno 1290) during query: commit")
		}
		return testdb.Action{}
	})
	_, db := h.Pool(t, h.Config(r, 1, "rejectReadOnly=true"))
	tx := h.Must(db.BeginTx(onPrimary(t), nil))(t)
	h.Must(tx.Exec("UPDATE t SET v = 1"))(t)
	h.WantError(t, tx.Commit(), caelus.ErrOutcomeUnknown)

	r.Relay.Record()
	_, err := db.ExecContext(onPrimary(t), "DELETE FROM t")
	if h.WantError(t, err, caelus.ErrOutcomeUnknown); sent(r.Relay, "DELETE") != 1 {
		t.Errorf("a write to several shards was sent %d times", sent(r.Relay, "DELETE"))
	}
}

func TestMaxReplicaLagRefusesAProxyThatChoosesAmongReplicas(t *testing.T) {
	t.Parallel()
	primary := dbtest.Start(t, testdb.Options{Binlog: true})
	replicas := []*testdb.Server{dbtest.Start(t, testdb.Options{}), dbtest.Start(t, testdb.Options{})}
	proxy := dbtest.NewRelay(t, replicas[0].Addr)
	mimic.NewProxySQL(proxy)
	cfg := withReplicas(dbtest.NewOn(t, primary, 1), time.Minute, proxy.Addr)
	for _, replica := range replicas {
		h.Check(t, replica.ReplicateFrom(t.Context(), primary))
	}
	pool, db := h.Pool(t, cfg)
	awaitServedBy(t, db, replicas[0])
	wantCheck(t, cfg, "have the proxy limit the lag")

	held := h.Must(db.Conn(onReplica(t)))(t)
	defer held.Close()
	h.Check(t, held.PingContext(onReplica(t)))
	proxy.SetTarget(replicas[1].Addr)
	awaitServedBy(t, db, primary)
	awaitProblem(t, pool, 1, "ProxySQL chooses among several servers")
}
