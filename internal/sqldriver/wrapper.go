package sqldriver

import (
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/server"
)

const (
	// idleAfter is how long a lease must stay idle after its call for the wrapper to be blamed.
	idleAfter = 100 * time.Millisecond
	// maxSuspects bounds the leases whose stacks are read, on a handle that returns none.
	maxSuspects = 16
)

// A wrapperCheck notices a driver wrapper that hides IsValid. database/sql then never
// says that it has taken a connection back, and idle handles keep all the real ones.
type wrapperCheck struct {
	settled  atomic.Bool // IsValid has been called, or the warning given
	suspects atomic.Int32
}

func (w *wrapperCheck) passesIsValid() {
	if !w.settled.Load() {
		w.settled.Store(true)
	}
}

func (w *wrapperCheck) warn(s *server.Server) {
	if w.settled.CompareAndSwap(false, true) {
		s.Log(slog.LevelWarn, "a driver wrapper does not pass on IsValid (driver.Validator), so connections stay borrowed "+
			"while their handle is idle; update the wrapper, or call SetMaxIdleConns(0) on the handle")
	}
}

// lent watches a new lease that must end with its call.
func (w *wrapperCheck) lent(l lease.Lease) {
	if w.settled.Load() || w.suspects.Add(1) > maxSuspects || !calledThroughWrapper() {
		return
	}
	var look func(wasIdle bool)
	look = func(wasIdle bool) {
		loan, ok := l.Loan()
		if !ok || w.settled.Load() || loan.Session().Halted() {
			return
		}
		idle := !loan.Session().Snapshot().Running
		if idle && wasIdle {
			w.warn(loan.Server())
			return
		}
		time.AfterFunc(idleAfter, func() { look(idle) })
	}
	time.AfterFunc(idleAfter/10, func() { look(false) })
}

// calledThroughWrapper reports whether the call is one statement on a *sql.DB, and
// not on a *sql.Conn or *sql.Tx, and whether other code stands between that and this package.
func calledThroughWrapper() bool {
	wrapped := false
	for name := range callers() {
		method, ok := strings.CutPrefix(name, "database/sql.(*DB).")
		if ok && slices.Contains([]string{"exec", "query", "prepare", "PingContext"}, method) {
			return wrapped
		}
		wrapped = wrapped || !strings.HasPrefix(name, "database/sql.") && !strings.Contains(name, "/internal/sqldriver.")
	}
	return false
}
