package interrupt

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

const (
	// controlIdle is how long the control connection is kept after its last use.
	controlIdle = time.Minute
	// dialsPerServer is how often a load balancer is asked for the right server, for each wrong one that it
	// has led to. One that picks at random is then given up on less than once in 200 times, whatever its size.
	dialsPerServer = 8
	// longestSparing is between tries to kill a thread that the server spares. Tries are exact until they are that far apart.
	longestSparing = 32 * time.Millisecond
)

var (
	// ErrOtherServer means that no dial has reached a thread's server again, although others answer at its address.
	ErrOtherServer = errors.New("the address now leads to another server")

	errSearching  = errors.New("the address has led only to other servers so far")
	errUnknownRun = errors.New("the server has restarted, or cannot be told from others")
	errForeignIDs = errors.New("a proxy at the address takes the number in a KILL for its own")
)

// A Control is a server's one connection outside the cap. It is opened on demand, to
// kill statements and to measure lag, neither of which can wait for the pool.
type Control struct {
	// KillRefused, if set before first use, is told of a connection whose statement the server will not let be killed.
	KillRefused func(victim *transport.Conn)

	// dial opens a connection with victim's address and user, or with the server's if that is nil.
	dial     func(ctx context.Context, victim *transport.Conn) (*transport.Conn, error)
	lostHope func(error) // told of a thread that may run on
	orphaned func(conn *transport.Conn, killable bool)

	life, closing     context.Context
	end, startClosing context.CancelFunc
	orders            orders
	pursuits          sync.WaitGroup
	kills             atomic.Uint64
	misses            atomic.Uint64 // dials that reached another server than the one wanted

	turn   chan struct{} // holding its one place guards the fields below
	conn   *transport.Conn
	usedAt time.Time
	// shown is a connection whose kills were seen to reach its server. It speaks for later ones to the same address and run.
	shown *transport.Conn
}

