package flights

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	h "github.com/caelus/caelus/test/harness"
)

const remove = "DELETE FROM t WHERE id=?"

func TestNoIDIsPredictedOnAServerThatFailsTheTrial(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	var inGuard atomic.Bool
	r.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if inGuard.Swap(strings.HasPrefix(c.Text, "SET @caelus_sql")) {
			return testdb.Action{Replace: "DO 0"} // so SQL's PREPARE gives no id
		}
		return testdb.Action{}
	})
	s := sceneOn(t, r)
	s.Relay.Record()
	h.Check(t, s.exec(s.a, bump, 1))
	if got := s.wire(); got != onThisServer(t, "reset SET USE prepare | execute") {
		t.Errorf("sent %q", got)
	}
	s.wantValues(1, 1, 0)
}

func TestANamedStatementIsClosedAndNeverCached(t *testing.T) {
	t.Parallel()
	s := newScene(t, "pool_statement_cache=8")
	h.Check(t, s.exec(s.a, bump, 1))
	s.Relay.Record()
	h.Check(t, s.exec(s.a, bump, 1))
	if got := s.wire(); got != "prepare execute" || s.Relay.Commands()[0].Code != testdb.ComStmtClose {
		t.Errorf("its second run sent %+v", s.Relay.Commands())
	}
}

// failGuard sends a statement for b whose guard fails before it has prepared anything.
func (s *scene) failGuard() {
	s.t.Helper()
	if err := s.exec(caelus.WithVars(s.b, map[string]any{"time_zone": "nowhere"}), remove, 3); h.Number(err) != 1298 {
		s.t.Errorf("the call gave %v", err)
	}
	s.wantValues(3, 0, 0)
}

func TestAPredictedIDNeverRunsAStatementThatAnotherHasLeft(t *testing.T) {
	t.Parallel()
	const prepare = "PREPARE left_over FROM '" + bump + "'"
	s := newScene(t, "multiStatements=true")
	s.Exec("CREATE PROCEDURE " + s.Schemas[1] + ".p(x INT) " + prepare)
	s.Exec("CREATE PROCEDURE " + s.Schemas[1] + ".failing() BEGIN " + prepare + "; SIGNAL SQLSTATE '45000'; END")
	texts := []string{prepare, "/*!50000 " + prepare + " */", "CALL p(1)", "CALL p(?)", "CALL failing()", "SELECT 1; " + prepare}
	if !s.Server.IsMySQL() {
		texts = append(texts, "BEGIN NOT ATOMIC "+prepare+"; END", "IF 1 THEN "+prepare+"; END IF", "/*M! "+prepare+" */",
			"SET STATEMENT sql_warnings=1 FOR "+prepare, "EXECUTE IMMEDIATE 'CALL p(1)'")
	}
	for _, text := range texts {
		s.warm()
		var args []any
		if text == "CALL p(?)" {
			args = []any{1}
		}
		if err := s.exec(s.b, text, args...); (err != nil) != (text == "CALL failing()") {
			t.Errorf("%s gave %v", text, err)
		}
		if s.failGuard(); t.Failed() {
			t.Fatalf("that was after %s", text)
		}
	}
}

func TestAPredictedIDNeverRunsAStatementThatOnConnectHasLeft(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	cfg := h.Config(r, 1)
	var prepares atomic.Bool // only at the last reset, or the pool would learn to skip that id
	cfg.OnConnect = func(ctx context.Context, conn caelus.NewConn) error {
		if !prepares.Load() {
			return conn.Exec(ctx, "SELECT 1 INTO @one")
		}
		return conn.Exec(ctx, "PREPARE left_over FROM 'UPDATE "+r.Schemas[0]+".t SET v=v+1 WHERE id=?'")
	}
	s := sceneWith(t, r, cfg)
	prepares.Store(true)
	s.on("USE", mimic.Refuse(1235, "refused"))
	if err := s.exec(s.a, remove, 3); h.Number(err) != 1235 {
		t.Errorf("the call gave %v", err)
	}
	s.wantValues(3, 0, 0)
}

