package check_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// fleetOf describes the rig as one host, db1, with max_conns 8.
func fleetOf(r *dbtest.Rig, params ...string) config.Config {
	return config.Config{
		Settings: config.Settings{DSN: r.FleetDSN(params...), Keys: config.Keys{"max_conns": "8"}},
		Hosts:    []config.Host{{Name: "db1", Addr: r.Relay.Addr, Schemas: []string{fmt.Sprintf("%s_{0..%d}", r.User, len(r.Schemas)-1)}}},
	}
}

func resolve(t *testing.T, cfg config.Config) *config.Plan {
	t.Helper()
	plan, err := config.Resolve(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func compare(t *testing.T, cfg config.Config, instances int) *check.Report {
	t.Helper()
	plan := resolve(t, cfg)
	servers := check.Servers(plan)
	if err := check.Survey(t.Context(), plan, servers, func() {}); err != nil {
		t.Fatal(err)
	}
	return check.Compare(plan, servers, instances)
}

// wantFindings takes, for each finding in turn, "severity code: words in its problem or fix".
func wantFindings(t *testing.T, report *check.Report, want ...string) {
	t.Helper()
	matches := slices.EqualFunc(report.Findings, want, func(f check.Finding, want string) bool {
		kind, words, _ := strings.Cut(want, ": ")
		return kind == string(f.Severity)+" "+f.Code && f.Fix != "" && strings.Contains(f.Problem+"; "+f.Fix, words)
	})
	ok := !slices.ContainsFunc(want, func(s string) bool { return strings.HasPrefix(s, "error") })
	if !matches || report.OK != ok {
		t.Errorf("OK is %v with findings %+v\nwant %q", report.OK, report.Findings, want)
	}
}

// grantOnlyItsSchemas leaves the rig's user no privilege but to read its own schemas.
func grantOnlyItsSchemas(r *dbtest.Rig) {
	r.Exec("REVOKE ALL PRIVILEGES, GRANT OPTION FROM " + r.User)
	for _, schema := range r.Schemas {
		r.Exec("GRANT SELECT ON " + dbtest.Quote(schema) + ".* TO " + r.User)
	}
}

func TestASoundFleetHasNoFindings(t *testing.T) {
	r := dbtest.New(t, 3)
	cfg := fleetOf(r, "sql_select_limit=1", "parseTime=true")
	r.AddSchema("odd `name` {1}")
	cfg.Hosts[0].Schemas = append(cfg.Hosts[0].Schemas, placement.Escape("odd `name` {1}"))
	grantOnlyItsSchemas(r)
	report := compare(t, cfg, 0)
	wantFindings(t, report)
	if s := report.Servers[0]; s.Facts == nil || s.Schemas != 4 || s.Version == "" || report.Capacity != nil {
		t.Errorf("got %+v with %+v", s, s.Facts)
	}
	if r.Relay.Dials() != 1 {
		t.Errorf("%d connections for one server", r.Relay.Dials())
	}
}

func TestAServerThatCannotBeUsedIsAnError(t *testing.T) {
	r := dbtest.New(t, 1)
	for want, dsn := range map[string]string{
		"error credentials: refuses the credentials": r.User + ":wrong@/",
		"error credentials: cannot read":             r.FleetDSN("pool_password_file=absent"),
		"error session: no_such_variable":            r.FleetDSN("no_such_variable=1"),
		"error tls: ":                                r.FleetDSN("tls=true"), // no TLS, or a certificate that nobody vouches for
		"error unreachable: between @ and /":         r.User + "@unregistered/",
	} {
		cfg := fleetOf(r)
		cfg.DSN = dsn
		wantFindings(t, compare(t, cfg, 0), want)
	}
	r.Relay.Stall()
	wantFindings(t, compare(t, fleetOf(r, "timeout=100ms"), 0), "error unreachable: no answer in time")
	r.Relay.Resume()
	r.Relay.Refuse(true)
	report := compare(t, fleetOf(r), 2)
	wantFindings(t, report, "error unreachable: refused")
	if report.Capacity.Fit != nil || report.Capacity.Servers[0].Needed != 18 {
		t.Errorf("a plan without the server's limit: %+v", report.Capacity)
	}
}

func TestAServerThatFallsSilentAfterLoginIsAnError(t *testing.T) {
	r := dbtest.New(t, 1)
	r.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if strings.HasPrefix(c.Text, "USE") {
			return testdb.Action{Fault: testdb.HoldReply}
		}
		return testdb.Action{}
	})
	wantFindings(t, compare(t, fleetOf(r, "timeout=500ms"), 0), "error unreachable: no answer in time")
}

