// Package fleet tests what a sharded service needs beyond sharing: keys, tenants,
// replicas, failover and changes under load.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// twoServers returns a rig whose schemas are also on a second server. There, who is "other".
func twoServers(t *testing.T, schemas int) (r *dbtest.Rig, other *testdb.Server) {
	r = dbtest.New(t, schemas)
	return r, secondServer(t, r)
}

func secondServer(t *testing.T, r *dbtest.Rig) *testdb.Server {
	other := dbtest.Start(t, testdb.Options{})
	r.SeedOn(other)
	mark(t, r, other, "other")
	return other
}

func mark(t *testing.T, r *dbtest.Rig, server *testdb.Server, who string) {
	for _, schema := range r.Schemas {
		h.Must(server.Admin.Exec("UPDATE "+schema+".t SET who=?", who))(t)
	}
}

func TestKeysGoWhereSQLSaysTheyDo(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 7)
	_, db := h.Pool(t, h.Config(r, 1))
	for _, key := range []string{"", "a", "acme", "Acme", "café", "日本語", "🙂", "a ", strings.Repeat("k", 5000)} {
		h.Want(caelus.WithStringKey(t.Context(), key), t, db, r.Schemas[r.Int("SELECT CRC32(?) MOD 7", key)], h.ReadWho, 1)
	}
	for _, key := range []int64{0, 6, 7, 1 << 32, math.MaxInt64} {
		h.Want(caelus.WithIntKey(t.Context(), key), t, db, r.Schemas[r.Int("SELECT ? MOD 7", key)], h.ReadWho, 1)
	}
}

func TestAResolverPlacesTenantsThatComeAndGo(t *testing.T) {
	t.Parallel()
	r, other := twoServers(t, 2)
	errDirectory := errors.New("the directory is down")
	var directory sync.Map
	cfg := h.Config(r, 1)
	cfg.Shards = nil
	cfg.Hosts = []caelus.Host{{Name: "db1", Addr: r.Relay.Addr, Schemas: r.Schemas[:1]}, {Name: "db2", Addr: other.Addr}}
	cfg.Resolver = func(_ context.Context, schema string) (string, error) {
		if schema == "broken" {
			return "", errDirectory
		}
		host, _ := directory.LoadOrStore(schema, "")
		return host.(string), nil
	}
	pool, db := h.Pool(t, cfg)
	in := func(schema string) context.Context { return caelus.WithSchema(t.Context(), schema) }
	tenant := r.Schemas[1]
	shardDB := h.Must(pool.Schema(tenant))(t).OpenDB()
	defer shardDB.Close()

	for _, step := range []struct{ host, who string }{{"", ""}, {"db1", tenant}, {"db2", "other"}, {"db9", ""}, {"", ""}} {
		directory.Store(tenant, step.host)
		for _, q := range []h.Queryer{db, shardDB} {
			if step.who == "" {
				h.WantError(t, q.QueryRowContext(in(tenant), h.ReadWho, 1).Err(), caelus.ErrUnknownSchema)
			} else {
				h.Want(in(tenant), t, q, step.who, h.ReadWho, 1)
			}
		}
	}
	directory.Store(r.Schemas[0], "db2")
	directory.Store("mysql", "db1")
	h.Want(in(r.Schemas[0]), t, db, r.Schemas[0], h.ReadWho, 1)
	h.WantError(t, db.PingContext(in("mysql")), caelus.ErrUnknownSchema)
	h.WantError(t, db.PingContext(in("broken")), errDirectory)
}

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAHundredThousandTenantsLeaveMemoryFlat(t *testing.T) {
	h.Slow(t)
	r := dbtest.New(t, 0)
	cfg := h.Config(r, 4)
	cfg.Hosts[0].Addr, cfg.Hosts[0].Schemas, cfg.MaxConnsPerSchema = r.Server.Addr, []string{"tenant_*"}, 2
	cfg.Resolver = func(context.Context, string) (string, error) { return "db1", nil }
	_, db := h.Pool(t, cfg)
	visit := func(from, to int) {
		h.Parallel(4, func(worker int) {
			for i := from + worker; i < to; i += 4 {
				// Creating so many schemas would take an hour; the server's refusal shows the visit.
				name := fmt.Sprint([]string{"tenant_", "resolved_"}[i%2], i)
				if _, err := db.ExecContext(caelus.WithSchema(t.Context(), name), "DO ?", i); !errors.Is(err, caelus.ErrUnknownSchema) || !errors.As(err, new(*mysql.MySQLError)) {
					t.Errorf("got %v", err)
					return
				}
			}
		})
	}
	visit(0, 1000)
	before := heapInUse()
	visit(1000, 101_000)
	dbtest.Eventually(t, "the heap is back within 5 bytes a tenant", func() bool { return heapInUse()-before < 500_000 })
}

