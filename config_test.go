package caelus_test

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
)

func writeConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "caelus.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFileOfTheFirstReleaseMeansTheSame(t *testing.T) {
	t.Setenv("CAELUS_TEST_PASSWORD", "pw")
	got, err := caelus.LoadConfig("testdata/first-release.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want := caelus.Config{
		Settings: caelus.Settings{
			DSN: "app:pw@/?parseTime=true", MaxConns: 8, MinConns: 1, MaxIdle: 6, MaxConnsPerSchema: 3, StatementCache: caelus.Auto,
			AcquireTimeout: 2 * time.Second, QueryTimeout: caelus.Off, IdleTimeout: 90 * time.Minute, MaxLifetime: caelus.Off,
			Keepalive: time.Second / 2, LeakThreshold: time.Minute, MaxReplicaLag: 5 * time.Second, Heartbeat: "SELECT 1",
			Prepare: caelus.PrepareClient, StrictSessions: caelus.Off, ReplicaFallback: caelus.On, FollowPrimary: caelus.On,
		},
		Shards: []string{"orders_{0..1}", "orders_{2..3}", "db2/007"},
		Hosts: []caelus.Host{
			{Name: "db1", Addr: "db1.invalid", Replicas: []string{"db1a.invalid:3307", "[::1]:3306"}, Schemas: []string{"orders_{0..1}"}},
			{
				Name: "db2", Addr: "/run/mysqld/mysqld.sock", Schemas: []string{"orders_{2..3}", "tenant_*", "007"},
				Settings: caelus.Settings{DSN: "other@/?pool_statement_cache=0", PasswordFile: "/run/secrets/db2", MaxConns: 4, MinConns: caelus.Off},
			},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestAMistakeInAFileIsAConfigError(t *testing.T) {
	path := writeConfig(t, "dsn: app@/\nmax_con: 8\n")
	_, err := caelus.LoadConfig(path)
	var mistake *caelus.ConfigError
	if !errors.As(err, &mistake) || mistake.Path != path || mistake.Line != 2 || mistake.Key != "max_con" {
		t.Fatalf("got %#v", err)
	}
	if want := path + ":2: max_con: unknown key; did you mean max_conns?"; err.Error() != want {
		t.Errorf("got  %v\nwant %s", err, want)
	}
	if _, err := caelus.LoadConfig(path + ".absent"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestPrintingAConfigNeverShowsAPassword(t *testing.T) {
	settings := caelus.Settings{DSN: "app:hunter2@/", MaxConns: 8}
	cfg := caelus.Config{Settings: settings, Hosts: []caelus.Host{{Name: "db1", Addr: "a", Settings: settings}}}
	var out bytes.Buffer
	for _, value := range []any{cfg, &cfg, settings, cfg.Hosts, cfg.Hosts[0], struct{ C caelus.Config }{cfg}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%d"} {
			fmt.Fprintf(&out, verb+"\n", value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
	}
	if strings.Contains(out.String(), "hunter2") {
		t.Errorf("the password is in\n%s", &out)
	}
	if got, want := fmt.Sprint(cfg), "[dsn=app:***@/ max_conns=8 hosts=[0=[name=db1 addr=a schemas=[] dsn=app:***@/ max_conns=8]]]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// For a type that is another package's under a new name, go doc shows no fields.
func TestNoPublicTypeIsAnotherPackages(t *testing.T) {
	files, _ := filepath.Glob("*.go")
	seen := 0
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(n ast.Node) bool {
			if spec, ok := n.(*ast.TypeSpec); ok && spec.Name.IsExported() {
				seen++
				if _, foreign := spec.Type.(*ast.SelectorExpr); foreign || spec.Assign.IsValid() {
					t.Errorf("%s: go doc cannot show what %s holds; declare it here", name, spec.Name)
				}
			}
			return true
		})
	}
	if seen == 0 {
		t.Fatal("found no types")
	}
}

func TestEveryWayInRefusesTheSameFleets(t *testing.T) {
	const good = "dsn: app@/\nhosts:\n- {name: a, addr: a.invalid, schemas: t_1}\n- {name: b, addr: b.invalid, schemas: 't_{100..199}'}\n"
	load := func() caelus.Config {
		cfg, err := caelus.LoadConfig(writeConfig(t, good))
		if err != nil {
			t.Fatal(err)
		}
		return cfg
	}
	pool, err := caelus.Open(t.Context(), load())
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	for _, c := range []struct {
		old, new string
		edit     func(*caelus.Host)
		want     string
	}{
		{"t_1}", "t_150}", func(h *caelus.Host) { h.Schemas = []string{"t_150"} }, `"t_150" is listed twice, by hosts a and b`},
		{"a.invalid", "B.invalid", func(h *caelus.Host) { h.Addr = "B.invalid" }, "listed twice, as hosts a and b"},
		{"t_1}", "t_1, replicas: a.invalid}", func(h *caelus.Host) { h.Replicas = []string{"a.invalid"} }, "listed twice in host a"},
		{"t_1}", "t_1, admin_role: boss}", func(h *caelus.Host) { h.AdminRole = "boss" }, "needs schema_role"},
	} {
		path, cfg := writeConfig(t, strings.Replace(good, c.old, c.new, 1)), load()
		c.edit(&cfg.Hosts[0])
		_, loadErr := caelus.LoadConfig(path)
		_, openErr := caelus.Open(t.Context(), cfg)
		for way, err := range map[string]error{"LoadConfig": loadErr, "Open": openErr, "Update": pool.Update(cfg), "Reload": pool.Reload(t.Context(), path)} {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s gave %v, want %q", way, err, c.want)
			}
		}
	}
	if _, err := pool.Schema("t_150"); err != nil {
		t.Errorf("a refused update was applied: %v", err)
	}
}
