package repeat

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/go-sql-driver/mysql"
)

// A partialError follows work of which a part may be committed.
type partialError struct{ error }

func (e partialError) Unwrap() error { return e.error }

// partialRefusals marks the server's own errors, which callers expect unwrapped.
var partialRefusals sync.Map // of weak.Pointer[mysql.MySQLError]

// MarkPartial returns an error for which IsPartial holds.
func MarkPartial(err error) error {
	refusal, bare := err.(*mysql.MySQLError) //nolint:errorlint // any other can be wrapped
	switch {
	case bare:
		key := weak.Make(refusal)
		partialRefusals.Store(key, true)
		runtime.AddCleanup(refusal, func(key weak.Pointer[mysql.MySQLError]) { partialRefusals.Delete(key) }, key)
		return err
	case err == context.Canceled, err == context.DeadlineExceeded: //nolint:errorlint // callers compare these too
		return err
	}
	return partialError{err}
}

// IsPartial reports whether err came from work of which a CALL or DDL may have committed a part.
func IsPartial(err error) bool {
	var refusal *mysql.MySQLError
	if errors.As(err, &refusal) {
		if _, marked := partialRefusals.Load(weak.Make(refusal)); marked {
			return true
		}
	}
	return errors.As(err, new(partialError))
}

// A TxReport tells whoever begins a transaction what no error of it may show.
type TxReport struct{ begun, partial atomic.Bool }

type reportKey struct{}

// WithTxReport returns a context whose transaction fills in the report.
func WithTxReport(ctx context.Context, r *TxReport) context.Context {
	return context.WithValue(ctx, reportKey{}, r)
}

// Repeatable reports whether the transaction was the pool's, and ran nothing that can commit.
func (r *TxReport) Repeatable() bool { return r.begun.Load() && !r.partial.Load() }

// Partial reports whether the transaction ran something that can commit.
func (r *TxReport) Partial() bool { return r.partial.Load() }

// ReportIn returns a context's report, or nil.
func ReportIn(ctx context.Context) *TxReport {
	r, _ := ctx.Value(reportKey{}).(*TxReport)
	return r
}

// NoteBegun may be called on a nil report.
func (r *TxReport) NoteBegun() {
	if r != nil {
		r.begun.Store(true)
	}
}

// NotePartial may be called on a nil report.
func (r *TxReport) NotePartial() {
	if r != nil {
		r.partial.Store(true)
	}
}
