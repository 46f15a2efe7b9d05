package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"hash/maphash"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/stmtcache"
	"github.com/caelus/caelus/internal/transport"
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

func (st *Statement) sqlHash() uint64 {
	if st.hash == 0 {
		st.hash = maphash.String(seed, st.SQL)
	}
	return st.hash
}

// Intent is that of a lease that begins with this statement.
func (st *Statement) Intent() Intent {
	if st.Kept || len(st.Named)+len(st.Args) > 0 {
		return Intent{first: pool.Prepared, mode: Autocommit, sqlHash: st.sqlHash(), kept: st.Kept}
	}
	return Intent{first: pool.Text, mode: Autocommit}
}

// A Call is one statement on its way. It outlasts the attempts to send it.
type Call struct {
	Statement
	WantsRows bool

	// One of these is set once the call is done.
	Result       driver.Result
	Rows         *Rows
	Placeholders int

	args    []driver.Value
	learnt  lesson
	retries int           // after the server asked for a new prepare
	paused  time.Duration // for room on the server
	sending attempt
}

// A lesson is what earlier attempts have taught a call. Each is learnt once, which bounds the attempts.
type lesson uint8

const (
	converted   lesson = 1 << iota // its arguments are, since a Valuer may not give the same value twice
	unescapable                    // the driver cannot put them in the text
	unguardable                    // the server did not take its guard
	switched                       // the server had no schema, though the record had
	redialed                       // a read-only server refused it
)

// learn reports whether the lesson is new.
func (c *Call) learn(l lesson) bool {
	known := c.learnt&l != 0
	c.learnt |= l
	return !known
}

// An attempt is a statement as sent, which its rows need until they are closed.
type attempt struct {
	sql       string
	prepared  *stmtcache.Statement // nil if it goes as text
	effects   sqlscan.Effects
	began     time.Time // zero unless it is traced
	switchErr error     // the switch ahead of it failed
}

// resendable reports whether a refusal means that none of the statement ran.
func (a *attempt) resendable() bool {
	return !a.effects.Has(sqlscan.Calls | sqlscan.Several | sqlscan.Streams | sqlscan.Alters)
}

// maxKeptArgs bounds the room that a connection keeps for arguments.
const maxKeptArgs = 256

// Run makes one attempt to run a statement. After a query, the connection is busy
// until the rows are closed.
func (s *Session) Run(ctx context.Context, c *Call) Outcome {
	if out := s.enter(ctx); out.Fate != Done {
		return out
	}
	if out := s.checkWrites(ctx); out.Fate != Done {
		return out
	}
	if c.learn(converted) {
		var err error
		if c.args, err = s.conn.Convert(s.args[:0], c.Named, c.Args); err != nil {
			return refused(err)
		}
		s.args = nil
	}
	if c.sending.began.IsZero() {
		c.sending.began = s.server.TraceStart()
	}
	rows, out := s.attempt(ctx, c)
	if out.Fate == NotSent && s.phase != lost {
		return out
	}
	if s.phase != lost && cap(c.args) <= maxKeptArgs {
		clear(c.args)
		s.args = c.args
	}
	if rows != nil {
		return s.openRows(ctx, rows, c)
	}
	s.trace(ctx, c.SQL, c.sending.began, out.Err)
	c.sending.began = time.Time{}
	return out
}

func (s *Session) trace(ctx context.Context, sql string, began time.Time, err error) {
	if !began.IsZero() {
		s.server.TraceStatement(ctx, s.Schema.Load(), sql, s.scanMode(), began, err)
	}
}

// attempt sends a statement at most once. A query that succeeds is left under watch.
func (s *Session) attempt(ctx context.Context, c *Call) (transport.Rows, Outcome) {
	a := &c.sending
	s.watch.Start(ctx, s.queryTimeout(ctx), c.paused, c.SQL)
	if out := s.makeReady(ctx, c); out.Fate != Done {
		return nil, s.endUnsent(out)
	}
	if !s.watch.Sending(!a.effects.Has(sqlscan.Rebuilds)) {
		s.conn.Unboard()
		return nil, s.endUnsent(refused(s.watch.Interrupted()))
	}

	var stmt *transport.Stmt
	if a.prepared != nil {
		stmt = a.prepared.Stmt
	}
	var rows transport.Rows
	var err error
	s.moveTo(sending)
	if c.WantsRows {
		rows, err = s.conn.Query(stmt, c.SQL, c.args)
	} else {
		c.Result, err = s.conn.Exec(stmt, c.SQL, c.args)
	}
	s.moveTo(ready)

	var otherErr error
	switch a.switchErr, otherErr = s.recordSteps(); {
	case s.foundSick(err) && !a.effects.Has(sqlscan.Calls|sqlscan.Several):
		a.switchErr = nil
		return nil, s.endUnsent(notSent(s.loss))
	case a.switchErr == nil && otherErr == nil, err != nil && s.conn.Lost(err):
	case stmt == nil:
		return nil, s.guardFailed(c, err)
	case otherErr != nil || s.tx.live():
		return nil, s.dropResult(a, rows, cmp.Or(a.switchErr, otherErr))
	}
	if err != nil {
		return nil, s.failed(c, err)
	}
	if s.sent(a.effects); c.WantsRows {
		return rows, done
	}
	return nil, s.settleExec(a, s.endWatch())
}

