package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/caelus/caelus/internal/session"
)

const (
	// killWithin bounds a cancelled caller's wait, also on a host that is silent.
	killWithin = 700 * time.Millisecond
	// firstRepeat is the pause before a kill is repeated. It doubles each time.
	firstRepeat = 5 * time.Millisecond
	// ownGrace lets one of the pool's own commands finish after its call was
	// cancelled, which is cheaper than a new connection and settles a COMMIT.
	ownGrace = 50 * time.Millisecond
	// lastWordWithin bounds the effort spent on a thread whose socket is closed.
	lastWordWithin = time.Second
)

// An interruption is the effort to end one call.
type interruption struct {
	ending // killed and aborted are final once done is closed

	unanswered context.Context // ends when the victim has its reply
	answered   context.CancelFunc
	done       chan struct{}
}

// outwait ends a command that must not get a KILL QUERY. All the pool's own are such:
// MariaDB may then skip a ROLLBACK, and leave its work for the next borrower to commit.
func (i *interruption) outwait(c *conn) {
	select {
	case <-i.unanswered.Done():
		close(i.done)
	case <-time.After(ownGrace):
		i.giveUp(c, c.watch.mayLinger.Load())
	}
}

// kill stops the caller's statement, and closes the socket if it cannot.
func (i *interruption) kill(c *conn) {
	if err := i.killUntilAnswered(c); err != nil {
		i.giveUp(c, !errors.Is(err, errOtherServer))
	} else {
		close(i.done)
	}
}

// giveUp closes the socket, which frees the caller. That does not end the server's
// thread while it waits or works, so endThread asks for a KILL CONNECTION as well.
func (i *interruption) giveUp(c *conn, endThread bool) {
	s := c.server
	i.aborted = true
	c.session.Abort()
	s.lastWords.Add(1)
	defer s.lastWords.Done()
	if close(i.done); !endThread {
		return
	}
	ctx, cancel := context.WithTimeout(s.life, lastWordWithin)
	defer cancel()
	if _, err := s.kill(ctx, ctx, "CONNECTION", c.session); err != nil {
		s.log(slog.LevelDebug, "could not stop a cancelled statement", slog.Any("error", err))
	}
}

// killUntilAnswered returns nil once the victim and every kill have been answered.
// It repeats, because a kill that arrives before its statement is lost.
func (i *interruption) killUntilAnswered(c *conn) error {
	ctx, cancel := context.WithTimeout(c.server.life, killWithin)
	defer cancel()
	needed, stop := context.WithCancel(i.unanswered)
	defer stop()
	defer context.AfterFunc(ctx, stop)()

	for pause := firstRepeat; ; pause *= 2 {
		sent, err := c.server.kill(needed, ctx, "QUERY", c.session)
		if session.Number(err) == session.ErrKillDenied { // for now: it is in another definer's routine or trigger
			sent, err = false, nil
		}
		i.killed = i.killed || sent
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
