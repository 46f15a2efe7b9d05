// Package sharing tests that one pool serves many schemas, by each way in, as the
// stock driver would serve one.
package sharing

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// A way gives a handle and a context that lead to one of the rig's schemas.
type way func(schema int) (*sql.DB, context.Context)

// eachWay runs a test through each kind of *sql.DB.
func eachWay(t *testing.T, schemas, maxConns int, test func(*testing.T, *dbtest.Rig, way)) {
	for name, open := range map[string]func(*testing.T, *dbtest.Rig) way{
		"drop-in": func(t *testing.T, r *dbtest.Rig) way {
			dbs := h.DropIns(t, r, fmt.Sprint("pool_max_conns=", maxConns))
			return func(i int) (*sql.DB, context.Context) { return dbs[i], t.Context() }
		},
		"by shard": func(t *testing.T, r *dbtest.Rig) way {
			_, db := h.Pool(t, h.Config(r, maxConns))
			return func(i int) (*sql.DB, context.Context) { return db, caelus.WithShard(t.Context(), i) }
		},
		"by pattern": func(t *testing.T, r *dbtest.Rig) way {
			cfg := h.Config(r, maxConns)
			cfg.Shards, cfg.Hosts[0].Schemas = nil, []string{r.User + "_*"}
			_, db := h.Pool(t, cfg)
			return func(i int) (*sql.DB, context.Context) { return db, caelus.WithSchema(t.Context(), r.Schemas[i]) }
		},
		"shard's handle": func(t *testing.T, r *dbtest.Rig) way {
			pool, _ := h.Pool(t, h.Config(r, maxConns))
			var dbs []*sql.DB
			for i := range r.Schemas {
				dbs = append(dbs, h.Must(pool.Shard(i))(t).OpenDB())
				t.Cleanup(func() { dbs[i].Close() })
			}
			// It must ignore a route in the context.
			return func(i int) (*sql.DB, context.Context) { return dbs[i], caelus.WithShard(t.Context(), 0) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := dbtest.New(t, schemas)
			test(t, r, open(t, r))
		})
	}
}

func TestManySchemasShareTheCapAndEachGetsItsOwnRows(t *testing.T) {
	t.Parallel()
	eachWay(t, 32, 8, func(t *testing.T, r *dbtest.Rig, to way) {
		h.Parallel(64, func(worker int) {
			random := rand.New(rand.NewPCG(1, uint64(worker)))
			for range 15 {
				i := random.IntN(len(r.Schemas))
				db, ctx := to(i)
				h.Want(ctx, t, db, r.Schemas[i], h.ReadWho, 1)
				h.Want(ctx, t, db, r.Schemas[i], "SELECT who FROM t WHERE id=2")
			}
		})
		if peak, threads := r.Relay.Peak(), r.Threads(); peak != 8 || threads != 8 {
			t.Errorf("a peak of %d connections, and %d on the server; want 8", peak, threads)
		}
	})
}

func TestALonePoolKeepsWithinTotalConns(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	db := h.Open(t, "caelus", r.DSN(r.Schemas[0], "pool_total_conns=4"))
	h.Parallel(12, func(int) { h.Want(t.Context(), t, db, "0", "SELECT SLEEP(0.02)") })
	if peak := r.Relay.Peak(); peak > 4 {
		t.Errorf("a peak of %d connections", peak)
	}
}

func TestTransactionsAndKeptStatementsStayInTheirSchema(t *testing.T) {
	t.Parallel()
	eachWay(t, 3, 1, func(t *testing.T, r *dbtest.Rig, to way) {
		for i, schema := range r.Schemas {
			db, ctx := to(i)
			add := h.Must(db.PrepareContext(ctx, "UPDATE t SET v=v+? WHERE id=1"))(t)
			h.Must(add.ExecContext(ctx, i+1))(t)
			for _, end := range []func(*sql.Tx) error{(*sql.Tx).Commit, (*sql.Tx).Rollback} {
				tx := h.Must(db.BeginTx(ctx, nil))(t)
				h.Must(tx.Stmt(add).Exec(10))(t)
				h.Want(t.Context(), t, tx, schema, h.ReadWho, 1)
				h.Check(t, end(tx))
			}
		}
		for i, schema := range r.Schemas {
			if got := r.Int("SELECT v FROM " + schema + ".t WHERE id=1"); got != i+11 {
				t.Errorf("%s has %d; want %d", schema, got, i+11)
			}
		}
	})
}

