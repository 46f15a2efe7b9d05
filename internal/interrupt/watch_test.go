package interrupt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/transport"
)

const ms = time.Millisecond

var (
	errDenied   = &mysql.MySQLError{Number: 1095}
	errNoThread = &mysql.MySQLError{Number: 1094}
	errSilent   = errors.New("the fake never answers")
)

// A fake is a connection whose server does as a test says, one trip after it is asked.
type fake struct {
	Watch
	t     *testing.T
	trip  time.Duration
	began time.Time

	replied chan struct{} // the statement's reply has come, or its socket has closed
	reply   func()
	closing context.Context
	tasks   sync.WaitGroup

	lock     sync.Mutex
	progress transport.Progress
	onKill   func(Scope) error
	onLook   func() (running bool, err error)
	asked    []string
}

func inBubble(t *testing.T, test func(*testing.T, *fake)) {
	synctest.Test(t, func(t *testing.T) {
		closing, end := context.WithCancel(t.Context())
		f := &fake{t: t, trip: ms, began: time.Now(), replied: make(chan struct{}), closing: closing}
		f.reply = sync.OnceFunc(func() { close(f.replied) })
		f.onKill = func(Scope) error { f.reply(); return nil }
		f.onLook = func() (bool, error) { return false, nil }
		f.Init(f, func() string { return "here" })
		test(t, f)
		end()
		f.tasks.Wait()
	})
}

func (f *fake) set(change func()) {
	f.lock.Lock()
	defer f.lock.Unlock()
	change()
}

func (f *fake) ask(ctx context.Context, what string, answer func() error) (err error) {
	f.set(func() { f.asked = append(f.asked, what); err = answer() })
	if errors.Is(err, errSilent) {
		<-ctx.Done()
		return ctx.Err()
	}
	time.Sleep(f.trip)
	return err
}

func (f *fake) Kill(_, ctx context.Context, scope Scope) (bool, error) {
	return true, f.ask(ctx, string(scope), func() error { return f.onKill(scope) })
}

func (f *fake) Running(ctx context.Context) (running bool, err error) {
	err = f.ask(ctx, "look", func() (err error) { running, err = f.onLook(); return err })
	return running, err
}

func (f *fake) Abort()              { f.reply() }
func (f *fake) Trip() time.Duration { return f.trip }

func (f *fake) Progress() (p transport.Progress) {
	f.set(func() { p = f.progress })
	return p
}

func (f *fake) Pursue(run func(context.Context) error) { f.tasks.Go(func() { _ = run(f.closing) }) }

// call sends a statement whose context has ended a second later, which is when the clock of wantAt starts.
func (f *fake) call(killable bool) Ending {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	f.began = time.Now().Add(time.Second)
	f.Start(ctx, 0, 0, "UPDATE")
	f.Sending(killable)
	<-f.replied
	return f.End()
}

func (f *fake) wantAt(what string, least, most time.Duration) {
	f.t.Helper()
	if at := time.Since(f.began); at < least || at > most {
		f.t.Errorf("%s after %v; want %v to %v", what, at, least, most)
	}
}

// wantAsked counts a question that is repeated once.
func (f *fake) wantAsked(want ...string) {
	f.t.Helper()
	f.set(func() {
		if got := slices.Compact(slices.Clone(f.asked)); !slices.Equal(got, want) {
			f.t.Errorf("the server was asked %q; want %q", got, want)
		}
	})
}

func wantEnding(t *testing.T, got Ending, killed, aborted bool) {
	t.Helper()
	if !errors.Is(got.Cause, context.DeadlineExceeded) || got.Killed != killed || got.Aborted != aborted {
		t.Errorf("got %+v; want killed %v and aborted %v", got, killed, aborted)
	}
}

func TestACallThatEndsInTimeIsLeftAloneAndSoIsTheNext(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		ctx, cancel := context.WithCancel(t.Context())
		f.Start(ctx, time.Second, 0, "one")
		f.Sending(true)
		first := f.End()
		f.Start(context.Background(), 0, 0, "two")
		f.Sending(true)
		cancel()
		time.Sleep(time.Minute)
		if second := f.End(); first != (Ending{}) || second != (Ending{}) {
			t.Errorf("got %+v and %+v", first, second)
		}
		f.wantAsked()
	})
}

func TestAStatementIsNotSentOnceItsContextHasEnded(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		ctx, cancel := context.WithCancel(t.Context())
		f.Start(ctx, 0, 0, "")
		if cancel(); f.Sending(true) || !errors.Is(f.End().Cause, context.Canceled) {
			t.Error("it may be sent")
		}
		f.wantAsked()
	})
}

