package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/test/harness"
)

func TestACallCancelledBeforeItHasAConnectionSendsNothing(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{AcquireTimeout: caelus.Off})
		release := s.borrow(1)
		ctx, cancel := s.cancellable()
		result := start(t, func() error { return on(s).exec(ctx, bump, 1) })
		s.await("the call waits", func() bool { return s.stats().Waiting == 1 })
		cancel()
		wantRefused(t, result(), context.Canceled)
		release()
		wantRefused(t, on(s).exec(ctx, bump, 1), context.Canceled)

		s.wantHealthy()
		s.wantSent("UPDATE", 0)
		s.wantSent("KILL", 0)
		harness.Check(t, s.kept())
	})
}

func TestACallCancelledDuringThePoolsOwnCommandRunsNothingAndSendsNoKillQuery(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		for name, command := range map[string]match{"USE": runs("USE"), "prepare": prepares, "START": runs("START TRANSACTION")} {
			for _, answered := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s, answered=%t", name, answered), func(t *testing.T) {
					s := newScene(t, caelus.Settings{})
					ctx, cancel := s.cancellable()
					s.onFirst(command, func() testdb.Action {
						if cancel(); answered {
							return testdb.Action{}
						}
						return testdb.Action{Fault: testdb.HoldReply}
					})
					wantRefused(t, start(t, func() error { return on(s).transact(ctx, bump, 1) })(), context.Canceled)

					s.wantHealthy()
					s.wantSent("UPDATE", 0)
					s.wantSent("KILL QUERY", 0)
					if answered { // otherwise the flight may be waiting for a lock, so its abandoned thread is ended
						s.wantSent("KILL", 0)
					}
				})
			}
		}
	})
}

func TestAnUpdateCancelledWhileItWaitsForALockChangesNothingAndKeepsItsConnection(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		bestOf(t, func() error {
			s := newScene(t, caelus.Settings{})
			unlock := s.lock(1)
			ctx, cancel := s.cancellable()
			result := start(t, func() error { return on(s).exec(ctx, bump, 1) })
			s.awaitRunning("UPDATE", 1)
			cancel()
			err := result()
			if wantCause(t, err, context.Canceled); certain(err) != nil {
				return err
			}
			unlock()
			s.wantValue(1, 0)
			s.wantHealthy()
			return s.kept()
		})
	})
}

func TestACancelledCallReturnsAfterOneRoundTripOnceTheControlConnectionIsOpen(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{})
	s.lock(1)
	cancelOne := func() error {
		ctx, cancel := s.cancellable()
		result := start(t, func() error { return s.exec(ctx, bump, 1) })
		s.awaitRunning("UPDATE", 1)
		s.Relay.ResetCounts()
		began := time.Now()
		cancel()
		wantCause(t, result(), context.Canceled)
		miss := within(t, 250*time.Millisecond, began)
		trips := s.Relay.Trips()
		if s.awaitRunning("UPDATE", 0); trips > 3 {
			return fmt.Errorf("it took %d round trips", trips)
		}
		return miss
	}
	_ = cancelOne() // this one dials
	bestOf(t, cancelOne)
}

func TestATransactionGoesOnAfterOneOfItsStatementsIsCancelled(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		bestOf(t, func() error {
			s := newScene(t, caelus.Settings{})
			unlock := s.lock(3)
			tx := on(s).mustBump(s.ctx, t, 1)
			ctx, cancel := s.cancellable()
			result := start(t, func() error { return tx.exec(ctx, "UPDATE t SET v = 1 WHERE id IN (2, 3)") })
			s.awaitRunning("UPDATE t SET v = 1", 1)
			cancel()
			wantRefused(t, result(), context.Canceled)
			unlock()
			if err := errors.Join(tx.exec(s.ctx, bump, 4), tx.commit()); err != nil {
				s.wantValue(1, 0)
				return err
			}
			for id, want := range map[int]int{1: 1, 2: 0, 3: 0, 4: 1} {
				s.wantValue(id, want)
			}
			return s.kept()
		})
	})
}

func TestATransactionWhoseContextEndsCommitsNothing(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{})
		ctx, cancel := s.cancellable()
		tx := on(s).mustBump(ctx, t, 1)
		cancel()
		if err := tx.commit(); !errors.Is(err, sql.ErrTxDone) {
			wantRefused(t, err, context.Canceled)
		}
		s.wantHealthy()
		s.wantValue(1, 0)
		s.wantSent("KILL", 0)
	})
}