func TestABatchLeavesNoStatementUnderThePredictedID(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var b caelus.Batch
	b.Exec("UPDATE t SET who=? WHERE id=?", 7.5, 2) // which MySQL prepares twice
	b.Exec(bump, 1)
	h.Check(t, b.Run(s.b, s.db))
	s.failGuard()
}

// meaningful are errors on which the pool acts when they come from the server itself.
var meaningful = []int{1243, 1615, 1461, 1064, 1049, 1146, 1047, 1317, 1290, 1792, 1836, 1153, 1927, 4031}

func TestAStatementThatRaisesAnErrorAfterItsWorkRunsOnce(t *testing.T) {
	eachForm(t, func(t *testing.T, s *scene, f form) {
		s.Exec("USE " + s.Schemas[0] + `; CREATE TABLE runs (number INT) ENGINE=MyISAM; CREATE TABLE wanted (number INT);
			CREATE PROCEDURE fail(number INT) BEGIN
				INSERT INTO runs VALUES (number);
				SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO=number, MESSAGE_TEXT='Unknown prepared statement handler (read-only, wait_timeout)';
			END;
			CREATE TRIGGER fail BEFORE UPDATE ON t FOR EACH ROW IF NEW.id<100 THEN CALL fail((SELECT number FROM wanted)); END IF`)
		for _, number := range meaningful {
			for text, arg := range map[string]int{bump: 1, "CALL fail(?)": number} {
				if f.name == "batch" && text != bump {
					continue
				}
				s.Exec(fmt.Sprintf("USE %s; DELETE FROM runs; DELETE FROM wanted; INSERT INTO wanted VALUES (%d)", s.Schemas[0], number))
				s.prime(f)
				s.Relay.Record()
				err := f.send(s.a, s, text, arg)
				runs := s.Int("SELECT COUNT(*) FROM " + s.Schemas[0] + ".runs")
				if number == 1615 { // on which MySQL itself may run a trigger's statement again
					runs = len(sendings.FindAllString(s.wire(), -1))
				}
				if runs != 1 || !strings.Contains(fmt.Sprint(err), fmt.Sprint("Error ", number)) {
					t.Errorf("%s, which raises %d, ran %d times and gave %v", text, number, runs, err)
				}
			}
		}
	})
}

var sendings = regexp.MustCompile(`execute|UPDATE|CALL|PREPARE`)

// misled returns a scene whose server has spent an id behind the pool's back.
func misled(t *testing.T) *scene {
	s := newScene(t, "pool_statement_cache=0")
	for _, hidden := range []string{"PREPARE spent FROM 'DO 1'", "DEALLOCATE PREPARE spent"} {
		s.on("DO 1", testdb.Action{Replace: hidden})
		h.Check(t, s.exec(s.b, "DO 1"))
	}
	s.Relay.Record()
	return s
}

func TestAWrongGuessRunsTheStatementOnceAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	for shard, want := range []string{onThisServer(t, "reset SET USE prepare check execute"), "prepare execute"} {
		ctx := caelus.WithShard(t.Context(), shard)
		s := misled(t)
		h.Check(t, s.exec(ctx, bump, 1))
		if got := s.wire(); !strings.HasPrefix(got, want+" | ") || strings.Count(got, "execute") != 2 {
			t.Errorf("sent %q; want %q, and a second attempt", got, want)
		}
		s.wantValues(1, 1-shard, shard)
		misled(t).first(ctx, "0", "SELECT @@warning_count")
	}
}

func TestATextThatTheServerMayReadOtherwiseIsCountedOnceByTheServer(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	stock := h.Open(t, "mysql", s.DSN(s.Schemas[0]))
	for _, text := range []string{
		"SELECT CONCAT(?, '' /*!99999 , ? */)", "SELECT CONCAT(?, '' /*!999999 , ? */)", "SELECT CONCAT(?, '' /*M! , ? */)", "SELECT CONCAT(?, '' /*!50700 , ? */)",
		`SELECT CONCAT(?, '\'?')`,
	} {
		for _, args := range [][]any{{"a"}, {"a", "b"}} {
			var want string
			wantErr := stock.QueryRow(text, args...).Scan(&want)
			for run := range 2 {
				s.warm()
				s.Relay.ResetCounts()
				var got string
				err := s.db.QueryRowContext(s.a, text, args...).Scan(&got)
				if got != want || fmt.Sprint(err) != fmt.Sprint(wantErr) || err == nil && run > 0 && s.Relay.Trips() != 1 {
					t.Errorf("%s with %v gave %q, %v in %d trips; want %q, %v", text, args, got, err, s.Relay.Trips(), want, wantErr)
				}
			}
		}
	}
}

