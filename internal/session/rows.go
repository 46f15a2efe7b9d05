package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"io"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/transport"
)

// Rows are a query's results. They are the driver's own, but for the methods that
// read from the connection: the statement is under watch until the last row.
type Rows struct {
	transport.Rows
	session *Session // nil once the statement has ended
	ctx     context.Context
	attempt
	read    int   // rows
	stopped bool  // it was killed because the rest is not wanted
	err     error // how it ended; io.EOF if well
}

func (s *Session) openRows(ctx context.Context, raw transport.Rows, c *Call) outcome.Outcome {
	r := &Rows{Rows: raw, session: s, ctx: ctx, attempt: c.sending}
	s.rows = r
	s.moveTo(reading)
	s.tags.SetWithCaller(true)
	// A statement with no result has ended, and its rows may never be closed.
	if s.watch.Interrupted() != nil || len(raw.Columns()) == 0 {
		if out := r.end(nil); out.Failed() {
			c.sending = attempt{} // it is finished
			return out
		}
	}
	c.Rows = r
	return outcome.OK
}

// Next reads a row into dest.
func (r *Rows) Next(dest []driver.Value) error {
	if r.session == nil {
		return r.err
	}
	return r.counted(r.Rows.Next(dest))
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

// counted is advanced for the read of a row.
func (r *Rows) counted(err error) error {
	s := r.session
	if err == nil {
		r.read++
	}
	s.foundOne = err == io.EOF && r.mayFindOne() //nolint:errorlint // as in advanced
	return r.advanced(err)
}

// mayFindOne reports whether FOUND_ROWS() is 1 if the query has no more rows. It must have been 1
// before, since MariaDB leaves it alone for some rows, such as the COUNT(*) of nothing.
func (r *Rows) mayFindOne() bool {
	return r.afterOne && r.read == 1 && !r.effects.Has(sqlscan.CountsMore|sqlscan.Writes|sqlscan.NotDML|sqlscan.Several)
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
	if s := r.session; r.mayFindOne() { // QueryRow does not look for a second row
		size, err := s.conn.SkipRow(r.Rows)
		if size == 0 {
			s.foundOne = err == nil
			return r.end(err).Err
		}
	}
	if r.stoppable() {
		return r.end(r.drain()).Err
	}
	return r.end(nil).Err
}

// stoppable reports whether ending the query early changes nothing but what is sent. A
// view can hide a function that writes, so that is known only where the server forbids writes.
func (r *Rows) stoppable() bool {
	const more = sqlscan.Writes | sqlscan.Several | sqlscan.LocksRows | sqlscan.CallsFunction | sqlscan.HidesKill
	s := r.session
	return s.conn.Origin.ReadOnly && !r.effects.Has(more) && !s.tx.Open() && !s.borrowerRules() && !s.variables.Lasting() && !s.conn.Proxied
}

// drain reads on for a megabyte, and then kills the statement. If no kill can be sent, Close reads the rest.
func (r *Rows) drain() error {
	s := r.session
	more, err := s.conn.Skip(r.Rows, 1<<20, s.watch.Interrupted)
	if !more {
		return err
	}
	var aborted bool
	if r.stopped, aborted = s.watch.StopUnwanted(r.ctx); aborted {
		_ = s.markLost(pool.Unstoppable, errAborted)
	}
	return nil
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

func (r *Rows) end(err error) outcome.Outcome {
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
	case closeErr != nil:
		s.noteFailureInTx(r.effects, closeErr)
	}
	r.session, s.rows = nil, nil
	out := s.settle(&r.attempt, err, true)
	out.Err = s.finish(r.ctx, &r.attempt, out.Err)
	r.err = cmp.Or(out.Err, io.EOF)
	return out
}
