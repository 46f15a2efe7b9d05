package compat

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

// Both sets leave each shard two orders, whose items are that shard's name.
var (
	gooseFiles   = os.DirFS("testdata/goose")
	migrateFiles = os.DirFS("testdata/migrate")
)

// A migrator is a recipe and what it takes.
type migrator struct {
	up    func(context.Context, *caelus.Pool, fs.FS) error
	files fs.FS
	only  func(statement string) fs.FS
}

var migrators = map[string]migrator{
	"goose": {GooseUp, gooseFiles, func(statement string) fs.FS {
		return fstest.MapFS{"1_only.sql": {Data: []byte("-- +goose Up\n" + statement + ";\n")}}
	}},
	"golang-migrate": {MigrateUp, migrateFiles, func(statement string) fs.FS {
		return fstest.MapFS{"1_only.up.sql": {Data: []byte(statement)}}
	}},
}

func eachMigrator(t *testing.T, test func(*testing.T, migrator)) {
	for name, m := range migrators {
		t.Run(name, func(t *testing.T) { test(t, m) })
	}
}

func multiStatements(cfg *caelus.Config) { cfg.DSN += "&multiStatements=true" }

func (f *fleet) migrationPool() *caelus.Pool {
	pool := harness.Must(MigrationPool(f.t.Context(), f.cfg, f.FleetDSN("multiStatements=true", "parseTime=true")))(f.t)
	f.t.Cleanup(func() { harness.Check(f.t, pool.Close()) })
	return pool
}

func (f *fleet) wantMigrated(shards ...int) {
	f.t.Helper()
	for _, i := range shards {
		f.wantColumn(i, "SELECT item FROM %s.orders", f.Schemas[i], f.Schemas[i])
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v; want one with %q", err, text)
	}
}

func TestMigrationsReachEveryShardOnce(t *testing.T) {
	eachMigrator(t, func(t *testing.T, m migrator) {
		f := newFleet(t)
		pool := f.migrationPool()
		for range 2 {
			harness.Check(t, m.up(t.Context(), pool, m.files))
			f.wantMigrated(0, 1, 2, 3)
			wantNoneBorrowed(t, pool)
		}
	})
}

func TestTwoInstancesMayMigrateAtOnce(t *testing.T) {
	eachMigrator(t, func(t *testing.T, m migrator) {
		f := newFleet(t)
		pools := []*caelus.Pool{f.migrationPool(), f.migrationPool()}
		harness.Parallel(len(pools), func(i int) {
			if err := m.up(t.Context(), pools[i], m.files); err != nil {
				t.Error(err)
			}
		})
		f.wantMigrated(0, 1, 2, 3)
	})
}

func TestAFailedMigrationNamesItsShardAndSparesTheRest(t *testing.T) {
	eachMigrator(t, func(t *testing.T, m migrator) {
		f := newFleet(t)
		f.Exec("CREATE TABLE " + f.Schemas[1] + ".customers (id INT)")
		pool := f.migrationPool()
		err := m.up(t.Context(), pool, m.files)
		if failed := new(caelus.ShardError); !errors.As(err, &failed) || failed.Shard != 1 {
			t.Errorf("got error %v; want shard 1's", err)
		}
		wantText(t, err, "already exists")
		f.wantMigrated(0, 2, 3)
		wantNoneBorrowed(t, pool)
	})
}

func TestMigrationsNeedMultiStatements(t *testing.T) {
	eachMigrator(t, func(t *testing.T, m migrator) {
		f := newFleet(t)
		wantText(t, m.up(t.Context(), f.pool, m.files), "Error 1064")
	})
}

func TestOnlyTheServicesPoolTimesAMigrationOut(t *testing.T) {
	const timeout = 500 * time.Millisecond
	eachMigrator(t, func(t *testing.T, m migrator) {
		oneSlowShard := func(cfg *caelus.Config) { cfg.Shards, cfg.Hosts[0].QueryTimeout = cfg.Shards[:1], timeout }
		slow := m.only("UPDATE t SET v = 1 + SLEEP(1.5) WHERE id = 1")
		const result = "SELECT v FROM %s.t WHERE id = 1"

		f := newFleet(t, oneSlowShard)
		wantText(t, m.up(t.Context(), f.pool, slow), "query timeout")
		f.wantColumn(0, result, "0")

		f = newFleet(t, oneSlowShard)
		harness.Check(t, m.up(t.Context(), f.migrationPool(), slow))
		f.wantColumn(0, result, "1")
		if f.cfg.Hosts[0].QueryTimeout != timeout {
			t.Error("the recipe changed the service's configuration")
		}
	})
}
