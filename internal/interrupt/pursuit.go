package interrupt

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/caelus/caelus/internal/dialect"
)

const (
	// answerWithin bounds the wait for each of a pursuit's questions.
	answerWithin = time.Second
	// longestPause is between those questions.
	longestPause = 250 * time.Millisecond
	// leastSilence and silentTrips bound the wait for a first answer, which may need a dial.
	leastSilence, silentTrips = 300 * time.Millisecond, 10
)

// A pursuit follows a thread whose socket is closed. The server runs that until it
// notices, so the connection's place in the pool is not free before. A server that
// is silent or gone frees it at once: the next dial is how the pool leaves that server.
type pursuit struct {
	victim Victim
	kill   bool // the thread may be killed, and no kill has been accepted yet
	heard  bool // the server has answered since the call was interrupted

	freed chan struct{}
	free  func()
}

func newPursuit(victim Victim, kill, heard bool) *pursuit {
	p := &pursuit{victim: victim, kill: kill, heard: heard, freed: make(chan struct{})}
	p.free = sync.OnceFunc(func() { close(p.freed) })
	return p
}

// run returns nil once the thread has ended. When closing ends, it only finishes a kill.
func (p *pursuit) run(closing context.Context) error {
	defer p.free()
	silence := time.AfterFunc(max(leastSilence, silentTrips*p.victim.Trip()), p.free)
	defer silence.Stop()
	for pause, failures := firstRepeat, 0; ; pause = min(2*pause, longestPause) {
		if p.heard {
			silence.Stop()
		}
		ended, err := p.ask(closing)
		switch {
		case ended:
			return nil
		case err == nil, dialect.Means(err, dialect.KillDenied), errors.Is(err, dialect.ErrSpared), errors.Is(err, errSearching):
			p.heard, failures = true, 0
			silence.Stop()
		case failures > 0, errors.As(err, new(unreachable)):
			return err
		default: // it may be only the control connection that has died
			if failures++; errors.Is(err, context.DeadlineExceeded) {
				p.free()
			}
		}
		select {
		case <-closing.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// ask kills for as long as that is refused, since the process list hides a thread that
// runs as another definer. After that it looks.
func (p *pursuit) ask(closing context.Context) (ended bool, err error) {
	if !p.kill {
		ctx, cancel := context.WithTimeout(closing, answerWithin)
		defer cancel()
		running, err := p.victim.Running(ctx)
		return err == nil && !running, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
	defer cancel()
	_, err = p.victim.Kill(ctx, ctx, Connection)
	p.kill = err != nil
	return dialect.Means(err, dialect.NoThread), err
}

// AwaitThread returns once no statement that the watch gave up on is known to run, or when stop is closed.
func (w *Watch) AwaitThread(stop <-chan struct{}) {
	if p := w.pursuit.Load(); p != nil {
		select {
		case <-p.freed:
		case <-stop:
		}
	}
}

// AwaitExit waits for the thread of a connection that has said goodbye, unless the server cannot be asked.
func (w *Watch) AwaitExit(within time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	for running := true; running; time.Sleep(lookEvery) {
		running, _ = w.victim.Running(ctx)
	}
}

// Lingers reports whether AwaitThread would wait.
func (w *Watch) Lingers() bool {
	p := w.pursuit.Load()
	if p == nil {
		return false
	}
	select {
	case <-p.freed:
		return false
	default:
		return true
	}
}
