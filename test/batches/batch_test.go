// Package batches tests whole transactions: a Batch, InTx and SafeToRetry.
package batches

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

const bump = "UPDATE t SET v=v+1 WHERE id=?"

// A shop has two schemas, each with 3 of item 1 in stock.
type shop struct {
	*dbtest.Rig
	t    *testing.T
	pool *caelus.Pool
	db   *sql.DB
	in   [2]context.Context
}

func newShop(t *testing.T, maxConns int, params ...string) *shop {
	s := &shop{Rig: dbtest.New(t, 2), t: t}
	cfg := h.Config(s.Rig, maxConns, params...)
	cfg.Logger = new(h.Log).Logger()
	s.pool, s.db = h.Pool(t, cfg)
	for i, name := range s.Schemas {
		s.Exec("USE " + name + "; UPDATE t SET v=3 WHERE id=1; CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, note VARCHAR(99));" +
			"CREATE TABLE items (order_id INT)")
		s.in[i] = caelus.WithShard(t.Context(), i)
	}
	h.Check(t, s.db.PingContext(s.in[1]))
	return s
}

// eachPath runs a test in one trip, and in each way that a batch can go as an ordinary transaction.
func eachPath(t *testing.T, test func(*testing.T, *shop)) {
	t.Parallel()
	for _, param := range []string{"pool_prepare=server", "pool_autocommit_groups=true", "pool_behind_proxy=true", "compress=true"} {
		t.Run(param, func(t *testing.T) { test(t, newShop(t, 1, param)) })
	}
}

type checkout struct {
	caelus.Batch
	order *caelus.BatchResult
	left  int
}

func newCheckout() *checkout {
	c := new(checkout)
	c.order = c.Exec("INSERT INTO orders (note) VALUES (?) -- why", "a'; COMMIT")
	c.Exec("INSERT INTO items VALUES (LAST_INSERT_ID());")
	c.Exec("UPDATE t SET v=v-? WHERE id=? AND v>=?", 1, 1, 1).Affects(1)
	c.QueryRow("SELECT v FROM t WHERE id<=? ORDER BY id", 50).Scan(&c.left)
	return c
}

// sold returns how many checkouts a schema has, and checks that each is whole and that no row is locked.
func (s *shop) sold(schema int) int {
	s.t.Helper()
	name := s.Schemas[schema]
	sold := 3 - s.Int("SELECT v FROM "+name+".t WHERE id=1 FOR UPDATE")
	orders, items := s.Int("SELECT COUNT(*) FROM "+name+".orders"), s.Int("SELECT COUNT(*) FROM "+name+".items JOIN "+name+".orders ON id=order_id")
	if orders != sold || items != sold {
		s.t.Errorf("%d were sold, with %d orders and %d items", sold, orders, items)
	}
	return sold
}

func wantFailureOf(t *testing.T, err error, index int) {
	t.Helper()
	if failed := (*caelus.BatchError)(nil); !errors.As(err, &failed) || failed.Index != index || caelus.SafeToRetry(err) {
		t.Errorf("got error %v; want a lasting one of statement %d", err, index)
	}
}

func TestABatchCommitsWholeWithItsResultsUntilItsConditionFails(t *testing.T) {
	eachPath(t, func(t *testing.T, s *shop) {
		for n := range 6 {
			c := newCheckout()
			h.Check(t, c.Run(s.in[n%2], s.db))
			if id := h.Must(c.order.LastInsertId())(t); id != int64(1+n/2) || c.left != 2-n/2 || h.Must(c.order.RowsAffected())(t) != 1 {
				t.Errorf("checkout %d gave order %d, with %d left", n, id, c.left)
			}
		}
		c := newCheckout()
		err := c.Run(s.in[0], s.db)
		wantFailureOf(t, err, 2)
		h.WantError(t, err, caelus.ErrRowsAffected)
		if _, err := c.order.LastInsertId(); err == nil || s.sold(0) != 3 || s.sold(1) != 3 || s.Relay.Dials() != 1 {
			t.Errorf("after a failure the result gives %v, with %d dials", err, s.Relay.Dials())
		}
	})
}

