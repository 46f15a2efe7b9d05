package matrix

import (
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	h "github.com/caelus/caelus/test/harness"
)

// MySQL 5.7 has only SHOW SLAVE STATUS, and 8.4 only SHOW REPLICA STATUS.
func TestAReplicaOfAnyVersionServesUnderMaxReplicaLag(t *testing.T) {
	t.Parallel()
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{})
	cfg := withReplicas(dbtest.NewOn(t, primary, 1), time.Minute, replica.Addr)
	h.Check(t, replica.ReplicateFrom(t.Context(), primary))
	pool, db := h.Pool(t, cfg)
	awaitServedBy(t, db, replica)
	wantCheck(t, cfg, "No errors on 2 servers")
	h.Check(t, replica.StopReplication(t.Context()))
	awaitProblem(t, pool, 1, "stopped")
	awaitServedBy(t, db, primary)
}

func TestInnoDBReadOnlyIsADemotion(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	demoted := standIn(t, r)
	demoted.Shutdown()
	h.Check(t, demoted.RestartWith(t.Context(), "--innodb-read-only"))
	for i, write := range []string{"UPDATE t SET v = 1 WHERE id = 1", "INSERT INTO t VALUES (1000, 0, '')", "DELETE FROM t WHERE id = 2"} {
		r.Relay.SetTarget(demoted.Addr)
		pool, db := h.Pool(t, h.Config(r, 1))
		h.Want(onPrimary(t), t, db, "other", h.ReadWho, 1)
		r.Relay.SetTarget(r.Server.Addr)
		if _, err := db.ExecContext(onPrimary(t), write); h.Number(err) != 1015 && h.Number(err) != 1036 {
			t.Errorf("write %d gave %v; want the server's refusal", i, err)
		}
		h.Must(db.ExecContext(onPrimary(t), write))(t)
		if n := pool.Stats().Servers[0].Retired["demoted"]; n != 1 {
			t.Errorf("%d connections were retired as demoted", n)
		}
	}
}

func TestAServerThatRefusesThePoolsQuestionsStillServes(t *testing.T) {
	t.Parallel()
	for name, words := range map[string][]string{
		"one variable":    {"@@innodb_rollback_on_timeout"},
		"its comment":     {"@@version_comment"},
		"its status":      {"SHOW GLOBAL STATUS"},
		"its variables":   {"@@sql_mode", "SHOW SESSION VARIABLES"},
		"its id":          {"CONNECTION_ID"},
		"two assignments": {"autocommit=0, "},
		"everything":      {"@@", "SHOW", "CONNECTION_ID", "NO CHAIN", "DO 0", "READ ONLY"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := dbtest.New(t, 2)
			r.Relay.Intercept(func(c testdb.Command) testdb.Action {
				for _, word := range words {
					if strings.Contains(c.Text, word) {
						return mimic.Refuse(1235, "not supported")
					}
				}
				return testdb.Action{}
			})
			cfg := withReplicas(r, 0, dbtest.NewRelay(t, r.Relay.Addr).Addr)
			cfg.MaxConns, cfg.ReplicaFallback = 1, caelus.Off
			pool, db := h.Pool(t, cfg)
			exerciseRig(t, r, db)
			readByStatement(onPrimary(t), t, db, r.Schemas[0], 3)
			h.Want(caelus.WithVars(onPrimary(t), map[string]any{"@who": "é"}), t, db, "é", "SELECT @who")
			h.Want(onReplica(t), t, db, r.Schemas[0], h.ReadWho, 1)
			if _, err := db.ExecContext(onReplica(t), "DELETE FROM t"); h.Number(err) != 1792 {
				t.Errorf("a write on the replica gave %v", err)
			}
			if s := pool.Stats().Servers[0]; s.DialFailures != 0 || s.CacheHits == 0 {
				t.Errorf("%d dials failed, and %d statements were found in the cache", s.DialFailures, s.CacheHits)
			}
		})
	}
}