func TestATextArrivesByteForByte(t *testing.T) {
	eachForm(t, func(t *testing.T, s *scene, f form) {
		s.Exec("ALTER TABLE " + s.Schemas[0] + ".t MODIFY who VARCHAR(64) CHARACTER SET utf8mb4")
		s.prime(f)
		h.Check(t, f.send(s.a, s, "UPDATE t SET who='🙂é''\"\x00' WHERE id=?", 2))
		h.Want(s.a, t, s.db, "F09F9982C3A9272200", "SELECT HEX(who) FROM t WHERE id=2")
		s.prime(f)
		h.Check(t, f.send(s.a, s, "UPDATE t SET who='''\"`@[#--\n/*\x1a' WHERE id=? -- '", 2))
		h.Want(s.a, t, s.db, "272260405B232D2D0A2F2A1A", "SELECT HEX(who) FROM t WHERE id=2")
	})
}

func TestATextLargerThanAPacketArrivesWhole(t *testing.T) {
	t.Parallel()
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--max-allowed-packet=64M"}}), 2)
	s := sceneOn(t, r)
	s.Relay.ResetCounts()
	const size = 1 << 24
	for _, ctx := range []context.Context{s.b, s.a} {
		var n int
		if err := s.db.QueryRowContext(ctx, "SELECT ? + LENGTH('"+strings.Repeat("x", size)+"') AS n", 1).Scan(&n); err != nil || n != size+1 {
			t.Errorf("got %d, %v", n, err)
		}
	}
	if s.Relay.Dials() > 0 {
		t.Error("the connection was replaced")
	}
}

func TestAFailedPrepareGivesTheStockDriversErrorAndKeepsTheConnection(t *testing.T) {
	eachForm(t, func(t *testing.T, s *scene, f form) {
		stock := h.Open(t, "mysql", s.DSNAt(s.Server.Addr, s.Schemas[0], fmt.Sprint("interpolateParams=", f.name == "text")))
		s.Relay.ResetCounts()
		for _, text := range []string{
			"SELECT ? FROM\nWHERE", "SELECT missing FROM t WHERE id=?", "DELETE FROM missing WHERE id=?", "SELECT nothing(?)", "INSERT INTO t VALUES (?)",
		} {
			s.prime(f)
			_, want := stock.Exec(text, 1)
			if err := f.send(s.a, s, text, 1); err == nil || !strings.HasSuffix(err.Error(), want.Error()) || f.name != "batch" && h.Number(err) == 0 {
				t.Errorf("%q gave %v; want %v", text, err, want)
			}
		}
		if s.Relay.Dials() > 0 {
			t.Error("the connection was replaced")
		}
	})
}

func TestWhatAStatementLeavesIsReadByTheNext(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for _, ctx := range []context.Context{s.a, s.a, s.b} {
		conn := h.Must(s.db.Conn(ctx))(t)
		h.Must(conn.ExecContext(ctx, "UPDATE t SET v=v+1 WHERE id<?", 4))(t)
		s.Relay.Record()
		h.Want(ctx, t, conn, "3", "SELECT ROW_COUNT()")
		h.Must(conn.ExecContext(ctx, "INSERT IGNORE INTO t (id) VALUES (?), (?)", 1, 2))(t)
		h.Want(ctx, t, conn, "2", "SELECT @@warning_count")
		h.Want(ctx, t, conn, "1", "SELECT ROW_COUNT() IS NOT NULL AND ?", 1)
		if got := s.wire(); !strings.HasSuffix(got, "prepare | execute") {
			t.Errorf("the reader was not awaited: %s", got)
		}
		h.Check(t, conn.Close())
	}
}