func TestCancellingStopsAQueryWhoseRowsAreOpen(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		for name, finish := range map[string]func(rows) error{"being read": readRest, "being drained by Close": rows.Close} {
			t.Run(name, func(t *testing.T) {
				bestOf(t, func() error {
					s := newScene(t, caelus.Settings{})
					ctx, cancel := s.cancellable()
					r := harness.Must(on(s).query(ctx, endless))(t)
					if !r.Next() {
						t.Fatal(r.Err())
					}
					result := start(t, func() error { return errors.Join(finish(r), r.Err()) })
					s.awaitRunning("SELECT REPEAT", 1)
					cancel()
					err := result()
					wantCause(t, err, context.Canceled)
					s.awaitRunning("SELECT REPEAT", 0)
					s.wantHealthy()
					return errors.Join(certain(err), s.kept())
				})
			})
		}
	})
}

func TestCancellingStopsAQueryWhoseRowsNobodyReads(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{})
		ctx, cancel := s.cancellable()
		r := harness.Must(on(s).query(ctx, endless))(t)
		cancel()
		s.awaitRunning("SELECT REPEAT", 0)
		wantCause(t, readRest(r), context.Canceled)
		s.wantHealthy()
	})
}

func TestAKilledQueryNeverPassesOffItsResultAsWhole(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		s := newScene(t, caelus.Settings{})
		ctx, cancel := s.cancellable()
		result := start(t, func() error { return on(s).readAll(ctx, "SELECT SLEEP(100)") })
		s.awaitRunning("SELECT SLEEP", 1)
		cancel()
		wantCause(t, result(), context.Canceled)
		s.awaitRunning("SELECT SLEEP", 0)
	})
}

func TestAnExecThatAKillEndsEarlyWithoutAnErrorIsNoSuccess(t *testing.T) {
	t.Parallel()
	bestOf(t, func() (miss error) {
		s := newScene(t, caelus.Settings{})
		holder := harness.Must(s.Server.Admin.Conn(t.Context()))(t)
		defer holder.Close()
		harness.Must(holder.ExecContext(t.Context(), "DO GET_LOCK(?, 0)", s.User))(t)
		for _, query := range []string{"DO SLEEP(100)", "SELECT SLEEP(100)", "DO GET_LOCK('" + s.User + "', 100)"} {
			ctx, cancel := s.cancellable()
			result := start(t, func() error { return s.exec(ctx, query) })
			s.awaitRunning(query, 1)
			cancel()
			err := result()
			wantCause(t, err, context.Canceled)
			miss = errors.Join(miss, certain(err))
			s.wantHealthy() // and is not told of a lost lock
		}
		return miss
	})
}

func TestACancelledExecOfAFunctionThatWritesIsReportedTruly(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{})
	harness.Check(t, s.exec(s.ctx, "CREATE FUNCTION f(n INT) RETURNS INT DETERMINISTIC BEGIN UPDATE t SET v = 1 WHERE id = n; RETURN 1; END"))
	for id, query := range map[int]string{1: "DO f(1)", 2: "SELECT f(2), SLEEP(100)"} {
		unlock := s.lock(1)
		err := s.exec(caelus.WithQueryTimeout(s.ctx, 300*time.Millisecond), query)
		unlock()
		if wantCause(t, err, context.DeadlineExceeded); certain(err) == nil {
			s.wantValue(id, 0)
		}
	}
}

func TestACancelledProcedureThatHandlesItsKillHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{})
	harness.Check(t, s.exec(s.ctx, "CREATE PROCEDURE p() BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN END; UPDATE t SET v = 1 WHERE id = 1; END"))
	s.lock(1)
	ctx, cancel := s.cancellable()
	result := start(t, func() error { return s.exec(ctx, "CALL p()") })
	s.awaitRunning("UPDATE", 1)
	cancel()
	wantUnknown(t, result(), context.Canceled)
	s.wantHealthy()
}

// A kill in the middle of these leaves a MyISAM table corrupt.
func TestOptimizeAndRepairAreNeverKilled(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		for _, query := range []string{"OPTIMIZE TABLE t", "REPAIR TABLE t"} {
			s := newScene(t, caelus.Settings{})
			unlock := s.lock(1)
			ctx, cancel := s.cancellable()
			result := start(t, func() error { return on(s).exec(ctx, query) })
			s.awaitRunning(query, 1)
			cancel()
			wantUnknown(t, result(), context.Canceled)
			unlock()
			s.wantHealthy()
			s.wantSent("KILL", 0)
		}
	})
}

func TestKillsWorkUnderColumnsWithAlias(t *testing.T) {
	t.Parallel()
	bestOf(t, func() error {
		s := newScene(t, caelus.Settings{}, "columnsWithAlias=true")
		s.lock(1)
		s.wantHealthy()
		err := s.exec(caelus.WithQueryTimeout(s.ctx, 100*time.Millisecond), bump, 1)
		wantCause(t, err, context.DeadlineExceeded)
		return certain(err)
	})
}

