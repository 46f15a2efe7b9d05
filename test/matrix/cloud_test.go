package matrix

import (
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	h "github.com/caelus/caelus/test/harness"
)

func TestTiDBKeepsStatementsAndServesAsAReplica(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	mimic.TiDB(r.Relay, r.Server)
	cfg := withReplicas(r, 0, dbtest.NewRelay(t, r.Relay.Addr).Addr)
	cfg.MaxConns, cfg.ReplicaFallback = 1, caelus.Off
	pool, db := h.Pool(t, cfg)
	exerciseRig(t, r, db)
	readByStatement(onReplica(t), t, db, r.Schemas[0], 10)
	if s := pool.Stats().Servers[1]; s.CacheHits != 9 {
		t.Errorf("%d of 10 reads found their statement in the cache", s.CacheHits)
	}
	for _, write := range []string{"DELETE FROM t", "DROP TABLE t"} {
		if _, err := db.ExecContext(onReplica(t), write); h.Number(err) != 1792 {
			t.Errorf("%s on a replica gave %v", write, err)
		}
	}
	wantCheck(t, cfg, "TiDB", "No errors on 2 servers")
}

func TestAuroraKillsAfterAZeroDowntimeRestart(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	if !r.Server.IsMySQL() {
		t.Skip("Aurora is MySQL")
	}
	aurora := mimic.NewAurora(r.Relay, r.Server)
	_, db := h.Pool(t, h.Config(r, 1))
	h.Want(onPrimary(t), t, db, r.Schemas[0], h.ReadWho, 1)
	aurora.Restart()
	wantKilled(t, r, db)
}

func TestAnAuroraReaderServesWithItsLag(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	reader := standIn(t, r)
	if !reader.IsMySQL() {
		t.Skip("Aurora is MySQL")
	}
	run(t, reader, "GRANT REPLICATION CLIENT ON *.* TO "+r.User)
	h.Check(t, reader.SetReadOnly(t.Context(), true))
	relay := dbtest.NewRelay(t, reader.Addr)
	aurora := mimic.NewAurora(relay, reader)
	aurora.SetLag(20 * time.Millisecond)
	cfg := withReplicas(r, time.Second, relay.Addr)
	pool, db := h.Pool(t, cfg)
	awaitServedBy(t, db, reader)
	wantCheck(t, cfg, "Aurora", "No errors on 2 servers")
	aurora.SetLag(1500 * time.Millisecond)
	awaitProblem(t, pool, 1, "1.5s behind")
}