// makeReady does all that must come before the statement, or puts it in the same flight.
func (s *Session) makeReady(ctx context.Context, c *Call) Outcome {
	a := &c.sending
	if out := s.resetForStranger(ctx); out.Fate != Done {
		return out
	}
	s.cache.Trim() // a long lease must give way too when the server runs out of statements
	onServer := c.Kept || len(c.args) > 0 && (!s.conn.Login.InterpolateParams || c.learnt&unescapable != 0)
	s.lookUp(c, onServer)
	// Turning multi-statements off would wipe ROW_COUNT(), and a prepared statement never has them.
	if !onServer && a.effects.Has(sqlscan.ReadsDiagnostics) && s.statements > 0 && s.conn.NeedsSingle(c.SQL, c.args) &&
		strings.Contains(strings.ToUpper(c.SQL), "ROW_COUNT") {
		onServer = true
		s.lookUp(c, onServer)
	}
	if err := s.admit(&c.Statement, a.effects); err != nil {
		return refused(err)
	}
	if out := s.noteAssignments(a); out.Fate != Done {
		return out
	}
	if out := s.listDue(a.effects, true); out.Fate != Done {
		return out
	}
	if onServer && a.prepared == nil {
		if out := s.prepare(c); out.Fate != Done {
			return out
		}
	}
	if onServer {
		if err := a.prepared.Bind(c.args); err != nil {
			return refused(err)
		}
	}
	switch steps := s.due.list(); {
	case len(steps) == 0, s.due.has(sqlModeStep): // the driver must read its OK before it escapes an argument
	case onServer && s.mayGoAhead(a):
		s.conn.Board(steps)
		return done
	case !onServer && c.learnt&unguardable == 0 && !a.effects.Has(sqlscan.Streams) && s.conn.CanGuard(steps, c.SQL, c.args):
		s.conn.Guard(steps)
		return done
	}
	return s.awaitSteps(!onServer && s.conn.NeedsSingle(c.SQL, c.args))
}

// listDue lists the steps that a statement needs to be prepared, or also to run.
func (s *Session) listDue(effects sqlscan.Effects, toRun bool) Outcome {
	// Only before the first statement can a reading disturb nothing of the caller's.
	if s.statements == 0 && !s.tx.owesEnd() && s.shared.Budget.ClaimReading() {
		if err := s.readRoom(); err != nil {
			defer func() { _ = s.markLostAfter(err) }()
			return s.commandFailed(err)
		}
	}
	if out := s.listPlace(); out.Fate != Done {
		return out
	}
	if s.untidy && s.statements == 0 && !s.tx.owesEnd() {
		s.due.add(tidyStep, transport.Text(s.conn.Rollback))
	}
	if out := s.listVariables(); out.Fate != Done || !toRun {
		return out
	}
	return s.listMode(effects)
}

// sent records what a statement may have done, whether or not it succeeded.
func (s *Session) sent(effects sqlscan.Effects) {
	s.statements++
	s.counts.Statements.Add(1)
	s.did |= effects
	if effects.Has(sqlscan.SwitchesSchema) {
		s.switches++
	}
	switch {
	case s.tx.state == pending:
		s.tx.state = started
	case s.tx.state == none && (effects.Has(sqlscan.Calls) || effects.Has(sqlscan.Commits) && s.conn.Chains):
		s.tx.state = stray
	}
	if s.tx.state != started || effects.Has(sqlscan.Commits|sqlscan.Calls|sqlscan.Alters) {
		s.cache.TablesMayChange()
	}
}

// guardFailed ends a call whose text the server never reached.
func (s *Session) guardFailed(c *Call, err error) Outcome {
	c.sending.switchErr = nil
	if s.conn.Means(err, dialect.Syntax) && c.learn(unguardable) {
		return s.endUnsent(notSent(err))
	}
	return s.endUnsent(refused(err))
}

// maxRetries bounds the attempts of a statement whose tables keep changing.
const maxRetries = 3

// failed decides whether a statement that failed gets another attempt. It does
// only if it is certain that none of it ran.
func (s *Session) failed(c *Call, err error) Outcome {
	s.orphanIfLost(err, c.sending.effects)
	a, end := &c.sending, s.endWatch()
	undisturbed := end.Cause == nil && a.switchErr == nil && s.phase != lost
	again := undisturbed && a.resendable()
	switch {
	case errors.Is(err, driver.ErrSkip) && c.learn(unescapable):
		if end.Cause != nil {
			return refused(end.Cause)
		}
		return notSent(err)
	case errors.Is(err, driver.ErrBadConn) && again: // the driver wrote nothing
		return notSent(s.markLost(pool.Dead, err))
	case a.prepared != nil && s.conn.Means(err, dialect.Forgotten):
		if s.forgetStatements(); undisturbed && c.retries < maxRetries {
			c.retries++
			return notSent(err)
		}
	case !again:
	case a.prepared != nil && s.conn.Means(err, dialect.Outdated) && c.retries < maxRetries:
		s.cache.Discard(a.prepared)
		c.retries++
		return notSent(err)
	case !s.Untouched():
	case s.conn.Means(err, dialect.NoSchema) && s.current.Name != "" && c.learn(switched):
		s.forgetSchema()
		return notSent(err)
	case s.server.Plan().RetryReadOnly && c.learnt&redialed == 0 && s.noteDemotion(err, TxOptions{}):
		c.learn(redialed)
		return notSent(s.markLost(pool.Demoted, err)) // so the lease is moved to a new connection
	}
	s.sent(a.effects)
	return s.settle(a, err, end)
}
