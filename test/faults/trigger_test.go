package faults

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// addTrigger gives t a trigger that does nothing, and takes longer to load the more lines it has.
func (s *scene) addTrigger(lines int) {
	body := strings.Repeat("DO 1"+strings.Repeat("+1", 40)+";", lines)
	s.Exec("CREATE DEFINER = " + s.User + " TRIGGER " + s.Schemas[0] + ".slow BEFORE UPDATE ON " + s.Schemas[0] + ".t " +
		"FOR EACH ROW IF 0 THEN " + body + " END IF")
}

// evictTable makes the next statement on t load its triggers.
func (s *scene) evictTable() { s.Exec("FLUSH TABLES " + s.Schemas[0] + ".t") }

func TestACancelledWriteLeavesItsTablesTriggersWhole(t *testing.T) {
	t.Parallel()
	if dbtest.Shared(t).IsMySQL() {
		t.Skip("only MariaDB caches a trigger whose loading was killed")
	}
	// A prepare that outlasts its grace gets KILL CONNECTION, and a statement KILL QUERY.
	for name, call := range map[string]struct {
		query string
		args  []any
		lines int
	}{
		"as text":  {"UPDATE t SET v = SLEEP(20) WHERE id = 1", nil, 2000},
		"prepared": {"UPDATE t SET v = SLEEP(20) WHERE id = ?", []any{1}, 8000},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, caelus.Settings{})
			s.addTrigger(call.lines)
			for _, delay := range []time.Duration{0, time.Millisecond, 3 * time.Millisecond, 10 * time.Millisecond} {
				s.evictTable()
				ctx, cancel := s.cancellable()
				s.Relay.Intercept(func(c testdb.Command) testdb.Action {
					if strings.Contains(c.Text, "SLEEP") {
						time.AfterFunc(delay, cancel)
					}
					return testdb.Action{}
				})
				uncached := call.query + " -- " + delay.String()
				wantCause(t, s.exec(ctx, uncached, call.args...), context.Canceled)
				s.await("the write has stopped", func() bool {
					return s.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE db = ? AND info LIKE 'UPDATE%'", s.Schemas[0]) == 0
				})
				harness.Check(t, s.exec(s.ctx, "UPDATE t SET v = v + 1 WHERE id = 2"))
			}
		})
	}
}

func TestAKillMeantForOneStatementOfAProcedureSparesTheNextOnesTriggers(t *testing.T) {
	t.Parallel()
	if dbtest.Shared(t).IsMySQL() {
		t.Skip("only MariaDB caches a trigger whose loading was killed")
	}
	s := newScene(t, caelus.Settings{})
	s.addTrigger(8000)
	s.Exec("CREATE DEFINER = " + s.User + " PROCEDURE " + s.Schemas[0] + ".p() " +
		"BEGIN DO GET_LOCK(DATABASE(), 20); UPDATE t SET v = SLEEP(20) WHERE id = 1; END")
	s.evictTable()
	holder := harness.Must(s.Server.Admin.Conn(t.Context()))(t)
	defer holder.Close()
	harness.Must(holder.ExecContext(t.Context(), "DO GET_LOCK(?, 0)", s.Schemas[0]))(t)

	// The procedure goes on between the look at its thread and the kill.
	awaitKill, letGo := s.holdBack(func(c testdb.Command) bool { return runs("KILL")(c) && strings.Contains(c.Text, "@") })
	ctx, cancel := s.cancellable()
	result := start(t, func() error { return s.exec(ctx, "CALL p()") })
	s.awaitRunning("DO GET_LOCK", 1)
	cancel()
	awaitKill()
	harness.Must(holder.ExecContext(t.Context(), "DO RELEASE_LOCK(?)", s.Schemas[0]))(t)
	s.awaitRunning("UPDATE", 1)
	letGo()
	wantCause(t, result(), context.Canceled)
	s.awaitRunning("UPDATE", 0)
	harness.Check(t, s.exec(s.ctx, "UPDATE t SET v = v + 1 WHERE id = 2"))
}

func TestAKillLandsAlthoughTheServerRefusesTheLookAtItsThread(t *testing.T) {
	t.Parallel()
	bestOf(t, func() error {
		s := newScene(t, caelus.Settings{})
		s.lock(1)
		cancelIt := s.blockedCall(bump, 1)
		spares := `SET @caelus_queries = '{"` + s.threadIDs()[0] + `": -1}'`
		var looks atomic.Int64
		s.Relay.Intercept(func(c testdb.Command) testdb.Action {
			if !runs("SET @caelus_queries = (")(c) {
				return testdb.Action{}
			}
			if looks.Add(1) == 1 {
				return testdb.Action{Replace: spares}
			}
			return testdb.Action{Replace: "DO no_such_column"}
		})
		wantCause(t, cancelIt(), context.Canceled)
		return s.kept()
	})
}

// Such a thread is in the same states as one that is about to open its tables.
func TestAStatementThatWorksWithoutTablesIsKilled(t *testing.T) {
	t.Parallel()
	for _, query := range []string{"DO BENCHMARK(1e11, 1 + 1)", "CALL spin()"} {
		t.Run(query, func(t *testing.T) {
			bestOf(t, func() error {
				s := newScene(t, caelus.Settings{})
				s.Exec("CREATE DEFINER = " + s.User + " PROCEDURE " + s.Schemas[0] + ".spin() LOOP DO 1; END LOOP")
				ctx, cancel := s.cancellable()
				result := start(t, func() error { return s.exec(ctx, query) })
				s.awaitRunning("DO", 1)
				cancel()
				wantCause(t, result(), context.Canceled)
				s.wantHealthy()
				return s.kept()
			})
		})
	}
}
