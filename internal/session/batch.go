package session

import (
	"context"
	"time"

	"github.com/caelus/caelus/internal/batch"
	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/stmtcache"
)

// RunBatch makes one attempt to run a transaction as one text, with a ROLLBACK behind it in the same
// write. If it cannot go so, the obstacle is Unguardable, and with c.Apart the batch is only checked.
func (s *Session) RunBatch(ctx context.Context, c *Call, b *batch.Batch) outcome.Outcome {
	if out := s.enterToWork(ctx); out.Failed() {
		return out
	}
	if s.tx.Open() || s.did.Has(sqlscan.NotDML) && s.conn.InTransaction() {
		return outcome.Refuse(s.Explain(outcome.ErrBusy, "a batch is a transaction, and this connection is already in one"))
	}
	a := &c.sending
	*a = attempt{sql: c.SQL, began: s.server.TraceStart()}
	b.Clear()
	s.startCall(ctx, c.Paused, c.SQL)
	s.claim()
	shape, out := s.admitBatch(ctx, a, b)
	if out.Failed() {
		return s.endUnsent(out)
	}
	if c.Apart {
		a.began = time.Time{} // its statements are traced instead
		return s.endUnsent(out)
	}
	link, o := s.conn.Link(), &s.conn.Origin
	how := batch.Spelling{Charset: o.Charset, Collation: o.Collation, Zone: s.conn.Login.Loc, TimeTruncate: s.conn.TimeTruncate}
	script, ok := batch.Write(b, how, s.conn.Commit, link.MaxQuery)
	if !ok || !link.Flies || s.borrowerRules() { // who may have changed the character set
		return s.endUnsent(outcome.Retry(outcome.Unguardable, nil))
	}
	if out := s.plan(c, &flight.Statement{SQL: script.Text, Joinable: true}); out.Failed() {
		return s.endUnsent(out)
	}
	s.conn.Behind(s.conn.Rollback)
	if !s.board(a) {
		return s.endUnsent(outcome.Refuse(s.watch.Interrupted()))
	}
	answered, err := script.Run(s.conn, b)
	rollbackErr := s.conn.AwaitBehind(err == nil || !s.conn.Lost(err))
	s.recordGuard()
	if err == nil {
		s.conn.IDs.Spend(len(b.Statements), shape)
	} else {
		s.conn.IDs.Lose()
	}
	if out := s.judge(a, err); out.Failed() {
		return out
	}
	s.counts.Statements.Add(script.RanAfterFirst(answered))
	if rollbackErr != nil { // closing rolls back
		defer s.markLost(pool.Broken, rollbackErr) //nolint:errcheck // the batch's outcome does not depend on it
	}
	if dialect.Number(err) == 0 || answered == 0 {
		return s.settle(a, err, false)
	}
	return s.settleScript(a, b, script.Steps[answered-1], err)
}

// admitBatch checks and converts the statements, and lists what is due for them.
func (s *Session) admitBatch(ctx context.Context, a *attempt, b *batch.Batch) (shape flight.Shape, out outcome.Outcome) {
	for i, st := range b.Statements {
		b.Failed = i
		one := attempt{sql: st.SQL, effects: sqlscan.Scan(st.SQL, s.scanMode())}
		st.Clauses = sqlscan.FindClauses(st.SQL, s.scanMode())
		err := st.Check(one.effects, s.conn.HasReturning)
		if i > 0 {
			one.effects &^= sqlscan.ReadsPrevious
		}
		if err == nil {
			err = s.admit(&borrow.Statement{SQL: st.SQL}, one.effects)
		}
		if err == nil && len(st.Values) < len(st.Args) {
			st.Values, err = s.conn.Convert(nil, nil, st.Args)
		}
		if err != nil {
			return 0, outcome.Refuse(err)
		}
		if out := s.noteAssignments(&one); out.Failed() {
			return 0, out
		}
		a.effects |= one.effects
		shape = flight.ShapeOf(uint64(shape)+borrow.Hash(st.SQL), stmtcache.Types(st.Values))
	}
	b.Failed = -1
	return shape, s.listDue(ctx, a.effects)
}

// settleScript takes the server's refusal of a step.
func (s *Session) settleScript(a *attempt, b *batch.Batch, step batch.Step, err error) outcome.Outcome {
	b.Failed = step.Index
	switch {
	case step.Kind == batch.Commit:
		s.oweCommit()
		return s.committed(err)
	case step.Kind == batch.Opening && s.conn.Means(err, dialect.Syntax):
		return s.endUnsent(outcome.Retry(outcome.Unguardable, err))
	case step == batch.Step{Kind: batch.Prepare} && s.conn.Means(err, dialect.TooManyStatements):
		s.makeRoom(err) // for later batches; an ordinary transaction may need none
		return s.endUnsent(outcome.Retry(outcome.Unguardable, err))
	}
	a.commits = false
	out := s.settle(a, err, false)
	if step.Kind == batch.Condition && s.conn.Means(out.Err, dialect.BadVariable) {
		return outcome.Refuse(b.Statements[step.Index].Unmet())
	}
	return out
}
