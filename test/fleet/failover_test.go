package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

const write = "UPDATE t SET v=v+1 WHERE id=1"

// warm leaves n connections idle.
func warm(ctx context.Context, t *testing.T, db *sql.DB, n int) {
	for range n {
		tx := h.Must(db.BeginTx(ctx, nil))(t)
		defer tx.Rollback()
	}
}

func failedWrites(ctx context.Context, db *sql.DB) (failed []error) {
	for range 20 {
		if _, err := db.ExecContext(ctx, write); err != nil {
			failed = append(failed, err)
		}
	}
	return failed
}

func TestADemotedPrimaryIsLeftAtItsFirstRefusal(t *testing.T) {
	r, next := twoServers(t, 1)
	written := 0
	for _, c := range []struct {
		driver, param string
		failures      int
	}{
		{"mysql", "parseTime=true", 20},
		{"caelus", "parseTime=true", 1},
		{"caelus", "rejectReadOnly=true", 0},
	} {
		t.Run(c.driver+" "+c.param, func(t *testing.T) {
			r.Relay.SetTarget(r.Server.Addr)
			db := h.Open(t, c.driver, r.DSN(r.Schemas[0], c.param))
			warm(t.Context(), t, db, 4)
			r.Exec("SET GLOBAL read_only=1")
			defer r.Exec("SET GLOBAL read_only=0")
			r.Relay.SetTarget(next.Addr)
			failed := failedWrites(t.Context(), db)
			if len(failed) != c.failures || len(failed) > 0 && h.Number(failed[0]) != 1290 {
				t.Errorf("%d writes failed; want %d: %v", len(failed), c.failures, failed)
			}
			written += 20 - c.failures
			h.Want(t.Context(), t, next.Admin, fmt.Sprint(written), "SELECT v FROM "+r.Schemas[0]+".t WHERE id=1")
		})
	}
}

func TestAPrimaryThatStaysReadOnlyIsNotDialledForEveryWrite(t *testing.T) {
	r := dbtest.New(t, 1)
	db := h.DropIns(t, r)[0]
	r.SetGlobal("read_only", "1")
	start := time.Now()
	for range 10 {
		if failed := failedWrites(t.Context(), db); len(failed) != 20 {
			t.Fatalf("only %d writes failed", len(failed))
		}
	}
	if most := 2 + int(time.Since(start)/(500*time.Millisecond)); r.Relay.Dials() > most {
		t.Errorf("%d dials; want at most %d", r.Relay.Dials(), most)
	}
}

func TestRefusalsThatAreTheCallersOwnDropNoConnection(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	db := h.DropIns(t, r, "rejectReadOnly=true")[0]
	tx := h.Must(db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true}))(t)
	if _, err := tx.Exec(write); h.Number(err) != 1792 {
		t.Errorf("got %v", err)
	}
	h.Check(t, tx.Rollback())
	h.Must(db.Exec(write))(t)
	if r.Relay.Dials() != 1 {
		t.Errorf("%d dials", r.Relay.Dials())
	}
}

func TestARefusedCallOrTransactionIsNeverSentAgain(t *testing.T) {
	r, next := twoServers(t, 1)
	r.Exec("CREATE PROCEDURE " + r.Schemas[0] + ".bump() SQL SECURITY INVOKER " + write)
	for name, call := range map[string]func(*sql.DB) error{
		"CALL":    func(db *sql.DB) error { _, err := db.Exec("CALL bump()"); return err },
		"several": func(db *sql.DB) error { _, err := db.Exec("DO 1; " + write); return err },
		"transaction": func(db *sql.DB) error {
			tx := h.Must(db.Begin())(t)
			defer tx.Rollback()
			_, err := tx.Exec(write)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r.Relay.SetTarget(r.Server.Addr)
			db := h.DropIns(t, r, "rejectReadOnly=true", "multiStatements=true")[0]
			h.Check(t, db.Ping())
			r.Exec("SET GLOBAL read_only=1")
			defer r.Exec("SET GLOBAL read_only=0")
			r.Relay.SetTarget(next.Addr)
			if err := call(db); h.Number(err) != 1290 {
				t.Errorf("got %v", err)
			}
			h.Want(t.Context(), t, db, "other 0", "SELECT CONCAT(who, ' ', v) FROM t WHERE id=1")
		})
	}
}