func TestForEachShardUsesHalfOfEachHostAndNamesItsFailures(t *testing.T) {
	r := dbtest.New(t, 16)
	cfg := h.Config(r, 4)
	cfg.Hosts = []caelus.Host{
		{Name: "small", Addr: r.Relay.Addr, Schemas: r.Schemas[:8]},
		{Name: "large", Addr: r.Server.Addr, Schemas: r.Schemas[8:], Settings: caelus.Settings{MaxConns: 6}},
	}
	pool, db := h.Pool(t, cfg)
	r.Exec("DROP TABLE " + r.Schemas[3] + ".t, " + r.Schemas[12] + ".t")

	for _, c := range []struct {
		options      []caelus.ForEachOption
		small, large int32
	}{{nil, 2, 3}, {[]caelus.ForEachOption{caelus.PerHost(1)}, 1, 1}} {
		var running [2]atomic.Int32
		var arrived, done atomic.Int32
		err := pool.ForEachShard(t.Context(), func(ctx context.Context, shard *caelus.Shard) error {
			host := shard.Index() / 8
			defer running[host].Add(-1)
			if running[host].Add(1) > []int32{c.small, c.large}[host] {
				t.Errorf("too many calls at once on host %d", host)
			}
			// No call ends until as many have begun as should.
			for arrived.Add(1); arrived.Load() < c.small+c.large; {
				time.Sleep(time.Millisecond)
			}
			if _, err := shard.Exec(ctx, "UPDATE t SET v=v+1"); err != nil {
				return err
			}
			h.Want(ctx, t, db, shard.Name(), h.ReadWho, 1)
			done.Add(1)
			return nil
		}, c.options...)
		var first *caelus.ShardError
		if !errors.As(err, &first) || first.Shard != 3 || h.Number(first.Err) != 1146 || done.Load() != 14 ||
			!strings.Contains(err.Error(), "shard 12 ("+r.Schemas[12]+")") {
			t.Errorf("%d shards were done, and the error is %v", done.Load(), err)
		}
	}
}

func TestForEachSchemaReportsTheUnknownAndThoseThatNeverRan(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 3)
	pool, _ := h.Pool(t, h.Config(r, 1))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var ran []string
	err := pool.ForEachSchema(ctx, append([]string{"stranger"}, r.Schemas...), func(_ context.Context, shard *caelus.Shard) error {
		if ran = append(ran, shard.Name()); len(ran) == 2 {
			cancel()
		}
		return nil
	})
	h.WantError(t, err, caelus.ErrUnknownSchema)
	if len(ran) != 2 || !strings.Contains(err.Error(), fmt.Sprintf("schema %q: context canceled", r.Schemas[2])) {
		t.Errorf("ran %v, with the error %v", ran, err)
	}
}

func TestForEachSchemaStartsBeforeAllAreResolvedAndStopsResolvingWithItsContext(t *testing.T) {
	t.Parallel()
	cfg := h.Config(dbtest.New(t, 1), 2)
	ctx, cancel := context.WithCancel(h.Within(t, 10*time.Second))
	defer cancel()
	asked := 0
	cfg.Hosts[0].Name = "db1"
	cfg.Resolver = func(ctx context.Context, _ string) (string, error) {
		if asked++; asked > 1 {
			<-ctx.Done()
		}
		return "db1", nil
	}
	pool, _ := h.Pool(t, cfg)
	err := pool.ForEachSchema(ctx, []string{"a", "b", "c", "d"}, func(context.Context, *caelus.Shard) error { cancel(); return nil })
	if h.WantError(t, err, context.Canceled); asked > 2 {
		t.Errorf("the resolver was asked %d times", asked)
	}
}

func TestAStuckSchemaLeavesItsNeighboursRoom(t *testing.T) {
	r := dbtest.New(t, 2)
	cfg := h.Config(r, 4)
	cfg.MaxConnsPerSchema, cfg.AcquireTimeout = 3, time.Minute
	pool, db := h.Pool(t, cfg)
	stuck, neighbour := caelus.WithShard(t.Context(), 0), caelus.WithShard(t.Context(), 1)
	unlock := r.LockRow(r.Schemas[0], 1)
	var writers sync.WaitGroup
	for range 50 {
		writers.Go(func() {
			if _, err := db.ExecContext(stuck, "UPDATE t SET v=v+1 WHERE id=1"); err != nil {
				t.Error(err)
			}
		})
	}
	dbtest.Eventually(t, "three hold and the rest wait", func() bool { s := pool.Stats().Servers[0]; return s.Borrowed == 3 && s.Waiting == 47 })
	h.Parallel(8, func(int) { h.Want(neighbour, t, db, r.Schemas[1], h.ReadWho, 1) })

	_, err := db.ExecContext(caelus.WithSchema(h.Within(t, 200*time.Millisecond), r.Schemas[0]), "DO 1")
	if !errors.Is(err, caelus.ErrAcquireTimeout) || !strings.Contains(err.Error(), "max_conns_per_schema 3") {
		t.Errorf("got %v", err)
	}
	unlock()
	writers.Wait()
	h.Want(stuck, t, db, "50", "SELECT v FROM t WHERE id=1")
}

func TestThePerSchemaLimitHoldsAndLosesNoPlaceUnderCancels(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := h.Config(r, 8)
	cfg.MaxConnsPerSchema, cfg.AcquireTimeout = 2, time.Second
	pool, _ := h.Pool(t, cfg)
	shard := h.Must(pool.Shard(0))(t)
	var held atomic.Int32
	h.Parallel(16, func(worker int) {
		for i := range 500 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration((worker+i)%50)*20*time.Microsecond)
			if conn, err := shard.Acquire(ctx); err == nil {
				if held.Add(1) > 2 {
					t.Error("three held at once")
				}
				runtime.Gosched()
				held.Add(-1)
				conn.Release()
			}
			cancel()
		}
	})
	for range 2 {
		defer h.Must(shard.Acquire(t.Context()))(t).Release()
	}
	if _, err := shard.Acquire(t.Context()); !errors.Is(err, caelus.ErrAcquireTimeout) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v; want only the acquire timeout", err)
	}
}
