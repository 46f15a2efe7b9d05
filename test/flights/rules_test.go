package flights

import (
	"context"
	"database/sql/driver"
	"errors"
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

// Each command of the flight is cut, lost, held and delayed in turn.
func TestAWriteRunsAtMostOnceWhereverItsFlightFails(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		id := 0
		for _, inTx := range []bool{false, true} {
			for _, action := range []testdb.Action{
				{Fault: testdb.DropCommand}, {Fault: testdb.LoseReply}, {Fault: testdb.HoldReply},
				{Delay: 150 * time.Millisecond}, {DelayReply: 150 * time.Millisecond},
			} {
				for point, reached := int32(1), true; reached; point++ {
					id++
					s.warm()
					var seen atomic.Int32
					s.Relay.Record()
					h.Check(t, s.exec(s.b, "DO 1"))
					pooled := s.Relay.Commands()[0].Conn
					s.Relay.Intercept(func(c testdb.Command) testdb.Action {
						if c.Conn == pooled && seen.Add(1) == point {
							return action
						}
						return testdb.Action{}
					})
					err := s.write(id, inTx)
					reached = seen.Load() >= point
					s.Relay.Intercept(nil)
					s.warm()
					switch v := s.values(id); {
					case v[1] != 0, v[0] > 1, err == nil && v[0] == 0, err != nil && v[0] == 1 && !errors.Is(err, caelus.ErrOutcomeUnknown):
						t.Errorf("%+v at command %d (transaction %v) gave %v, and the schemas hold %v", action, point, inTx, err, v)
					}
				}
			}
		}
	})
}

// write bumps a row in a, with a variable and a short deadline.
func (s *scene) write(id int, inTx bool) error {
	ctx, cancel := context.WithTimeout(s.a, 60*time.Millisecond)
	defer cancel()
	if !inTx {
		return s.exec(ctx, bump, id)
	}
	tx, err := h.Must(s.pool.Shard(0))(s.t).Begin(caelus.WithVars(ctx, map[string]any{"@id": id}))
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, bump, id); err != nil {
		s.Relay.CutAll() // a rollback would wait for the held reply
		return errors.Join(err, tx.Rollback(ctx))
	}
	return tx.Commit(ctx)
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

func TestNoStatementRunsAsAnotherAfterARestartBehindTheSocket(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{"an old statement comes first": bump, "a new one does": "UPDATE t SET v=v+1 WHERE id=? AND 1"} {
		t.Run(name, func(t *testing.T) {
			r := dbtest.New(t, 2)
			proxy := mimic.NewHotRestart(t, r.Server.Addr)
			r.Relay.SetTarget(proxy.Addr)
			s := sceneOn(t, r)
			proxy.Restart()
			h.Check(t, s.exec(s.b, first, 1))
			for range 2 {
				h.Check(t, s.exec(s.a, bump, 2))
				s.warm()
			}
			s.wantValues(1, 0, 1)
			s.wantValues(2, 2, 0)
			if r.Relay.Dials() != 1 {
				t.Errorf("dialled %d times", r.Relay.Dials())
			}
		})
	}
}
