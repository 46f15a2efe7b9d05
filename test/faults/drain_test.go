package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

func TestClosingTheRowsOfALongPlainReadOnAReplicaStopsIt(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		bestOf(t, func() error {
			s := newScene(t, caelus.Settings{})
			s.cfg.Hosts[0].Replicas = []string{s.Server.Addr}
			harness.Check(t, s.pool.Update(s.cfg))
			r := harness.Must(on(s).query(caelus.WithReplica(s.ctx), endless))(t)
			harness.Check(t, start(t, r.Close)())
			s.awaitRunning("SELECT REPEAT", 0)
			s.wantHealthy()
			if replica := s.pool.Stats().Servers[1]; replica.Open != 1 || replica.Dials != 1 {
				return fmt.Errorf("the connection was not kept: %+v", replica)
			}
			return nil
		})
	})
}

func TestClosingRowsNeverStopsWhatMayDoMoreThanRead(t *testing.T) {
	t.Parallel()
	const large = "SELECT REPEAT('x', 2000) FROM t a, t b" // 20 MB
	s := newScene(t, caelus.Settings{})
	s.Exec("USE " + s.Schemas[0] + "; CREATE TABLE seen (i INT); CREATE PROCEDURE large() BEGIN " + large + "; INSERT INTO seen VALUES (1); END;" +
		"CREATE FUNCTION noted() RETURNS INT DETERMINISTIC SQL SECURITY INVOKER BEGIN INSERT INTO seen VALUES (1); RETURN 1; END")
	for _, query := range []string{large + " FOR UPDATE", "CALL large()", strings.Replace(large, " FROM", ", noted() + a.v FROM", 1), "SELECT who FROM t"} {
		harness.Check(t, harness.Must(s.db.QueryContext(s.ctx, query))(t).Close())
	}
	tx := harness.Must(s.db.BeginTx(s.ctx, nil))(t)
	harness.Check(t, harness.Must(tx.Query(large))(t).Close())
	harness.Check(t, tx.Commit())
	if kills, rows := s.stats().Kills, s.Int("SELECT COUNT(*) FROM "+s.Schemas[0]+".seen"); kills != 0 || rows < 2 {
		t.Errorf("%d kills were sent, and %d rows written", kills, rows)
	}
}
