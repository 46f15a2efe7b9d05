package caelus

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/session"
)

// Rows are a query's results, read as a *sql.Rows is. They close themselves after
// the last row or an error, and serve one goroutine at a time.
type Rows struct {
	rows   *session.Rows
	owned  lease.Lease // released on closing, if the query borrowed it
	values []driver.Value
	room   [4]driver.Value // spares narrow rows an allocation
	onRow  bool
	closed bool
	err    error
}

func queryRows(ctx context.Context, l lease.Lease, st *borrow.Statement, owned lease.Lease) (*Rows, error) {
	rows, err := l.Query(ctx, st)
	if err != nil {
		return nil, err
	}
	r := &Rows{rows: rows, owned: owned}
	r.values = r.room[:0]
	return r, nil
}

// Columns returns the names of the current result's columns.
func (r *Rows) Columns() []string { return slices.Clone(r.rows.Columns()) }

// Next moves to the next row. When it returns false, check [Rows.Err].
func (r *Rows) Next() bool {
	if r.closed {
		return false
	}
	n := len(r.rows.Columns())
	r.values = slices.Grow(r.values[:0], n)[:n]
	err := r.rows.Next(r.values)
	r.onRow = err == nil
	if err != nil && (err != io.EOF || !r.rows.HasNextResultSet()) { //nolint:errorlint // as in finish
		r.finish(err)
	}
	return r.onRow
}

// NextResultSet moves to the next result, as a procedure or several statements give.
func (r *Rows) NextResultSet() bool {
	if r.closed {
		return false
	}
	r.onRow = false
	if err := r.rows.NextResultSet(); err != nil {
		r.finish(err)
	}
	return !r.closed
}

// Scan copies the current row into dest, with database/sql's conversions. It
// takes whatever [sql.Rows.Scan] takes, and a [sql.RawBytes] gets a copy. For a
// column that may be NULL, use a [sql.Null] or a pointer to a pointer.
func (r *Rows) Scan(dest ...any) error {
	switch {
	case r.err != nil:
		return r.err
	case !r.onRow || r.rows.Ended(): // the values are in a buffer that may be another borrower's by now
		return errors.New("caelus: Scan needs a row from Next, and rows that are still open")
	}
	return scanRow(dest, r.values, r.rows.Columns())
}

func scanRow(dest []any, values []driver.Value, columns []string) error {
	if len(dest) != len(values) {
		return fmt.Errorf("caelus: Scan got %d destinations for %d columns", len(dest), len(values))
	}
	for i, value := range values {
		if err := scan(dest[i], value); err != nil {
			return fmt.Errorf("caelus: scanning column %d (%s): %w", i, columns[i], err)
		}
	}
	return nil
}

// Err returns the error that ended the rows early, if any.
func (r *Rows) Err() error { return r.err }

// Close discards the rows that are left, frees the connection, and returns what
// [Rows.Err] does. It is safe to call more than once.
func (r *Rows) Close() error {
	if !r.closed {
		r.finish(io.EOF)
	}
	return r.err
}

func (r *Rows) finish(err error) {
	if closeErr := r.rows.Close(); err == io.EOF { //nolint:errorlint // a lost connection may wrap an EOF
		err = closeErr
	}
	r.err, r.closed, r.onRow = err, true, false
	r.owned.Release()
}

// A Row is the first row of a query. It must be scanned, which frees its connection.
type Row struct {
	rows *Rows
	err  error
}

func firstRow(rows *Rows, err error) Row { return Row{rows, err} }

// Scan is [Rows.Scan] for the first row. It returns the query's error, or
// [sql.ErrNoRows] if there is no row.
func (r Row) Scan(dest ...any) (err error) {
	if r.err != nil {
		return r.err
	}
	defer func() {
		if closeErr := r.rows.Close(); closeErr != nil {
			err = closeErr
		}
	}()
	if !r.rows.Next() {
		return sql.ErrNoRows
	}
	return r.rows.Scan(dest...)
}
