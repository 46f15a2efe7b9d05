package faults

import (
	"context"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// loseWrite leaves a write waiting for row 1 on the server, with its connection lost.
func (s *scene) loseWrite(write string, lose func(cancel func())) (unlock func()) {
	s.t.Helper()
	unlock = s.lock(1)
	ctx, cancel := s.cancellable()
	result := start(s.t, func() error { return s.exec(ctx, write, 1) })
	s.awaitRunning("UPDATE", 1)
	lose(cancel)
	harness.WantError(s.t, result(), caelus.ErrOutcomeUnknown)
	return unlock
}

func (s *scene) cut(func()) { s.Relay.CutAll() }

func (s *scene) pause(ctx context.Context) error { return errorOf(s.shard.Pause(ctx)) }

// moveHost gives the host another address, so that the old one is removed.
func (s *scene) moveHost(ctx context.Context) error {
	cfg := s.cfg
	cfg.Hosts = []caelus.Host{{Name: "db1", Addr: s.Server.Addr, Schemas: s.Schemas}}
	return s.pool.UpdateContext(ctx, cfg)
}

// moveSchema puts the schema on another host, and keeps the old one.
func (s *scene) moveSchema(ctx context.Context) error {
	cfg := s.cfg
	cfg.Hosts = []caelus.Host{{Name: "db1", Addr: s.Relay.Addr, Schemas: []string{"other"}}, {Name: "db2", Addr: s.Server.Addr, Schemas: s.Schemas}}
	return s.pool.UpdateContext(ctx, cfg)
}

func eachWayToQuiet(t *testing.T, test func(t *testing.T, quiet func(*scene, context.Context) error)) {
	for name, quiet := range map[string]func(*scene, context.Context) error{
		"pause": (*scene).pause, "move the host": (*scene).moveHost, "move the schema": (*scene).moveSchema,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, quiet)
		})
	}
}

func TestAWriteThatLostItsConnectionIsKilledByAPauseOrAMove(t *testing.T) {
	eachWayToQuiet(t, func(t *testing.T, quiet func(*scene, context.Context) error) {
		cut, timedOut := newScene(t, caelus.Settings{}), newScene(t, caelus.Settings{}, "readTimeout=1s")
		for s, lose := range map[*scene]func(func()){cut: cut.cut, timedOut: func(func()) {}} {
			unlock := s.loseWrite(bump, lose)
			harness.Check(t, quiet(s, t.Context()))
			unlock()
			s.wantValue(1, 0)
		}
	})
}

func TestAPauseOrAMoveFailsWhileALostWritesServerCannotBeAsked(t *testing.T) {
	eachWayToQuiet(t, func(t *testing.T, quiet func(*scene, context.Context) error) {
		s := newScene(t, caelus.Settings{})
		unlock := s.loseWrite(bump, func(func()) { s.Relay.Refuse(true); s.Relay.CutAll() })
		err := quiet(s, t.Context())
		if err == nil {
			t.Fatal("it succeeded while the write still waited")
		}
		wantText(t, err.Error(), "may still commit", s.Schemas[0], s.Relay.Addr)

		s.Relay.Refuse(false)
		harness.Check(t, quiet(s, t.Context()))
		unlock()
		s.wantValue(1, 0)
	})
}

func TestBehindAProxyAPauseOrAMoveWaitsForACancelledWrite(t *testing.T) {
	eachWayToQuiet(t, func(t *testing.T, quiet func(*scene, context.Context) error) {
		s := newScene(t, caelus.Settings{BehindProxy: caelus.On})
		unlock := s.loseWrite(bump, func(cancel func()) { cancel() })
		released := make(chan struct{})
		time.AfterFunc(300*time.Millisecond, func() { close(released); unlock() })
		harness.Check(t, quiet(s, t.Context()))
		select {
		case <-released:
		default:
			t.Error("it returned while the write still waited")
		}
		if running(s.Rig, "UPDATE") != 0 || s.stats().Kills != 0 {
			t.Errorf("%d writes still run, after %d kills; want none of either", running(s.Rig, "UPDATE"), s.stats().Kills)
		}
	})
}