// NewControl returns a Control that has no connection yet.
func NewControl(dial func(ctx context.Context, victim *transport.Conn) (*transport.Conn, error), lostHope func(error)) *Control {
	c := &Control{dial: dial, lostHope: lostHope, orphaned: func(*transport.Conn, bool) {}, turn: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancel(context.Background())
	c.closing, c.startClosing = context.WithCancel(context.Background())
	return c
}

// Kills returns the number of KILL commands sent.
func (c *Control) Kills() uint64 { return c.kills.Load() }

func (c *Control) drop() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// Close lets each pursuit finish its kill, and then ends all else.
func (c *Control) Close() {
	c.startClosing()
	c.pursuits.Wait()
	c.end()
	c.turn <- struct{}{}
	c.drop()
	<-c.turn
}

// CloseIfIdle never waits, since the housekeeper calls it.
func (c *Control) CloseIfIdle() {
	select {
	case c.turn <- struct{}{}:
	default:
		return
	}
	if c.conn == nil || time.Since(c.usedAt) < min(controlIdle, c.conn.WaitTimeout/2) {
		<-c.turn
		return
	}
	go func() {
		c.drop()
		<-c.turn
	}()
}

// Hangup closes the control connection, so that the next question goes wherever the address leads now.
func (c *Control) Hangup(ctx context.Context) {
	select {
	case c.turn <- struct{}{}:
		c.drop()
		<-c.turn
	case <-ctx.Done():
	}
}

// Ask runs the pool's own questions on the control connection, within ctx.
func (c *Control) Ask(ctx context.Context, questions func(*transport.Conn) error) error {
	return c.with(ctx, nil, nil, func(control *transport.Conn) error { return c.within(ctx, control, questions) })
}

func (c *Control) within(ctx context.Context, control *transport.Conn, use func(*transport.Conn) error) error {
	defer context.AfterFunc(c.life, control.Abort)()
	return control.Within(ctx, func() error { return use(control) })
}

// Asleep reports whether the server shows that a pooled connection has run nothing for that long.
func (c *Control) Asleep(ctx context.Context, conn *transport.Conn, least time.Duration) (asleep bool) {
	err := c.with(ctx, conn, canKill, func(control *transport.Conn) error {
		return c.within(ctx, control, func(control *transport.Conn) error {
			thread, err := control.ThreadOf(control, &conn.Facts)
			if err == nil {
				asleep, err = dialect.IsAsleep(control, thread, least)
			}
			return err
		})
	})
	return asleep && err == nil
}

// Aim returns a pooled connection as a Victim of this Control.
func (c *Control) Aim(conn *transport.Conn) Victim { return target{c, conn} }

type target struct {
	control *Control
	conn    *transport.Conn
}

func (t target) Abort()                       { t.conn.Abort() }
func (t target) Progress() transport.Progress { return t.conn.Progress() }
func (t target) Trip() time.Duration          { return t.conn.Trip }

func (t target) Kill(needed, ctx context.Context, scope Scope) (sent bool, err error) {
	exact := scope == Query
	for pause := lookEvery; ; pause = min(2*pause, longestSparing) {
		sent, _, err = t.control.submit(needed, ctx, &order{victim: t.conn, scope: scope, exact: exact})
		if t.control.KillRefused != nil && dialect.Means(err, dialect.KillDenied) {
			t.control.KillRefused(t.conn)
		}
		if !errors.Is(err, dialect.ErrSpared) {
			return sent, err
		}
		exact = exact && pause < longestSparing && !errors.Is(err, dialect.ErrUnlisted)
		select {
		case <-needed.Done():
			return false, err
		case <-time.After(pause):
		}
	}
}

func (t target) Running(ctx context.Context) (running bool, err error) {
	_, running, err = t.control.submit(ctx, ctx, &order{victim: t.conn})
	return running, err
}

func (t target) Pursue(run func(closing context.Context) error) {
	c := t.control
	c.pursuits.Go(func() {
		if err := run(c.closing); err != nil {
			c.lostHope(err)
		}
	})
}

// canKill needs the same run of the same server, where the id is no stranger's, and
// the same user, who needs no privilege for it.
func canKill(control, victim *transport.Conn) bool {
	return control.CanKill(&victim.Facts) && control.Login.User == victim.Login.User
}

// checkKills returns nil once the server is shown to get the kills that are sent on control. The caller has the turn.
func (c *Control) checkKills(control *transport.Conn, scope Scope) error {
	if c.shown != nil && c.shown.Addr == control.Addr && c.shown.Run.Same(control.Run) {
		return nil
	}
	reach, err := control.KillsByThread(control, string(scope))
	if err != nil {
		return err
	}
	if !reach {
		return errForeignIDs
	}
	c.shown = control
	return nil
}

// with calls use with a control connection, which suits victim unless that is nil.
func (c *Control) with(ctx context.Context, victim *transport.Conn, suits func(control, victim *transport.Conn) bool, use func(*transport.Conn) error) error {
	var others []dialect.Run // one for each wrong server
	for dials := 0; ; dials++ {
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := ctx.Err(); err != nil {
			<-c.turn
			return err
		}
		if c.conn != nil && c.conn.Alive() && (victim == nil || suits(c.conn, victim)) {
			err := use(c.conn)
			if c.usedAt = time.Now(); err != nil && c.conn.Lost(err) {
				c.drop()
			}
			<-c.turn
			return err
		}
		if dials > 0 && c.conn != nil && victim != nil {
			reached := c.conn.Run
			if reached.After(victim.Run) && !victim.OutlivesRestarts() {
				<-c.turn
				return errUnknownRun
			}
			if !slices.ContainsFunc(others, reached.SameServer) {
				others = append(others, reached)
			}
			c.misses.Add(1)
		}
		if dials >= dialsPerServer*max(len(others), 1) {
			<-c.turn
			return ErrOtherServer
		}
		if err := c.redial(ctx, victim); err != nil {
			return err
		}
	}
}

// redial takes over the caller's turn, and gives it up when the dial ends.
// The dial outlives ctx, or no kill would ever be sent to a host that is slow to greet.
func (c *Control) redial(ctx context.Context, victim *transport.Conn) error {
	dialed := make(chan error, 1)
	go func() {
		err := errors.New("the dial's goroutine exited")
		defer func() {
			c.usedAt = time.Now()
			<-c.turn
			dialed <- err
		}()
		c.drop()
		c.conn, err = c.dial(c.life, victim)
	}()
	select {
	case err := <-dialed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
