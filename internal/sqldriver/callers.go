package sqldriver

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"strings"

	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/vars"
)

// callers gives the names of the functions on the stack, the innermost first.
func callers() iter.Seq[string] {
	stack := make([]uintptr, 48)
	frames := runtime.CallersFrames(stack[:runtime.Callers(2, stack)])
	return func(yield func(string) bool) {
		for {
			frame, more := frames.Next()
			if !yield(frame.Function) || !more {
				return
			}
		}
	}
}

// openedForWaiter reports whether database/sql is opening a connection on its own goroutine, for a caller
// who waits under SetMaxOpenConns. It then never shows that caller's context to the driver.
func openedForWaiter(ctx context.Context) bool {
	if _, has := ctx.Deadline(); has || ctx.Done() == nil || vars.From(ctx) != nil { // it uses one that can only be cancelled
		return false
	}
	for name := range callers() {
		if method, ok := strings.CutPrefix(name, "database/sql.(*DB)."); ok {
			return method == "openNewConnection"
		}
	}
	return false
}

var errUnseenVariables = fmt.Errorf("%w: this *sql.Conn had to wait under SetMaxOpenConns, and database/sql did not pass on the context "+
	"of db.Conn, which may have had variables from WithVars. Call db.Conn again, give the variables to each call, or drop "+
	"SetConnMaxLifetime and SetConnMaxIdleTime, which do not reach the server", outcome.ErrSessionState)

// checkVariablesKnown fails a call on a *sql.Conn that may be meant to have variables which it lacks.
func (c *conn) checkVariablesKnown(ctx context.Context) error {
	if !c.contextUnseen || !vars.InUse() {
		return nil
	}
	if vars.From(ctx) == nil && calledThroughConn() {
		return errUnseenVariables
	}
	c.contextUnseen = false
	return nil
}

// calledThroughConn stands alone because a function that returns from such a loop allocates at each call.
func calledThroughConn() bool {
	for name := range callers() {
		if strings.HasPrefix(name, "database/sql.(*Conn).") {
			return true
		}
	}
	return false
}
