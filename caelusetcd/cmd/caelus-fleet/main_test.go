package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/caelusetcd/internal/roster"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/cli"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

const shopFile = "dsn: app@/\ntotal_conns: 50\nhosts:\n  - {name: db1, addr: 127.0.0.1:1, schemas: a}\n"

var silently = caelusetcd.WithConfig(func(c *caelus.Config) { c.Logger = slog.New(slog.DiscardHandler) })

// expect runs a command line, checks its exit code and that its output has each of the texts, and returns its results.
func expect(t *testing.T, code int, line string, texts ...string) string {
	t.Helper()
	var out, notes bytes.Buffer
	got := program().Run(t.Context(), strings.Fields(line), &cli.Console{Out: &out, Err: &notes})
	all := out.String() + notes.String()
	if got != code || strings.Contains(all, "hunter2") {
		t.Errorf("%s: exit code %d, want %d, and no password:\n%s", line, got, code, all)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("%s: the output lacks %q:\n%s", line, text, all)
		}
	}
	return out.String()
}

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startFleet(t *testing.T) *clientv3.Client {
	t.Helper()
	addr := etcdtest.Start(t, 1)[0].Addr
	t.Setenv("CAELUS_ETCD_ENDPOINTS", addr)
	t.Setenv("CAELUS_ETCD_PREFIX", "/shop")
	return etcdtest.Client(t, addr)
}

func TestPublishShowsWhatChanges(t *testing.T) {
	startFleet(t)
	expect(t, cli.ExitProblems, "show", `no configuration has been published under "/shop"`)
	first, second := saved(t, shopFile), saved(t, strings.Replace(shopFile, "50", "60", 1))
	expect(t, cli.ExitOK, "publish "+first, "+dsn: app@/", "Published")
	expect(t, cli.ExitOK, "publish "+first, "already version 1")
	expect(t, cli.ExitOK, "publish --dry-run "+second, "-total_conns: 50\n+total_conns: 60", "Nothing was changed")
	if shown := expect(t, cli.ExitOK, "show", "Version 1"); shown != shopFile {
		t.Errorf("show printed %q", shown)
	}
	leaky := saved(t, strings.Replace(shopFile, "app", "app:hunter2", 1))
	expect(t, cli.ExitProblems, "publish --force "+leaky, leaky+":1: dsn")
	elsewhere := saved(t, strings.Replace(shopFile, "127.0.0.1:1", "127.0.0.1:2", 1))
	expect(t, cli.ExitProblems, "publish "+elsewhere, "relocates", "--force")
	expect(t, cli.ExitOK, "publish --force "+elsewhere, "Published")
}

func TestMembersListsVersionsSharesAndDemand(t *testing.T) {
	client := startFleet(t)
	expect(t, cli.ExitOK, "publish "+saved(t, shopFile+"min_conns: 4\n"))
	expect(t, cli.ExitOK, "members", "Members: 0")
	member, err := caelusetcd.Join(t.Context(), client, "/shop", silently, caelusetcd.WithName("web\x1b1"))
	must(t, err)
	defer member.Close()
	expect(t, cli.ExitOK, "publish "+saved(t, shopFile+"min_conns: ${CAELUS_TEST_NEVER_SET}\n"))
	dbtest.Eventually(t, "the member's demand and its refusal", func() bool {
		var r roster.Roster
		must(t, json.Unmarshal([]byte(expect(t, cli.ExitOK, "members --json")), &r))
		return r.Members[0].Rejected == 2 && r.Servers[0].Demand == 6
	})
	table := expect(t, cli.ExitOK, "members", "keeps version 1", "CAELUS_TEST_NEVER_SET")
	if !regexp.MustCompile(`"web\\x1b1" +1 +127.0.0.1:1 +17 +6 +0 +rejected version 2`).MatchString(table) {
		t.Errorf("the table is:\n%s", table)
	}
}