// spans collects the statements that a pool traces.
type spans struct{ all []string }

func (*spans) TraceWait(context.Context, caelus.Span) {}

func (s *spans) TraceStatement(_ context.Context, span caelus.Span) {
	s.all = append(s.all, fmt.Sprint(span.SQL(), " ", span.Err))
}

func TestASpanIsTheCallersStatement(t *testing.T) {
	eachForm(t, func(t *testing.T, s *scene, f form) {
		s.prime(f)
		var seen spans
		defer s.pool.AddTracer(&seen)()
		h.Check(t, f.send(s.a, s, bump, 1))
		if f.name == "transaction" {
			seen.all = seen.all[:len(seen.all)-1] // its COMMIT
		}
		if len(seen.all) != 1 || !strings.HasSuffix(seen.all[0], "UPDATE t SET v=v+? WHERE id=? <nil>") || strings.Contains(seen.all[0], "caelus_") {
			t.Errorf("the spans are %q", seen.all)
		}
	})
}

// wantStopped takes the error of a call that was cancelled while it waited for a lock. On a busy machine
// the call may return before its kill has arrived. It must then say so, and the kill must follow.
func (s *scene) wantStopped(err, cause error) {
	s.t.Helper()
	if h.WantError(s.t, err, cause); errors.Is(err, caelus.ErrOutcomeUnknown) {
		dbtest.Eventually(s.t, "the statement is killed", func() bool {
			return s.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE user=? AND info IS NOT NULL", s.User) == 0
		})
	}
}

func TestACancelWhileThePrepareWaitsForALockRunsNothingLater(t *testing.T) {
	eachForm(t, func(t *testing.T, s *scene, f form) {
		s.prime(f)
		end := s.block(0, "ALTER TABLE "+s.Schemas[0]+".t ADD extra INT")
		ctx, cancel := context.WithCancel(s.a)
		defer cancel()
		failed := make(chan error, 1)
		go func() { failed <- f.send(ctx, s, bump, 1) }()
		dbtest.Eventually(t, "the statement waits", func() bool { return s.threadsIn("Waiting%") > 0 })
		cancel()
		s.wantStopped(<-failed, context.Canceled)
		end()
		s.warm()
		h.Check(t, s.pool.Close())
		dbtest.Eventually(t, "nothing is on its way", func() bool { return s.Threads() == 0 })
		s.wantValues(1, 0, 0)
	})
}

func TestACancelWhileTheGuardWaitsRunsNothingLater(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		unlock := s.LockRow(s.Schemas[0], 50)
		s.Relay.Intercept(func(c testdb.Command) testdb.Action {
			if strings.HasPrefix(c.Text, "SET autocommit") && c.Guard {
				return testdb.Action{Replace: c.Text + ",@waited=(SELECT v FROM " + s.Schemas[0] + ".t WHERE id=50 FOR UPDATE)"}
			}
			return testdb.Action{}
		})
		s.wantStopped(s.exec(caelus.WithQueryTimeout(s.a, 100*time.Millisecond), bump, 1), context.DeadlineExceeded)
		s.Relay.Intercept(nil)
		unlock()
		h.Check(t, s.exec(s.a, bump, 2))
		h.Check(t, s.pool.Close())
		dbtest.Eventually(t, "nothing is on its way", func() bool { return s.Threads() == 0 })
		s.wantValues(1, 0, 0)
		s.wantValues(2, 1, 0)
	})
}

func TestAHolderShowsNoLiteralAfterItsLeaseHasChangedTheMode(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	conn := h.Must(s.db.Conn(s.a))(t)
	defer conn.Close()
	h.Must(conn.ExecContext(s.a, "SET sql_mode='NO_BACKSLASH_ESCAPES'"))(t)
	h.Must(conn.ExecContext(s.a, `SELECT 'C:\', 'secret'`))(t)
	if got := s.pool.Holders()[0].SQL; got != "SELECT ?…" {
		t.Errorf("the holder shows %s", got)
	}
}