func TestOneKeptStatementFollowsEachCallsRoute(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 4)
	_, db := h.Pool(t, h.Config(r, 1))
	stmt := h.Must(db.Prepare(h.ReadWho))(t)
	if r.Relay.Dials() != 0 {
		t.Error("Open or Prepare reached the server")
	}
	for i := range 8 {
		var who string
		if err := stmt.QueryRowContext(caelus.WithShard(t.Context(), i%4), 1).Scan(&who); err != nil || who != r.Schemas[i%4] {
			t.Errorf("shard %d answered %q, %v", i%4, who, err)
		}
	}
	_, err := stmt.Exec(1)
	h.WantError(t, err, caelus.ErrNoRoute)
}

func TestAnyLegalSchemaNameWorksAndStaysAName(t *testing.T) {
	names := []string{"a`b", "x`; DROP TABLE t; -- x", "with space", "dot.ted", "o'quote\"", `back\slash`, "café", "中`", "007", "a/b?c*{d}", "UPPER", "upper"}
	r := dbtest.New(t, 0)
	for _, name := range names {
		r.AddSchema(name)
		r.Exec("UPDATE "+dbtest.Quote(name)+".t SET v=? WHERE id=1", len(r.Schemas))
	}
	for _, charset := range []string{"utf8mb4", "latin1", "gbk"} {
		cfg := h.Config(r, 1, "multiStatements=true", "charset="+charset)
		cfg.Shards = nil
		for i, name := range names {
			cfg.Hosts[0].Schemas[i] = placement.Escape(name)
		}
		_, routed := h.Pool(t, cfg)
		for i, name := range names {
			h.Want(caelus.WithSchema(t.Context(), name), t, routed, fmt.Sprint(i+1), "SELECT v FROM t WHERE id=1")
			h.Want(caelus.WithSchema(t.Context(), name), t, routed, charset, "SELECT @@character_set_client")
			h.Want(t.Context(), t, h.Open(t, "caelus", r.DSN(name, "charset="+charset)), fmt.Sprint(i+1), "SELECT v FROM t WHERE id=?", 1)
		}
	}
}

func TestReorderingHostsOrMovingASchemaMovesNoKey(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 4)
	one := caelus.Host{Name: "one", Addr: r.Relay.Addr, Schemas: r.Schemas[:2]}
	two := caelus.Host{Name: "two", Addr: r.Server.Addr, Schemas: r.Schemas[2:]}
	less, more := one, two
	less.Schemas, more.Schemas = r.Schemas[1:2], []string{r.Schemas[3], r.Schemas[0], r.Schemas[2]}
	for _, hosts := range [][]caelus.Host{{one, two}, {two, one}, {more, less}} {
		cfg := h.Config(r, 1)
		cfg.Hosts = hosts
		_, db := h.Pool(t, cfg)
		for key := range 8 {
			h.Want(caelus.WithIntKey(t.Context(), int64(key)), t, db, r.Schemas[key%4], h.ReadWho, 1)
		}
	}
}

