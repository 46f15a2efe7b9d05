package demo

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/caelus/caelus/internal/testdb"
)

const user = "demo"

// A fleet is a set of throwaway servers. Each holds a run of consecutive shards.
type fleet struct {
	Options
	hosts    []*testdb.Server
	replicas []*testdb.Server // one for each host, with Options.Replicas
	password string
	dialer   *testdb.Dialer
}

func schemaName(shard int) string { return fmt.Sprint("orders_", shard) }

func (f *fleet) hostOf(shard int) *testdb.Server { return f.hosts[shard*f.Hosts/f.shards()] }

// driverConfig holds what both sides' connections have in common.
func (f *fleet) driverConfig() *mysql.Config {
	cfg := mysql.NewConfig()
	cfg.User, cfg.Passwd, cfg.InterpolateParams = user, f.password, f.Interpolate
	cfg.Net = f.dialer.Network
	return cfg
}

func startFleet(ctx context.Context, opts Options, progress io.Writer) (*fleet, error) {
	f := &fleet{Options: opts, hosts: make([]*testdb.Server, opts.Hosts), password: rand.Text(), dialer: testdb.NewDialer()}
	if opts.Replicas {
		f.replicas = make([]*testdb.Server, opts.Hosts)
	}
	bar := newBar(progress, "starting hosts", opts.Hosts)
	defer func() { _ = bar.Finish() }()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for i := range f.hosts {
		group.Go(func() error {
			if err := f.startHost(ctx, i); err != nil {
				return fmt.Errorf("start host %d: %w", i+1, err)
			}
			_ = bar.Add(1)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		f.stop()
		return nil, err
	}
	return f, nil
}

func (f *fleet) startHost(ctx context.Context, i int) error {
	host, err := testdb.Start(ctx, testdb.Options{ProtectRoot: true, Binlog: f.Replicas, Flags: f.serverFlags()})
	if err != nil {
		return err
	}
	f.hosts[i] = host
	host.Admin.SetMaxOpenConns(ownConns)
	var script strings.Builder
	fmt.Fprintf(&script, "CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT SELECT, UPDATE ON `orders_%%`.* TO %[1]s;", user, f.password)
	for shard := f.firstShard(i); shard < f.firstShard(i+1); shard++ {
		writeSchema(&script, schemaName(shard), f.rows())
	}
	_, err = host.Admin.ExecContext(ctx, script.String())
	if err != nil || !f.Replicas {
		return err
	}
	return f.startReplica(ctx, i)
}

// serverFlags fit a server for many tenants: its caches hold them all, and their
// tables share one file, in which they are created faster.
func (f *fleet) serverFlags() []string {
	if f.Tenants == 0 {
		return nil
	}
	return []string{
		"--innodb-file-per-table=0", "--innodb-stats-persistent=0", "--innodb-buffer-pool-size=64M",
		fmt.Sprint("--table-definition-cache=", maxTenants),
		fmt.Sprint("--loose-schema-definition-cache=", maxTenants), // MySQL's
		"--loose-skip-sync-frm",                                    // MariaDB's
	}
}

// writeSchema creates a schema whose every row names it, so that an answer shows where it came from.
func writeSchema(script io.Writer, schema string, rows int) {
	fmt.Fprintf(script, "CREATE DATABASE %[1]s; CREATE TABLE %[1]s.orders "+
		"(id INT PRIMARY KEY, items INT NOT NULL DEFAULT 0, home VARCHAR(64) NOT NULL DEFAULT '%[1]s'); "+
		"INSERT INTO %[1]s.orders (id) VALUES (0)", schema)
	for id := 1; id < rows; id++ {
		fmt.Fprintf(script, ",(%d)", id)
	}
	fmt.Fprint(script, ";")
}

func (f *fleet) stop() {
	f.dialer.Close()
	for _, host := range slices.Concat(f.hosts, f.replicas) {
		if host != nil {
			host.Stop()
		}
	}
}
