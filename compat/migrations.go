package compat

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/golang-migrate/migrate/v4"
	migratemysql "github.com/golang-migrate/migrate/v4/database/mysql"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/caelus/caelus"
)

// MigrationPool opens the service's fleet with none of the service's settings. The
// DSN is like "migrator:secret@/?multiStatements=true&parseTime=true".
func MigrationPool(ctx context.Context, cfg caelus.Config, dsn string) (*caelus.Pool, error) {
	cfg.Settings = caelus.Settings{DSN: dsn, MaxConns: 4} // two shards at a time on each host
	cfg.Hosts = slices.Clone(cfg.Hosts)
	for i := range cfg.Hosts {
		cfg.Hosts[i].Settings = caelus.Settings{}
	}
	return caelus.Open(ctx, cfg)
}

// GooseUp applies goose's migrations to every shard.
func GooseUp(ctx context.Context, pool *caelus.Pool, migrations fs.FS) error {
	return pool.ForEachShard(ctx, func(ctx context.Context, shard *caelus.Shard) error {
		db := shard.OpenDB()
		defer db.Close()
		locker, err := lock.NewMySQLTableLocker() // against another instance's run
		if err != nil {
			return err
		}
		provider, err := goose.NewProvider(goose.DialectMySQL, db, migrations, goose.WithLocker(locker))
		if err != nil {
			return err
		}
		_, err = provider.Up(ctx)
		return err
	})
}

// MigrateUp applies golang-migrate's migrations to every shard.
func MigrateUp(ctx context.Context, pool *caelus.Pool, migrations fs.FS) error {
	db := pool.OpenDB()
	defer db.Close()
	return pool.ForEachShard(ctx, func(ctx context.Context, _ *caelus.Shard) error {
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		// Its first call has ctx, which fixes the route for the later ones.
		target, err := migratemysql.WithConnection(ctx, conn, &migratemysql.Config{})
		if err != nil {
			return err
		}
		source, err := iofs.New(migrations, ".")
		if err != nil {
			return err
		}
		m, err := migrate.NewWithInstance("iofs", source, "mysql", target)
		if err != nil {
			return err
		}
		if err := m.Up(); !errors.Is(err, migrate.ErrNoChange) {
			return err
		}
		return nil
	})
}
