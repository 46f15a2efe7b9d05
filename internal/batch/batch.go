// Package batch writes a whole transaction as one text, which stops at its first error.
package batch

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/caelus/caelus/internal/sqlscan"
)

// ErrRowsAffected is exported and documented by the root package.
var ErrRowsAffected = errors.New("caelus: the statement did not affect the number of rows that it must")

// A Statement is one of a batch, with its results.
type Statement struct {
	SQL  string
	Args []any
	// Values are the arguments as the driver converts them, once a run has done so.
	Values []driver.Value
	// Clauses are as the session of the last attempt reads them.
	Clauses sqlscan.Clauses
	// Affects is the number of rows that it must affect, if it is Conditional.
	Affects     int64
	Conditional bool
	WantsRow    bool

	Affected, InsertID int64
	Columns            []string
	Row                []driver.Value // its first; nil if it has none
	RowErr             error          // why that could not be read
}

// Unmet returns the error for a condition that the statement has failed.
func (st *Statement) Unmet() error {
	return fmt.Errorf("%w: %d instead of %d", ErrRowsAffected, st.Affected, st.Affects)
}

// Check refuses a statement that could commit, or hide that the server has rolled back,
// and a condition on one that answers with rows, for which the server gives no count.
func (st *Statement) Check(effects sqlscan.Effects, knowsReturning bool) error {
	switch {
	case effects.Has(sqlscan.NotDML|sqlscan.Several) || st.Clauses.Empty:
		return errors.New("caelus: each text in a batch must be one SELECT, INSERT, UPDATE, DELETE or REPLACE")
	case effects.Has(sqlscan.ReadsDiagnostics):
		return errors.New("caelus: a batch cannot read ROW_COUNT() or warnings; use Affects, or the statement's result")
	case st.Conditional && (!st.Clauses.Modifies || knowsReturning && st.Clauses.Returning || st.Affects < 0):
		return errors.New("caelus: Affects needs an INSERT, UPDATE, DELETE or REPLACE with no RETURNING, and a number that is not negative")
	}
	return nil
}

// Rows are a result that is being read.
type Rows interface {
	Columns() []string
	Next([]driver.Value) error
}

// TakeRow keeps a copy of a result's first row. It returns the error of the read, unless that is the end.
func (st *Statement) TakeRow(rows Rows) error {
	st.Columns = rows.Columns()
	row := make([]driver.Value, len(st.Columns))
	err := rows.Next(row)
	if err == io.EOF { //nolint:errorlint // a lost connection may wrap an EOF
		return nil
	}
	if err != nil {
		return err
	}
	for i, value := range row {
		if text, ok := value.([]byte); ok {
			row[i] = bytes.Clone(text)
		}
	}
	st.Row = row
	return nil
}

// A Batch is one run of some statements.
type Batch struct {
	Statements []*Statement
	// Taken is set once the pool has it, and Failed to the index of the statement that failed, or -1.
	Taken  bool
	Failed int
}

// Clear forgets the results of an attempt.
func (b *Batch) Clear() {
	b.Failed = -1
	for _, st := range b.Statements {
		st.Affected, st.InsertID, st.Row, st.RowErr = 0, 0, nil, nil
	}
}

// marker makes a batch's text a syntax error for any other driver's server.
const marker = "BATCH "

// Text stands for the batch on its way through database/sql, and in spans and holders.
func (b *Batch) Text() string {
	var text strings.Builder
	text.WriteString(marker)
	for i, st := range b.Statements {
		if i > 0 {
			text.WriteString("\n; ") // a statement may end in a comment
		}
		text.WriteString(st.SQL)
	}
	return text.String()
}

type contextKey struct{}

var inUse atomic.Bool // spares programs with no batches a search of each context

// With returns the context of the call that carries a batch, which any driver wrapper passes on.
func With(ctx context.Context, b *Batch) context.Context {
	if !inUse.Load() {
		inUse.Store(true)
	}
	return context.WithValue(ctx, contextKey{}, b)
}

// From returns the batch for which a call's text stands, or nil. A wrapper may have
// added a comment to that, and may run statements of its own with the same context.
func From(ctx context.Context, text string) *Batch {
	if !inUse.Load() || !strings.Contains(text, marker) {
		return nil
	}
	b, _ := ctx.Value(contextKey{}).(*Batch)
	return b
}