func TestFollowPrimaryFindsTheOneWritableServer(t *testing.T) {
	t.Parallel()
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{}), 1) // the shared server must stay writable
	other := secondServer(t, r)
	ctx := caelus.WithShard(t.Context(), 0)
	readOnly := func(first, second bool) {
		h.Check(t, errors.Join(r.Server.SetReadOnly(ctx, first), other.SetReadOnly(ctx, second)))
	}
	cfg := h.Config(r, 4)
	cfg.Hosts[0].Replicas, cfg.FollowPrimary = []string{other.Addr}, caelus.On
	pool, db := h.Pool(t, cfg)
	settlesOn := func(want string) {
		t.Helper()
		dbtest.Eventually(t, "writes succeed", func() bool { return len(failedWrites(ctx, db)) == 0 })
		h.Want(ctx, t, db, want, h.ReadWho, 1)
	}

	_, err := db.ExecContext(ctx, write)
	if h.WantError(t, err, caelus.ErrUnavailable); !strings.Contains(fmt.Sprint(err), "several writable") {
		t.Errorf("got %v", err)
	}
	readOnly(false, true)
	settlesOn(r.Schemas[0])
	warm(ctx, t, db, 4)
	h.Want(caelus.WithReplica(ctx), t, db, "other", h.ReadWho, 1)

	readOnly(true, false)
	if failed := failedWrites(ctx, db); len(failed) != 1 {
		t.Errorf("the failover cost %v", failed)
	}
	if s := pool.Stats().Servers; s[0].Addr != other.Addr || s[1].Open != 0 || s[1].Problem == "" {
		t.Errorf("got %+v", s)
	}

	// With no writable server, reads go on and writes get the server's refusal.
	readOnly(true, true)
	if failed := failedWrites(ctx, db); len(failed) != 20 || h.Number(failed[19]) != 1290 {
		t.Errorf("got %v", failed)
	}
	h.Want(ctx, t, db, "other", h.ReadWho, 1)

	readOnly(true, false)
	settlesOn("other")
	other.Crash()
	h.Check(t, r.Server.SetReadOnly(ctx, false))
	settlesOn(r.Schemas[0])
}

func TestCredentialsAreFetchedAtEachDial(t *testing.T) {
	t.Parallel()
	for _, means := range []string{"callback", "file"} {
		t.Run(means, func(t *testing.T) {
			r := dbtest.New(t, 1)
			var current atomic.Value
			file := filepath.Join(t.TempDir(), "password")
			cfg := h.Config(r, 1)
			if cfg.DSN = r.User + "@/"; means == "file" {
				cfg.PasswordFile = file
			} else {
				cfg.Credentials = func(context.Context, string) (string, string, error) { return "", current.Load().(string), nil }
			}
			h.Check(t, os.WriteFile(file, nil, 0o600))
			_, db := h.Pool(t, cfg)
			for _, password := range []string{"first#:@/", "second one"} {
				r.Exec("ALTER USER " + r.User + " IDENTIFIED BY '" + password + "'")
				current.Store(password)
				h.Check(t, os.WriteFile(file, []byte(password+"\r\n"), 0o600))
				r.Relay.CutAll()
				dbtest.Eventually(t, "the connection is gone", func() bool { return r.Threads() == 0 })
				h.Want(caelus.WithShard(t.Context(), 0), t, db, r.Schemas[0], h.ReadWho, 1)
			}
		})
	}
}

