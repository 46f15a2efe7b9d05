// Package interrupt ends calls whose context or timeout has ended. Closing a socket
// does not stop a MySQL statement, so it kills them, over a connection of its own.
package interrupt

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A Watch ends a connection's current call when its context or its timeout does.
// It parks no goroutine, and allocates nothing for a context that cannot end.
//
// A call sends the pool's own commands first and then the caller's statement.
// Only the statement is ever killed, and not if that could damage a table.
type Watch struct {
	victim  Victim
	where   func() string
	check   func() // w.interruptIfDue, bound once
	timer   *time.Timer
	halted  atomic.Pointer[error] // the pool has closed, or a pause has stopped the lease
	stopped atomic.Bool
	// mayLinger is set during a command that can wait for a metadata lock.
	mayLinger atomic.Bool

	// interruption is set under mu, once for a call, before any kill is sent.
	interruption atomic.Pointer[interruption]
	pursuit      atomic.Pointer[pursuit] // set when the socket is closed

	mu           sync.Mutex      // guards the fields below, which outsiders read
	ctx          context.Context // nil between calls
	timeout      time.Duration
	deadline     time.Time
	killable     bool // the caller's statement may be on the wire, and may be killed
	orphaned     bool
	sql          string
	subscription subscription
}

// An Ending is what the watch did about a call.
type Ending struct {
	Cause   error // nil if the call was not interrupted
	Killed  bool  // a kill was sent
	Aborted bool  // the socket was closed
}

// Init readies a watch. where names the connection's place for an error.
func (w *Watch) Init(victim Victim, where func() string) {
	w.victim, w.where, w.check = victim, where, w.interruptIfDue
}

// Start begins a call, of whose timeout earlier attempts have spent a part. An
// empty sql leaves the last one on show.
func (w *Watch) Start(ctx context.Context, timeout, spent time.Duration, sql string) {
	w.mu.Lock()
	w.ctx, w.timeout = ctx, timeout
	if timeout > 0 {
		w.deadline = time.Now().Add(timeout - spent)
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
		w.timer = time.AfterFunc(timeout-spent, w.check)
	default:
		w.timer.Reset(timeout - spent)
	}
}

// MayLinger says whether the pool's command could keep a server thread waiting
// after its socket has closed, as a USE or a prepare can.
func (w *Watch) MayLinger(may bool) { w.mayLinger.Store(may) }

// Sending marks the start of the caller's statement, unless the call is interrupted.
func (w *Watch) Sending(killable bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.ctx.Err(); err != nil {
		w.interrupt(err)
	} else if err := w.Halted(); err != nil {
		w.interrupt(err)
	}
	if w.interruption.Load() != nil {
		return false
	}
	w.killable = killable
	return true
}

// Interrupted returns the reason for which the current call was interrupted, if any.
func (w *Watch) Interrupted() error {
	if i := w.interruption.Load(); i != nil {
		return i.Cause
	}
	return nil
}

// End finishes a call. It returns only when no kill for it can still arrive.
func (w *Watch) End() Ending {
	w.mu.Lock()
	w.subscription.cancel()
	if w.timeout > 0 {
		w.timer.Stop()
	}
	w.ctx, w.killable = nil, false
	i := w.interruption.Load()
	w.mu.Unlock()
	if i == nil {
		return Ending{}
	}
	i.answered()
	<-i.done
	w.interruption.Store(nil)
	return i.Ending
}

// interruptIfDue may run late, during another call or another lease, so it judges
// only by the call that it finds.
func (w *Watch) interruptIfDue() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.ctx == nil:
	case w.ctx.Err() != nil:
		w.interrupt(w.ctx.Err())
	case w.timeout > 0 && !time.Now().Before(w.deadline):
		w.interrupt(fmt.Errorf("caelus: the query timeout of %v passed (%s): %w", w.timeout, w.where(), context.DeadlineExceeded))
	}
}

// interrupt is called with mu held, during a call.
func (w *Watch) interrupt(cause error) *interruption {
	if i := w.interruption.Load(); i != nil {
		return i
	}
	i := &interruption{Ending: Ending{Cause: cause}, victim: w.victim, pursuit: &w.pursuit, done: make(chan struct{})}
	i.unanswered, i.answered = context.WithCancel(context.Background())
	w.interruption.Store(i)
	if w.killable {
		go i.kill()
	} else {
		go i.outwait(&w.mayLinger)
	}
	return i
}

// Halt ends a borrowed connection from outside. Its borrower's calls get cause. It does
// nothing unless meant, which is asked while no call can start, returns true.
func (w *Watch) Halt(cause error, meant func() bool) {
	w.mu.Lock()
	if !meant() {
		w.mu.Unlock()
		return
	}
	w.halted.Store(&cause)
	var i *interruption
	if w.ctx != nil {
		i = w.interrupt(cause)
	}
	w.mu.Unlock()
	if i != nil {
		<-i.done
		w.orphanIfAborted(i)
	}
	w.victim.Abort()
	w.stopped.Store(true)
}

// orphanIfAborted speaks for a borrower that has yet to find its socket closed, and may be writing.
func (w *Watch) orphanIfAborted(i *interruption) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i.Aborted && w.ctx != nil {
		w.orphan()
	}
}

// Stopped reports whether a Halt has done all that it can.
func (w *Watch) Stopped() bool { return w.stopped.Load() }

// Halted returns the cause that Halt was given, if it has been called.
func (w *Watch) Halted() error {
	if cause := w.halted.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Showing returns the lease's last statement, and whether a call is in progress.
func (w *Watch) Showing() (sql string, running bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sql, w.ctx != nil
}

// Clear forgets a lease that is ending.
func (w *Watch) Clear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sql = ""
}