func TestAServerWhoseRunIsUnknownIsLogged(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{}, "sql_select_limit=0")
	harness.Check(t, s.exec(s.ctx, bump, 1))
	wantText(t, s.log.String(), "cannot be killed")
}

// The kill may have ended its wait for a replica, and the server answers OK either way.
func TestAWriteThatAKillMayHaveReachedHasAnUnknownOutcome(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		bestOf(t, func() error {
			s := newScene(t, caelus.Settings{})
			s.Relay.Intercept(func(c testdb.Command) testdb.Action {
				if runs("UPDATE")(c) {
					return testdb.Action{DelayReply: 300 * time.Millisecond}
				}
				if runs("KILL")(c) && !strings.HasSuffix(c.Text, " 4294967295") { // all but the test for a proxy
					return testdb.Action{Replace: "DO 0"} // MariaDB would spare a thread that has finished
				}
				return testdb.Action{}
			})
			ctx, cancel := s.cancellable()
			result := start(t, func() error { return on(s).exec(ctx, bump, 1) })
			s.await("the write is committed", func() bool { return s.value(1) == 1 })
			cancel()
			err := result()
			if s.stats().Kills == 0 {
				return errors.New("the reply came before any kill")
			}
			wantUnknown(t, err, context.Canceled)
			return s.kept()
		})
	})
}

func TestACancelledQueryThatWritesIsNeverReportedAsStoppedOnceItHasCommitted(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		bestOf(t, func() error {
			s := newScene(t, caelus.Settings{})
			s.onFirst(runs("UPDATE"), func() testdb.Action { return testdb.Action{DelayReply: 300 * time.Millisecond} })
			ctx, cancel := s.cancellable()
			result := start(t, func() error { return errorOf(on(s).query(ctx, "UPDATE t SET v = 1 WHERE id = 1")) })
			s.await("the write is committed", func() bool { return s.value(1) == 1 })
			cancel()
			err := result()
			if err == nil {
				return errors.New("the reply came before the cancel")
			}
			wantUnknown(t, err, context.Canceled)
			return nil
		})
	})
}

func TestACancelledCommitIsNeverKilled(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		commit := func(t *testing.T, fault testdb.Fault) error {
			s := newScene(t, caelus.Settings{})
			ctx, cancel := s.cancellable()
			tx := on(s).mustBump(ctx, t, 1)
			s.onFirst(runs("COMMIT"), func() testdb.Action { cancel(); return testdb.Action{Fault: fault} })
			err := start(t, tx.commit)()
			s.wantValue(1, 1)
			s.wantHealthy()
			s.wantSent("KILL", 0)
			return err
		}
		t.Run("with no reply its outcome is unknown", func(t *testing.T) {
			wantUnknown(t, commit(t, testdb.HoldReply), context.Canceled)
		})
		t.Run("with a prompt reply it succeeds", func(t *testing.T) {
			bestOf(t, func() error { return commit(t, testdb.NoFault) })
		})
	})
}

func TestACancelledCallThatMayHaveCommittedAPartHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	const both = "UPDATE t SET v = v + 1 WHERE id = 1; UPDATE t SET v = v + 2 WHERE id = 2"
	for _, query := range []string{"CALL both_rows()", both} {
		s := newScene(t, caelus.Settings{}, "multiStatements=true")
		harness.Check(t, s.exec(s.ctx, "CREATE PROCEDURE both_rows() BEGIN "+both+"; END"))
		s.lock(2)
		ctx, cancel := s.cancellable()
		result := start(t, func() error { return s.exec(ctx, query) })
		s.awaitRunning("UPDATE t SET v = v + 2", 1)
		cancel()
		wantUnknown(t, result(), context.Canceled)
		s.wantValue(1, 1)
		s.wantHealthy()
	}
}

func TestAPinnedConnectionKeepsItsSessionAfterACancelledCall(t *testing.T) {
	t.Parallel()
	bestOf(t, func() error {
		s := newScene(t, caelus.Settings{})
		s.lock(1)
		conn := harness.Must(s.db.Conn(s.ctx))(t)
		defer conn.Close()
		harness.Must(conn.ExecContext(s.ctx, "SET @mine = 7"))(t)
		ctx, cancel := s.cancellable()
		result := start(t, func() error { return errorOf(conn.ExecContext(ctx, bump, 1)) })
		s.awaitRunning("UPDATE", 1)
		cancel()
		wantCause(t, result(), context.Canceled)
		if err := conn.PingContext(s.ctx); err != nil {
			return err
		}
		harness.Want(s.ctx, t, conn, "7", "SELECT @mine")
		return nil
	})
}
