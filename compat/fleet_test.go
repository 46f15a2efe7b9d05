package compat

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// There are more customers than shards, and more shards than connections, so every
// connection keeps changing hands and schemas.
const (
	customers = 12
	shards    = 4
	maxConns  = 2
	rounds    = 5

	patience  = time.Minute // for a wait that must succeed, on a busy machine
	shortWait = time.Second // for one that is meant to fail
)

// The servers' error numbers.
const (
	errDuplicate     = 1062
	errSyntax        = 1064
	errCannotPrepare = 1295
)

// A fleet is four shards on one host.
type fleet struct {
	*dbtest.Rig
	t      *testing.T
	cfg    caelus.Config
	pool   *caelus.Pool
	routed *sql.DB
}

func newFleet(t *testing.T, changes ...func(*caelus.Config)) *fleet {
	t.Helper()
	f := &fleet{Rig: dbtest.New(t, shards), t: t}
	f.cfg = harness.Config(f.Rig, maxConns, "parseTime=true")
	f.cfg.AcquireTimeout = patience
	for _, change := range changes {
		change(&f.cfg)
	}
	f.pool, f.routed = harness.Pool(t, f.cfg)
	return f
}

func (f *fleet) shardDB(i int) *sql.DB {
	db := harness.Must(f.pool.Shard(i))(f.t).OpenDB()
	f.t.Cleanup(func() { harness.Check(f.t, db.Close()) })
	return db
}

func (f *fleet) dropInDSN(i int) string {
	_, params, _ := strings.Cut(f.cfg.DSN, "?")
	return f.DSN(f.Schemas[i], params, fmt.Sprint("pool_max_conns=", maxConns), fmt.Sprint("pool_acquire_timeout=", patience))
}

// createOrders gives each shard the table from which sqlc's code was generated.
func (f *fleet) createOrders() {
	ddl := harness.Must(os.ReadFile("orders/schema.sql"))(f.t)
	harness.Check(f.t, f.pool.ForEachShard(f.t.Context(), func(ctx context.Context, shard *caelus.Shard) error {
		_, err := shard.Exec(ctx, string(ddl))
		return err
	}))
}

// A way is one of the three kinds of handle.
type way string

const (
	routed way = "routed"
	shard  way = "shard"
	dropIn way = "drop-in"
)

// eachWay runs a test on a new fleet for each kind of handle.
func eachWay(t *testing.T, test func(*testing.T, *fleet, way), changes ...func(*caelus.Config)) {
	for _, w := range []way{routed, shard, dropIn} {
		t.Run(string(w), func(t *testing.T) { test(t, newFleet(t, changes...), w) })
	}
}

// context has a route only where the handle needs one.
func (w way) context(t *testing.T, key int64) context.Context {
	if w == routed {
		return caelus.WithIntKey(t.Context(), key)
	}
	return t.Context()
}

// perShard returns a tool for each shard. On the routed handle they are all one.
func perShard[T any](f *fleet, w way, open func(*sql.DB) T) []T {
	if w == routed {
		return slices.Repeat([]T{open(f.routed)}, shards)
	}
	tools := make([]T, shards)
	for i := range tools {
		if w == shard {
			tools[i] = open(f.shardDB(i))
		} else {
			tools[i] = open(harness.Open(f.t, "caelus", f.dropInDSN(i)))
		}
	}
	return tools
}

// eachCustomer runs all the customers at once, each with its shard's tool.
func eachCustomer[T any](t *testing.T, w way, tools []T, work func(ctx context.Context, tool T, customer int64) error) {
	harness.Parallel(customers, func(i int) {
		customer := int64(i + 1)
		if err := work(w.context(t, customer), tools[customer%shards], customer); err != nil {
			t.Errorf("customer %d: %v", customer, err)
		}
	})
}

// numbered returns each name with each round's number, in the order of the rounds.
func numbered(names ...string) (items []string) {
	for round := range rounds {
		for _, name := range names {
			items = append(items, fmt.Sprint(name, round))
		}
	}
	return items
}

func sameItems(got, want []string) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("got %q; want %q", got, want)
	}
	return nil
}

// column runs a query as root, with %s standing for a shard's schema.
func (f *fleet) column(i int, query string) (values []string) {
	f.t.Helper()
	harness.Check(f.t, SQLX(f.Server.Admin).Select(&values, fmt.Sprintf(query, f.Schemas[i])))
	return values
}

func (f *fleet) wantColumn(i int, query string, want ...string) {
	f.t.Helper()
	if err := sameItems(f.column(i, query), want); err != nil {
		f.t.Errorf("shard %d: %s: %v", i, query, err)
	}
}

// wantOrders checks, as root, that each shard has these items for each of its own
// customers, and no other row.
func (f *fleet) wantOrders(items []string) {
	f.t.Helper()
	want := make([][]string, shards)
	for customer := 1; customer <= customers; customer++ {
		for _, item := range items {
			want[customer%shards] = append(want[customer%shards], fmt.Sprint(customer, ":", item))
		}
	}
	for i := range shards {
		f.wantColumn(i, "SELECT CONCAT(customer_id, ':', item) FROM %s.orders ORDER BY customer_id, id", want[i]...)
	}
}

// wantTables checks a shard's tables, apart from the rig's own.
func (f *fleet) wantTables(i int, want ...string) {
	f.t.Helper()
	got := f.column(i, "SELECT table_name FROM information_schema.tables WHERE table_schema = '%s' AND table_name <> 't'")
	slices.Sort(got)
	if err := sameItems(got, want); err != nil {
		f.t.Errorf("shard %d's tables: %v", i, err)
	}
}

func (f *fleet) stats() caelus.ServerStats { return f.pool.Stats().Servers[0] }

func wantNoneBorrowed(t *testing.T, pool caelus.Observable) {
	t.Helper()
	if holders := pool.Holders(); len(holders) > 0 {
		t.Errorf("connections are still borrowed: %+v", holders)
	}
}

// limit leaves the fleet n connections, for a test that expects the error want. If
// there is one, waits are short, and the connections are open so that none is for a dial.
func (f *fleet) limit(n int, want error) {
	f.t.Helper()
	f.cfg.MaxConns, f.cfg.MinConns = n, n
	if want != nil {
		f.cfg.AcquireTimeout = shortWait
	}
	harness.Check(f.t, f.pool.Update(f.cfg))
	dbtest.Eventually(f.t, "the connections are open", func() bool { return f.stats().Open == n })
}
