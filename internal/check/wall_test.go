package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// tenantsOf describes a rig that uses roles as one host of tenants.
func tenantsOf(r *dbtest.Rig, params ...string) config.Config {
	cfg := fleetOf(r, append(r.RoleParams(), params...)...)
	cfg.Hosts[0].Schemas = []string{r.User + "_*"}
	return cfg
}

// wantMended checks the findings, runs their SQL, and wants none to be left.
func wantMended(t *testing.T, r *dbtest.Rig, cfg config.Config, want ...string) {
	t.Helper()
	report := compare(t, cfg, 0)
	wantFindings(t, report, want...)
	var text strings.Builder
	h.Check(t, report.WriteText(&text))
	for line := range strings.Lines(text.String()) {
		if strings.HasPrefix(line, "    ") {
			r.Exec(strings.TrimSuffix(line, ";\n"))
		}
	}
	wantFindings(t, compare(t, cfg, 0))
}

func TestASoundWallHasNoFindings(t *testing.T) {
	r := dbtest.New(t, 3)
	r.AddSchema(r.User + "_é `%\\ TO x")
	r.UseRoles()
	r.Exec("CREATE SCHEMA shared_" + r.User + "; GRANT SELECT ON `shared\\_" + r.User + "`.* TO " + r.User + "; GRANT SHOW DATABASES ON *.* TO " + r.User)
	report := compare(t, tenantsOf(r, "charset=latin1", "sql_mode='ANSI'", "sql_select_limit=1"), 0)
	wantFindings(t, report)
	if n := report.Servers[0].Schemas; n != 4 || r.Relay.Dials() != 1 {
		t.Errorf("%d schemas, in %d dials", n, r.Relay.Dials())
	}
}

func TestEachGapInTheWallIsFoundAndItsSQLMendsIt(t *testing.T) {
	for name, c := range map[string]struct{ change, want string }{
		"a global right":      {"GRANT SELECT, FILE, SHOW DATABASES ON *.* TO $u", "error account_rights: SELECT, FILE ON *.*"},
		"a wildcard":          {"GRANT INSERT ON `$u\\_%`.* TO $u", "error account_rights: INSERT ON"},
		"a future tenant":     {"GRANT SELECT ON `$u\\_9%`.* TO $u", "error account_rights: SELECT ON"},
		"a column":            {"GRANT SELECT (who) ON $u_1.t TO $u", "error account_rights: SELECT (`who`) ON"},
		"the grant tables":    {"GRANT UPDATE ON mysql.* TO $u", "error account_rights: `mysql`"},
		"no role":             {"CREATE SCHEMA $u_new", "error missing_role: holds no role"},
		"a role not held":     {"REVOKE rw_$u_1 FROM $u", "error missing_role: holds no role"},
		"an empty role":       {"REVOKE ALL ON `$u\\_1`.* FROM rw_$u_1", "error missing_role: no right"},
		"an unescaped name":   {"CREATE SCHEMA $u_1_2; CREATE ROLE rw_$u_1_2; GRANT rw_$u_1_2 TO $u; GRANT ALL ON $u_1_2.* TO rw_$u_1_2", "error role_rights: wildcards"},
		"a harmless wildcard": {"REVOKE ALL ON `$u\\_1`.* FROM rw_$u_1; GRANT SELECT ON $u_1.* TO rw_$u_1", "advice role_rights: wildcards"},
		"no admin role":       {"DROP ROLE admin_$u", "error admin_role: does not hold"},
		"a blind admin role":  {"REVOKE ALL PRIVILEGES, GRANT OPTION FROM admin_$u", "error admin_role: cannot see"},
		"a weak admin role":   {"REVOKE GRANT OPTION ON `$u\\_%`.* FROM admin_$u", "advice admin_role: Create and Drop"},
	} {
		t.Run(name, func(t *testing.T) {
			r := dbtest.New(t, 2)
			r.UseRoles()
			r.Exec(strings.ReplaceAll(c.change, "$u", r.User))
			wantMended(t, r, tenantsOf(r), c.want)
		})
	}
}

func TestARoleThatOpensMoreThanItsSchemaIsAnError(t *testing.T) {
	for _, change := range []string{
		"GRANT SELECT ON $u_1.t TO rw_$u_0",
		"GRANT rw_$u_1 TO rw_$u_0",
		"CREATE ROLE via_$u; GRANT admin_$u TO via_$u; GRANT via_$u TO rw_$u_0",
		"GRANT PROCESS ON *.* TO rw_$u_0",
		"GRANT SELECT ON elsewhere.* TO rw_$u_0",
	} {
		r := dbtest.New(t, 2)
		r.UseRoles()
		r.Exec(strings.ReplaceAll(change, "$u", r.User))
		report := compare(t, tenantsOf(r), 0)
		wantFindings(t, report, "error role_rights: opens more than its schema")
		if len(report.Findings) > 0 && !slices.Equal(report.Findings[0].Schemas, r.Schemas[:1]) {
			t.Errorf("%s is blamed on %v", change, report.Findings[0].Schemas)
		}
	}
}

