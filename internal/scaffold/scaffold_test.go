package scaffold

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

func requestFor(t *testing.T, r *dbtest.Rig, addrs ...string) Request {
	t.Setenv("CAELUS_TEST_PASSWORD", r.Password)
	return Request{Addrs: addrs, Schemas: []string{r.User + "_*"}, Instances: 1, User: r.User, PasswordEnv: "CAELUS_TEST_PASSWORD"}
}

func draftFor(t *testing.T, request Request) (*Draft, error) {
	t.Helper()
	survey, err := New(request)
	if err != nil {
		t.Fatal(err)
	}
	return survey.Draft(t.Context(), func() {})
}

// written drafts a file, and returns what it loads as once check has found nothing in it.
func written(t *testing.T, request Request) (*config.Plan, *Draft) {
	t.Helper()
	return writtenDespite(t, request, "")
}

func writtenDespite(t *testing.T, request Request, code string) (*config.Plan, *Draft) {
	t.Helper()
	draft, err := draftFor(t, request)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "caelus.yaml")
	if err := os.WriteFile(path, []byte(draft.Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	plan, err := config.LoadPlan(path)
	if err != nil {
		t.Fatalf("%v in\n%s", err, draft.Text())
	}
	servers := check.Servers(plan)
	if err := check.Survey(t.Context(), plan, servers, func() {}); err != nil {
		t.Fatal(err)
	}
	if findings := check.Compare(plan, servers, request.Instances).Findings; slices.ContainsFunc(findings, func(f check.Finding) bool { return f.Code != code }) {
		t.Errorf("check finds %+v in\n%s", findings, draft.Text())
	}
	return plan, draft
}

func wantRefusal(t *testing.T, request Request, want string) {
	t.Helper()
	if _, err := draftFor(t, request); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestShardsAreInNumericOrder(t *testing.T) {
	r := dbtest.New(t, 12)
	plan, draft := written(t, requestFor(t, r, r.Server.Addr))
	for i, schema := range r.Schemas {
		if plan.Shards[i].Schema != schema {
			t.Errorf("shard %d is %s", i, plan.Shards[i].Schema)
		}
	}
	if text := draft.Text(); !strings.Contains(text, "shards: "+r.User+"_{0..11}\n") || strings.Contains(text, r.Password) || len(draft.Warnings) > 0 {
		t.Errorf("got\n%s", text)
	}
}

func TestAShardCountThatLooksWrongIsPointedOut(t *testing.T) {
	r := dbtest.New(t, 3)
	request := requestFor(t, r, r.Server.Addr)
	wantWarning := func(want string, schemas ...string) {
		t.Helper()
		request.Schemas = schemas
		if _, draft := written(t, request); len(draft.Warnings) != 1 || !strings.Contains(draft.Text(), want) {
			t.Errorf("want one warning, with %s, in\n%s", want, draft.Text())
		}
	}
	wantWarning(r.User+`_3" and 4 more`, r.User+"_{0..7}")
	wantWarning(`"absent_*"`, r.User+"_*", "absent_*")
	for _, stray := range []string{"_archive", "_3_old"} {
		r.AddSchema(r.User + stray)
		wantWarning(stray+`" is not named like`, r.User+"_*")
		r.Exec("DROP SCHEMA " + r.User + stray)
	}
}

func TestTenantsAreAdmittedByTheirPattern(t *testing.T) {
	r, second := dbtest.New(t, 0), dbtest.Start(t, testdb.Options{})
	r.SeedOn(second)
	request := requestFor(t, r, second.Addr, r.Server.Addr)
	homes := func(plan *config.Plan, names ...string) (hosts string) {
		for _, name := range names {
			host, err := plan.Locate(r.User + name)
			if err != nil {
				t.Error(err)
			}
			hosts += fmt.Sprint(host)
		}
		return hosts
	}
	request.Layout = Tenants
	if plan, draft := writtenDespite(t, request, "no_schemas"); homes(plan, "_new") != "0" {
		t.Errorf("empty servers gave\n%s", draft.Text())
	}

	for _, name := range []string{"_acme", "_globex", "_3m"} {
		r.AddSchema(r.User + name)
	}
	onSecond := func(name string) {
		if _, err := second.Admin.Exec("CREATE SCHEMA " + r.User + name); err != nil {
			t.Fatal(err)
		}
	}
	onSecond("_big")
	request.Layout = Auto
	plan, draft := written(t, request)
	if homes(plan, "_acme", "_big", "_new") != "101" || len(plan.Shards)+len(plan.Hosts[1].Schemas) > 0 || draft.Summary() != "hosts: 2, tenants: 4" {
		t.Errorf("got\n%s", draft.Text())
	}
	request.Layout = Shards
	if plan, draft := written(t, request); len(plan.Shards) != 4 || !strings.Contains(draft.Offer(), "--as tenants") {
		t.Errorf("as shards, got\n%s", draft.Text())
	}
	onSecond("_acme")
	request.Layout = Tenants
	wantRefusal(t, request, "a tenant lives on one")
}

func TestAnAccountWithRolesListsItsTenantsThroughOne(t *testing.T) {
	r := dbtest.New(t, 2)
	request := requestFor(t, r, r.Server.Addr)
	request.SchemaRole, request.AdminRole, request.Params = dbtest.SchemaRole, r.AdminRole(), "parseTime=true"
	wantRefusal(t, request, "cannot take the role")
	r.UseRoles()
	if plan, draft := written(t, request); len(plan.Shards) != 2 || plan.Hosts[0].AdminRole != r.AdminRole() || plan.Hosts[0].SchemaRole != dbtest.SchemaRole {
		t.Errorf("got\n%s", draft.Text())
	}
}

func TestNumericOrder(t *testing.T) {
	want := []string{"9", "a", "a01", "a1", "a1b2", "a1b10", "a2", "a10", "a99999999999999999999998", "a99999999999999999999999", "a_", "b"}
	for i, a := range want {
		for j, b := range want {
			if order := numericOrder(a, b); (order < 0) != (i < j) || (order == 0) != (i == j) {
				t.Errorf("%s against %s is %d", a, b, order)
			}
		}
	}
}

func TestAnyNameSurvivesTheFile(t *testing.T) {
	r := dbtest.New(t, 0)
	names := []string{"007", "a #b: c", "a${HOME}", "a$1", "a$2", "a$3", "a*", "a,b", "a/b", `a\`, "a{0..1}", "n\nl", "no", "null", "~", `é"'`}
	for _, name := range names {
		r.AddSchema(name)
	}
	request := requestFor(t, r, r.Server.Socket)
	request.Schemas = []string{"0*", "a*", "n*", "~", "é*"}
	request.Layout = Shards
	plan, _ := written(t, request)
	if got := slices.Sorted(slices.Values(plan.Hosts[0].Schemas)); !slices.Equal(got, slices.Sorted(slices.Values(names))) {
		t.Errorf("got %q", got)
	}
}

func TestSettingsAreFittedToTheServer(t *testing.T) {
	r := dbtest.New(t, 1)
	r.SetGlobal("max_connections", "150")
	r.SetGlobal("wait_timeout", "40")
	r.SetGlobal("max_prepared_stmt_count", "2000")
	request := requestFor(t, r, r.Server.Addr)
	request.Instances = 10
	plan, _ := written(t, request)
	if h := plan.Hosts[0]; h.MaxConns != 5 || h.Keepalive != 20*time.Second || h.StatementCache != config.Auto || h.ClientPrepare {
		t.Errorf("got %+v", h.Values)
	}
	r.SetGlobal("max_prepared_stmt_count", "0")
	if plan, _ := written(t, request); !plan.Hosts[0].ClientPrepare {
		t.Error("the server prepares nothing, but the file asks it to")
	}
	request.Instances = 76
	wantRefusal(t, request, "max_connections is 150")
}

func TestAPasswordFileIsNamedAndNotCopied(t *testing.T) {
	r := dbtest.New(t, 1)
	t.Chdir(t.TempDir())
	if err := os.WriteFile("pw", []byte(r.Password), 0o600); err != nil {
		t.Fatal(err)
	}
	request := requestFor(t, r, r.Server.Addr)
	request.PasswordFile, request.Params = "pw", "parseTime=true"
	if _, draft := written(t, request); !strings.Contains(draft.Text(), "dsn: "+r.User+"@/?parseTime=true\n") || strings.Contains(draft.Text(), r.Password) {
		t.Errorf("got\n%s", draft.Text())
	}
}

func TestSeveralServers(t *testing.T) {
	r, second := dbtest.New(t, 4), dbtest.Start(t, testdb.Options{})
	r.SeedOn(second)
	onSecond := func(statement string) {
		t.Helper()
		if _, err := second.Admin.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	request := requestFor(t, r, r.Server.Addr, second.Addr)
	hostsOf := func(plan *config.Plan) (hosts string) {
		for _, shard := range plan.Shards {
			hosts += fmt.Sprint(shard.Host)
		}
		return hosts
	}

	if plan, draft := written(t, request); hostsOf(plan) != "01010101" || len(draft.Warnings) != 1 {
		t.Errorf("schemas of one name gave\n%s", draft.Text())
	}

	onSecond("SET GLOBAL read_only=1")
	if plan, draft := written(t, request); len(plan.Hosts) != 1 || !slices.Equal(plan.Hosts[0].Replicas, []string{second.Addr}) {
		t.Errorf("a read-only copy gave\n%s", draft.Text())
	}

	r.Exec("DROP SCHEMA " + r.Schemas[0] + "; DROP SCHEMA " + r.Schemas[2])
	onSecond("DROP SCHEMA " + r.Schemas[1] + "; DROP SCHEMA " + r.Schemas[3] + "; SET GLOBAL max_connections=20")
	wantRefusal(t, request, "not clear whose replica")

	onSecond("SET GLOBAL read_only=0")
	if plan, draft := written(t, request); hostsOf(plan) != "1010" || !plan.Hosts[0].AutoMaxConns || plan.Hosts[1].MaxConns != 7 {
		t.Errorf("interleaved schemas gave\n%s", draft.Text())
	}

	request.Addrs = request.Addrs[1:]
	if _, draft := written(t, request); len(draft.Warnings) != 1 || !strings.Contains(draft.Text(), "If a host is missing") {
		t.Errorf("a forgotten host gave\n%s", draft.Text())
	}
}

func TestNoFileIsDraftedFromAPartialView(t *testing.T) {
	r := dbtest.New(t, 1)
	wantRefusal(t, requestFor(t, r, r.Server.Addr, r.Server.Socket), "the same server")
	r.Relay.Refuse(true)
	wantRefusal(t, requestFor(t, r, r.Server.Addr, r.Relay.Addr), r.Relay.Addr+": cannot reach")
	request := requestFor(t, r, r.Server.Addr)
	request.Schemas = []string{"other_*"}
	wantRefusal(t, request, "no schema that matches")
	request.PasswordEnv = "CAELUS_TEST_UNSET"
	wantRefusal(t, request, "--password-env")
}
