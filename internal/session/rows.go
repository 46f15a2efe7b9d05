package session

import (
	"context"
	"database/sql/driver"
	"io"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

// Rows are a query's results. They are the driver's own, but for the methods that
// read from the connection: the statement is under watch until the last row.
type Rows struct {
	transport.Rows
	session *Session // nil once the statement has ended
	ctx     context.Context
	attempt
	width   int   // the number of columns
	stopped bool  // it was killed because the rest is not wanted
	err     error // how it ended; io.EOF if well
}

func (s *Session) openRows(ctx context.Context, raw transport.Rows, c *Call) Outcome {
	r := &Rows{Rows: raw, session: s, ctx: ctx, attempt: c.sending, width: len(raw.Columns())}
	s.rows = r
	s.moveTo(reading)
	// A statement with no result has ended, and its rows may never be closed.
	if s.watch.Interrupted() != nil || r.width == 0 {
		if out := r.end(nil); out.Fate != Done {
			return out
		}
	}
	c.Rows = r
	return done
}

// Next reads a row into dest.
func (r *Rows) Next(dest []driver.Value) error {
	if r.session == nil {
		return r.err
	}
	return r.advanced(r.Rows.Next(dest))
}

// Ended reports whether the statement is over, and the last row's values void.
func (r *Rows) Ended() bool { return r.session == nil }

// HasNextResultSet reports whether another result follows this one.
func (r *Rows) HasNextResultSet() bool { return r.session != nil && r.Rows.HasNextResultSet() }

// NextResultSet moves to the next result.
func (r *Rows) NextResultSet() error {
	if r.over() {
		return r.err
	}
	r.session.moveTo(sending) // a later statement of the text may be a LOAD DATA
	err := r.Rows.NextResultSet()
	r.session.moveTo(reading)
	return r.advanced(err)
}

func (r *Rows) over() bool {
	if r.session != nil {
		r.session.closeIfTorn()
	}
	return r.session == nil
}

// advanced ends the statement if that read was its last, or if it was cancelled:
// a kill can cut a result short, or change it, without an error.
func (r *Rows) advanced(err error) error {
	if r.session.watch.Interrupted() == nil && (err == nil || err == io.EOF && r.Rows.HasNextResultSet()) { //nolint:errorlint // a lost connection may wrap an EOF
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
	if r.over() {
		return nil
	}
	if r.stoppable() {
		return r.drain().Err
	}
	return r.end(nil).Err
}

// abandon closes rows whose lease or transaction is ending, within ctx. Their
// reader gets why, so that the result does not pass for a complete one.
func (r *Rows) abandon(ctx context.Context, why error) error {
	err := r.session.conn.Within(ctx, r.Close)
	if r.err == io.EOF { //nolint:errorlint // as in advanced
		r.err = why
	}
	return err
}

// abandonRows is for a caller that has no context to bound it.
func (s *Session) abandonRows(why error) {
	if s.rows == nil {
		return
	}
	ctx, cancel := context.WithTimeout(background, s.server.Plan().DialTimeout)
	defer cancel()
	if err := s.rows.abandon(ctx, why); err != nil && s.conn.Lost(err) {
		_ = s.markLost(pool.Broken, err)
	}
}

func (r *Rows) end(err error) Outcome {
	s := r.session
	s.moveTo(sending)
	closeErr := r.Rows.Close()
	s.moveTo(ready)
	switch {
	case r.stopped && (s.phase == lost || s.conn.Means(closeErr, dialect.Interrupted)):
	case err == nil:
		err = closeErr
	case closeErr != nil && s.conn.Lost(closeErr):
		_ = s.markLost(pool.Broken, closeErr)
	default:
		s.noteRollback(closeErr)
	}
	r.session, s.rows = nil, nil
	s.orphanIfLost(err, r.effects)
	end := s.endWatch()
	out := s.settle(&r.attempt, err, end)
	if out.Fate == Done && end.Cause != nil {
		out = s.settleCutShort(&r.attempt, end.Cause)
	}
	s.trace(r.ctx, r.sql, r.began, out.Err)
	if r.err = out.Err; out.Err == nil {
		r.err = io.EOF
	}
	return out
}