func TestFlagsThatCannotWorkAreExplained(t *testing.T) {
	addr := etcdtest.Start(t, 1)[0]
	addr.Crash()
	members := "members --dial-timeout 200ms --endpoints " + addr.Addr
	expect(t, cli.ExitUsage, members, "--prefix")
	members += " --prefix /shop "
	expect(t, cli.ExitUsage, members+"--user root:hunter2", "must not be on the command line")
	expect(t, cli.ExitUsage, members+"--user root", "needs both")
	expect(t, cli.ExitUsage, members+"--user root --password-file hunter2", "cannot be read")
	expect(t, cli.ExitUsage, members+"--password hunter2", "unknown flag")
	expect(t, cli.ExitUsage, members+"--password=hunter2", "unknown flag")
	expect(t, cli.ExitProblems, members, "did not answer", addr.Addr)
}

func TestTLSAndALoginThatMayUseOnlyThePrefix(t *testing.T) {
	database := dbtest.Start(t, testdb.Options{TLS: true}) // for its certificate, which serves both ends
	cert, key := database.CAFile, filepath.Join(filepath.Dir(database.CAFile), "key.pem")
	etcd, err := testdb.StartEtcd(t.Context(), 1, "--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth", "--bcrypt-cost", "4")
	must(t, err)
	defer etcd.Stop()
	cfg := clientv3.Config{Endpoints: etcd.Endpoints(), Logger: zap.NewNop()}
	cfg.TLS, err = transport.TLSInfo{TrustedCAFile: cert, CertFile: cert, KeyFile: key}.ClientConfig()
	must(t, err)
	admin, err := clientv3.New(cfg)
	must(t, err)
	defer admin.Close()
	ctx := t.Context()
	done := func(_ any, err error) { must(t, err) }
	for _, name := range []string{"root", "shop"} {
		done(admin.UserAdd(ctx, name, "hunter2"))
		done(admin.RoleAdd(ctx, name))
		done(admin.UserGrantRole(ctx, name, name))
	}
	done(admin.RoleGrantPermission(ctx, "shop", "/shop/", "/shop0", clientv3.PermissionType(clientv3.PermReadWrite)))
	done(admin.AuthEnable(ctx))

	plain := "--prefix /shop --endpoints " + etcd[0].Addr
	secure := fmt.Sprintf("%s --cacert %s --cert %[2]s --key %s --user shop --password-file ", plain, cert, key)
	expect(t, cli.ExitProblems, "members --dial-timeout 300ms "+plain, "--cacert")
	expect(t, cli.ExitProblems, "members "+secure+saved(t, "wrong"), "authentication failed")
	secure += saved(t, "hunter2\r\n")
	expect(t, cli.ExitOK, "publish "+saved(t, shopFile)+" "+secure)

	cfg.Username, cfg.Password = "shop", "hunter2"
	client, err := clientv3.New(cfg)
	must(t, err)
	defer client.Close()
	member, err := caelusetcd.Join(ctx, client, "/shop", silently, caelusetcd.WithName("web-1"))
	must(t, err)
	defer member.Close()
	expect(t, cli.ExitOK, "members "+secure, "web-1")

	applied := func() uint64 {
		status, err := client.Status(ctx, etcd[0].Addr)
		must(t, err)
		return status.RaftIndex
	}
	time.Sleep(store.RenewEvery + time.Second)
	before := applied()
	time.Sleep(2 * store.RenewEvery)
	if entries := applied() - before; entries > 1 { // asking logs in once
		t.Errorf("an idle member cost etcd %d writes; each login is one", entries)
	}

	status, err := client.Status(ctx, etcd[0].Addr)
	must(t, err)
	if strings.HasPrefix(status.Version, "3.4.") {
		return // it refuses a login that carries an old token, as every login of this client does
	}
	must(t, etcd[0].Restart(ctx)) // which ends every login's token
	expect(t, cli.ExitOK, "publish --dial-timeout 30s "+saved(t, strings.Replace(shopFile, "50", "60", 1))+" "+secure)
	dbtest.Eventually(t, "the member to log in again", func() bool { return member.Pool().Stats().Servers[0].TotalConns == 60 })
}

func TestDemoShowsTheBudgetAndAMove(t *testing.T) {
	expect(t, cli.ExitOK, "demo", "web-6 joins", "no call failed", "is refused", "At its peak")
}
