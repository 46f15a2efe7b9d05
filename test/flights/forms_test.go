package flights

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// A form is a way to have a statement for schema a travel in one form of flight.
type form struct {
	name   string
	params []string
	// ready comes after warm, and before each statement.
	ready func(*scene)
	send  func(ctx context.Context, s *scene, query string, args ...any) error
	// wire is how bump then travels, with a bar between trips.
	wire string
}

var forms = []form{
	{name: "text", params: []string{"pool_prepare=client"}, wire: "reset SET USE UPDATE"},
	{name: "named", wire: "reset SET USE prepare check execute"},
	{name: "predicted", params: []string{"pool_statement_cache=0"}, ready: enterA, wire: "prepare execute"},
	{name: "cached", params: []string{"pool_statement_cache=8"}, ready: cacheInA, wire: "execute"},
	{name: "awaited", ready: loseIDs, wire: "reset SET USE prepare | execute"},
	{name: "transaction", send: sendInTx, wire: "reset SET USE START prepare check execute | COMMIT"},
	{name: "batch", send: sendInBatch, wire: "reset SET USE SET START PREPARE ROLLBACK"},
}

func enterA(s *scene) { h.Check(s.t, s.exec(s.a, "SELECT 1 FROM t WHERE id=?", 1)) }

func cacheInA(s *scene) {
	enterA(s)
	h.Check(s.t, s.exec(s.a, bump, 100))
}

func loseIDs(s *scene) { h.Check(s.t, s.exec(s.b, "DESCRIBE t")) }

func sendInTx(ctx context.Context, s *scene, query string, args ...any) error {
	tx, err := h.Must(s.pool.Shard(0))(s.t).Begin(ctx)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, query, args...); err != nil {
		_ = tx.Rollback(ctx)
		return err
	}
	return tx.Commit(ctx)
}

func sendInBatch(ctx context.Context, s *scene, query string, args ...any) error {
	var b caelus.Batch
	b.Exec(query, args...)
	return b.Run(ctx, s.db)
}

// eachForm runs the forms side by side, since they mostly wait.
func eachForm(t *testing.T, test func(*testing.T, *scene, form), params ...string) {
	t.Parallel()
	h.Parallel(len(forms), func(i int) {
		f := forms[i]
		if f.send == nil {
			f.send = func(ctx context.Context, s *scene, query string, args ...any) error {
				return s.exec(ctx, query, args...)
			}
		}
		f.wire = onThisServer(t, f.wire)
		t.Run(f.name, func(t *testing.T) { test(t, newScene(t, slices.Concat(f.params, params)...), f) })
	})
}

// onThisServer adds the DO that clears FOUND_ROWS(), where the guard's SET cannot.
func onThisServer(t *testing.T, wire string) string {
	if dbtest.Shared(t).IsMySQL() {
		return strings.Replace(wire, "reset", "reset DO", 1)
	}
	return wire
}

// prime readies the scene for a statement in that form.
func (s *scene) prime(f form) {
	s.Relay.Intercept(nil)
	s.warm()
	if f.ready != nil {
		f.ready(s)
	}
}

// wire describes the recorded commands that have replies.
func (s *scene) wire() string {
	names := map[byte]string{
		testdb.ComReset: "reset", testdb.ComStmtPrepare: "prepare", testdb.ComStmtReset: "check",
		testdb.ComStmtExecute: "execute", testdb.ComSetOption: "option", testdb.ComPing: "ping",
	}
	var words []string
	for _, c := range s.Relay.Commands() {
		if c.IsTrip() && words != nil {
			words = append(words, "|")
		}
		if name := names[c.Code]; name != "" {
			words = append(words, name)
		} else if c.Code == testdb.ComQuery {
			verb, _, _ := strings.Cut(c.Text, " ")
			words = append(words, verb)
		}
	}
	return strings.Join(words, " ")
}

func TestEachFormSendsWhatIsDueAndNoMore(t *testing.T) {
	eachForm(t, func(t *testing.T, s *scene, f form) {
		s.prime(f)
		s.Relay.Record()
		h.Check(t, f.send(s.a, s, bump, 1))
		if got := s.wire(); got != f.wire {
			t.Errorf("sent %q; want %q", got, f.wire)
		}
		s.wantValues(1, 1, 0)
	})
}

// A mishap befalls one command of a flight.
type mishap struct {
	action  testdb.Action
	cancels bool   // the call, as the command passes
	kill    string // is sent by an operator just before the command
}

var mishaps = []mishap{
	{action: testdb.Action{Fault: testdb.DropCommand}},
	{action: testdb.Action{Fault: testdb.LoseReply}},
	{action: testdb.Action{Fault: testdb.LoseReplies}},
	{action: testdb.Action{Fault: testdb.HoldReply}, cancels: true},
	{action: testdb.Action{Delay: 100 * time.Millisecond}, cancels: true},
	{action: testdb.Action{DelayReply: 100 * time.Millisecond}, cancels: true},
	{action: mimic.Refuse(1317, "Query execution was interrupted")},
	{kill: "KILL QUERY"},
	{kill: "KILL CONNECTION"},
}

