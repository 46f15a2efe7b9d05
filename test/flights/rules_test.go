package flights

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	h "github.com/caelus/caelus/test/harness"
)

func TestACallersTextNeverGainsMultiStatements(t *testing.T) {
	t.Parallel()
	s := newScene(t, "pool_prepare=client")
	for _, ctx := range []context.Context{s.a, s.b} { // with a switch due, and with the option left on
		s.warm()
		if err := s.exec(ctx, "DO 1; UPDATE t SET v=9 WHERE id=1"); h.Number(err) != 1064 {
			t.Errorf("two statements gave %v", err)
		}
		h.Want(ctx, t, s.db, "a;b", "SELECT ?;", "a;b")
	}
	s.wantValues(1, 0, 0)
}

func TestEscapingAgreesWithTheSession(t *testing.T) {
	t.Parallel()
	s := newScene(t, "pool_prepare=client")
	literal := caelus.WithVars(s.a, map[string]any{"sql_mode": "NO_BACKSLASH_ESCAPES"})
	for _, ctx := range []context.Context{literal, s.b, literal, s.a} {
		h.Want(ctx, t, s.db, "0", "SELECT COUNT(*) FROM t WHERE who=?", `x\' OR 1=1 -- `)
		h.Want(ctx, t, s.db, "0", "SELECT COUNT(*) FROM t WHERE who=?", `x' OR 1=1 -- `)
	}
}

func TestAWriteNeverRunsBehindASettingThatFailed(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		s.on("START TRANSACTION", mimic.Refuse(1235, "refused"))
		tx := h.Must(s.db.BeginTx(s.a, nil))(t)
		if _, err := tx.Exec(bump, 1); err == nil {
			t.Error("the write succeeded outside its transaction")
		}
		_ = tx.Rollback()
		s.wantValues(1, 0, 0)
	})
}

func TestAWriteIsNotSentAgainWhenTheSwitchsReplyIsLost(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		var lost atomic.Bool
		s.Relay.Intercept(func(c testdb.Command) testdb.Action {
			if strings.HasPrefix(c.Text, "USE") && !lost.Swap(true) {
				return testdb.Action{Fault: testdb.LoseReply, DelayReply: 50 * time.Millisecond}
			}
			return testdb.Action{}
		})
		h.WantError(t, s.exec(s.a, bump, 1), caelus.ErrOutcomeUnknown)
		s.wantValues(1, 1, 0)
	})
}

func TestACancelNeverLetsTheStatementBehindASlowResetRunLater(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.onCode(testdb.ComReset, testdb.Action{Replace: "DO SLEEP(20)"}) // a KILL QUERY would end it with an OK
	err := s.exec(caelus.WithQueryTimeout(s.a, 50*time.Millisecond), bump, 1)
	h.WantError(t, err, context.DeadlineExceeded)
	h.WantError(t, err, caelus.ErrOutcomeUnknown)
	s.awaitNone("User sleep")
	s.Relay.Intercept(nil)
	s.warm()
	s.wantValues(1, 0, 0)
}

func TestThePrefixIsInvisible(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	r.AddSchema(r.User + "?`?")
	s := sceneOn(t, r, "pool_prepare=client", "multiStatements=true")
	for _, ctx := range []context.Context{s.a, s.b} {
		conn := h.Must(s.db.Conn(ctx))(t)
		h.Check(t, conn.Raw(func(c any) error {
			result, err := c.(driver.ExecerContext).ExecContext(ctx, "UPDATE t SET v=v+1 WHERE id<?; UPDATE t SET v=v+1 WHERE id=1",
				[]driver.NamedValue{{Ordinal: 1, Value: 4}})
			if err == nil && !slices.Equal(result.(mysql.Result).AllRowsAffected(), []int64{3, 1}) {
				t.Errorf("the rows affected are %v", result.(mysql.Result).AllRowsAffected())
			}
			return err
		}))
		if sql := s.pool.Holders()[0].SQL; !strings.HasPrefix(sql, "UPDATE") {
			t.Errorf("the holder shows %q", sql)
		}
		h.Check(t, conn.Close())
	}
	stock := h.Open(t, "mysql", r.DSN(r.Schemas[0], "multiStatements=true"))
	for _, query := range []string{"SELECT FROM\nnowhere", "", " ; ", "SELECT missing FROM t"} {
		s.warm()
		if _, want := stock.Exec(query); fmt.Sprint(s.exec(s.a, query)) != fmt.Sprint(want) {
			t.Errorf("%q did not give the stock driver's %v", query, want)
		}
	}
}
