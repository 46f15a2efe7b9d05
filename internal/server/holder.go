package server

import (
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
)

const maxStackDepth = 48

// A borrower is where a lease was taken. It is recorded only with leak_threshold.
type borrower struct {
	stack    []uintptr
	reported atomic.Bool
}

func (c *Conn) noteBorrower() {
	stack := make([]uintptr, maxStackDepth)
	c.noted = true
	c.borrower.Store(&borrower{stack: stack[:runtime.Callers(2, stack)]})
}

// A Holder is a lease as an operator sees it.
type Holder struct {
	borrow.Snapshot
	Server *Server
	Age    time.Duration

	borrower *borrower
	stack    []uintptr
}

// Holders lists the server's leases.
func (s *Server) Holders() (holders []Holder) {
	for _, loan := range s.pool.Loans() {
		if h, ok := s.holder(loan); ok {
			holders = append(holders, h)
		}
	}
	return holders
}

// holder reports false if the lease ended while it was being read.
func (s *Server) holder(loan pool.Loan[*Conn]) (Holder, bool) {
	c := loan.Slot.Value
	h := Holder{Snapshot: c.Session.Snapshot(), Server: s, Age: loan.Age, borrower: c.borrower.Load()}
	if h.borrower != nil {
		h.stack = h.borrower.stack
	}
	return h, loan.Slot.LentAs(loan.Ticket)
}

func (h Holder) redactedSQL() string { return sqlscan.Redact(h.SQL, h.Mode) }

// Stack returns the borrower's stack, from the call that entered the pool.
func (h Holder) Stack() string {
	var b strings.Builder
	for _, frame := range h.frames() {
		fmt.Fprintf(&b, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return b.String()
}

func (h Holder) caller() string {
	frames := h.frames()
	if len(frames) == 0 {
		return "an unknown place"
	}
	return fmt.Sprintf("%s:%d", frames[0].File, frames[0].Line)
}

// frames leaves out the innermost ones, which are the pool's and database/sql's.
func (h Holder) frames() (list []runtime.Frame) {
	const module = "github.com/caelus/caelus"
	frames := runtime.CallersFrames(h.stack)
	for more := len(h.stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		inner := strings.HasPrefix(frame.Function, module+"/internal/") || strings.HasPrefix(frame.Function, module+".") ||
			strings.HasPrefix(frame.Function, "database/sql.")
		if !inner || len(list) > 0 {
			list = append(list, frame)
		}
	}
	return list
}
