package server

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A watch ends a connection's current call when its context or its timeout does.
// It parks no goroutine, and allocates nothing for a context that cannot end.
//
// A call sends the pool's own commands first and then the caller's statement.
// Only the statement is ever killed, and not if that could damage a table.
type watch struct {
	conn   *conn
	check  func() // w.interruptIfDue, bound once
	timer  *time.Timer
	halted atomic.Bool // the pool has closed
	// mayLinger is set during a prepare, which can wait for a metadata lock.
	mayLinger atomic.Bool

	// interruption is set under mu, once for a call, before any kill is sent.
	interruption atomic.Pointer[interruption]

	mu           sync.Mutex      // guards the fields below, which outsiders read
	ctx          context.Context // nil between calls
	timeout      time.Duration
	deadline     time.Time
	killable     bool // the caller's statement may be on the wire, and may be killed
	sql          string
	subscription subscription
	borrower     borrower
}

// An ending is what the watch did about a call.
type ending struct {
	cause   error // nil if the call was not interrupted
	killed  bool  // a kill was sent
	aborted bool  // the socket was closed
}

func (w *watch) init(c *conn) { w.conn, w.check = c, w.interruptIfDue }

type timeoutKey struct{}

// WithQueryTimeout overrides query_timeout for calls with the returned context.
func WithQueryTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return context.WithValue(ctx, timeoutKey{}, timeout)
}

func (c *conn) queryTimeout(ctx context.Context) time.Duration {
	if timeout, ok := ctx.Value(timeoutKey{}).(time.Duration); ok {
		return timeout
	}
	return c.server.plan().QueryTimeout
}

// start begins a call. An empty sql leaves the last one on show.
func (w *watch) start(ctx context.Context, timeout time.Duration, sql string) {
	w.mu.Lock()
	w.ctx, w.timeout = ctx, timeout
	if timeout > 0 {
		w.deadline = time.Now().Add(timeout)
	}
	if sql != "" {
		w.sql = sql
	}
	if ctx.Done() != nil {
		w.subscribe()
	}
	w.mu.Unlock()

	switch {
	case timeout <= 0:
	case w.timer == nil:
		w.timer = time.AfterFunc(timeout, w.check)
	default:
		w.timer.Reset(timeout)
	}
}

// sending marks the start of the caller's statement, unless the call is interrupted.
func (w *watch) sending(killable bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.ctx.Err(); err != nil {
		w.interrupt(err)
	} else if w.halted.Load() {
		w.interrupt(w.conn.closedError())
	}
	if w.interruption.Load() != nil {
		return false
	}
	w.killable = killable
	return true
}

// interrupted returns the reason for which the current call was interrupted, if any.
func (w *watch) interrupted() error {
	if i := w.interruption.Load(); i != nil {
		return i.cause
	}
	return nil
}

// end finishes a call. It returns only when no kill for it can still arrive.
func (w *watch) end() ending {
	w.mu.Lock()
	w.subscription.cancel()
	if w.timeout > 0 {
		w.timer.Stop()
	}
	w.ctx, w.killable = nil, false
	i := w.interruption.Load()
	w.mu.Unlock()
	if i == nil {
		return ending{}
	}
	i.answered()
	<-i.done
	w.interruption.Store(nil)
	return i.ending
}

// interruptIfDue may run late, during another call or another lease, so it judges
// only by the call that it finds.
func (w *watch) interruptIfDue() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.ctx == nil:
	case w.ctx.Err() != nil:
		w.interrupt(w.ctx.Err())
	case w.timeout > 0 && !time.Now().Before(w.deadline):
		w.interrupt(fmt.Errorf("caelus: the query timeout of %v passed (%s): %w", w.timeout, w.conn.where(), context.DeadlineExceeded))
	}
}

// interrupt is called with mu held, during a call.
func (w *watch) interrupt(cause error) *interruption {
	if i := w.interruption.Load(); i != nil {
		return i
	}
	i := &interruption{ending: ending{cause: cause}, done: make(chan struct{})}
	i.unanswered, i.answered = context.WithCancel(context.Background())
	w.interruption.Store(i)
	if w.killable {
		go i.kill(w.conn)
	} else {
		go i.outwait(w.conn)
	}
	return i
}

// halt ends a borrowed connection from outside, when the pool closes.
func (c *conn) halt() {
	w := &c.watch
	w.mu.Lock()
	w.halted.Store(true)
	var i *interruption
	if w.ctx != nil {
		i = w.interrupt(c.closedError())
	}
	w.mu.Unlock()
	if i != nil {
		<-i.done
	}
	c.session.Abort()
}

// clear forgets a lease that is ending.
func (w *watch) clear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sql, w.borrower = "", borrower{}
}
