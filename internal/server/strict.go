package server

import (
	"log/slog"
	"sync/atomic"

	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/sqlscan"
)

// What strict_sessions tells a program that worked only because a stock pool
// happened to hand it the same connection twice.
const (
	keepStateAdvice = "Put session variables in the DSN, or run the statements on one *sql.Conn, *sql.Tx or caelus.Conn"

	lostSetUp = "an earlier call only set up its session or left a transaction open, and that ended with the call. " + keepStateAdvice
	loneSetUp = "this statement only sets up a session or leaves a transaction open, and that ends with the call. " + keepStateAdvice

	readsPrevious = "this statement reads what an earlier one left on the connection, which here was another borrower's. " +
		"Use the Result of that call, or run both on one *sql.Conn, *sql.Tx or caelus.Conn"
)

// admit refuses a statement that would silently do other than the caller expects.
func (c *conn) admit(st *Statement, effects sqlscan.Effects) error {
	logged := &c.server.logged
	switch {
	case effects.Has(sqlscan.ReadsPrevious) && c.statements == 0:
		return c.strictly(&logged.previous, readsPrevious, st.SQL)
	case effects.Has(sqlscan.SetsUp) && st.Alone:
		return c.strictly(&logged.setUp, loneSetUp, st.SQL)
	case effects.Has(sqlscan.SetsAutocommit) && c.tx.live() && c.tx.started && c.session.Group() != session.Autocommit:
		return c.refuse(ErrSessionState, "setting autocommit here would commit the transaction; the pool owns that variable")
	}
	return nil
}

// LostSetUp returns an error if all that the lease has done is to set up its
// session. It is for a caller who cannot know whether that was meant to last.
func (l Lease) LostSetUp() error {
	l, _ = l.current()
	if c := l.conn; c != nil && c.setUp != "" && c.statements == 1 {
		// Logged even when strict, since the next call may be one whose error is dropped.
		c.warnAbout(&c.server.logged.setUp, lostSetUp, c.setUp)
		return c.strictly(&c.server.logged.setUp, lostSetUp, c.setUp)
	}
	return nil
}

func (c *conn) strictly(logged *atomic.Bool, problem, sql string) error {
	if c.server.plan().StrictSessions {
		return c.refuse(ErrSessionState, problem+". The statement: "+sqlscan.Redact(sql, c.session.Mode))
	}
	c.warnAbout(logged, problem, sql)
	return nil
}

func (c *conn) warnAbout(logged *atomic.Bool, problem, sql string) {
	if !logged.Load() {
		c.server.warnOnce(logged, problem, slog.String("schema", c.schema.Load().Name), slog.String("sql", sqlscan.Redact(sql, c.session.Mode)))
	}
}

// SchemaChanges counts the lease's statements that may have changed its current schema.
func (l Lease) SchemaChanges() int {
	if l, err := l.current(); err == nil {
		return l.conn.switches
	}
	return 0
}

// StillBound refuses a statement that was prepared before one of those. The server
// would keep it in the old schema, and preparing it again would not.
func (l Lease) StillBound(changesThen int) error {
	if l, err := l.current(); err == nil && l.conn.switches != changesThen {
		return l.conn.refuse(ErrSessionState, "this statement was prepared before a USE on its connection; prepare it again")
	}
	return nil
}
