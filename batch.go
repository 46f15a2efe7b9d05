package caelus

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/caelus/caelus/internal/batch"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/repeat"
)

// A Batch is a whole transaction that goes to the server in one round trip, so that no row
// stays locked while a packet crosses the network. All of it commits, or none does.
//
// Each statement must be one SELECT, INSERT, UPDATE, DELETE or REPLACE, and may use
// LAST_INSERT_ID() of an earlier one. The zero Batch is empty. It serves one goroutine at a time.
type Batch struct {
	statements []*batch.Statement
	rows       []*BatchRow
	committed  bool
}

// An Execer is what a [Batch] runs on: a *sql.DB or *sql.Conn of Caelus's, also behind a driver
// wrapper, a [*Shard] or a [Conn].
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func (b *Batch) add(query string, args []any) *batch.Statement {
	st := &batch.Statement{SQL: query, Args: args}
	b.statements, b.committed = append(b.statements, st), false
	return st
}

// Exec adds a statement.
func (b *Batch) Exec(query string, args ...any) *BatchResult {
	return &BatchResult{b, b.add(query, args)}
}

// QueryRow adds a query for one row. A FLOAT column may come rounded to six digits, as in any query
// without arguments, unless it is cast to DOUBLE.
func (b *Batch) QueryRow(query string, args ...any) *BatchRow {
	row := &BatchRow{statement: b.add(query, args), err: errNotCommitted}
	row.statement.WantsRow = true
	b.rows = append(b.rows, row)
	return row
}

// Run sends the batch to where the context's route leads, with the context's variables. It returns nil
// exactly when it knows that all was committed, also if a row was then missing: see [BatchRow.Err].
// After an error nothing is committed, unless the error matches [ErrOutcomeUnknown]. One that a statement
// caused is a [*BatchError].
//
// After a deadlock or a cluster's conflict, Run sends the batch again, up to ten times in all. On a
// connection that is in a transaction it gives [ErrBusy]. Behind a proxy, with compression, or if it is larger
// than about half a megabyte, the batch runs as an ordinary transaction.
func (b *Batch) Run(ctx context.Context, db Execer) error {
	b.committed = false
	for _, row := range b.rows {
		row.err = errNotCommitted
	}
	if len(b.statements) == 0 {
		return ctx.Err()
	}
	for _, st := range b.statements {
		st.Values = nil
	}
	run := &batch.Batch{Statements: b.statements}
	ctx, text := batch.With(ctx, run), run.Text()
	err := repeat.Until(ctx, func() (bool, error) {
		run.Failed = -1
		_, err := db.ExecContext(ctx, text)
		return isDeadlock(err), err
	})
	switch {
	case !run.Taken && (err == nil || dialect.Means(refusalIn(err), dialect.Syntax)):
		return errOtherDriver
	case err != nil && run.Failed >= 0:
		return &BatchError{Index: run.Failed, Err: err}
	case err != nil:
		return err
	}
	b.committed = true
	for _, row := range b.rows {
		row.err = row.fill()
	}
	return nil
}

var (
	errOtherDriver = errors.New(`caelus: a Batch needs a handle from sql.Open("caelus", ...), NewConnector or a Pool, ` +
		"and a driver wrapper that passes on its context; nothing has run")
	errNotCommitted = errors.New("caelus: the batch has no results until Run has succeeded")
)

// A BatchError is the failure of one statement, after which nothing of its batch is committed.
type BatchError struct {
	// Index counts the batch's statements from 0.
	Index int
	// Err is the server's error, [ErrRowsAffected], or the reason for which the pool refused or stopped the statement.
	Err error
}

func (e *BatchError) Error() string {
	return fmt.Sprintf("caelus: statement %d of the batch: %v", e.Index, e.Err)
}

// Unwrap returns Err.
func (e *BatchError) Unwrap() error { return e.Err }

// A BatchResult is the [sql.Result] of a statement in a batch, once [Batch.Run] has succeeded.
type BatchResult struct {
	batch     *Batch
	statement *batch.Statement
}

// Affects makes it a condition of the batch that the statement affects just n rows, as
// RowsAffected counts them. Otherwise nothing is committed, and the error matches [ErrRowsAffected].
// It is refused on a SELECT or a statement with RETURNING.
func (r *BatchResult) Affects(n int64) *BatchResult {
	r.statement.Affects, r.statement.Conditional = n, true
	return r
}

// LastInsertId returns the id that the statement generated.
func (r *BatchResult) LastInsertId() (int64, error) { return r.value(r.statement.InsertID) }

// RowsAffected returns the number of rows that the statement affected.
func (r *BatchResult) RowsAffected() (int64, error) { return r.value(r.statement.Affected) }

func (r *BatchResult) value(n int64) (int64, error) {
	if !r.batch.committed {
		return 0, errNotCommitted
	}
	return n, nil
}

// A BatchRow is the first row of a query in a batch.
type BatchRow struct {
	statement *batch.Statement
	dest      []any
	err       error
}

// Scan says where the row's columns go when [Batch.Run] succeeds. It takes what [Rows.Scan] takes.
func (r *BatchRow) Scan(dest ...any) *BatchRow {
	r.dest = dest
	if r.err != errNotCommitted { //nolint:errorlint // it is never wrapped
		r.err = r.fill()
	}
	return r
}

// Err returns nil if the row has been scanned, [sql.ErrNoRows] if the query found none, or why
// it could not be scanned. These come after the commit, which is why [Batch.Run] does not return them.
func (r *BatchRow) Err() error { return r.err }

func (r *BatchRow) fill() error {
	switch st := r.statement; {
	case st.RowErr != nil:
		return st.RowErr
	case st.Row == nil:
		return sql.ErrNoRows
	case r.dest == nil:
		return nil
	default:
		return scanRow(r.dest, st.Row, st.Columns)
	}
}