func TestTheQueryTimeoutKillsAndCountsEarlierAttempts(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.Start(context.Background(), time.Second, 300*ms, "")
		f.Sending(true)
		<-f.replied
		f.wantAt("killed", 700*ms, 700*ms)
		wantEnding(t, f.End(), true, false)
	})
}

func TestACancelIsNoticedSoonAmongRapidCalls(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fake) {
		ctx, cancel := context.WithCancel(context.Background())
		for range 3 {
			f.Start(ctx, 0, 0, "")
			f.End()
		}
		f.Start(ctx, 0, 0, "")
		f.Sending(true)
		cancel()
		<-f.replied
		f.wantAt("killed", 0, subscribeEvery)
		f.End()
	})
}

func TestACallEndsOnlyWhenItsKillIsAnswered(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.trip = 100 * ms
		wantEnding(t, f.call(true), true, false)
		f.AwaitThread(nil)
		f.wantAt("the call ended", 100*ms, 100*ms)
	})
}

func TestAKillIsRepeatedWhileItIsLostOrRefused(t *testing.T) {
	for _, early := range []error{nil, errDenied} {
		inBubble(t, func(t *testing.T, f *fake) {
			f.onKill = func(Scope) error {
				if len(f.asked) < 4 {
					return early
				}
				f.reply()
				return nil
			}
			wantEnding(t, f.call(true), true, false)
			f.wantAsked("QUERY")
		})
	}
}

func TestAStatementBehindUnansweredStepsGetsAKillOfItsConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.progress = transport.Unguarded
		f.onKill = func(Scope) error { return nil }
		wantEnding(t, f.call(true), true, true)
		f.wantAt("the call ended", leastGrace, leastGrace+3*ms)
		f.AwaitThread(nil)
		f.wantAsked("CONNECTION", "look")
	})
}

func TestAStatementThatMustNotBeKilledKeepsItsPlaceUntilItEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.onLook = func() (bool, error) { return time.Since(f.began) < time.Hour, nil }
		wantEnding(t, f.call(false), false, true)
		f.wantAt("the call ended", leastGrace, leastGrace)
		f.AwaitThread(nil)
		f.wantAt("its place was free", time.Hour, time.Hour+longestPause+2*ms)
		f.wantAsked("look")
	})
}

func TestAStatementWhoseKillsAreRefusedKeepsItsPlaceUntilItEndsOrItsServerIsGone(t *testing.T) {
	for _, c := range []struct {
		then error
		late time.Duration
	}{
		{nil, longestPause}, {errNoThread, 0}, {errSilent, answerWithin},
		{unreachable{ErrOtherServer}, 0}, {unreachable{errors.New("connection refused")}, 0},
	} {
		t.Run(fmt.Sprint(c.then), func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fake) {
				f.onKill = func(Scope) error {
					if time.Since(f.began) < time.Minute {
						return errDenied
					}
					return c.then
				}
				wantEnding(t, f.call(true), false, true)
				f.wantAt("the call ended", KillWithin, KillWithin)
				f.AwaitThread(nil)
				f.wantAt("its place was free", time.Minute, time.Minute+longestPause+c.late+3*ms)
			})
		})
	}
}

func TestAPursuitOutlivesOneControlConnection(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fake) {
		f.onLook = func() (bool, error) {
			if len(f.asked)%5 == 0 {
				return false, mysql.ErrInvalidConn
			}
			return time.Since(f.began) < time.Minute, nil
		}
		f.call(false)
		f.AwaitThread(nil)
		f.wantAt("its place was free", time.Minute, time.Minute+time.Second)
	})
}

func TestASilentServerKeepsNoPlace(t *testing.T) {
	for killable, freeAt := range map[bool]time.Duration{true: KillWithin, false: leastGrace + leastSilence} {
		inBubble(t, func(_ *testing.T, f *fake) {
			f.onKill = func(Scope) error { return errSilent }
			f.onLook = func() (bool, error) { return false, errSilent }
			f.call(killable)
			f.AwaitThread(nil)
			f.wantAt("its place was free", freeAt, freeAt)
			f.tasks.Wait()
			f.wantAt("the pursuit ended", 0, KillWithin+2*answerWithin+firstRepeat)
		})
	}
}

func TestHaltEndsTheCallInProgressAndRefusesLaterOnes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		closed := errors.New("closed")
		f.Start(context.Background(), 0, 0, "")
		f.Sending(true)
		go f.Halt(closed, func() bool { return true })
		<-f.replied
		if end := f.End(); !errors.Is(end.Cause, closed) || !end.Killed {
			t.Errorf("got %+v", end)
		}
		f.Start(context.Background(), 0, 0, "")
		if f.Sending(true) || !errors.Is(f.End().Cause, closed) {
			t.Error("a later call may be sent")
		}
	})
}
