package faults

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

var dialHooks = map[string]func(r *dbtest.Rig, hook func() error) caelus.Settings{
	"Credentials": func(r *dbtest.Rig, hook func() error) caelus.Settings {
		return caelus.Settings{Credentials: func(context.Context, string) (string, string, error) { return r.User, r.Password, hook() }}
	},
	"OnConnect": func(_ *dbtest.Rig, hook func() error) caelus.Settings {
		return caelus.Settings{OnConnect: func(context.Context, caelus.NewConn) error { return hook() }}
	},
	"a dialer": func(r *dbtest.Rig, hook func() error) caelus.Settings {
		return caelus.Settings{MySQL: dialingWith(r, func(c net.Conn) (dialed net.Conn, err error) {
			defer func() {
				if dialed == nil {
					_ = c.Close()
				}
			}()
			if err := hook(); err != nil {
				return nil, err
			}
			return c, nil
		})}
	},
}

func TestADialHookThatFailsInAnyWayGivesItsSlotBack(t *testing.T) {
	t.Parallel()
	for hookName, settingsWith := range dialHooks {
		for cause, fail := range map[string]func() error{
			"out of order":     func() error { return errors.New("out of order") },
			"bad connection":   func() error { return driver.ErrBadConn },
			"in a panic":       func() error { panic("in a panic") },
			"goroutine exited": func() error { runtime.Goexit(); return nil },
		} {
			t.Run(hookName+", "+cause, func(t *testing.T) {
				r := dbtest.New(t, 1)
				var mended atomic.Bool
				settings := settingsWith(r, func() error {
					if mended.Load() {
						return nil
					}
					return fail()
				})
				settings.MaxConns = 2
				s := newSceneOn(t, r, settings)
				s.await("more dials have failed than there are slots", func() bool {
					err := s.exec(s.ctx, bump, 1)
					wantRefused(t, err, caelus.ErrUnavailable)
					wantText(t, fmt.Sprint(err), cause)
					return s.stats().DialFailures > 2 || t.Failed()
				})
				s.await("no socket is left", func() bool { return s.stats().Dialing == 0 && s.Relay.Live() == 0 })
				mended.Store(true)
				s.await("a dial succeeds", func() bool { return s.db.PingContext(s.ctx) == nil })
				s.borrow(2)()
			})
		}
	}
}

// A panicky value panics as an argument, as a destination, and in one of a tracer's two methods.
type panicky struct{ onWait bool }

func (panicky) Value() (driver.Value, error) { panic("in Value") }
func (panicky) Scan(any) error               { panic("in Scan") }

func (p panicky) TraceWait(context.Context, caelus.Span) {
	if p.onWait {
		panic("in TraceWait")
	}
}

func (p panicky) TraceStatement(context.Context, caelus.Span) {
	if !p.onWait {
		panic("in TraceStatement")
	}
}

// survive recovers from a panic, as an HTTP server does for its handlers.
func survive(call func() error) {
	defer func() { _ = recover() }()
	_ = call()
}

func (s *scene) wantNothingBorrowed(after string) {
	s.t.Helper()
	if n := s.stats().Borrowed; n != 0 {
		s.t.Fatalf("%d connections are still borrowed after %s", n, after)
	}
}

func TestATracerThatPanicsCostsNoConnection(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		for _, onWait := range []bool{true, false} {
			for name, call := range map[string]func(*scene) error{
				"Exec":               func(s *scene) error { return on(s).exec(s.ctx, bump, 1) },
				"Query":              func(s *scene) error { return on(s).readAll(s.ctx, "SELECT 1") },
				"a Query that fails": func(s *scene) error { return on(s).readAll(s.ctx, "SELECT FROM") },
			} {
				t.Run(fmt.Sprintf("%s, onWait=%t", name, onWait), func(t *testing.T) {
					s := newScene(t, caelus.Settings{})
					remove := s.pool.AddTracer(panicky{onWait})
					survive(func() error { return call(s) })
					remove()
					s.wantNothingBorrowed("the panic")
					s.wantHealthy()
				})
			}
		}
	})
}

func TestAnArgumentOrDestinationThatPanicsCostsNoConnection(t *testing.T) {
	t.Parallel()
	s := newScene(t, caelus.Settings{})
	for name, call := range map[string]func() error{
		"the handle's Exec": func() error { return s.exec(s.ctx, bump, panicky{}) },
		"the native Exec":   func() error { return errorOf(s.shard.Exec(s.ctx, bump, panicky{})) },
		"the native Query":  func() error { return errorOf(s.shard.Query(s.ctx, harness.ReadWho, panicky{})) },
		"the native Scan":   func() error { return s.shard.QueryRow(s.ctx, harness.ReadWho, 1).Scan(panicky{}) },
	} {
		survive(call)
		s.wantNothingBorrowed(name)
	}
	s.wantHealthy()
}