func TestOnConnectSetsUpEveryConnectionForGood(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	errHook := errors.New("not yet")
	var calls atomic.Int32
	cfg := h.Config(r, 1)
	cfg.OnConnect = func(ctx context.Context, conn caelus.NewConn) error {
		if calls.Add(1) == 1 {
			return errHook
		}
		return conn.Exec(ctx, "SET @origin=?, autocommit=0", conn.Addr())
	}
	_, db := h.Pool(t, cfg)
	ctx := caelus.WithShard(t.Context(), 0)
	h.WantError(t, db.PingContext(ctx), errHook)
	dbtest.Eventually(t, "a dial succeeds", func() bool { return db.PingContext(ctx) == nil })
	for range 3 {
		h.Want(ctx, t, db, r.Relay.Addr, "SELECT @origin")
		h.Must(db.ExecContext(ctx, write))(t)
	}
	if v := r.Int("SELECT v FROM " + r.Schemas[0] + ".t WHERE id=1"); v != 3 || calls.Load() != 2 {
		t.Errorf("%d writes are committed, after %d calls of the hook", v, calls.Load())
	}
}

func TestAReadOnlyErrorFromAWritableServerIsNoDemotion(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	r.Exec(fmt.Sprintf(`CREATE TABLE %[1]s.part (i INT) ENGINE=MyISAM; CREATE TABLE %[1]s.merged (i INT) ENGINE=MERGE UNION=(%[1]s.part);
		CREATE PROCEDURE %[1]s.refuse(n INT) SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = n, MESSAGE_TEXT = 'read only, read-only'`, r.Schemas[0]))
	ctx := caelus.WithShard(t.Context(), 0)
	for _, behindProxy := range []caelus.Switch{caelus.Off, caelus.On} {
		cfg := h.Config(r, 8)
		cfg.BehindProxy = behindProxy
		pool, db := h.Pool(t, cfg)
		warm(ctx, t, db, 8)
		for number, write := range map[int]string{
			1036: "INSERT INTO merged VALUES (1)", 1015: "CALL refuse(1015)", 1290: "CALL refuse(1290)", 1836: "CALL refuse(1836)", 1874: "CALL refuse(1874)",
		} {
			if _, err := db.ExecContext(ctx, write); h.Number(err) != number {
				t.Errorf("%s gave %v", write, err)
			}
		}
		if n := pool.Stats().Servers[0].Retired["demoted"]; n != 0 {
			t.Errorf("%d connections were retired as demoted", n)
		}
	}
}

func TestEachWayOfBeingReadOnlyIsConfirmedAsADemotion(t *testing.T) {
	t.Parallel()
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{}), 1)
	ctx := caelus.WithShard(t.Context(), 0)
	for _, set := range []string{"SET GLOBAL read_only = 1", "SET GLOBAL TRANSACTION READ ONLY"} {
		r.Exec(set)
		pool, db := h.Pool(t, h.Config(r, 4))
		warm(ctx, t, db, 4)
		time.Sleep(time.Second) // after which what the dials found no longer counts
		if _, err := db.ExecContext(ctx, write); err == nil {
			t.Fatalf("a write succeeded after %s", set)
		}
		dbtest.Eventually(t, "all four connections are retired", func() bool { return pool.Stats().Servers[0].Retired["demoted"] == 4 })
		r.Exec("SET GLOBAL read_only = 0; SET GLOBAL TRANSACTION READ WRITE")
		h.Must(db.ExecContext(ctx, write))(t)
	}
}

func TestASessionThatLoggedInReadOnlyIsRetiredAtItsFirstRefusal(t *testing.T) {
	t.Parallel()
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{}), 1)
	r.Exec("SET GLOBAL TRANSACTION READ ONLY")
	db := h.DropIns(t, r)[0]
	h.Check(t, db.Ping())
	r.Exec("SET GLOBAL TRANSACTION READ WRITE")
	if failed := failedWrites(t.Context(), db); len(failed) > 1 {
		t.Errorf("%d writes failed on a server that takes them: %v", len(failed), failed[0])
	}
}
