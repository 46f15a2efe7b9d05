package compat

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

// handles returns each shard's handle.
func handles(f *fleet, w way) []*sql.DB {
	return perShard(f, w, func(db *sql.DB) *sql.DB { return db })
}

func TestGooseTakesEachShardToItsOwnVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, f *fleet, w way) {
		dbs := handles(f, w)
		harness.Parallel(shards, func(i int) {
			if err := gooseUpAndDown(w.context(t, int64(i)), dbs[i], int64(min(i, 2))); err != nil {
				t.Errorf("shard %d: %v", i, err)
			}
		})
		f.wantTables(0, "goose_db_version")
		f.wantColumn(1, "SELECT item FROM %s.orders", f.Schemas[1])
		f.wantMigrated(2, 3)
	}, multiStatements)
}

func gooseUpAndDown(ctx context.Context, db *sql.DB, version int64) error {
	provider, err := goose.NewProvider(goose.DialectMySQL, db, gooseFiles)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	if _, err := provider.DownTo(ctx, version); err != nil {
		return err
	}
	status, err := provider.Status(ctx)
	for _, s := range status {
		if (s.State == goose.StateApplied) != (s.Source.Version <= version) {
			return fmt.Errorf("at version %d, migration %d is %s", version, s.Source.Version, s.State)
		}
	}
	return err
}

func TestGoosesGlobalsHaveNoRouteAndPinNoConnection(t *testing.T) {
	f := newFleet(t, multiStatements)
	goose.SetLogger(goose.NopLogger())
	harness.Check(t, goose.SetDialect("mysql"))

	harness.WantError(t, goose.Up(f.routed, "testdata/goose"), caelus.ErrNoRoute)
	f.wantTables(0)

	// The second migration counts on its SET, outside a transaction.
	harness.WantError(t, goose.UpContext(routed.context(t, 1), f.routed, "testdata/goose"), caelus.ErrSessionState)
	f.wantColumn(1, "SELECT customer_id FROM %s.orders", "1")
}

func TestOneGooseProviderCannotServeTwoShards(t *testing.T) {
	f := newFleet(t, multiStatements)
	provider := harness.Must(goose.NewProvider(goose.DialectMySQL, f.routed, gooseFiles))(t)
	harness.Must(provider.Up(routed.context(t, 0)))(t)
	_, err := provider.Up(routed.context(t, 1))
	wantText(t, err, "goose_db_version' doesn't exist")
	f.wantMigrated(0)
	f.wantTables(1)
}

// A Go migration outside a transaction takes a second connection beside the provider's.
func TestForEachShardLeavesGooseASecondConnection(t *testing.T) {
	const conns = shards
	for name, c := range map[string]struct {
		perHost, together int
		want              error
	}{
		"by default":                {0, conns / 2, nil},
		"unless PerHost takes them": {conns, conns, caelus.ErrAcquireTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, func(cfg *caelus.Config) { cfg.Shards = cfg.Shards[:c.together] })
			f.limit(conns, c.want)
			var begun sync.WaitGroup
			begun.Add(c.together)
			err := f.pool.ForEachShard(t.Context(), func(ctx context.Context, _ *caelus.Shard) error {
				arrive := sync.OnceFunc(begun.Done)
				defer arrive()
				return gooseRunDB(ctx, f.routed, func(ctx context.Context, db *sql.DB) error {
					arrive()
					begun.Wait()
					_, err := db.ExecContext(ctx, "UPDATE t SET v = 1 WHERE id = 1")
					return err
				})
			}, caelus.PerHost(c.perHost))
			harness.WantError(t, err, c.want)
			wantNoneBorrowed(t, f.pool)
		})
	}
}

func gooseRunDB(ctx context.Context, db *sql.DB, run func(context.Context, *sql.DB) error) error {
	migration := goose.NewGoMigration(1, &goose.GoFunc{RunDB: run}, nil)
	provider, err := goose.NewProvider(goose.DialectMySQL, db, nil, goose.WithGoMigrations(migration))
	if err == nil {
		_, err = provider.Up(ctx)
	}
	return err
}