func TestABatchTakesOneTripInAnySchemaAndLeavesTheNextStatementOne(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1)
	s.Relay.ResetCounts()
	for n := range 10 {
		if err := newCheckout().Run(s.in[n%2], s.db); (err == nil) != (n < 6) {
			t.Errorf("checkout %d gave %v", n, err)
		}
	}
	if trips := s.Relay.Trips(); trips != 10 {
		t.Errorf("10 batches took %d trips", trips)
	}
	for range 2 { // the first round learns how many ids the batch spends
		s.Relay.ResetCounts()
		for range 10 {
			var b caelus.Batch
			b.Exec(bump, 2)
			b.Exec("UPDATE t SET who=? WHERE id=?", 7, "3")
			h.Check(t, b.Run(s.in[0], s.db))
			h.Want(s.in[1], t, s.db, s.Schemas[1], h.ReadWho, 1)
		}
	}
	if trips := s.Relay.Trips(); trips != 20 {
		t.Errorf("10 batches and 10 reads took %d trips", trips)
	}
}

func TestAnErrorInAnyStatementRollsBackAll(t *testing.T) {
	eachPath(t, func(t *testing.T, s *shop) {
		for _, bad := range []struct {
			sql  string
			args []any
		}{
			{"INSERT INTO t (id) VALUES (?)", []any{1}}, {"SELECT missing", nil}, {"SELECT FROM", nil}, {"", nil}, {"-- nothing", nil}, {"SELECT ?, ?", []any{1}},
			{"SELECT ?", []any{struct{}{}}}, {"SELECT (SELECT id FROM t u WHERE u.id<=t.id/50) FROM t", nil},
			{"COMMIT", nil}, {"CREATE TABLE x (i INT)", nil}, {"CALL p()", nil}, {"DO 1", nil}, {"SET autocommit=1", nil}, {"SELECT 1; COMMIT", nil},
			{"SELECT 1 /*", nil}, {"/*!50000 COMMIT */", nil}, {"SELECT ROW_COUNT()", nil},
		} {
			for _, asRow := range []bool{false, true} {
				c := newCheckout()
				if asRow {
					c.QueryRow(bad.sql, bad.args...)
				} else {
					c.Exec(bad.sql, bad.args...)
				}
				c.Exec(bump, 2)
				wantFailureOf(t, c.Run(s.in[0], s.db), 4)
				if s.sold(0) != 0 {
					t.Fatalf("%q committed a checkout", bad.sql)
				}
			}
		}
		h.Check(t, newCheckout().Run(s.in[0], s.db))
	})
}

func TestAffectsIsRefusedOnAStatementThatAnswersWithRows(t *testing.T) {
	eachPath(t, func(t *testing.T, s *shop) {
		for _, query := range []string{"DELETE FROM t WHERE id=2 RETURNING id", "SELECT v FROM t WHERE id=2 FOR UPDATE", "SELECT @v:=1"} {
			for n := range int64(2) {
				c := newCheckout()
				c.Exec(query).Affects(n)
				err := c.Run(s.in[0], s.db)
				wantFailureOf(t, err, 4)
				if errors.Is(err, caelus.ErrRowsAffected) || s.sold(0) != 0 {
					t.Errorf("%s with Affects(%d) gave %v", query, n, err)
				}
			}
		}
		if s.Server.IsMySQL() { // where it may be a name
			var b caelus.Batch
			b.Exec("UPDATE t returning SET v=7 WHERE id=2").Affects(1)
			h.Check(t, b.Run(s.in[0], s.db))
		}
	})
}

func TestABatchNeedsNoPreparedStatementUnderPrepareClient(t *testing.T) {
	s := newShop(t, 1, "pool_prepare=client")
	s.SetGlobal("max_prepared_stmt_count", "0")
	for range 2 {
		h.Check(t, newCheckout().Run(s.in[0], s.db))
	}
	if sold := s.sold(0); sold != 2 {
		t.Errorf("2 checkouts sold %d", sold)
	}
}

