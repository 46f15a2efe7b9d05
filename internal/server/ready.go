package server

import (
	"context"
	"time"

	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/sqlscan"
)

// Prepare has the server check a statement, unless it is cached, and returns the
// number of its placeholders.
func (l Lease) Prepare(ctx context.Context, st *Statement) (int, error) {
	var x call
	err := l.do(ctx, st.Need(), func(c *conn) error {
		if c.lookUp(st, &x, true); x.prepared != nil {
			return nil
		}
		return c.own(ctx, func() error { return c.ready(st, &x, true) })
	})
	if err != nil {
		return 0, err
	}
	return x.prepared.NumInput(), nil
}

// ready makes sure that the statement will run in the lease's schema: either it
// was prepared there, or that schema is current.
func (c *conn) ready(st *Statement, x *call, onServer bool) error {
	// Only before the first statement can a reading disturb nothing of the caller's.
	if c.statements == 0 && !c.tx.started && c.server.budget.ClaimReading() {
		if err := c.session.ReadBudget(); err != nil {
			return c.abandon(err)
		}
	}
	if x.prepared != nil {
		return nil
	}
	if c.useIsDue() {
		if err := c.useFor(x.effects); err != nil {
			return err
		}
	}
	if !onServer {
		return nil
	}
	// MariaDB refuses DDL in a read-only transaction only when it is prepared.
	if x.effects.Has(sqlscan.Commits) && c.tx.live() && c.tx.options.readOnly {
		if err := c.enterMode(x.effects); err != nil {
			return err
		}
	}
	p, err := c.prepare(st.SQL, x.effects)
	if err != nil {
		return c.failOwn(err)
	}
	if c.changed || c.useIsDue() || x.effects.Has(sqlscan.Changes|sqlscan.Commits) || c.server.plan().StatementCache == 0 {
		c.session.Hold(p)
	} else {
		c.session.Keep(p, c.schema.Load().Key(st.sqlHash()))
	}
	x.prepared = p
	return nil
}

func (c *conn) useIsDue() bool { return !c.pinned && !c.session.In(c.schema.Load()) }

// useFor sends the USE that is due, unless it would wipe what the statement reads.
func (c *conn) useFor(effects sqlscan.Effects) error {
	if effects.Has(sqlscan.ReadsDiagnostics) && c.statements > 0 {
		return c.spareDiagnostics(effects, "USE")
	}
	return c.use()
}

// spareDiagnostics lets a statement go without a command that is due, if it touches
// no table and so cannot miss it.
func (c *conn) spareDiagnostics(effects sqlscan.Effects, due string) error {
	if !effects.Has(sqlscan.NeedsSchema | sqlscan.SwitchesSchema | sqlscan.Several) {
		return nil
	}
	return c.refuse(ErrSessionState, "this statement needs a "+due+", which would wipe the ROW_COUNT() or warnings that it reads. "+
		"Read them in a statement that names no table or routine, or use Result.RowsAffected")
}

func (c *conn) use() error {
	schema := c.schema.Load()
	if schema.Name == "" { // the pool matches by tags, which are only a guess
		return c.lose(pool.HasSchema, errHasSchema)
	}
	if err := c.session.Use(schema); err != nil {
		return c.failOwn(err)
	}
	return nil
}

// roomWithin bounds the wait for this pool's other borrowers to give up their statements.
const roomWithin = time.Second

// prepare makes room on a server that is at its limit of statements, for as long
// as any of them are this pool's.
func (c *conn) prepare(sql string, effects sqlscan.Effects) (*session.Prepared, error) {
	c.watch.mayLinger.Store(true)
	defer c.watch.mayLinger.Store(false)
	budget := &c.server.budget
	for pause := time.Duration(0); ; pause = 2*pause + time.Millisecond {
		time.Sleep(pause)
		held := budget.Held()
		p, err := c.session.Prepare(sql, effects)
		if session.Number(err) != session.ErrTooManyStatements {
			return p, err
		}
		budget.Refused()
		// A statement that was closed just now may not have reached the server yet.
		if held == 0 && pause > 4*time.Millisecond || 2*pause > roomWithin || c.watch.interrupted() != nil {
			return nil, err
		}
		c.session.Shed()
		c.server.shedIdle()
	}
}

// shedIdle has idle connections close the statements that the budget no longer allows.
func (s *Server) shedIdle() {
	s.pool.Visit(
		func(c *conn) bool { return c.session.Overdrawn() },
		func(ctx context.Context, c *conn) error {
			return c.session.Within(ctx, func() error { c.session.Shed(); return nil })
		})
}

// own runs commands of the pool's for a call that sends no statement.
func (c *conn) own(ctx context.Context, commands func() error) error {
	c.watch.start(ctx, c.queryTimeout(ctx), "")
	if err := commands(); err != nil {
		return c.endOwn(err)
	}
	c.noteAbort(c.watch.end())
	return nil
}

// endOwn ends a call that failed, or was interrupted, before its statement was sent.
func (c *conn) endOwn(err error) error {
	end := c.watch.end()
	if c.noteAbort(end); end.cause == nil {
		return err
	}
	if c.lost != nil && c.why != pool.Closed {
		c.why = pool.Unstoppable
	}
	return end.cause
}

// noteAbort records that the watch closed the socket, if it did.
func (c *conn) noteAbort(end ending) {
	if end.aborted {
		_ = c.lose(pool.Unstoppable, errAborted)
	}
}
