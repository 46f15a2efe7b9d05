package demo

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/caelus/caelus"
)

// caelusSide is one pool for the whole fleet, behind one handle.
type caelusSide struct {
	pool *caelus.Pool
	db   *sql.DB
}

func (f *fleet) config() caelus.Config {
	cfg := caelus.Config{
		Settings: caelus.Settings{DSN: f.driverConfig().FormatDSN(), MaxConns: f.MaxConns},
		Shards:   schemaRange(0, f.shards()),
	}
	for i, host := range f.hosts {
		cfg.Hosts = append(cfg.Hosts, caelus.Host{
			Name:    fmt.Sprint("db", i+1),
			Addr:    host.Addr,
			Schemas: schemaRange(f.firstShard(i), f.firstShard(i+1)),
		})
	}
	for i, replica := range f.replicas {
		cfg.Hosts[i].Replicas = []string{replica.Addr}
		cfg.FollowPrimary, cfg.MaxReplicaLag = caelus.On, maxReplicaLag
	}
	return cfg
}

func schemaRange(first, end int) []string {
	return []string{fmt.Sprintf("orders_{%d..%d}", first, end-1)}
}

func openCaelus(ctx context.Context, f *fleet) (caelusSide, error) {
	pool, err := caelus.Open(ctx, f.config())
	if err != nil {
		return caelusSide{}, err
	}
	return caelusSide{pool: pool, db: pool.OpenDB()}, nil
}

func (s caelusSide) route(ctx context.Context, shard int) (context.Context, *sql.DB) {
	return caelus.WithShard(ctx, shard), s.db
}

func (s caelusSide) close() {
	_ = s.db.Close()
	_ = s.pool.Close()
}
