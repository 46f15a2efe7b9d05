package interrupt

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

const (
	// KillWithin bounds a cancelled caller's wait, also on a host that is silent.
	KillWithin = 700 * time.Millisecond
	// firstRepeat is the pause before a kill is repeated. It doubles each time.
	firstRepeat = 5 * time.Millisecond
	// leastGrace lets one of the pool's own commands finish after its call was
	// cancelled, which is cheaper than a new connection and settles a COMMIT.
	leastGrace = 50 * time.Millisecond
	// lookEvery is how often the steps in front of a cancelled statement are looked at.
	lookEvery = time.Millisecond
)

// A Scope is what a kill ends.
type Scope string

// The scopes, as KILL names them.
const (
	Query      Scope = "QUERY"
	Connection Scope = "CONNECTION"
)

// A Victim is a connection as its watch sees it. Any goroutine may call its methods.
type Victim interface {
	// Kill gives up unsent when needed ends. Once sent, it waits for the reply until ctx ends.
	// It waits for a thread that is unsafe to kill, and returns [dialect.ErrSpared] if needed ends first.
	Kill(needed, ctx context.Context, scope Scope) (sent bool, err error)
	// Abort closes the socket.
	Abort()
	// Running reports whether the server still lists the connection's thread.
	Running(context.Context) (bool, error)
	// Pursue calls run in the background, with a context that ends when the server's pool closes.
	Pursue(run func(closing context.Context) error)
	// Progress is that of the steps in front of the statement.
	Progress() transport.Progress
	// Trip is how long a reply takes.
	Trip() time.Duration
}

// StopUnwanted kills a query whose remaining rows nobody wants, unless ctx ends first. It closes
// the socket if that kill gets no reply, since it could yet hit a later statement.
func (w *Watch) StopUnwanted(ctx context.Context) (killed, aborted bool) {
	reply, cancel := context.WithTimeout(context.Background(), KillWithin)
	defer cancel()
	needed, giveUp := context.WithTimeout(ctx, KillWithin/2)
	defer giveUp()
	killed, err := w.victim.Kill(needed, reply, Query)
	if aborted = killed && err != nil && dialect.Number(err) == 0; aborted {
		w.victim.Abort()
	}
	return killed, aborted
}

// An interruption is the effort to end one call.
type interruption struct {
	Ending  // Killed and Aborted are final once done is closed
	victim  Victim
	pursuit *atomic.Pointer[pursuit] // the watch's
	heard   bool                     // the server has answered a kill

	unanswered context.Context // ends when the victim has its reply
	answered   context.CancelFunc
	done       chan struct{}
}

func (i *interruption) grace() time.Duration { return max(leastGrace, 2*i.victim.Trip()) }

// outwait ends a command that must not get a KILL QUERY. All the pool's own are such:
// MariaDB may then skip a ROLLBACK, and leave its work for the next borrower to commit.
func (i *interruption) outwait(mayLinger *atomic.Bool) {
	defer close(i.done)
	select {
	case <-i.unanswered.Done():
	case <-time.After(i.grace()):
		i.giveUp(newPursuit(i.victim, mayLinger.Load(), false))
	}
}

// kill stops the caller's statement, and closes the socket if it cannot.
func (i *interruption) kill() {
	defer close(i.done)
	progress := i.awaitSteps()
	ctx, cancel := context.WithTimeout(context.Background(), KillWithin)
	defer cancel()
	var err error
	switch {
	case i.unanswered.Err() != nil:
		return
	case progress == transport.Unguarded:
		// A KILL QUERY would end the step, and the server would go on to run the statement.
		if i.Killed, err = i.victim.Kill(ctx, ctx, Connection); err == nil {
			i.giveUp(newPursuit(i.victim, false, true))
		}
	default:
		err = i.killUntilAnswered(ctx)
	}
	switch {
	case err == nil:
	case errors.Is(err, errUnknownRun), errors.Is(err, errForeignIDs):
		i.giveUp(nil)
	case errors.Is(err, ErrOtherServer), errors.Is(err, errSearching):
		// A balancer that picks the least busy server may lead to this one only once the socket is closed.
		i.giveUp(newPursuit(i.victim, true, true))
	default:
		p := newPursuit(i.victim, true, i.heard)
		if ctx.Err() != nil && !i.heard { // it has been silent for long enough already
			p.free()
		}
		i.giveUp(p)
	}
}

// awaitSteps gives the steps in front of the statement their grace.
func (i *interruption) awaitSteps() transport.Progress {
	until := time.Now().Add(i.grace())
	for {
		progress := i.victim.Progress()
		if progress == transport.Clear || i.unanswered.Err() != nil || !time.Now().Before(until) {
			return progress
		}
		time.Sleep(lookEvery)
	}
}

// giveUp closes the socket, which frees the caller. That does not end the server's
// thread while it waits or works, so p follows it, if there is any way to.
func (i *interruption) giveUp(p *pursuit) {
	i.Aborted = true
	if i.victim.Abort(); p != nil {
		i.pursuit.Store(p)
		i.victim.Pursue(p.run)
	}
}

// killUntilAnswered returns nil once the victim and every kill have been answered.
// It repeats, because a kill that arrives before its statement is lost.
func (i *interruption) killUntilAnswered(ctx context.Context) error {
	needed, stop := context.WithCancel(i.unanswered)
	defer stop()
	defer context.AfterFunc(ctx, stop)()

	for pause := firstRepeat; ; pause *= 2 {
		sent, err := i.victim.Kill(needed, ctx, Query)
		i.heard = i.heard || err == nil || dialect.Number(err) != 0 || errors.Is(err, dialect.ErrSpared)
		if dialect.Means(err, dialect.KillDenied) { // for now: it is in another definer's routine or trigger
			sent, err = false, nil
		}
		i.Killed = i.Killed || sent
		switch {
		case i.unanswered.Err() != nil && (err == nil || !sent):
			return nil
		case err != nil:
			return err
		}
		select {
		case <-i.unanswered.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
