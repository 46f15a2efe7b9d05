package testdb_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// doomedVariable makes the test binary start a server and wait to be killed.
const doomedVariable = "CAELUS_TESTDB_DOOMED"

func TestMain(m *testing.M) {
	if os.Getenv(doomedVariable) != "" {
		s, err := testdb.Start(context.Background(), testdb.Options{})
		if err != nil {
			panic(err)
		}
		fmt.Println(s.Addr)
		time.Sleep(time.Minute)
		os.Exit(1)
	}
	_ = mysql.SetLogger(&mysql.NopLogger{})
	dbtest.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func text(t *testing.T, db *sql.DB, query string, args ...any) (s string) {
	t.Helper()
	must(t, db.QueryRow(query, args...).Scan(&s))
	return s
}

func listening(addr string) bool {
	c, err := net.Dial("tcp", addr)
	if err == nil {
		c.Close()
	}
	return err == nil
}

func TestTheVariableChoosesTheServer(t *testing.T) {
	s := dbtest.Shared(t)
	version := text(t, s.Admin, "SELECT VERSION()")
	want := os.Getenv("CAELUS_MYSQLD") != ""
	if s.IsMySQL() != want || strings.Contains(version, "MariaDB") == want {
		t.Errorf("IsMySQL() = %v on %s, want %v", s.IsMySQL(), version, want)
	}
	if got := text(t, s.Admin, "SELECT CONCAT(@@bind_address, ' ', @@max_connections)"); got != "127.0.0.1 3000" {
		t.Errorf("address and connection limit = %s", got)
	}
}

func TestAMissingServerIsAnErrorThatNamesTheVariable(t *testing.T) {
	t.Setenv("CAELUS_MYSQLD", filepath.Join(t.TempDir(), "mysqld"))
	if _, err := testdb.Start(t.Context(), testdb.Options{}); err == nil || !strings.Contains(err.Error(), "CAELUS_MYSQLD") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedStartGivesTheServersReasonAndLeavesNoFiles(t *testing.T) {
	dbtest.Shared(t) // so that the template is made outside dir
	dir := shortTempDir(t)
	t.Setenv("TMPDIR", dir)
	_, err := testdb.Start(t.Context(), testdb.Options{Flags: []string{"--no-such-flag"}})
	if err == nil || !strings.Contains(err.Error(), "no-such-flag") {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// shortTempDir leaves room for a socket's path, which t.TempDir may not.
func shortTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func TestCommitsSurviveACrashAndNothingSurvivesStop(t *testing.T) {
	s := dbtest.Start(t, testdb.Options{})
	r := dbtest.NewOn(t, s, 1)
	db := open(t, r.DSNAt(s.Addr, r.Schemas[0]))
	for range 200 {
		_, err := db.Exec("UPDATE t SET v = v + 1 WHERE id = 1")
		must(t, err)
	}
	s.Crash()
	if listening(s.Addr) {
		t.Error("still listening after Crash")
	}
	must(t, s.Restart(t.Context()))
	if got := text(t, db, "SELECT v FROM t WHERE id = 1"); got != "200" {
		t.Errorf("%s commits survived, want 200", got)
	}
	s.Stop()
	if _, err := os.Stat(filepath.Dir(s.Socket)); !errors.Is(err, os.ErrNotExist) || listening(s.Addr) {
		t.Errorf("after Stop: files %v, listening %v", err, listening(s.Addr))
	}
	if s.Restart(t.Context()) == nil {
		t.Error("Restart succeeded after Stop")
	}
}

func TestAKilledParentLeavesNoServerOrFile(t *testing.T) {
	dir := shortTempDir(t)
	parent := exec.Command(os.Args[0])
	parent.Env = append(os.Environ(), doomedVariable+"=1", "TMPDIR="+dir)
	parent.Stderr = os.Stderr
	out, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	addr := strings.TrimSpace(line)
	wasUp := addr != "" && listening(addr)
	must(t, parent.Process.Kill())
	_ = parent.Wait()
	if !wasUp {
		t.Fatalf("no server at %q", addr)
	}
	dbtest.Eventually(t, "the server and its files are gone", func() bool {
		left, _ := os.ReadDir(dir)
		return len(left) == 0 && !listening(addr)
	})
}

func TestTLSVerifiesThroughTheRelayAndTheSocketWorks(t *testing.T) {
	s := dbtest.Start(t, testdb.Options{TLS: true})
	r := dbtest.NewOn(t, s, 1)
	must(t, mysql.RegisterTLSConfig(r.User, &tls.Config{RootCAs: s.RootCAs}))
	var name, cipher string
	must(t, open(t, r.DSN("", "tls="+r.User)).QueryRow("SHOW SESSION STATUS LIKE 'Ssl_cipher'").Scan(&name, &cipher))
	if cipher == "" {
		t.Error("the connection is not encrypted")
	}
	must(t, open(t, fmt.Sprintf("%s:%s@unix(%s)/", r.User, r.Password, s.Socket)).Ping())
}

func TestReplicationCanBePausedDelayedAndReversed(t *testing.T) {
	ctx := t.Context()
	a, b := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{Binlog: true})
	r := dbtest.NewOn(t, a, 1)
	onA, onB := open(t, r.DSNAt(a.Addr, r.Schemas[0])), open(t, r.DSNAt(b.Addr, r.Schemas[0]))
	write := func(db *sql.DB) error {
		_, err := db.Exec("UPDATE t SET v = v + 1 WHERE id = 1")
		return err
	}
	expect := func(when string, db *sql.DB, want string) {
		t.Helper()
		if got := text(t, db, "SELECT v FROM t WHERE id = 1"); got != want {
			t.Fatalf("%s: v = %s, want %s", when, got, want)
		}
	}

	must(t, write(onA))
	must(t, b.ReplicateFrom(ctx, a))
	expect("at first", onB, "1")
	must(t, b.Restart(ctx))
	if err := write(onB); !errors.Is(err, &mysql.MySQLError{Number: 1290}) {
		t.Fatalf("a write on the restarted replica: %v, want 1290", err)
	}

	must(t, b.StopReplication(ctx))
	must(t, write(onA))
	expect("stopped", onB, "1")
	must(t, b.StartReplication(ctx))
	must(t, b.CatchUp(ctx, a))
	expect("started", onB, "2")

	must(t, b.DelayReplication(ctx, time.Hour))
	must(t, write(onA))
	brief, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	if err := b.CatchUp(brief, a); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("CatchUp while delayed: %v", err)
	}
	must(t, b.DelayReplication(ctx, 0))
	must(t, b.CatchUp(ctx, a))

	must(t, b.Promote(ctx))
	must(t, write(onB))
	must(t, a.ReplicateFrom(ctx, b))
	expect("reversed", onA, "4")
}

func TestOnlyThePrimaryNeedsABinaryLog(t *testing.T) {
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{})
	if err := primary.ReplicateFrom(t.Context(), replica); err == nil || !strings.Contains(err.Error(), "Binlog") {
		t.Errorf("from a server with no log: %v", err)
	}
	must(t, replica.ReplicateFrom(t.Context(), primary))
	r := dbtest.NewOn(t, primary, 1)
	r.Exec("GRANT " + primary.ReplicaStatusPrivilege() + " ON *.* TO " + r.User)
	must(t, replica.CatchUp(t.Context(), primary))
	_, err := open(t, r.DSNAt(replica.Addr, r.Schemas[0])).Exec("SHOW REPLICA STATUS")
	must(t, err)
}

func TestAProtectedRootLetsInOnlyAdminAndReplicas(t *testing.T) {
	s := dbtest.Start(t, testdb.Options{ProtectRoot: true, Binlog: true})
	if err := open(t, "root@tcp("+s.Addr+")/").Ping(); !errors.Is(err, &mysql.MySQLError{Number: 1045}) {
		t.Errorf("root with no password: %v, want 1045", err)
	}
	dbtest.NewOn(t, s, 1)
	must(t, dbtest.Start(t, testdb.Options{}).ReplicateFrom(t.Context(), s))
}