// suffer bumps a row while a mishap befalls the flight's nth command that has a reply.
func (s *scene) suffer(f form, m mishap, nth int32, id int) error {
	s.prime(f)
	s.Relay.Record()
	const askThread = "SELECT CONNECTION_ID() LIMIT 1" // with which FOUND_ROWS() must be cleared
	var thread int
	h.Check(s.t, s.db.QueryRowContext(s.current(f), askThread).Scan(&thread))
	pooled := h.ConnThatSent(s.t, s.Rig, askThread)

	ctx, cancel := context.WithCancel(s.a)
	defer cancel()
	var seen atomic.Int32
	s.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if c.Conn != pooled || c.Code == testdb.ComStmtClose || seen.Add(1) != nth {
			return testdb.Action{}
		}
		if m.cancels {
			cancel()
		}
		if m.kill != "" {
			_, _ = s.Server.Admin.Exec(fmt.Sprint(m.kill, " ", thread)) // the connection may be gone
		}
		return m.action
	})
	err := f.send(ctx, s, bump, id)
	dbtest.Eventually(s.t, "the flight has come to the mishap", func() bool { return err != nil || seen.Load() >= nth })
	return err
}

// current returns the context of the schema in which prime leaves the connection.
func (s *scene) current(f form) context.Context {
	if strings.HasPrefix(f.wire, "reset") {
		return s.b
	}
	return s.a
}

func skipUnlessKillsEnd(t *testing.T) {
	h.Slow(t)
	if dbtest.Shared(t).IsMySQL57() {
		t.Skip("this build can keep a killed connection's thread for ever")
	}
}

func TestAWriteRunsAtMostOnceAndTellsTheTruthWhereverItsFlightFails(t *testing.T) {
	skipUnlessKillsEnd(t)
	eachForm(t, func(t *testing.T, s *scene, f form) {
		points := len(strings.Fields(strings.ReplaceAll(f.wire, "|", "")))
		var errs []error
		for _, m := range mishaps {
			for nth := 1; nth <= points; nth++ {
				errs = append(errs, s.suffer(f, m, int32(nth), len(errs)+1))
			}
		}
		s.prime(f)
		h.Check(t, s.pool.Close())
		dbtest.Eventually(t, "nothing is on its way", func() bool { return s.Threads() == 0 })
		for i, err := range errs {
			v := s.values(i + 1)
			if v[1] != 0 || v[0] > 1 || err == nil && v[0] == 0 || err != nil && v[0] == 1 && !errors.Is(err, caelus.ErrOutcomeUnknown) {
				t.Errorf("%+v at command %d of %q gave %v, and the schemas hold %v", mishaps[i/points], i%points+1, f.wire, err, v)
			}
		}
	})
}

// An operator's kills land wherever they like, also between two statements of a guard.
func TestAStormOfKillsLeavesEveryWriteAccountedFor(t *testing.T) {
	h.Slow(t)
	t.Parallel()
	for _, f := range []form{forms[0], forms[1], forms[len(forms)-1]} {
		t.Run(f.name, func(t *testing.T) {
			r := dbtest.New(t, 2)
			cfg := h.Config(r, 1, f.params...)
			cfg.Hosts[0].Addr = r.Server.Addr
			s := sceneWith(t, r, cfg)
			storm := h.Within(t, time.Second+h.Soak(t)/10)
			calm := make(chan struct{})
			go func() {
				defer close(calm)
				s.killQueries(storm)
			}()
			var done, doubted [2]int
			for i := 0; storm.Err() == nil; i++ {
				ctx := caelus.WithQueryTimeout(caelus.WithShard(t.Context(), i%2), 45*time.Second)
				var err error
				if f.send != nil {
					err = f.send(ctx, s, bump, 1)
				} else {
					err = s.exec(ctx, bump, 1)
				}
				switch {
				case err == nil:
					done[i%2]++
				case errors.Is(err, context.DeadlineExceeded):
					t.Errorf("a call hung: %v", err)
					doubted[i%2]++
				case errors.Is(err, caelus.ErrOutcomeUnknown):
					doubted[i%2]++
				}
			}
			<-calm
			for i, v := range s.values(1) {
				if v < done[i] || v > done[i]+doubted[i] {
					t.Errorf("schema %d has %d writes, of %d that succeeded and %d in doubt", i, v, done[i], doubted[i])
				}
			}
			t.Log(done, doubted)
		})
	}
}

func (s *scene) killQueries(ctx context.Context) {
	for ctx.Err() == nil {
		var thread int
		_ = s.Server.Admin.QueryRow("SELECT MAX(id) FROM information_schema.processlist WHERE user=? AND db IS NOT NULL", s.User).Scan(&thread)
		for range 50 {
			_, _ = s.Server.Admin.Exec(fmt.Sprint("KILL QUERY ", thread)) // the connection may be gone
		}
	}
}
