// Package matrix tests the pool on clusters, behind proxies and on other kinds of server.
//
// The cases that need Galera, Group Replication or HAProxy run if CAELUS_CLUSTERS is set, and
// Vitess's if CAELUS_VTCOMBO is. make test-matrix sees to both, and tries each version of MySQL.
package matrix

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func needClusters(t *testing.T) {
	if os.Getenv("CAELUS_CLUSTERS") == "" {
		t.Skip("needs CAELUS_CLUSTERS; make test-matrix runs it")
	}
}

func onPrimary(t *testing.T) context.Context { return onShard(t, 0) }

func onShard(t *testing.T, shard int) context.Context {
	return caelus.WithShard(h.Within(t, time.Minute), shard)
}

func onReplica(t *testing.T) context.Context { return caelus.WithReplica(onPrimary(t)) }

// withReplicas makes the rig one host with those replicas, whose lag its user may read.
func withReplicas(r *dbtest.Rig, maxLag time.Duration, addrs ...string) caelus.Config {
	r.Exec("GRANT " + r.Server.ReplicaStatusPrivilege() + " ON *.* TO " + r.User)
	cfg := h.Config(r, 4)
	cfg.Hosts[0].Replicas, cfg.MaxReplicaLag = addrs, maxLag
	return cfg
}

// standIn returns a server with a copy of the rig, whose rows say that they are "other".
func standIn(t *testing.T, r *dbtest.Rig) *testdb.Server {
	other := dbtest.Start(t, testdb.Options{})
	r.SeedOn(other)
	run(t, other, "UPDATE "+r.Schemas[0]+".t SET who = 'other'")
	return other
}

func run(t *testing.T, s *testdb.Server, statements string) {
	t.Helper()
	h.Must(s.Admin.Exec(statements))(t)
}

const whoServes = "SELECT CONCAT('127.0.0.1:', @@port) FROM t LIMIT 1"

// awaitServedBy waits until replica reads go to that server.
func awaitServedBy(t *testing.T, db *sql.DB, s *testdb.Server) {
	t.Helper()
	dbtest.Eventually(t, s.Addr+" serves the replica reads", func() bool {
		var addr string
		err := db.QueryRowContext(onReplica(t), whoServes).Scan(&addr)
		return err == nil && addr == s.Addr
	})
}

// awaitProblem waits until the pool's statistics give that reason for a server, counted from the primary.
func awaitProblem(t *testing.T, pool *caelus.Pool, server int, words string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("its problem is %q", pool.Stats().Servers[server].Problem)
		}
	}()
	dbtest.Eventually(t, "the problem says "+words, func() bool { return strings.Contains(pool.Stats().Servers[server].Problem, words) })
}

// wantCheck runs caelus check on the configuration's one host, and looks for words in its report.
func wantCheck(t *testing.T, cfg caelus.Config, words ...string) {
	t.Helper()
	host := cfg.Hosts[0]
	plan := h.Must(config.Resolve(config.Config{
		Settings: config.Settings{DSN: cfg.DSN, Keys: config.KeysOf(&caelus.Settings{MaxReplicaLag: cfg.MaxReplicaLag})},
		Hosts:    []config.Host{{Name: host.Name, Addr: host.Addr, Replicas: host.Replicas, Schemas: host.Schemas}},
	}))(t)
	servers := check.Servers(plan)
	h.Check(t, check.Survey(t.Context(), plan, servers, func() {}))
	var report strings.Builder
	h.Check(t, check.Compare(plan, servers, 0).WriteText(&report))
	for _, word := range words {
		if !strings.Contains(report.String(), word) {
			t.Errorf("check does not say %q:\n%s", word, &report)
		}
	}
}

// cancelBlockedWrite cancels a write once the server shows it waiting for a lock.
func cancelBlockedWrite(t *testing.T, r *dbtest.Rig, db *sql.DB) error {
	t.Helper()
	r.LockRow(r.Schemas[0], 1)
	ctx, cancel := context.WithCancel(onPrimary(t))
	defer cancel()
	done := make(chan error, 1)
	go func() {
		_, err := db.ExecContext(ctx, "UPDATE t SET v = 1 WHERE id = 1")
		done <- err
	}()
	dbtest.Eventually(t, "the write waits", func() bool { return running(r, "UPDATE") == 1 })
	cancel()
	return <-done
}

// running counts the statements with that word that the rig's user has running.
func running(r *dbtest.Rig, word string) int {
	return r.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE user = ? AND info LIKE ?", r.User, "%"+word+"%")
}

// sent counts the recorded commands that start with prefix.
func sent(relay *testdb.Relay, prefix string) (n int) {
	for _, c := range relay.Commands() {
		if strings.HasPrefix(c.Text, prefix) {
			n++
		}
	}
	return n
}

// exercise has each of two shards take a write, a commit and a rollback in turn, on a pool
// of one connection. v returns the value of a shard's first row, read past the pool.
func exercise(t *testing.T, db *sql.DB, names []string, v func(shard int) int) {
	t.Helper()
	const add = "UPDATE t SET v = v + ? WHERE id = 1"
	for range 3 {
		for shard, name := range names {
			ctx, amount := onShard(t, shard), shard+1
			h.Want(ctx, t, db, name, h.ReadWho, 1)
			h.Want(ctx, t, db, name, "SELECT who FROM t WHERE id = 1")
			h.Must(db.ExecContext(ctx, add, amount))(t)
			for _, end := range []func(*sql.Tx) error{(*sql.Tx).Commit, (*sql.Tx).Rollback} {
				tx := h.Must(db.BeginTx(ctx, nil))(t)
				h.Must(tx.Exec(add, 10*amount))(t)
				h.Check(t, end(tx))
			}
		}
	}
	if a, b := v(0), v(1); a != 33 || b != 66 {
		t.Errorf("the shards hold %d and %d; want 33 and 66", a, b)
	}
}

func exerciseRig(t *testing.T, r *dbtest.Rig, db *sql.DB) {
	t.Helper()
	exercise(t, db, r.Schemas, func(shard int) int { return r.Int("SELECT v FROM " + r.Schemas[shard] + ".t WHERE id = 1") })
}

// readByStatement reads a schema's name n times through one *sql.Stmt, which any server with room keeps prepared.
func readByStatement(ctx context.Context, t *testing.T, db *sql.DB, want string, n int) {
	t.Helper()
	stmt := h.Must(db.Prepare(h.ReadWho))(t)
	defer stmt.Close()
	for range n {
		var got string
		if err := stmt.QueryRowContext(ctx, 1).Scan(&got); err != nil || got != want {
			t.Errorf("read %q, %v; want %q", got, err, want)
		}
	}
}

// wantKilled checks that a cancelled statement is stopped on the server.
func wantKilled(t *testing.T, r *dbtest.Rig, db *sql.DB) {
	t.Helper()
	if err := cancelBlockedWrite(t, r, db); !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled write gave %v", err)
	}
	dbtest.Eventually(t, "the write is stopped", func() bool { return running(r, "UPDATE") == 0 })
}