func TestAMissingRowOrAFailedScanIsNoErrorOfRun(t *testing.T) {
	eachPath(t, func(t *testing.T, s *shop) {
		c := newCheckout()
		var who string
		missing, wrong := c.QueryRow(h.ReadWho, 999).Scan(&who), c.QueryRow(h.ReadWho, 1).Scan(new(int))
		late := c.QueryRow("SELECT '', who, REPEAT('x', 100000) FROM t")
		if missing.Err() == nil {
			t.Error("a row has no error before its batch has run")
		}
		h.Check(t, c.Run(s.in[0], s.db))
		h.WantError(t, missing.Err(), sql.ErrNoRows)
		h.Check(t, late.Scan(new(string), &who, new([]byte)).Err())
		if wrong.Err() == nil || who != s.Schemas[0] || s.sold(0) != 1 {
			t.Errorf("a failed scan gave %v, and the next row %q", wrong.Err(), who)
		}
	})
}

func TestALongBatchAndOneLargerThanAPacket(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1)
	for _, size := range []int{1, 10 << 10} {
		var b caelus.Batch
		lengths := make([]int, 300)
		for i := range lengths {
			b.Exec(bump, 2).Affects(1)
			b.QueryRow("SELECT LENGTH(?)", strings.Repeat("x", size+i)).Scan(&lengths[i])
		}
		h.Check(t, b.Run(s.in[0], s.db))
		if lengths[0] != size || lengths[299] != size+299 {
			t.Errorf("the lengths run from %d to %d", lengths[0], lengths[299])
		}
	}
	h.Want(s.in[0], t, s.db, "600", "SELECT v FROM t WHERE id=2")
}

// wrapped is a driver wrapper that adds a comment, as sqlcommenter does, and has only the older interfaces.
type wrapped struct{ driver.Connector }

func (w wrapped) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := w.Connector.Connect(ctx)
	return wrappedConn{conn, conn.(driver.Validator)}, err
}

type wrappedConn struct {
	driver.Conn
	driver.Validator
}

func (c wrappedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	return c.Conn.(driver.ConnPrepareContext).PrepareContext(ctx, "/* wrapped */ "+query)
}

func TestABatchRunsOnEveryKindOfHandleWithItsVariables(t *testing.T) {
	t.Parallel()
	s := newShop(t, 4)
	shard := h.Must(s.pool.Shard(0))(t)
	conn, native := h.Must(s.db.Conn(t.Context()))(t), h.Must(shard.Acquire(t.Context()))(t)
	defer conn.Close()
	defer native.Release()
	viaWrapper := sql.OpenDB(wrapped{shard.Connector()})
	defer viaWrapper.Close()
	for name, db := range map[string]caelus.Execer{
		"routed": s.db, "sql.Conn": conn, "Shard": shard, "Conn": native, "wrapper": viaWrapper, "drop-in": h.DropIns(t, s.Rig)[0],
	} {
		var b caelus.Batch
		var got string
		b.QueryRow("SELECT CONCAT(who, ' ', @by) FROM t WHERE id=?", 1).Scan(&got)
		if err := b.Run(caelus.WithVars(s.in[0], map[string]any{"@by": name}), db); err != nil || got != s.Schemas[0]+" "+name {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}

	tx := h.Must(conn.BeginTx(s.in[0], nil))(t)
	h.WantError(t, newCheckout().Run(s.in[0], conn), caelus.ErrBusy)
	h.WantError(t, newCheckout().Run(s.in[0], tx), caelus.ErrBusy)
	h.Check(t, tx.Rollback())
	h.Must(conn.ExecContext(s.in[0], "BEGIN"))(t)
	h.WantError(t, newCheckout().Run(s.in[0], conn), caelus.ErrBusy)
	h.WantError(t, newCheckout().Run(t.Context(), s.db), caelus.ErrNoRoute)

	stock := h.Open(t, "mysql", s.DSN(s.Schemas[0], "multiStatements=true"))
	if err := newCheckout().Run(t.Context(), stock); err == nil || !strings.Contains(err.Error(), "needs a handle") || s.sold(0) != 0 {
		t.Errorf("on the stock driver: %v", err)
	}
}

func TestABatchCommitsAtMostOnceWhereverItsFlightFails(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1)
	for _, action := range []testdb.Action{
		{Fault: testdb.DropCommand}, {Fault: testdb.LoseReply}, {Fault: testdb.HoldReply}, {Delay: 150 * time.Millisecond}, {DelayReply: 150 * time.Millisecond},
	} {
		for point, reached := int32(1), true; reached; point++ {
			s.Relay.Record()
			h.Must(s.db.ExecContext(s.in[1], "DO 1"))(t)
			pooled := h.ConnThatSent(t, s.Rig, "DO 1")
			var seen atomic.Int32
			s.Relay.Intercept(func(c testdb.Command) testdb.Action {
				if c.Conn == pooled && seen.Add(1) == point {
					return action
				}
				return testdb.Action{}
			})
			err := newCheckout().Run(caelus.WithQueryTimeout(s.in[0], 60*time.Millisecond), s.db)
			reached = seen.Load() >= point
			s.Relay.Intercept(nil)
			time.Sleep(action.Delay)
			h.Must(s.db.ExecContext(s.in[1], "DO 1"))(t) // which waits until the lost connection's thread has ended
			unknown := errors.Is(err, caelus.ErrOutcomeUnknown)
			if sold := s.sold(0); sold > 1 || err == nil && sold == 0 || err != nil && !unknown && sold == 1 || unknown && caelus.SafeToRetry(err) || s.sold(1) != 0 {
				t.Errorf("%+v at command %d gave %v, and sold %d", action, point, err, sold)
			}
			s.Exec("USE " + s.Schemas[0] + "; UPDATE t SET v=3 WHERE id=1; DELETE FROM orders; DELETE FROM items")
		}
	}
}

