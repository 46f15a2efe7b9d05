package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/test/harness"
)

// eachLoss runs a test with a command that never arrives, and with one that runs but is not answered.
func eachLoss(t *testing.T, test func(t *testing.T, s *scene, a api, fault testdb.Fault, ran int)) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		for ran, fault := range []testdb.Fault{testdb.DropCommand, testdb.LoseReply} {
			t.Run([]string{"command lost", "reply lost"}[ran], func(t *testing.T) {
				s := newScene(t, caelus.Settings{})
				test(t, s, on(s), fault, ran)
				s.wantHealthy()
			})
		}
	})
}

func TestALostStatementOutsideATransactionHasAnUnknownOutcomeAndIsNotSentAgain(t *testing.T) {
	eachLoss(t, func(t *testing.T, s *scene, a api, fault testdb.Fault, ran int) {
		for i, call := range []func() error{
			func() error { return a.exec(s.ctx, bump, 1) },
			func() error { return a.exec(s.ctx, "UPDATE t SET v = v + 1 WHERE id = 2") },
			func() error { return a.readAll(s.ctx, "UPDATE t SET v = v + 1 WHERE id = 3") },
		} {
			s.strike(runs("UPDATE"), fault)
			err := call()
			wantUnknown(t, err, caelus.ErrConnLost)
			wantText(t, fmt.Sprint(err), "db1", s.Schemas[0])
			s.wantSent("UPDATE", i+1)
			s.wantValue(i+1, ran)
		}
	})
}

func TestALostCommitHasAnUnknownOutcomeAndIsNotSentAgain(t *testing.T) {
	eachLoss(t, func(t *testing.T, s *scene, a api, fault testdb.Fault, ran int) {
		s.strike(runs("COMMIT"), fault)
		wantUnknown(t, a.transact(s.ctx, bump, 1), caelus.ErrConnLost)
		s.wantSent("COMMIT", 1)
		s.wantValue(1, ran)
	})
}

func TestAfterAStatementIsLostEveryLaterCallInItsTransactionFails(t *testing.T) {
	eachLoss(t, func(t *testing.T, s *scene, a api, fault testdb.Fault, _ int) {
		for earlier := range 2 {
			tx := harness.Must(a.begin(s.ctx))(t)
			for range earlier {
				harness.Check(t, tx.exec(s.ctx, bump, 1))
			}
			s.Relay.Record()
			s.strike(runs("UPDATE"), fault)
			wantRefused(t, tx.exec(s.ctx, bump, 1), caelus.ErrConnLost)
			wantRefused(t, tx.exec(s.ctx, bump, 1), caelus.ErrConnLost)
			wantRefused(t, tx.commit(), caelus.ErrConnLost)
			s.wantSent("UPDATE", 1)
			s.wantSent("COMMIT", 0)
			s.wantValue(1, 0)
		}
	})
}

// After either, the pool must ask whether the transaction is still open, and the answer is lost too.
func TestAStatementLostAfterAnErrorOrAWarningInItsTransactionHasCommittedNothing(t *testing.T) {
	eachLoss(t, func(t *testing.T, s *scene, a api, fault testdb.Fault, _ int) {
		for _, duplicate := range []string{"INSERT INTO t (id) VALUES (1)", "INSERT IGNORE INTO t (id) VALUES (1)"} {
			for query, args := range map[string][]any{bump: {2}, "UPDATE t SET v = v + 1 WHERE id = 2": nil} {
				tx := a.mustBump(s.ctx, t, 1)
				_ = tx.exec(s.ctx, duplicate)
				s.strike(runs("UPDATE"), fault)
				err := tx.exec(s.ctx, query, args...)
				if wantRefused(t, err, caelus.ErrConnLost); !caelus.SafeToRetry(err) {
					t.Errorf("not safe to retry: %v", err)
				}
				wantRefused(t, tx.commit(), caelus.ErrConnLost)
				s.wantValue(1, 0)
				s.wantValue(2, 0)
			}
		}
	})
}

func TestALostStatementThatCanCommitItsTransactionHasAnUnknownOutcome(t *testing.T) {
	eachLoss(t, func(t *testing.T, s *scene, a api, fault testdb.Fault, ran int) {
		harness.Check(t, s.exec(s.ctx, "CREATE PROCEDURE finish() COMMIT"))
		for i, query := range []string{"CREATE TABLE more (id INT)", "CALL finish()", "COMMIT"} {
			tx := a.mustBump(s.ctx, t, i+1)
			s.strike(runs(query), fault)
			wantUnknown(t, tx.exec(s.ctx, query), caelus.ErrConnLost)
			_ = tx.rollback()
			s.wantValue(i+1, ran)
		}
	})
}

func TestALostRollbackCommitsNothing(t *testing.T) {
	eachLoss(t, func(t *testing.T, s *scene, a api, fault testdb.Fault, _ int) {
		tx := a.mustBump(s.ctx, t, 1)
		s.strike(runs("ROLLBACK"), fault)
		wantRefused(t, tx.rollback(), caelus.ErrConnLost)
		s.wantHealthy()
		s.wantValue(1, 0)
	})
}