func TestMissingSchemasAreErrors(t *testing.T) {
	r := dbtest.New(t, 4)
	r.Exec("DROP SCHEMA " + r.Schemas[1] + "; DROP SCHEMA " + r.Schemas[3])
	cfg := fleetOf(r)
	cfg.Hosts[0].Schemas = []string{r.Schemas[0], r.Schemas[1], r.User + "_*"}
	cfg.Shards = r.Schemas
	report := compare(t, cfg, 0)
	wantFindings(t, report, fmt.Sprintf("error missing_schema: schemas %q, %q", r.Schemas[1], r.Schemas[3]))
	if n := report.Servers[0].Schemas; n != 2 {
		t.Errorf("%d schemas are said to be there", n)
	}
}

func TestASchemaThatCanBeSeenButNotUsedIsAnError(t *testing.T) {
	r, other := dbtest.New(t, 1), dbtest.New(t, 1)
	grantOnlyItsSchemas(r)
	r.Exec("GRANT SHOW DATABASES ON *.* TO " + r.User)
	cfg := fleetOf(r)
	cfg.Hosts[0].Schemas = other.Schemas
	wantFindings(t, compare(t, cfg, 0), "error missing_schema: not granted")
}

func TestManyMissingSchemasCostBoundedTrips(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := fleetOf(r)
	cfg.Hosts[0].Schemas = []string{"absent_{1..50000}"}
	missing := 0
	for _, f := range compare(t, cfg, 0).Findings {
		missing += len(f.Schemas)
	}
	if missing != 50000 || r.Relay.Trips() > 1010 {
		t.Errorf("%d missing, in %d trips", missing, r.Relay.Trips())
	}
}

func TestTheCapacityPlan(t *testing.T) {
	r := dbtest.New(t, 4)
	r.SetGlobal("max_connections", "180")
	cfg := fleetOf(r)
	cfg.Hosts[0].Schemas = []string{r.Schemas[0], r.User + "_*"}
	cfg.Set("prepare", "client")

	report := compare(t, cfg, 10)
	wantFindings(t, report)
	want := check.Fit{Fits: true, FitsRollout: true, MaxInstances: 20, MaxInstancesPoolPerSchema: 5} // 180/9, 180/(4×8)
	if row := report.Capacity.Servers[0]; row.Needed != 90 || row.Limit != 180 || *row.Fit != want || *report.Capacity.Fit != want {
		t.Errorf("got %+v with %+v", row, row.Fit)
	}
	wantFindings(t, compare(t, cfg, 11), "advice rollout: lower max_conns to 7, or raise max_connections to at least 198")
	wantFindings(t, compare(t, cfg, 20), "advice rollout: keep to 20 instances")
	wantFindings(t, compare(t, cfg, 21), "error connections: lower max_conns to 7, or raise max_connections to at least 189")
	wantFindings(t, compare(t, cfg, 91), "error connections: ; raise max_connections")

	cfg.Set("max_conns", "179")
	wantFindings(t, compare(t, cfg, 0))
	cfg.Set("max_conns", "180")
	wantFindings(t, compare(t, cfg, 0), "error connections: = 181 connections")
}

func TestTheAccountsOwnLimitCounts(t *testing.T) {
	r := dbtest.New(t, 1)
	grantOnlyItsSchemas(r)
	r.Exec("ALTER USER " + r.User + " WITH MAX_USER_CONNECTIONS 20")
	wantFindings(t, compare(t, fleetOf(r), 3), "error connections: max_user_connections is 20")
}

func TestHostsOnOneServerAddUp(t *testing.T) {
	a, b := dbtest.New(t, 1), dbtest.New(t, 1)
	a.SetGlobal("max_connections", "100")
	a.Exec("ALTER USER " + a.User + " WITH MAX_USER_CONNECTIONS 60")
	cfg := fleetOf(a)
	cfg.Hosts = append(cfg.Hosts, config.Host{Name: "db2", Addr: b.Server.Socket, Schemas: b.Schemas, Settings: config.Settings{DSN: b.FleetDSN()}})
	const want = "error connections: 108 connections, but max_connections is 100"
	wantFindings(t, compare(t, cfg, 6), want, want)
}

func TestSettingsAtOddsWithWaitTimeoutAreAdvice(t *testing.T) {
	r := dbtest.New(t, 1)
	r.SetGlobal("wait_timeout", "30")
	for _, c := range []struct{ params, want string }{
		{"pool_keepalive=1m", "advice wait_timeout: set keepalive: 15s"},
		{"pool_keepalive=none", "advice wait_timeout: before the pool does"},
		{"pool_keepalive=none&pool_idle_timeout=10s&pool_min_conns=1", "advice wait_timeout: before the pool does"},
		{"pool_keepalive=none&pool_idle_timeout=10s", ""},
		{"pool_keepalive=15s", ""},
		{"wait_timeout=600", ""},
	} {
		wantFindings(t, compare(t, fleetOf(r, c.params), 0), unlessEmpty(c.want)...)
	}
}

