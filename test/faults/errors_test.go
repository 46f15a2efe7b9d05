package faults

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestAProcedureThatCommitsAndThenMeetsARetryableErrorIsNotCalledAgain(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{}, "rejectReadOnly=true")
		for i, number := range []int{1615, 1461, 1290, 1792, 1836, 1213} {
			harness.Check(t, s.exec(s.ctx, fmt.Sprintf("CREATE PROCEDURE p%[1]d(n INT) BEGIN UPDATE t SET v = v + 1 WHERE id = n; COMMIT; "+
				"SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = %[1]d, MESSAGE_TEXT = 'the --read-only option'; END", number)))
			if err := on(s).exec(s.ctx, fmt.Sprintf("CALL p%d(?)", number), i+1); harness.Number(err) != number {
				t.Errorf("got error %v; want the server's %d", err, number)
			}
			s.wantValue(i+1, 1)
		}
	})
}

func TestOrdinaryErrorsComeBackBareAndKeepTheConnection(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{}, "maxAllowedPacket=4096")
		s.lock(1)
		lockBusy := map[bool]int{false: 1205, true: 3572}[s.Server.IsMySQL()]
		for query, want := range map[string]int{
			"INSERT INTO t VALUES (2, 0, '')":                    1062,
			"SELECT FROM":                                        1064,
			"SELECT * FROM nowhere":                              1146,
			"UPDATE t SET who = REPEAT('x', 99) WHERE id = 2":    1406,
			"SELECT v FROM t WHERE id = 1 FOR UPDATE NOWAIT":     lockBusy,
			"SELECT (SELECT id FROM t WHERE id < a.id) FROM t a": 1242, // after its first rows
		} {
			for _, err := range []error{on(s).exec(s.ctx, query), on(s).readAll(s.ctx, query), on(s).transact(s.ctx, query)} {
				if harness.Number(err) != want {
					t.Errorf("%s: got error %v; want the server's %d", query, err, want)
				}
			}
		}
		wantRefused(t, on(s).exec(s.ctx, "DO '"+strings.Repeat("x", 5000)+"'"), mysql.ErrPktTooLarge)

		result := start(t, func() error { return on(s).exec(s.ctx, bump, 1) })
		s.awaitRunning("UPDATE", 1)
		s.Exec("KILL QUERY " + s.threadIDs()[0])
		if err := result(); harness.Number(err) != 1317 {
			t.Errorf("after an operator's kill, got error %v; want the server's 1317", err)
		}
		s.wantHealthy()
		harness.Check(t, s.kept())
	})
}

func TestADeadlockEndsTheTransactionAndKeepsTheConnection(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{MaxConns: 2})
		survivor, victim := on(s).mustBump(s.ctx, t, 1), on(s).mustBump(s.ctx, t, 2)
		harness.Check(t, survivor.exec(s.ctx, "UPDATE t SET v = 9 WHERE id > 10")) // the server spares the larger
		result := start(t, func() error { return survivor.exec(s.ctx, bump, 2) })
		if err := victim.exec(s.ctx, bump, 1); harness.Number(err) != 1213 {
			t.Fatalf("got error %v; want the server's 1213", err)
		}
		wantRefused(t, victim.exec(s.ctx, bump, 3), caelus.ErrTxAborted)
		wantRefused(t, victim.commit(), caelus.ErrTxAborted)
		harness.Check(t, errors.Join(result(), survivor.commit(), s.kept()))
		s.wantValue(2, 1)
		s.wantValue(3, 0)
	})
}

func TestAConnectionKilledUnderItsStatementIsNotLentAgain(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{})
		s.lock(1)
		result := start(t, func() error { return on(s).exec(s.ctx, bump, 1) })
		s.awaitRunning("UPDATE", 1)
		s.killConnections()
		if err := result(); harness.Number(err) != 1317 { // the server may get a last word in
			wantCause(t, err, caelus.ErrOutcomeUnknown)
		}
		s.wantHealthy()
		s.wantSent("UPDATE", 1)
	})
}

func TestAPacketTooLargeForTheServerRetiresTheConnection(t *testing.T) {
	t.Parallel()
	server := dbtest.Start(t, testdb.Options{Flags: []string{"--max-allowed-packet=32K"}})
	bestOf(t, func() error {
		s := newSceneOn(t, dbtest.NewOn(t, server, 1), caelus.Settings{})
		err := s.exec(s.ctx, "DO '"+strings.Repeat("x", 40_000)+"'")
		if err == nil || errors.Is(err, driver.ErrBadConn) || s.stats().Retired["broken"] != 1 {
			t.Errorf("got error %v, and retired %v; want one broken connection", err, s.stats().Retired)
		}
		s.wantHealthy()
		s.wantSent("DO '", 1)
		if harness.Number(err) != 1153 { // the server's close can overtake its answer
			return err
		}
		return nil
	})
}

func TestTheDriversReadTimeoutLosesTheConnectionWithAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{}, "readTimeout=1s")
	s.await("a dial succeeds in time", func() bool { return s.exec(s.ctx, bump, 2) == nil })
	s.lock(1)
	wantUnknown(t, s.exec(s.ctx, bump, 1), caelus.ErrConnLost)
}

func TestACommitThatTheServerRefusesLeavesNoDoubtAndRetiresTheConnection(t *testing.T) {
	t.Parallel()
	s := newSceneOn(t, dbtest.NewOn(t, dbtest.Start(t, testdb.Options{}), 1), caelus.Settings{})
	tx := handle(s).mustBump(s.ctx, t, 1)
	harness.Check(t, s.Server.SetReadOnly(t.Context(), true))
	if err := tx.commit(); harness.Number(err) != 1290 {
		t.Errorf("got error %v; want the server's 1290", err)
	}
	s.wantHealthy()
	s.wantValue(1, 0)
	s.wantRetired("broken", 1)
}
