package server

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/sqlscan"
)

// A Statement is one call's SQL and arguments.
type Statement struct {
	SQL   string
	Named []driver.NamedValue // from database/sql, or
	Args  []any               // from the native API
	Kept  bool                // it comes from a *sql.Stmt, so the server prepares it
	Alone bool                // the lease certainly ends with it

	hash uint64
}

func (st *Statement) prepared() bool { return st.Kept || len(st.Named)+len(st.Args) > 0 }

func (st *Statement) sqlHash() uint64 {
	if st.hash == 0 {
		st.hash = session.HashSQL(st.SQL)
	}
	return st.hash
}

// Need is what a lease that begins with this statement needs.
func (st *Statement) Need() Need {
	if st.prepared() {
		return Need{use: pool.Prepared, group: session.Autocommit, sqlHash: st.sqlHash(), kept: st.Kept}
	}
	return Need{use: pool.Text, group: session.Autocommit}
}

// A call is one statement on its way. It outlasts the attempts to send it.
type call struct {
	args      []driver.Value
	converted bool
	query     bool // rows are wanted
	unescaped bool // the driver could not escape the arguments
	prepares  int  // times that the server asked to prepare it again
	redialed  bool // it was refused by a read-only server once

	attempt
	result driver.Result
	rows   driver.Rows
}

// An attempt is a statement as sent, which its rows need until they are closed.
type attempt struct {
	sql      string
	prepared *session.Prepared // nil if it goes as text
	effects  sqlscan.Effects
	began    time.Time // zero unless it is traced
}

// resendable reports whether a refusal means that none of the statement ran.
func (a *attempt) resendable() bool {
	return !a.effects.Has(sqlscan.Calls | sqlscan.Several | sqlscan.Streams | sqlscan.Changes)
}

// Exec runs a statement and discards any rows.
func (l Lease) Exec(ctx context.Context, st *Statement) (driver.Result, error) {
	var x call
	if err := l.do(ctx, st.Need(), func(c *conn) error { return c.run(ctx, st, &x) }); err != nil {
		return nil, err
	}
	return x.result, nil
}

// Query runs a statement. The connection is busy until the rows are closed.
func (l Lease) Query(ctx context.Context, st *Statement) (rows *Rows, err error) {
	x := call{query: true}
	err = l.do(ctx, st.Need(), func(c *conn) error {
		err := c.run(ctx, st, &x)
		if err == nil {
			rows, err = c.openRows(ctx, x.rows, x.attempt)
		}
		return err
	})
	return rows, err
}

// maxKeptArgs bounds the room that a connection keeps for arguments.
const maxKeptArgs = 256

// errAgain asks for another attempt on the same connection.
var errAgain = errors.New("try again")

func (c *conn) run(ctx context.Context, st *Statement, x *call) (err error) {
	if !x.converted { // once, since a Valuer may not give the same value twice
		if x.args, err = c.session.Convert(c.args[:0], st.Named, st.Args); err != nil {
			return err
		}
		x.converted, c.args = true, nil
	}
	x.began = c.server.host.fleet.traceStart()
	for err = errAgain; err == errAgain; { //nolint:errorlint // it is never wrapped
		err = c.attempt(ctx, st, x)
	}
	if c.lost == nil && cap(x.args) <= maxKeptArgs {
		clear(x.args)
		c.args = x.args
	}
	if err != nil || !x.query {
		c.traceStatement(ctx, st.SQL, x.began, err)
	}
	return err
}

// attempt sends a statement once. A query that succeeds is left under watch.
func (c *conn) attempt(ctx context.Context, st *Statement, x *call) error {
	onServer := st.Kept || len(x.args) > 0 && (!c.session.Interpolates || x.unescaped)
	c.session.Trim() // a long lease must give way too when the server runs out of statements
	c.lookUp(st, x, onServer)
	if err := c.admit(st, x.effects); err != nil {
		return err
	}

	c.watch.start(ctx, c.queryTimeout(ctx), st.SQL)
	err := c.ready(st, x, onServer)
	if err == nil && x.prepared != nil {
		err = x.prepared.Bind(x.args)
	}
	if err == nil {
		err = c.enterMode(x.effects)
	}
	if err != nil || !c.watch.sending(!x.effects.Has(sqlscan.Rebuilds)) {
		return c.endOwn(err)
	}

	if x.query {
		x.rows, err = c.session.Query(x.prepared, st.SQL, x.args)
	} else {
		x.result, err = c.session.Exec(x.prepared, st.SQL, x.args)
	}
	if err != nil {
		return c.failed(x, err)
	}
	c.sent(x.effects)
	if x.query {
		return nil
	}
	return c.settleExec(&x.attempt, c.watch.end())
}

// lookUp finds the statement among those prepared, which also spares scanning it.
func (c *conn) lookUp(st *Statement, x *call, onServer bool) {
	x.sql, x.prepared = st.SQL, nil
	if schema := c.schema.Load(); onServer {
		if !c.changed {
			x.prepared = c.session.Cached(schema.Key(st.sqlHash()), schema, st.SQL, x.args)
		}
		if x.prepared == nil {
			x.prepared = c.session.Held(schema, st.SQL, x.args)
		}
	}
	if x.prepared != nil {
		x.effects = x.prepared.Effects
	} else {
		x.effects = sqlscan.Scan(st.SQL, c.session.Mode)
	}
}

// sent records what a statement may have done, whether or not it succeeded.
func (c *conn) sent(effects sqlscan.Effects) {
	c.statements++
	c.counts.Statements.Add(1)
	c.tx.started = c.tx.open
	if effects.Has(sqlscan.Changes) {
		c.changed, c.pinned = true, !c.useIsDue()
	}
	if effects.Has(sqlscan.SwitchesSchema) {
		c.switches++
	}
	if effects.Has(sqlscan.Calls) {
		c.called, c.unsettled = true, true
	}
	if effects.Has(sqlscan.Commits) && c.session.Chains {
		c.unsettled = true
	}
}

// maxPrepares bounds the retries of a statement whose tables keep changing.
const maxPrepares = 3

// failed decides whether a statement that failed gets another attempt. It does
// only if it is certain that none of it ran.
func (c *conn) failed(x *call, err error) error {
	end := c.watch.end()
	again := end.cause == nil && x.resendable()
	switch {
	case errors.Is(err, driver.ErrSkip):
		c.noteAbort(end)
		x.unescaped = true
		return cmp.Or(end.cause, errAgain)
	case errors.Is(err, driver.ErrBadConn) && again: // the driver wrote nothing
		return c.lose(pool.Dead, err)
	case session.Number(err) == session.ErrPrepareAgain && again && x.prepared != nil && x.prepares < maxPrepares:
		c.session.Discard(x.prepared)
		x.prepares++
		return errAgain
	case again && !x.redialed && c.statements == 0 && !c.tx.open && c.server.plan().RetryReadOnly && c.demoted(err):
		x.redialed = true
		c.server.demote()
		return c.lose(pool.Demoted, err) // so the lease is moved to a new connection
	}
	c.sent(x.effects)
	return c.settle(&x.attempt, err, end)
}