func TestBehindAProxyAPauseFailsForALeaseThatItCannotStop(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := newScene(t, caelus.Settings{BehindProxy: caelus.On})
	s.lock(1)
	result := start(t, func() error { return s.exec(s.ctx, bump, 1) })
	s.awaitRunning("UPDATE", 1)
	harness.WantError(t, s.pause(harness.Within(t, 50*time.Millisecond)), context.DeadlineExceeded)
	harness.WantError(t, result(), caelus.ErrOutcomeUnknown)
}

// Neither the process list nor a kill reaches a thread that runs as another definer.
func TestAMoveWaitsForALostWriteThatCannotBeKilled(t *testing.T) {
	s := newScene(t, caelus.Settings{})
	s.Exec("CREATE PROCEDURE " + s.Schemas[0] + ".p(i INT) UPDATE t SET v = v + 1 WHERE id = i")
	unlock := s.loseWrite("CALL p(?)", s.cut)
	if err := s.moveHost(harness.Within(t, 500*time.Millisecond)); err == nil && running(s.Rig, "UPDATE") > 0 {
		t.Error("the update succeeded while the write still waited")
	}
	unlock()
	harness.Check(t, s.moveHost(t.Context()))
}

func TestAPauseEndsTheSessionOfALostCommitThatHasYetToArrive(t *testing.T) {
	s := newScene(t, caelus.Settings{}, "readTimeout=1s")
	tx := harness.Must(s.db.BeginTx(s.ctx, nil))(t)
	harness.Must(tx.Exec(bump, 1))(t)
	s.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if c.Conn == 1 {
			return testdb.Action{Delay: patience}
		}
		return testdb.Action{}
	})
	harness.WantError(t, tx.Commit(), caelus.ErrOutcomeUnknown)
	harness.Check(t, s.pause(t.Context()))
	if n := s.Threads(); n != 1 {
		t.Errorf("the server has %d sessions; want only the control connection", n)
	}
	s.wantValue(1, 0)
}

func TestAPauseLeavesAnotherSchemasLostWriteAlone(t *testing.T) {
	s := newSceneOn(t, dbtest.New(t, 2), caelus.Settings{})
	unlock := s.loseWrite(bump, s.cut)
	harness.Must(harness.Must(s.pool.Shard(1))(t).Pause(t.Context()))(t)
	harness.Check(t, s.pool.Update(s.cfg))
	if kills := s.stats().Kills; kills != 0 {
		t.Errorf("%d kills were sent", kills)
	}
	unlock()
}

func TestARestartEndsALostWriteAndNoStrangerIsKilledForIt(t *testing.T) {
	t.Parallel()
	server := dbtest.Start(t, testdb.Options{})
	s := newSceneOn(t, dbtest.NewOn(t, server, 1), caelus.Settings{})
	time.Sleep(2 * time.Second) // a start time is good to a second
	s.loseWrite(bump, func(func()) { server.Crash() })
	harness.Check(t, server.Restart(t.Context()))
	harness.Check(t, s.pause(t.Context()))
	if kills := s.stats().Kills; kills != 0 {
		t.Errorf("%d kills were sent", kills)
	}
}

func TestALostReadOfAViewThatWritesIsKilledByAPause(t *testing.T) {
	s := newScene(t, caelus.Settings{})
	s.Exec("USE " + s.Schemas[0] + "; CREATE DEFINER = " + s.User + " FUNCTION bump() RETURNS INT BEGIN UPDATE t SET v = v + 1 WHERE id = 1; RETURN 1; END;" +
		"CREATE DEFINER = " + s.User + " VIEW bumping AS SELECT bump() AS n")
	unlock := s.loseWrite("SELECT n + ? FROM bumping", s.cut)
	harness.Check(t, s.pause(t.Context()))
	unlock()
	s.wantValue(1, 0)
}