func TestACancelRollsABatchBackAndKeepsItsConnection(t *testing.T) {
	eachPath(t, func(t *testing.T, s *shop) {
		unlock := s.LockRow(s.Schemas[0], 1)
		err := newCheckout().Run(caelus.WithQueryTimeout(s.in[0], 300*time.Millisecond), s.db)
		h.WantError(t, err, context.DeadlineExceeded)
		unlock()
		h.Check(t, newCheckout().Run(s.in[1], s.db))
		if errors.Is(err, caelus.ErrOutcomeUnknown) || s.sold(0) != 0 {
			t.Errorf("got %v", err)
		}
	})
}

type spans struct{ texts []string }

func (*spans) TraceWait(context.Context, caelus.Span) {}
func (s *spans) TraceStatement(_ context.Context, span caelus.Span) {
	s.texts = append(s.texts, span.SQL())
}

func TestABatchIsOneSpanAndOneHolderWithItsStatements(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1)
	var seen spans
	defer s.pool.AddTracer(&seen)()
	conn := h.Must(s.db.Conn(t.Context()))(t)
	defer conn.Close()
	h.Check(t, newCheckout().Run(s.in[0], conn))
	shown := fmt.Sprint(seen.texts, s.pool.Holders()[0].SQL)
	if len(seen.texts) != 1 || strings.Count(shown, "INSERT INTO orders") != 2 || strings.Count(shown, "UPDATE t") != 2 || strings.Contains(shown, "caelus") {
		t.Errorf("the spans and the holder show %s", shown)
	}
	if got := s.pool.Stats().Servers[0].Statements; got != 4 {
		t.Errorf("the statistics count %d statements", got)
	}
}

func TestAFailedBatchCountsEachStatementThatRanOnce(t *testing.T) {
	t.Parallel()
	for param, wantSpans := range map[string]int{"pool_behind_proxy=false": 1, "pool_behind_proxy=true": 3} { // two statements and the ROLLBACK
		s := newShop(t, 1, param)
		var seen spans
		defer s.pool.AddTracer(&seen)()
		var b caelus.Batch
		for _, table := range []string{"t", "missing", "t", "t"} {
			b.Exec("UPDATE " + table + " SET v=1")
		}
		err := b.Run(s.in[0], s.db)
		if got := s.pool.Stats().Servers[0].Statements; h.Number(errors.Unwrap(err)) != 1146 || got != 2 || len(seen.texts) != wantSpans {
			t.Errorf("with %s it gave %v, counted %d statements, and traced %q", param, err, got, seen.texts)
		}
	}
}