func TestOnlyEqualDSNsShareAPoolWhichClosesWithItsLastHandle(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	id := func(db *sql.DB) (id int) {
		h.Check(t, db.QueryRow("SELECT CONNECTION_ID()").Scan(&id))
		return id
	}
	dbs := h.DropIns(t, r, "parseTime=true")
	others := []*sql.DB{h.Open(t, "caelus", r.DSN(r.Schemas[0])), h.Open(t, "caelus", r.DSN(r.Schemas[0], "parseTime=true", "pool_max_conns=3"))}
	if shared := id(dbs[0]); id(dbs[1]) != shared || id(others[0]) == shared || id(others[1]) == shared {
		t.Error("the wrong handles share a pool")
	}
	for _, db := range append(others, dbs[0]) {
		h.Check(t, db.Close())
	}

	// As with the stock driver, a transaction in progress outlives its handle.
	tx := h.Must(dbs[1].Begin())(t)
	h.Check(t, dbs[1].Close())
	h.Must(tx.Exec("UPDATE t SET v=1"))(t)
	h.Check(t, tx.Commit())
	dbtest.Eventually(t, "the connections close", func() bool { return r.Threads() == 0 })
}

func TestClosingAHandleLeavesItsPoolOpen(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	pool, db := h.Pool(t, h.Config(r, 1))
	h.Check(t, pool.OpenDB().Close())
	h.Check(t, h.Must(pool.Shard(0))(t).OpenDB().Close())
	h.Want(caelus.WithShard(t.Context(), 0), t, db, r.Schemas[0], h.ReadWho, 1)
}

func TestThePoolHasNoGoroutineOfItsOwnAtRest(t *testing.T) {
	r := dbtest.New(t, 4)
	cfg := h.Config(r, 2)
	cfg.Shards, cfg.Hosts = nil, nil
	for i := range 32 {
		name := fmt.Sprint("db", i)
		own := caelus.Settings{DSN: r.FleetDSN("connectionAttributes=host:" + name)} // one server is listed once for each DSN
		cfg.Hosts = append(cfg.Hosts, caelus.Host{Name: name, Addr: r.Server.Addr, Schemas: r.Schemas, Settings: own})
		for _, schema := range r.Schemas {
			cfg.Shards = append(cfg.Shards, name+"/"+schema)
		}
	}
	_, db := h.Pool(t, cfg)
	for i := range 128 {
		h.Want(caelus.WithShard(t.Context(), i), t, db, r.Schemas[i%4], h.ReadWho, 1)
	}
	if n := r.Threads(); n != 32 {
		t.Errorf("%d connections; want one for each host", n)
	}
	stacks := make([]byte, 1<<20)
	dbtest.Eventually(t, "no goroutine runs the pool's code", func() bool {
		all := string(stacks[:runtime.Stack(stacks, true)])
		return !slices.ContainsFunc([]string{"pool", "server", "fleet", "session", "interrupt", "transport"}, func(name string) bool {
			return strings.Contains(all, "caelus/internal/"+name)
		})
	})
}

func TestStatsCountWhatHappened(t *testing.T) {
	r := dbtest.New(t, 2)
	pool, db := h.Pool(t, h.Config(r, 1))
	for i := range 4 {
		h.Must(db.ExecContext(caelus.WithShard(t.Context(), i%2), "DO 1"))(t)
	}
	shard := h.Must(pool.Shard(0))(t)
	conn := h.Must(shard.Acquire(t.Context()))(t)
	go func() { _, _ = shard.Acquire(t.Context()) }()
	dbtest.Eventually(t, "a caller waits", func() bool { return pool.Stats().Servers[0].Waiting == 1 })
	_, err := shard.Acquire(h.Within(t, 200*time.Millisecond))
	h.WantError(t, err, caelus.ErrAcquireTimeout)

	s := pool.Stats().Servers[0]
	got := fmt.Sprint(s.Host, s.Open, s.Borrowed, s.Idle, s.Waiting, s.Dials, s.Acquires, s.SchemaSwitches, s.Statements, s.Waits, s.Timeouts)
	if want := fmt.Sprint("db1", 1, 1, 0, 1, 1, 5, 4, 4, 2, 1); got != want {
		t.Errorf("got %+v", s)
	}
	conn.Release()
}
