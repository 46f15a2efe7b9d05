// Package connector_test checks NewConnector, and what the hooks of a dial may see, on a real server.
package connector_test

import (
	"context"
	"crypto/tls"
	"database/sql"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func driverConfig(r *dbtest.Rig) *mysql.Config {
	cfg := mysql.NewConfig()
	cfg.User, cfg.Passwd, cfg.Addr = r.User, r.Password, r.Relay.Addr
	cfg.Params = map[string]string{"pool_max_conns": "1"}
	return cfg
}

// open changes cfg for each schema, as programs do with the stock driver.
func open(t *testing.T, cfg *mysql.Config, schema string) *sql.DB {
	t.Helper()
	cfg.DBName = schema
	db := sql.OpenDB(h.Must(caelus.NewConnector(cfg))(t))
	t.Cleanup(func() { h.Check(t, db.Close()) })
	return db
}

func TestConnectorsWithTLSADialerAndAHookShareAPool(t *testing.T) {
	if dbtest.Shared(t).IsMySQL57() {
		t.Skip("this build's TLS is too old for Go")
	}
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{TLS: true}), 4)
	cfg := driverConfig(r)
	cfg.Passwd, cfg.TLS = "", &tls.Config{RootCAs: r.Server.RootCAs}
	var dials atomic.Int32
	cfg.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	h.Check(t, cfg.Apply(mysql.BeforeConnect(func(_ context.Context, c *mysql.Config) error {
		c.Passwd = r.Password
		return nil
	})))
	for _, schema := range r.Schemas {
		h.Want(t.Context(), t, open(t, cfg, schema), schema, h.ReadWho, 1)
	}
	if pools := len(caelus.DropIns().Stats().Servers); pools != 1 || dials.Load() != 1 {
		t.Errorf("%d pools and %d dials", pools, dials.Load())
	}
}

func TestConnectorsWhoseHooksLogInDifferentlyDoNotShare(t *testing.T) {
	for _, r := range []*dbtest.Rig{dbtest.New(t, 1), dbtest.New(t, 1)} {
		cfg := mysql.NewConfig()
		cfg.Addr = r.Server.Addr
		h.Check(t, cfg.Apply(mysql.BeforeConnect(func(_ context.Context, c *mysql.Config) error {
			c.User, c.Passwd = r.User, r.Password
			return nil
		})))
		h.Want(t.Context(), t, open(t, cfg, r.Schemas[0]), r.User, "SELECT SUBSTRING_INDEX(USER(), '@', 1)")
	}
}

func TestAConnectorIsADropInHandleLikeAnyOther(t *testing.T) {
	r := dbtest.New(t, 2)
	byDSN := h.Open(t, "caelus", r.DSN(r.Schemas[0], "pool_max_conns=1"))
	db := open(t, h.Must(mysql.ParseDSN(r.DSN("", "pool_max_conns=1")))(t), r.Schemas[1])
	h.Want(t.Context(), t, byDSN, r.Schemas[0], h.ReadWho, 1)
	h.Want(t.Context(), t, db, r.Schemas[1], h.ReadWho, 1)
	if db.Driver() != byDSN.Driver() || r.Threads() != 1 {
		t.Errorf("the driver is %T, and there are %d connections", db.Driver(), r.Threads())
	}
}

func TestAConnectorServesOnAfterOneOfItsHandlesIsClosed(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := driverConfig(r)
	cfg.DBName = r.Schemas[0]
	connector := h.Must(caelus.NewConnector(cfg))(t)
	for range 2 {
		db := sql.OpenDB(connector)
		h.Want(t.Context(), t, db, r.Schemas[0], h.ReadWho, 1)
		h.Check(t, db.Close())
		dbtest.Eventually(t, "the pool is closed", func() bool { return r.Threads() == 0 && len(caelus.DropIns().Stats().Servers) == 0 })
	}
}

func TestBeforeConnectCannotChangeWhatThePoolCountsOn(t *testing.T) {
	r := dbtest.New(t, 1)
	for _, change := range []func(*mysql.Config){
		func(c *mysql.Config) { c.DBName = r.Schemas[0] },
		func(c *mysql.Config) { c.MultiStatements = true },
	} {
		cfg := driverConfig(r)
		h.Check(t, cfg.Apply(mysql.BeforeConnect(func(_ context.Context, c *mysql.Config) error {
			change(c)
			return nil
		})))
		if err := open(t, cfg, "").Ping(); err == nil || !strings.Contains(err.Error(), "BeforeConnect may not change") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTheHooksOfADialSeeItsDeadlineAndNoValueOfTheCaller(t *testing.T) {
	type tenant struct{}
	r := dbtest.New(t, 2)
	var calls atomic.Int32
	look := func(ctx context.Context, hook string) {
		calls.Add(1)
		if _, bounded := ctx.Deadline(); !bounded || ctx.Value(tenant{}) != nil {
			t.Errorf("%s sees the tenant %v; it has a deadline: %v", hook, ctx.Value(tenant{}), bounded)
		}
	}
	cfg := h.Config(r, 1)
	cfg.DSN, cfg.MySQL = "", mysql.NewConfig()
	h.Check(t, cfg.MySQL.Apply(mysql.BeforeConnect(func(ctx context.Context, _ *mysql.Config) error {
		look(ctx, "BeforeConnect")
		return nil
	})))
	cfg.Credentials = func(ctx context.Context, _ string) (string, string, error) {
		look(ctx, "Credentials")
		return r.User, r.Password, nil
	}
	cfg.OnConnect = func(ctx context.Context, _ caelus.NewConn) error {
		look(ctx, "OnConnect")
		return nil
	}
	cfg.ResetSessions = caelus.ResetAlways // so that OnConnect may also run again
	_, db := h.Pool(t, cfg)
	for shard, schema := range r.Schemas {
		h.Want(context.WithValue(caelus.WithShard(t.Context(), shard), tenant{}, schema), t, db, schema, h.ReadWho, 1)
	}
	if calls.Load() < 3 {
		t.Errorf("the hooks ran %d times", calls.Load())
	}
}