func TestOneLeakAmongManyTenantsIsBlamedOnItsRole(t *testing.T) {
	r := dbtest.New(t, 0)
	for i := range 30 {
		r.Schemas = append(r.Schemas, fmt.Sprintf("%s_%02d", r.User, i))
		r.Exec("CREATE SCHEMA " + r.Schemas[i])
	}
	r.UseRoles()
	for _, other := range []int{6, 13, 29} { // in the same row of the square, the same column, and neither
		r.Exec("GRANT rw_" + r.Schemas[other] + " TO rw_" + r.Schemas[7])
		wantFindings(t, compare(t, tenantsOf(r), 0), fmt.Sprintf("error role_rights: schema: `rw_%s` has ALL PRIVILEGES ON `%s\\_%02d`.*; revoke", r.Schemas[7], r.User, other))
		r.Exec("REVOKE rw_" + r.Schemas[other] + " FROM rw_" + r.Schemas[7])
	}
}

func TestRightsThatComeWithEveryLoginAreErrors(t *testing.T) {
	r := dbtest.New(t, 2)
	r.UseRoles()
	cfg := tenantsOf(r)
	if !r.Server.IsMySQL() {
		r.Exec("SET DEFAULT ROLE " + r.AdminRole() + " FOR " + r.User)
		wantMended(t, r, cfg, "error account_rights: active at login")
		r.Exec("GRANT SELECT ON " + r.Schemas[0] + ".t TO PUBLIC")
		wantMended(t, r, cfg, "error account_rights: whatever role is active")
		return
	}
	r.Exec("SET DEFAULT ROLE " + r.AdminRole() + " TO " + r.User)
	wantMended(t, r, cfg, "error account_rights: active at login")
	r.Exec(fmt.Sprintf("CREATE ROLE all_%[1]s@localhost; GRANT SELECT ON %[2]s.t TO all_%[1]s@localhost", r.User, r.Schemas[0]))
	r.SetGlobal("mandatory_roles", "'all_"+r.User+"@localhost'")
	wantFindings(t, compare(t, cfg, 0), "error account_rights: mandatory roles")
	r.SetGlobal("activate_all_roles_on_login", "ON")
	wantFindings(t, compare(t, cfg, 0), "error account_rights: mandatory roles", "error account_rights: activate_all_roles_on_login")
}

func TestWithoutAnAdminRoleTheListedSchemasAreStillProved(t *testing.T) {
	r := dbtest.New(t, 4)
	r.UseRoles()
	cfg := fleetOf(r, "pool_schema_role="+dbtest.SchemaRole)
	wantFindings(t, compare(t, cfg, 0))
	r.Exec(fmt.Sprintf("DROP ROLE rw_%s; REVOKE ALL PRIVILEGES, GRANT OPTION FROM rw_%s", r.Schemas[0], r.Schemas[1]))
	wantMended(t, r, cfg, "error missing_role: holds no role", "error missing_role: no right")
	r.Exec("DROP SCHEMA " + r.Schemas[2])
	wantFindings(t, compare(t, cfg, 0), "error missing_schema: "+r.Schemas[2])
	cfg.Hosts[0].Schemas = []string{r.User + "_*"}
	r.Exec("GRANT rw_" + r.Schemas[0] + " TO rw_" + r.Schemas[3])
	wantFindings(t, compare(t, cfg, 0), "error role_rights: "+r.Schemas[3], "advice admin_role: goes unnoticed")
}

func TestAReplicaHasAWallOfItsOwn(t *testing.T) {
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{})
	r := dbtest.NewOn(t, primary, 2)
	r.UseRoles()
	h.Check(t, replica.ReplicateFrom(t.Context(), primary))
	cfg := tenantsOf(r)
	cfg.Hosts[0].Replicas = []string{replica.Addr}
	r.Exec("SET GLOBAL binlog_format = MIXED")
	wantFindings(t, compare(t, cfg, 0), "advice binlog_format: ROW")
	r.Exec("SET GLOBAL binlog_format = ROW")
	wantFindings(t, compare(t, cfg, 0))
	h.Must(replica.Admin.Exec(fmt.Sprintf("GRANT SELECT ON *.* TO %s; DROP ROLE rw_%s", r.User, r.Schemas[1])))(t)
	report := compare(t, cfg, 0)
	wantFindings(t, report, "error account_rights: SELECT ON *.*", "error missing_role: let the replica catch up")
	if slices.ContainsFunc(report.Findings, func(f check.Finding) bool { return f.Addr != replica.Addr }) {
		t.Error("the primary is blamed")
	}
}

func TestUnderPartialRevokesNamesAreNotEscaped(t *testing.T) {
	if shared := dbtest.Shared(t); !shared.IsMySQL() || shared.IsMySQL57() {
		t.Skip("only MySQL 8 has partial_revokes")
	}
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--partial-revokes=ON"}}), 2)
	r.Exec("REVOKE ALL PRIVILEGES, GRANT OPTION FROM " + r.User)
	cfg := fleetOf(r, r.RoleParams()...)
	wantMended(t, r, cfg, "error admin_role: does not hold", "error missing_role: holds no role")
}

func TestAServerThatIgnoresEscapesIsAnError(t *testing.T) {
	r := dbtest.New(t, 2)
	if !r.IgnoresEscapes() {
		t.Skip("this server honours them")
	}
	r.GrantRoles()
	wantFindings(t, compare(t, tenantsOf(r), 0), "error schema_role: partial_revokes=ON")
}

func TestAServerWithoutRolesIsAnError(t *testing.T) {
	r := dbtest.New(t, 1)
	if !r.Server.IsMySQL57() {
		r.Relay.Intercept(func(c testdb.Command) testdb.Action {
			if strings.HasPrefix(c.Text, "SET ROLE") {
				return testdb.Action{Replace: "SET NO SUCH THING"}
			}
			return testdb.Action{}
		})
	}
	wantFindings(t, compare(t, tenantsOf(r), 0), "error schema_role: has no roles")
}
