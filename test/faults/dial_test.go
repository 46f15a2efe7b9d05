package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestACrowdOfCallersCausesOnlyAFewDialsAtATime(t *testing.T) {
	t.Parallel()
	const callers = 32
	s := newScene(t, caelus.Settings{MaxConns: callers, AcquireTimeout: caelus.Off}, "timeout=1h")
	s.Relay.Stall()
	crowd := start(t, func() error {
		errs := make([]error, callers)
		harness.Parallel(callers, func(i int) { errs[i] = s.exec(s.ctx, "DO 1") })
		return errors.Join(errs...)
	})
	s.await("all wait", func() bool { return s.stats().Waiting == callers && s.Relay.Dials() >= 4 })
	if dials := s.stats().Dials; dials != 4 {
		t.Errorf("%d dials have begun; want 4", dials)
	}
	s.Relay.Resume()
	harness.Check(t, crowd())
	s.borrow(callers)()
}

func TestDialsBackOffWhileCallersFailFastWithTheCause(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 8, AcquireTimeout: caelus.Off})
	s.Relay.Refuse(true)
	began := time.Now()
	var calls atomic.Int64
	harness.Parallel(8, func(int) {
		for ; (time.Since(began) < time.Second || calls.Load() < 200) && !t.Failed(); time.Sleep(time.Millisecond) {
			err := s.exec(s.ctx, bump, 1)
			wantRefused(t, err, caelus.ErrUnavailable)
			wantRefused(t, err, syscall.ECONNREFUSED)
			wantText(t, fmt.Sprint(err), "db1", s.Schemas[0])
			calls.Add(1)
		}
	})
	// Four at first, seven while the pause doubles from 5 ms, and then at most four a second.
	dials, most := s.stats().Dials, 4+7+1+uint64(4*time.Since(began).Seconds())
	if t.Logf("%d calls caused %d dials", calls.Load(), dials); dials > most {
		t.Errorf("%d dials; want at most %d", dials, most)
	}
	s.Relay.Refuse(false)
	s.await("the host is found again", func() bool { return s.db.PingContext(s.ctx) == nil })
	s.borrow(8)()
}

func TestADialOutlivesTheCallerWhoAskedForIt(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{})
	s.Relay.Stall()
	s.await("a caller gives up during its dial", func() bool {
		wantRefused(t, s.exec(caelus.WithShard(harness.Within(t, 10*time.Millisecond), 0), bump, 1), context.DeadlineExceeded)
		return s.Relay.Dials() > 0
	})
	s.Relay.Resume()
	s.awaitOpen(1)
	s.wantHealthy()
	if dials := s.Relay.Dials(); dials != 1 {
		t.Errorf("%d dials; want the first to be the only one", dials)
	}
}

func TestTheDSNsTimeoutBoundsEveryStepOfADial(t *testing.T) {
	t.Parallel()
	for name, hang := range map[string]func(*dbtest.Rig, *caelus.Settings){
		"the greeting": func(r *dbtest.Rig, _ *caelus.Settings) { r.Relay.Stall() },
		"the first query": func(r *dbtest.Rig, _ *caelus.Settings) {
			r.Relay.Intercept(func(testdb.Command) testdb.Action { return testdb.Action{Fault: testdb.HoldReply} })
		},
		"Credentials": func(_ *dbtest.Rig, s *caelus.Settings) {
			s.Credentials = func(ctx context.Context, _ string) (string, string, error) { <-ctx.Done(); return "", "", ctx.Err() }
		},
		"OnConnect": func(_ *dbtest.Rig, s *caelus.Settings) {
			s.OnConnect = func(_ context.Context, c caelus.NewConn) error { return c.Exec(context.Background(), "DO SLEEP(100)") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, settings := dbtest.New(t, 1), caelus.Settings{AcquireTimeout: caelus.Off}
			hang(r, &settings)
			s := newSceneOn(t, r, settings, "timeout=200ms")
			err := start(t, func() error { return s.exec(s.ctx, bump, 1) })()
			if wantRefused(t, err, caelus.ErrUnavailable); errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a caller with no deadline got an error that matches context.DeadlineExceeded: %v", err)
			}
		})
	}
}

