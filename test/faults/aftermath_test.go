package faults

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestPreparesThatTimeOutBehindAnAlterLeaveNoThreads(t *testing.T) {
	r := dbtest.New(t, 1)
	db := harness.DropIns(t, r, "pool_max_conns=2")[0]
	table := r.Schemas[0] + ".t"
	reader := harness.Must(r.Server.Admin.Begin())(t)
	harness.Must(reader.Exec("SELECT * FROM " + table))(t)
	var alter sync.WaitGroup
	defer alter.Wait()
	defer reader.Rollback()
	alter.Go(func() {
		conn, err := r.Server.Admin.Conn(t.Context())
		if err == nil {
			defer conn.Close()
			_, err = conn.ExecContext(t.Context(), "SET lock_wait_timeout=300; ALTER TABLE "+table+" ADD x INT; SET lock_wait_timeout=DEFAULT")
		}
		if err != nil {
			t.Error(err)
		}
	})
	dbtest.Eventually(t, "the ALTER waits", func() bool {
		return r.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE '%metadata lock'") > 0
	})
	for range 8 {
		harness.Check(t, db.Ping())
		_, err := db.ExecContext(harness.Within(t, 100*time.Millisecond), "UPDATE t SET v=? WHERE id=1", 1)
		harness.WantError(t, err, context.DeadlineExceeded)
	}
	dbtest.Eventually(t, "at most the cap and the control connection are left", func() bool { return r.Threads() <= 3 })
}

// Were the transaction to go on, a retry of the query would write twice.
func TestAWriteThatRanThoughItsQueryWasCancelledCannotBeCommitted(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, _ := harness.Pool(t, harness.Config(r, 1))
	tx := harness.Must(harness.Must(pool.Shard(0))(t).Begin(t.Context()))(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.Relay.Intercept(func(c testdb.Command) (a testdb.Action) {
		if strings.HasPrefix(c.Text, "INSERT") {
			time.AfterFunc(200*time.Millisecond, cancel)
			a.DelayReply = 400 * time.Millisecond
		}
		return a
	})
	_, err := tx.Query(ctx, "INSERT INTO t VALUES (1000, 0, '')")
	harness.WantError(t, err, context.Canceled)
	if err := tx.Commit(t.Context()); errors.Is(err, caelus.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
	if r.Int("SELECT COUNT(*) FROM "+r.Schemas[0]+".t WHERE id=1000") != 0 {
		t.Error("a write that was reported as cancelled is committed")
	}
}

func TestAConnWhoseReplacementFailedSaysThatItIsLost(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, _ := harness.Pool(t, harness.Config(r, 1))
	conn := harness.Must(harness.Must(pool.Shard(0))(t).Acquire(t.Context()))(t)
	defer conn.Release()
	r.Relay.CutAll()
	dbtest.Eventually(t, "the connection is gone", func() bool { return r.Threads() == 0 })
	r.Relay.Stall()
	_, err := conn.Exec(harness.Within(t, 200*time.Millisecond), "DO 1")
	harness.WantError(t, err, context.DeadlineExceeded)
	r.Relay.Resume()
	if _, err = conn.Exec(t.Context(), "DO 1"); !errors.Is(err, caelus.ErrConnLost) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
