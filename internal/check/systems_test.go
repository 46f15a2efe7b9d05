package check_test

import (
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
)

func TestEachSystemIsNamedWithAdviceOnBehindProxy(t *testing.T) {
	product := "MariaDB"
	if dbtest.Shared(t).IsMySQL() {
		product = "MySQL"
	}
	other := dbtest.Start(t, testdb.Options{})
	proxySQL := func(r *dbtest.Rig) { mimic.NewProxySQL(r.Relay) }
	splitter := func(r *dbtest.Rig) {
		r.SeedOn(other)
		mimic.SplitReads(r.Relay, other)
	}
	secretive := func(r *dbtest.Rig) {
		r.Relay.Intercept(func(c testdb.Command) testdb.Action {
			if strings.Contains(c.Text, "@@") || strings.HasPrefix(c.Text, "SHOW") {
				return mimic.Refuse(1227, "Access denied")
			}
			return testdb.Action{}
		})
	}
	for _, c := range []struct {
		disguise                 func(*dbtest.Rig)
		setting, system, finding string
	}{
		{func(*dbtest.Rig) {}, "auto", product, ""},
		{func(r *dbtest.Rig) { mimic.TiDB(r.Relay, r.Server) }, "auto", "TiDB", ""},
		{proxySQL, "auto", product + " behind ProxySQL", "advice behind_proxy: this is ProxySQL"},
		{proxySQL, "true", product + " behind ProxySQL", ""},
		{proxySQL, "false", product + " behind ProxySQL", "error behind_proxy: set behind_proxy: true"},
		{splitter, "auto", product + " behind a proxy that splits reads from writes", "advice behind_proxy: set behind_proxy: true"},
		{secretive, "auto", "an unknown server", "advice behind_proxy: refuses some of the pool's questions"},
	} {
		r := dbtest.New(t, 1)
		c.disguise(r)
		report := compare(t, fleetOf(r, "pool_behind_proxy="+c.setting), 0)
		wantFindings(t, report, unlessEmpty(c.finding)...)
		var text strings.Builder
		if err := report.WriteText(&text); err != nil || !strings.Contains(text.String(), "  "+c.system+"\n") {
			t.Errorf("no %q in\n%s(%v)", c.system, &text, err)
		}
	}
}

func TestBehindProxyWithNoProxyIsAdvice(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := fleetOf(r)
	cfg.Set("behind_proxy", "true")
	wantFindings(t, compare(t, cfg, 0)) // the relay has a port of its own, as a proxy would
	cfg.Hosts[0].Addr = r.Server.Addr
	wantFindings(t, compare(t, cfg, 0), "advice behind_proxy: remove behind_proxy")
}

func TestMoreSchemasThanMySQLCachesAreAdvice(t *testing.T) {
	r := dbtest.New(t, 1)
	if !r.Server.IsMySQL() || r.Server.IsMySQL57() {
		t.Skip("only MySQL 8 and later have schema_definition_cache")
	}
	cfg := fleetOf(r)
	cfg.Hosts[0].Schemas = []string{"absent_{1..256}"}
	wantFindings(t, compare(t, cfg, 0), "error missing_schema: absent_1")
	cfg.Hosts[0].Schemas = []string{"absent_{1..257}"}
	wantFindings(t, compare(t, cfg, 0), "error missing_schema: absent_1", "advice schema_definition_cache: at least 257")
}