func TestOnceADialHasTimedOutCallersDoNotWaitForTheNext(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 4, AcquireTimeout: caelus.Off}, "timeout=1s")
	s.Relay.Stall()
	wantRefused(t, s.exec(s.ctx, bump, 1), caelus.ErrUnavailable)
	bestOf(t, func() error {
		began := time.Now()
		wantRefused(t, s.exec(s.ctx, bump, 1), caelus.ErrUnavailable)
		return within(t, 2*brief, began)
	})
	s.Relay.Resume()
	s.await("the host is found again", func() bool { return s.db.PingContext(s.ctx) == nil })
}

func TestCallersShareWhatIsOpenWhenTheServerHasNoMoreRoom(t *testing.T) {
	t.Parallel()
	for name, limited := range map[string]func(*testing.T) *dbtest.Rig{
		"the user's limit": func(t *testing.T) *dbtest.Rig {
			r := dbtest.New(t, 1)
			r.Exec("ALTER USER " + r.User + " WITH MAX_USER_CONNECTIONS 2")
			return r
		},
		"the server's limit": func(t *testing.T) *dbtest.Rig {
			return dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--max-connections=10"}}), 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			const callers = 24
			s := newSceneOn(t, limited(t), caelus.Settings{MaxConns: callers, AcquireTimeout: caelus.Off})
			s.wantHealthy()
			began := time.Now()
			harness.Parallel(callers, func(int) {
				for s.stats().DialFailures < 6 && time.Since(began) < patience {
					harness.Want(s.ctx, t, s.db, "0", "SELECT SLEEP(0.05)")
				}
			})
			if s.stats().DialFailures == 0 {
				t.Error("the server refused no dial")
			}
		})
	}
}

func TestWithNothingOpenTooManyConnectionsIsTheCallersError(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{AcquireTimeout: caelus.Off})
	s.Exec("ALTER USER " + s.User + " WITH MAX_USER_CONNECTIONS 1")
	rival := harness.Open(t, "mysql", s.DSN(""))
	harness.Check(t, rival.Ping())
	if err := start(t, func() error { return s.exec(s.ctx, bump, 1) })(); harness.Number(err) != 1226 {
		t.Errorf("got error %v; want the server's 1226", err)
	}
	harness.Check(t, rival.Close())
	s.await("the freed place is taken", func() bool { return s.db.PingContext(s.ctx) == nil })
}

func TestCallsSucceedWithinASecondOfARestartAndOtherHostsNeverNotice(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{MaxConns: 4})
	server := dbtest.Start(t, testdb.Options{})
	s.SeedOn(server)
	harness.Must(server.Admin.Exec("CREATE DATABASE elsewhere"))(t)
	s.cfg.Hosts = append(s.cfg.Hosts, caelus.Host{Name: "db2", Addr: server.Addr, Schemas: []string{"elsewhere"}})
	harness.Check(t, s.pool.Update(s.cfg))
	there := caelus.WithSchema(t.Context(), "elsewhere")
	failures := func() uint64 { return s.pool.Stats().Servers[1].DialFailures }

	busy, stop := s.cancellable()
	bystander := start(t, func() (err error) {
		for ; busy.Err() == nil && err == nil; time.Sleep(5 * time.Millisecond) {
			err = s.exec(s.ctx, bump, 1)
		}
		return err
	})
	bestOf(t, func() error {
		harness.Parallel(4, func(int) { harness.Want(there, t, s.db, "0", "SELECT SLEEP(0.05)") })
		server.Crash()
		before := failures()
		s.await("the backoff is at its longest", func() bool {
			wantRefused(t, s.exec(there, "DO 1"), caelus.ErrUnavailable)
			return failures() >= before+8
		})
		var accepting time.Time
		restart := start(t, func() error { defer func() { accepting = time.Now() }(); return server.Restart(t.Context()) })
		s.await("a call succeeds", func() bool { return s.exec(there, "DO 1") == nil })
		harness.Check(t, restart())
		return within(t, time.Second, accepting)
	})
	stop()
	harness.Check(t, errors.Join(bystander(), s.kept()))

	harness.Check(t, server.Restart(t.Context()))
	harness.Check(t, s.exec(there, "DO 1")) // a restart between two calls is not seen at all
}

func TestAWrongPasswordIsTheCallersErrorWithNoWait(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{AcquireTimeout: caelus.Off})
	s.Exec("ALTER USER " + s.User + " IDENTIFIED BY 'another'")
	err := start(t, func() error { return s.exec(s.ctx, bump, 1) })()
	if s.wantNoPassword(fmt.Sprint(err, &s.log)); harness.Number(err) != 1045 {
		t.Errorf("got error %v; want the server's 1045", err)
	}
}
