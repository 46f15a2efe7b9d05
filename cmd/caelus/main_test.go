package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/cli"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// invoke runs the command, and wants an exit code and some words in its output.
func invoke(t *testing.T, wantCode int, want string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if code := program().Run(t.Context(), args, &cli.Console{Out: &out, Err: &errs}); code != wantCode || !strings.Contains(out.String()+errs.String(), want) {
		t.Errorf("caelus %s: exit %d, want %d and %q in:\n%s%s", strings.Join(args, " "), code, wantCode, want, &out, &errs)
	}
	return out.String(), errs.String()
}

func configFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "caelus.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func rigFile(t *testing.T, r *dbtest.Rig) string {
	return configFile(t, fmt.Sprintf("dsn: %q\nmax_conns: 8\nshards: %s_{0..%d}\nhosts:\n  - {name: db1, addr: '%s', schemas: %[2]s_*}\n",
		r.FleetDSN(), r.User, len(r.Schemas)-1, r.Relay.Addr))
}

func TestHelpAndVersionExitWithZero(t *testing.T) {
	invoke(t, cli.ExitOK, "Exit codes", "--help")
	invoke(t, cli.ExitOK, "--instances", "check", "-h")
	invoke(t, cli.ExitOK, "DB_PASSWORD", "init", "--help")
	invoke(t, cli.ExitOK, "caelus ", "--version")
}

func TestBadUsageExitsWithTwo(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for want, args := range map[string][]string{
		"expected one of": {},
		`"check"`:         {"chekc"},
		"<file>":          {"check"},
		"--offline":       {"check", "--ofline", absent},
		"from 1 to":       {"check", "--instances", "0", absent},
		"no such file":    {"check", "--json", absent},
		"like a DSN":      {"check", "app:hunter2@tcp(db:3306)/orders"},
		"is a directory":  {"check", t.TempDir()},
		"--schemas":       {"init", "--user", "app", absent},
		"backwards":       {"init", "--user", "app", "--schemas", "s{2..1}", absent},
		"listed twice":    {"init", "--user", "app", "--schemas", "s*", absent, absent},
		"the name alone":  {"init", "--user", "app:hunter2", "--schemas", "s*", absent},
		"not an address":  {"init", "--user", "app", "--schemas", "s*", "app:hunter2@tcp(db:3306)/"},
		"not its value":   {"init", "--user", "app", "--schemas", "s*", "--password-env", "hunter2!", absent},
	} {
		if out, errs := invoke(t, cli.ExitUsage, want, args...); out != "" || strings.Contains(errs, "hunter2") {
			t.Errorf("caelus %v printed %s%s", args, out, errs)
		}
	}
}

func TestTheDemoDrawsNoBarUnlessOnATerminal(t *testing.T) {
	if out, errs := invoke(t, cli.ExitOK, "peak connections", "demo", "--hosts", "1", "--tenants", "3", "--duration", "100ms"); errs != "" || strings.Contains(out, "\r") {
		t.Errorf("got %q and %q", out, errs)
	}
}

func TestAMistakeInTheFileExitsWithOne(t *testing.T) {
	path := configFile(t, "dsn: app@/\nmax_con: 8\n")
	invoke(t, cli.ExitProblems, path+":2: max_con: unknown key; did you mean max_conns?", "check", path)
	out, _ := invoke(t, cli.ExitProblems, "", "check", "--json", path)
	want := check.Report{Findings: []check.Finding{
		{Severity: check.Error, Code: "config", Line: 2, Key: "max_con", Problem: "unknown key", Fix: "did you mean max_conns?"},
	}}
	if got := decodeReport(t, out); !reflect.DeepEqual(got, want) {
		t.Errorf("got %s", out)
	}
}

func decodeReport(t *testing.T, out string) (report check.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		t.Fatalf("%v in %s", err, out)
	}
	return report
}