func unlessEmpty(want string) []string {
	if want == "" {
		return nil
	}
	return []string{want}
}

func TestSettingsAtOddsWithTheStatementLimitAreAdvice(t *testing.T) {
	r := dbtest.New(t, 1)
	r.SetGlobal("max_connections", "200")
	for _, c := range []struct{ limit, param, want string }{
		{"1600", "pool_statement_cache=101", "advice max_prepared_stmt_count: set statement_cache: auto"},
		{"1600", "pool_statement_cache=100", ""},
		{"1600", "pool_statement_cache=auto", ""},
		{"0", "pool_statement_cache=0", "advice max_prepared_stmt_count: set prepare: client"},
		{"0", "pool_prepare=client", ""},
	} {
		r.SetGlobal("max_prepared_stmt_count", c.limit)
		wantFindings(t, compare(t, fleetOf(r, c.param), 2), unlessEmpty(c.want)...)
	}
}

func TestAPatternThatAdmitsNothingIsAdvice(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := fleetOf(r)
	cfg.Hosts[0].Schemas = append(cfg.Hosts[0].Schemas, r.User+"_tenant_*")
	wantFindings(t, compare(t, cfg, 0), "advice no_schemas: correct the pattern")
	r.AddSchema(r.User + "_tenant_a")
	wantFindings(t, compare(t, cfg, 0))
}

func TestAHeartbeatThatFailsIsAdvice(t *testing.T) {
	r := dbtest.New(t, 1)
	wantFindings(t, compare(t, fleetOf(r, "pool_heartbeat=SELECT+1"), 0))
	wantFindings(t, compare(t, fleetOf(r, "pool_heartbeat=SELECT+v+FROM+t"), 0), "advice heartbeat: needs no schema")
}

func TestRolesAndReplication(t *testing.T) {
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, primary, replica := t.Context(), dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{})
	r := dbtest.NewOn(t, primary, 1)
	ok(replica.ReplicateFrom(ctx, primary))
	cfg := fleetOf(r)
	cfg.Hosts[0].Replicas = []string{replica.Addr}
	wantFindings(t, compare(t, cfg, 0))

	cfg.Set("max_replica_lag", "1h")
	wantFindings(t, compare(t, cfg, 0), "advice replica_lag: GRANT")
	r.Exec("GRANT " + primary.ReplicaStatusPrivilege() + " ON *.* TO " + r.User)
	ok(replica.CatchUp(ctx, primary))
	wantFindings(t, compare(t, cfg, 0))
	ok(replica.StopReplication(ctx))
	wantFindings(t, compare(t, cfg, 0), "advice replica_lag: not running")

	cfg.Set("max_replica_lag", "none")
	ok(replica.SetReadOnly(ctx, false))
	wantFindings(t, compare(t, cfg, 0), "advice writable_replica: read_only")
	ok(primary.SetReadOnly(ctx, true))
	report := compare(t, cfg, 0)
	wantFindings(t, report, "error read_only_primary: writable server", "advice writable_replica: read_only")
	if f := report.Findings[1]; f.Host != "db1" || f.Addr != replica.Addr {
		t.Errorf("the finding is about %s at %s", f.Host, f.Addr)
	}
}

func TestServersAreVisitedInParallelUntilCancelled(t *testing.T) {
	r := dbtest.New(t, 1)
	r.Relay.Stall()
	cfg := fleetOf(r, "timeout=1h")
	for i := range 31 {
		own := config.Settings{DSN: r.FleetDSN(fmt.Sprintf("timeout=%dh", i+2))} // one server is listed once for each DSN
		cfg.Hosts = append(cfg.Hosts, config.Host{Name: fmt.Sprint("more", i), Addr: r.Relay.Addr, Settings: own})
	}
	plan := resolve(t, cfg)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var visited atomic.Int32
	done := make(chan error, 1)
	go func() { done <- check.Survey(ctx, plan, check.Servers(plan), func() { visited.Add(1) }) }()
	dbtest.Eventually(t, "every server is being dialled", func() bool { return r.Relay.Dials() == 32 })
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) || visited.Load() != 32 {
		t.Errorf("%v after %d visits", err, visited.Load())
	}
}

func TestThePasswordFileIsUsed(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := fleetOf(r)
	cfg.DSN = r.User + "@/"
	cfg.Set("password_file", filepath.Join(t.TempDir(), "pw"))
	if err := os.WriteFile(cfg.Keys["password_file"], []byte(r.Password+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantFindings(t, compare(t, cfg, 0))
}