func TestAConnectionLostBeforeTheCallersFirstStatementIsReplacedUnseen(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]match{"USE": runs("USE"), "prepare": prepares, "START": runs("START TRANSACTION")} {
		t.Run(name, func(t *testing.T) {
			eachLoss(t, func(t *testing.T, s *scene, a api, fault testdb.Fault, _ int) {
				awaitIt := s.strike(command, fault)
				harness.Check(t, a.transact(s.ctx, bump, 1))
				awaitIt()
				s.wantSent("UPDATE", 1)
				s.wantValue(1, 1)
			})
		})
	}
}

func TestALostPrepareIsFinalOnceTheTransactionHasBegun(t *testing.T) {
	eachLoss(t, func(t *testing.T, s *scene, a api, fault testdb.Fault, _ int) {
		tx := a.mustBump(s.ctx, t, 1)
		s.strike(prepares, fault)
		wantRefused(t, tx.exec(s.ctx, "UPDATE t SET v = ? WHERE id = 2", 1), caelus.ErrConnLost)
		wantRefused(t, tx.commit(), caelus.ErrConnLost)
		s.wantValue(1, 0)
		s.wantValue(2, 0)
	})
}

// bypassRelay is for tests in which a close must have reached the pool's socket
// once the server's thread is gone.
func (s *scene) bypassRelay() {
	s.cfg.Hosts[0].Addr = s.Server.Addr
	harness.Check(s.t, s.pool.Update(s.cfg))
}

func (s *scene) killConnections() {
	s.t.Helper()
	for _, id := range s.threadIDs() {
		_, _ = s.Server.Admin.Exec("KILL " + id) // it may have just left
	}
	s.await("the connections are gone", func() bool { return s.Threads() == 0 })
}

func (s *scene) threadIDs() []string {
	s.t.Helper()
	var ids string
	harness.Check(s.t, s.Server.Admin.QueryRow(
		"SELECT COALESCE(GROUP_CONCAT(id SEPARATOR ' '), '') FROM information_schema.processlist WHERE user = ?", s.User).Scan(&ids))
	return strings.Fields(ids)
}

func TestIdleConnectionsThatTheServerClosedCostNoError(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{MaxConns: 4})
		s.bypassRelay()
		for _, call := range []func(context.Context, string, ...any) error{on(s).exec, on(s).transact} {
			s.borrow(4)()
			harness.Check(t, call(s.ctx, bump, 1))
			s.killConnections()
			harness.Check(t, call(s.ctx, bump, 1))
		}
		s.wantValue(1, 4)
	})
}

func TestAnIdleConnectionThatTheNetworkCutCostsNoError(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		bestOf(t, func() error { // the call can overtake the news of the cut
			s := newScene(t, caelus.Settings{})
			harness.Check(t, on(s).exec(s.ctx, bump, 1))
			s.Relay.CutAll()
			return on(s).exec(s.ctx, bump, 1)
		})
	})
}

func TestATransactionSurvivesALossOnlyUntilItsFirstStatement(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{})
		s.bypassRelay()
		tx := harness.Must(on(s).begin(s.ctx))(t)
		s.killConnections()
		harness.Check(t, tx.exec(s.ctx, bump, 1))
		s.killConnections()
		wantRefused(t, tx.exec(s.ctx, bump, 2), caelus.ErrConnLost)
		wantRefused(t, tx.exec(s.ctx, bump, 3), caelus.ErrConnLost)
		wantRefused(t, tx.commit(), caelus.ErrConnLost)
		for id := 1; id <= 3; id++ {
			s.wantValue(id, 0)
		}
	})
}

func TestAPinnedConnectionIsNeverSwappedOnceItHasBeenUsed(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 2})
	conn := harness.Must(s.db.Conn(s.ctx))(t)
	defer conn.Close()
	harness.Want(s.ctx, t, conn, "1", "SELECT GET_LOCK(?, 0)", s.User)
	s.killConnections()
	wantCause(t, errorOf(conn.ExecContext(s.ctx, "DO 1")), caelus.ErrConnLost)
	wantRefused(t, errorOf(conn.ExecContext(s.ctx, bump, 1)), caelus.ErrConnLost)
	wantRefused(t, errorOf(conn.BeginTx(s.ctx, nil)), caelus.ErrConnLost)
	wantRefused(t, conn.PingContext(s.ctx), caelus.ErrConnLost)
	s.wantSent("UPDATE", 0)
}

func TestRowsThatAreCutShortEndWithAnError(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{})
		r := harness.Must(on(s).query(s.ctx, endless))(t)
		s.Relay.CutAll()
		wantCause(t, readRest(r), caelus.ErrConnLost)
		s.wantSent("SELECT REPEAT", 1)
		s.wantHealthy()
	})
}
