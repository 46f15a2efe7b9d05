package server

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"

	"github.com/caelus/caelus/internal/pool"
)

// driverRows is all that the driver's rows offer.
type driverRows interface {
	driver.RowsNextResultSet
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
	driver.RowsColumnTypeScanType
}

// Rows are a query's results. They are the driver's own, but for the methods that
// read from the connection: the statement is under watch until the last row.
type Rows struct {
	driverRows
	conn *conn // nil once the statement has ended
	ctx  context.Context
	attempt
	err error // how it ended; io.EOF if well
}

func (c *conn) openRows(ctx context.Context, raw driver.Rows, a attempt) (*Rows, error) {
	full, ok := raw.(driverRows)
	if !ok {
		c.watch.end()
		return nil, c.lose(pool.Broken, fmt.Errorf("the MySQL driver's %T lacks a method that Caelus needs", raw))
	}
	r := &Rows{driverRows: full, conn: c, ctx: ctx, attempt: a}
	c.rows = r
	// A statement with no result has ended, and its rows may never be closed.
	if c.watch.interrupted() != nil || len(r.Columns()) == 0 {
		if err := r.Close(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Next reads a row into dest.
func (r *Rows) Next(dest []driver.Value) error {
	if r.conn == nil {
		return r.err
	}
	return r.advanced(r.driverRows.Next(dest))
}

// Ended reports whether the statement is over, and the last row's values void.
func (r *Rows) Ended() bool { return r.conn == nil }

// HasNextResultSet reports whether another result follows this one.
func (r *Rows) HasNextResultSet() bool { return r.conn != nil && r.driverRows.HasNextResultSet() }

// NextResultSet moves to the next result.
func (r *Rows) NextResultSet() error {
	if r.conn == nil {
		return r.err
	}
	return r.advanced(r.driverRows.NextResultSet())
}

// advanced ends the statement if that read was its last, or if it was cancelled:
// a kill can cut a result short, or change it, without an error.
func (r *Rows) advanced(err error) error {
	if r.conn.watch.interrupted() == nil && (err == nil || err == io.EOF && r.driverRows.HasNextResultSet()) { //nolint:errorlint // a lost connection may wrap an EOF
		return err
	}
	if err == io.EOF { //nolint:errorlint // as above
		err = nil
	}
	r.end(err)
	return r.err
}

// Close reads what is left, under the same watch, and frees the connection.
func (r *Rows) Close() error {
	if r.conn == nil {
		return nil
	}
	if r.end(nil); r.err == io.EOF { //nolint:errorlint // as in advanced
		return nil
	}
	return r.err
}

// abandon closes rows whose lease or transaction is ending, within ctx. Their
// reader gets why, so that the result does not pass for a complete one.
func (r *Rows) abandon(ctx context.Context, why error) error {
	err := r.conn.session.Within(ctx, r.Close)
	if r.err == io.EOF { //nolint:errorlint // as in advanced
		r.err = why
	}
	return err
}

// abandonRows is for a caller that has no context to bound it.
func (c *conn) abandonRows(why error) {
	if c.rows == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.server.plan().DialTimeout)
	defer cancel()
	if err := c.rows.abandon(ctx, why); err != nil && c.session.Lost(err) {
		_ = c.lose(pool.Broken, err)
	}
}

func (r *Rows) end(err error) {
	c := r.conn
	if closeErr := r.driverRows.Close(); err == nil {
		err = closeErr
	} else if closeErr != nil && c.session.Lost(closeErr) {
		_ = c.lose(pool.Broken, closeErr)
	} else {
		c.noteRollback(closeErr)
	}
	r.conn, c.rows = nil, nil
	end := c.watch.end()
	if err = c.settle(&r.attempt, err, end); err == nil && end.cause != nil {
		err = c.settleCutShort(&r.attempt, end.cause)
	}
	c.traceStatement(r.ctx, r.sql, r.began, err)
	if r.err = err; err == nil {
		r.err = io.EOF
	}
}
