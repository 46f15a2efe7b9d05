package caelustest_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelustest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func TestAServerAndItsFaults(t *testing.T) {
	server := caelustest.Start(t, caelustest.Flags("--wait-timeout=777"))

	t.Run("any name is a schema, for either driver", func(t *testing.T) {
		const name = "é `a`/{1..2}*?"
		for _, driver := range []string{"caelus", "mysql"} {
			h.Want(t.Context(), t, h.Open(t, driver, server.DSN(name)), name+"777", "SELECT CONCAT(DATABASE(), @@wait_timeout)")
		}
		_, db := h.Pool(t, server.Config("first", name))
		h.Want(caelus.WithShard(t.Context(), 1), t, db, name, "SELECT DATABASE()")
		pool, _ := h.Pool(t, server.Config())
		h.Check(t, h.Must(pool.Schema("tenant_a"))(t).Create(t.Context()))
	})

	t.Run("a lost reply's statement has run, once", func(t *testing.T) {
		for i, params := range [][]string{nil, {"interpolateParams=true"}, {"pool_statement_cache=8"}} {
			db := h.Open(t, "caelus", server.DSN(fmt.Sprint("lost_", i), params...))
			h.Must(db.Exec("CREATE TABLE a (i INT)"))(t)
			for round := range 10 {
				server.LoseNextReply("insert into a")
				h.Want(t.Context(), t, db, fmt.Sprint(2*round), "SELECT COUNT(*) FROM a WHERE i = ?", 1)
				_, err := db.Exec("INSERT INTO a VALUES (?)", 1)
				h.WantError(t, err, caelus.ErrOutcomeUnknown)
				h.Must(db.Exec("INSERT INTO a VALUES (?)", 1))(t)
			}
		}
	})

	t.Run("a prefix is looked for behind comments, and not in strings", func(t *testing.T) {
		db := h.Open(t, "caelus", server.DSN("commented"))
		h.Must(db.Exec("CREATE TABLE a (s TEXT)"))(t)
		server.LoseNextReply("DELETE")
		h.Must(db.Exec("INSERT INTO a VALUES ('first; delete later')"))(t)
		_, err := db.Exec("-- name: Remove :exec\nDELETE FROM a WHERE s <> ?", "")
		h.WantError(t, err, caelus.ErrOutcomeUnknown)
	})

	t.Run("latency outlasts a deadline until it is removed", func(t *testing.T) {
		db := h.Open(t, "mysql", server.DSN(""))
		server.SetLatency(time.Minute)
		if err := db.PingContext(h.Within(t, 100*time.Millisecond)); err == nil {
			t.Error("the ping came back")
		}
		server.SetLatency(0)
		h.Check(t, db.PingContext(h.Within(t, 30*time.Second)))
	})

	t.Run("it comes back with what was committed", func(t *testing.T) {
		db := h.Open(t, "caelus", server.DSN("outage"))
		h.Must(db.Exec("CREATE TABLE a (i INT)"))(t)
		h.Must(db.Exec("INSERT INTO a VALUES (1)"))(t)
		tx := h.Must(db.Begin())(t)
		h.Must(tx.Exec("INSERT INTO a VALUES (2)"))(t)
		server.Down()
		if tx.Commit() == nil || db.Ping() == nil {
			t.Error("the server answers")
		}
		server.Up()
		h.Want(t.Context(), t, db, "1", "SELECT SUM(i) FROM a")
	})

	t.Run("a replica follows it and takes no write", func(t *testing.T) {
		replica := caelustest.Start(t, caelustest.ReplicaOf(server))
		db := h.Open(t, "caelus", replica.DSN("copied"))
		h.Must(server.Admin.Exec("CREATE TABLE copied.a (i INT); INSERT INTO copied.a VALUES (7)"))(t)
		h.Check(t, replica.CatchUp(t.Context()))
		h.Want(t.Context(), t, db, "7", "SELECT i FROM a")
		if _, err := db.Exec("DELETE FROM a"); h.Number(err) != 1290 {
			t.Errorf("a write gave %v", err)
		}
	})

	server.Close()
	if conn, err := net.Dial("tcp", server.Addr); err == nil {
		t.Error("a closed server listens", conn.Close())
	}
}

func TestWithoutAServerTheErrorSaysWhatToDo(t *testing.T) {
	t.Setenv("CAELUS_MYSQLD", "/absent/mysqld")
	if _, err := caelustest.Launch(t.Context()); err == nil || !strings.Contains(err.Error(), "CAELUS_MYSQLD") {
		t.Errorf("got %v", err)
	}
}
