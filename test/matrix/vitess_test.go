package matrix

import (
	"context"
	"database/sql"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestVitess(t *testing.T) {
	if os.Getenv(testdb.VtcomboVariable) == "" {
		t.Skip("make test-matrix VITESS=1 runs it")
	}
	backend, keyspaces := dbtest.Start(t, testdb.Options{}), []string{"first", "second"}
	vitess := h.Must(testdb.StartVitess(t.Context(), backend, keyspaces...))(t)
	t.Cleanup(vitess.Stop)
	cfg := caelus.Config{
		Settings: caelus.Settings{DSN: "app@/", MaxConns: 1},
		Shards:   keyspaces,
		Hosts:    []caelus.Host{{Name: "db1", Addr: vitess.Addr, Replicas: []string{dbtest.NewRelay(t, vitess.Addr).Addr}, Schemas: slices.Clone(keyspaces)}},
	}
	_, db := h.Pool(t, cfg)
	for shard := range keyspaces {
		h.Must(db.ExecContext(onShard(t, shard), "CREATE TABLE t (id INT PRIMARY KEY, v INT, who VARCHAR(64))"))(t)
		h.Must(db.ExecContext(onShard(t, shard), "INSERT INTO t VALUES (1, 0, ?)", keyspaces[shard]))(t)
	}
	stored := func(shard int) (v int) {
		h.Check(t, backend.Admin.QueryRow("SELECT v FROM vt_"+keyspaces[shard]+"_0.t").Scan(&v))
		return v
	}

	for _, setting := range []caelus.Switch{caelus.Auto, caelus.On, caelus.Off} {
		for _, cfg.Prepare = range []caelus.PrepareMode{caelus.PrepareServer, caelus.PrepareClient} {
			cfg.BehindProxy = setting
			run(t, backend, "UPDATE vt_first_0.t SET v = 0; UPDATE vt_second_0.t SET v = 0")
			_, db := h.Pool(t, cfg)
			exercise(t, db, keyspaces, stored)
		}
	}

	t.Run("a replica takes no write", func(t *testing.T) {
		h.Want(onReplica(t), t, db, "first", h.ReadWho, 1)
		if _, err := db.ExecContext(onReplica(t), "DELETE FROM t"); h.Number(err) != 1792 {
			t.Errorf("got %v", err)
		}
	})
	t.Run("nothing outlives its lease", func(t *testing.T) {
		tx := h.Must(db.BeginTx(onPrimary(t), &sql.TxOptions{Isolation: sql.LevelSerializable}))(t)
		h.Want(t.Context(), t, tx, "first", h.ReadWho, 1)
		h.Check(t, tx.Commit())
		h.Want(onPrimary(t), t, db, "REPEATABLE-READ", "SELECT @@transaction_isolation")

		conn := h.Must(db.Conn(onPrimary(t)))(t)
		h.Must(conn.ExecContext(onPrimary(t), "SET @mine = 1, div_precision_increment = 9"))(t)
		h.Want(onPrimary(t), t, conn, "1", "SELECT @mine")
		h.Check(t, conn.Close())
		h.Want(onPrimary(t), t, db, "", "SELECT @mine")
		h.Want(onPrimary(t), t, db, "4", "SELECT @@div_precision_increment")
	})
	t.Run("a cancelled call returns", func(t *testing.T) {
		_, err := db.ExecContext(caelus.WithShard(h.Within(t, 200*time.Millisecond), 0), "SELECT SLEEP(5) FROM t")
		h.WantError(t, err, context.DeadlineExceeded)
		h.Want(onPrimary(t), t, db, "first", h.ReadWho, 1)
	})
	wantCheck(t, cfg, "Vitess", "behind_proxy", "No errors")
}