func TestAQuestionThatIsKilledIsNotTakenForARefusal(t *testing.T) {
	t.Parallel()
	for _, question := range []string{"SHOW GLOBAL STATUS", "CONNECTION_ID", "@@init_connect"} {
		r := dbtest.New(t, 1)
		var killed atomic.Bool
		r.Relay.Intercept(func(c testdb.Command) testdb.Action {
			if strings.Contains(c.Text, question) && !killed.Swap(true) {
				return mimic.Refuse(1317, "Query execution was interrupted")
			}
			return testdb.Action{}
		})
		pool, db := h.Pool(t, h.Config(r, 1))
		dbtest.Eventually(t, "a dial succeeds", func() bool { return db.PingContext(onPrimary(t)) == nil })
		if failures := pool.Stats().Servers[0].DialFailures; failures != 1 {
			t.Errorf("%d dials failed after %s was killed", failures, question)
		}
	}
}

func TestAServerThatRefusesEveryStatementIsLeft(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	replica := dbtest.NewRelay(t, standIn(t, r).Addr)
	var sick atomic.Bool
	replica.Intercept(func(c testdb.Command) testdb.Action {
		if sick.Load() && (c.Runs() || c.Code == testdb.ComStmtPrepare) && !strings.HasPrefix(c.Text, "SET") && !strings.HasPrefix(c.Text, "SHOW") {
			return mimic.Refuse(1047, "Unknown command")
		}
		return testdb.Action{}
	})
	cfg := withReplicas(r, 0, replica.Addr)
	pool, db := h.Pool(t, cfg)
	for _, read := range []string{h.ReadWho, "SELECT who FROM t WHERE id = ? AND v = 0"} {
		sick.Store(false)
		dbtest.Eventually(t, "the replica serves", func() bool {
			var who string
			return db.QueryRowContext(onReplica(t), h.ReadWho, 1).Scan(&who) == nil && who == "other"
		})
		sick.Store(true)
		for range 10 {
			h.Want(onReplica(t), t, db, r.Schemas[0], read, 1)
		}
		awaitProblem(t, pool, 1, "refuses statements")
	}
	wantCheck(t, cfg, "refuses statements", "1 error")
}

func TestWhatAnErrorMeansForACommit(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	_, db := h.Pool(t, h.Config(r, 1))
	cfg := h.Config(r, 1)
	cfg.BehindProxy = caelus.On
	_, proxied := h.Pool(t, cfg)
	for number, unknown := range map[uint16]bool{
		1180: true, 3100: true, 2013: true, 1105: true, 9002: true, // the last two are a proxy's
		1213: false, 3101: false, 1047: false, 1836: false,
	} {
		r.Relay.Intercept(func(c testdb.Command) testdb.Action {
			if strings.HasPrefix(c.Text, "COMMIT") {
				return mimic.Refuse(number, "refused")
			}
			return testdb.Action{}
		})
		// A proxy may have committed on some of its shards before one refused.
		for db, unknown := range map[*sql.DB]bool{db: unknown, proxied: true} {
			tx := h.Must(db.BeginTx(onPrimary(t), nil))(t)
			h.Must(tx.Exec("UPDATE t SET v = 1 WHERE id = 1"))(t)
			if err := tx.Commit(); err == nil || errors.Is(err, caelus.ErrOutcomeUnknown) != unknown {
				t.Errorf("error %d gave %v; an unknown outcome is %v", number, err, unknown)
			}
		}
	}
}

func TestNoKillGoesToATwinThatDiffersOnlyInItsUUID(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	if !r.Server.IsMySQL() {
		t.Skip("MariaDB has no UUID")
	}
	twin := standIn(t, r)
	alike := strings.NewReplacer("@@port AS", "1 AS", "@@server_id AS", "1 AS", "UNIX_TIMESTAMP() AS", "1000 AS")
	r.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if strings.HasPrefix(c.Text, "SHOW GLOBAL STATUS") {
			return testdb.Action{Replace: "SELECT 'Uptime' AS Variable_name, 1 AS Value"}
		} else if text := alike.Replace(c.Text); text != c.Text {
			return testdb.Action{Replace: text}
		}
		return testdb.Action{}
	})
	_, db := h.Pool(t, h.Config(r, 1))
	h.Check(t, db.PingContext(onPrimary(t)))
	r.Relay.SetTarget(twin.Addr)
	r.Relay.Record()
	if h.WantError(t, cancelBlockedWrite(t, r, db), caelus.ErrOutcomeUnknown); sent(r.Relay, "KILL") > 0 {
		t.Error("the twin was sent a kill")
	}
}