func TestOfflinePrintsTheSettingsAndTheShardMap(t *testing.T) {
	path := configFile(t, `dsn: app:hunter2@/?parseTime=true
shards: orders_{0..7}
hosts:
  - {name: db1, addr: /absent/1.sock, schemas: "orders_{0..3}"}
  - {name: db2, addr: /absent/2.sock, schemas: ["orders_{4..7}", "t_*", "a\e[2Jb"], max_conns: 4}`)
	out, _ := invoke(t, cli.ExitOK, "No server was contacted", "check", "--offline", "--instances", "10", path)
	words := strings.Join(strings.Fields(out), " ")
	for _, want := range []string{
		"dsn app:***@/?parseTime=true", "max_conns auto on db2 4", "idle_timeout 10m", "0..3 db1 orders_{0..3} 4..7 db2 orders_{4..7}", "db2 /absent/2.sock 5 50",
	} {
		if !strings.Contains(words, want) || strings.Contains(out, "\x1b") {
			t.Errorf("want %q, and no escape, in\n%s", want, out)
		}
	}
	out, _ = invoke(t, cli.ExitOK, "", "check", "--offline", "--json", path)
	if report := decodeReport(t, out); report.Shards[5] != (check.Shard{Shard: 5, Host: "db2", Schema: "orders_5"}) ||
		report.Hosts[1].Settings["max_conns"] != "4" || strings.Contains(out, "hunter2") {
		t.Errorf("got %s", out)
	}
}

func TestOnlyErrorsFailACheck(t *testing.T) {
	r := dbtest.New(t, 4)
	r.SetGlobal("max_connections", "180")
	path := rigFile(t, r)
	invoke(t, cli.ExitOK, "db1", "check", "--offline", path)
	if r.Relay.Dials() != 0 {
		t.Error("--offline connected")
	}
	invoke(t, cli.ExitOK, "No errors on 1 server.", "check", path)
	invoke(t, cli.ExitOK, "room for 20 instances; with a pool of max_conns for each schema, it would have room for 5.", "check", "--instances", "10", path)
	invoke(t, cli.ExitOK, "advice: db1 ("+r.Relay.Addr+"): while old and new overlap", "check", "--instances", "11", path)
	invoke(t, cli.ExitProblems, "max_connections is 180", "check", "--instances", "21", path)
	r.Exec("DROP SCHEMA " + r.Schemas[2])
	out, errs := invoke(t, cli.ExitProblems, r.Schemas[2], "check", "--json", "--instances", "10", path)
	if report := decodeReport(t, out); report.OK || !report.Capacity.Fits || errs != "" || strings.Contains(out, r.Password) {
		t.Errorf("got %s%s", out, errs)
	}
}

func TestAnInterruptedCheckReportsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out, errs bytes.Buffer
	if code := program().Run(ctx, []string{"check", rigFile(t, dbtest.New(t, 1))}, &cli.Console{Out: &out, Err: &errs}); code != cli.ExitInterrupted || out.Len() > 0 {
		t.Errorf("exit %d after %s%s", code, &out, &errs)
	}
}

func TestInitWritesAFileOnceAndCheckAcceptsIt(t *testing.T) {
	r := dbtest.New(t, 3)
	t.Chdir(t.TempDir())
	args := []string{"init", "--user", r.User, "--schemas", r.User + "_*", r.Server.Addr}

	t.Setenv("DB_PASSWORD", "wrong")
	invoke(t, cli.ExitProblems, "refuses the credentials", args...)
	t.Setenv("DB_PASSWORD", r.Password)
	invoke(t, cli.ExitOK, "Wrote caelus.yaml (hosts: 1, shards: 3)", args...)
	invoke(t, cli.ExitOK, "No errors on 1 server.", "check", "caelus.yaml")

	printed, _ := invoke(t, cli.ExitOK, ":${DB_PASSWORD}@/", append(args, "-o", "-")...)
	invoke(t, cli.ExitProblems, "already exists", append(args, "--instances", "2")...)
	if text, err := os.ReadFile("caelus.yaml"); err != nil || string(text) != printed || strings.Contains(printed, r.Password) {
		t.Errorf("%v; the file holds\n%s", err, text)
	}
}
