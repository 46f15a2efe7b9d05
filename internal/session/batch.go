package session

import (
	"context"
	"io"

	"github.com/caelus/caelus/internal/batch"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/stmtcache"
)

// RunBatch makes one attempt to run a transaction as one text, with a ROLLBACK behind it in the same
// write. If it cannot go so, the obstacle is Unguardable, and with c.Apart the batch is only checked.
func (s *Session) RunBatch(ctx context.Context, c *Call, b *batch.Batch) Outcome {
	if out := s.enterToWork(ctx); out.Fate != Done {
		return out
	}
	if s.tx.open() || s.did.Has(sqlscan.NotDML) && s.conn.InTransaction() {
		return refused(s.Explain(ErrBusy, "a batch is a transaction, and this connection is already in one"))
	}
	a := &c.sending
	*a = attempt{sql: c.SQL, began: s.server.TraceStart()}
	b.Clear()
	s.watch.Start(ctx, s.queryTimeout(ctx), c.Paused, c.SQL)
	s.claim()
	s.cache.Trim()
	shape, out := s.admitBatch(ctx, a, b)
	if out.Fate != Done || c.Apart {
		return s.endUnsent(out)
	}
	link, o := s.conn.Link(), &s.conn.Origin
	how := batch.Spelling{Charset: o.Charset, Collation: o.Collation, Zone: s.conn.Login.Loc, TimeTruncate: s.conn.TimeTruncate}
	script, ok := batch.Write(b, how, s.conn.Commit, link.MaxQuery)
	if !ok || !link.Flies || s.borrowerRules() { // who may have changed the character set
		return s.endUnsent(retry(Unguardable, nil))
	}
	if out := s.plan(c, &flight.Statement{SQL: script.Text, Joinable: true}); out.Fate != Done {
		return s.endUnsent(out)
	}
	s.conn.Behind(s.conn.Rollback)
	if !s.board(a) {
		return s.endUnsent(refused(s.watch.Interrupted()))
	}
	answered, err := s.readScript(&script, b)
	rollbackErr := s.conn.AwaitBehind(err == nil || !s.conn.Lost(err))
	s.recordGuard()
	if err == nil {
		s.conn.IDs.Spend(len(b.Statements), shape)
	} else {
		s.conn.IDs.Lose()
	}
	if out := s.judge(a, err); out.Fate != Done {
		return out
	}
	s.counts.Statements.Add(uint64(len(b.Statements) - 1))
	if rollbackErr != nil { // closing rolls back
		defer s.markLost(pool.Broken, rollbackErr) //nolint:errcheck // the batch's outcome does not depend on it
	}
	if dialect.Number(err) == 0 || answered == 0 {
		return s.settle(a, err, false)
	}
	return s.settleScript(a, b, script.Steps[answered-1], err)
}

// admitBatch checks and converts the statements, and lists what is due for them.
func (s *Session) admitBatch(ctx context.Context, a *attempt, b *batch.Batch) (shape flight.Shape, out Outcome) {
	for i, st := range b.Statements {
		b.Failed = i
		one := attempt{sql: st.SQL, effects: sqlscan.Scan(st.SQL, s.scanMode())}
		err := st.Check(one.effects)
		if i > 0 {
			one.effects &^= sqlscan.ReadsPrevious
		}
		if err == nil {
			err = s.admit(&Statement{SQL: st.SQL}, one.effects)
		}
		if err == nil && len(st.Values) < len(st.Args) {
			st.Values, err = s.conn.Convert(nil, nil, st.Args)
		}
		if err != nil {
			return 0, refused(err)
		}
		if out := s.noteAssignments(&one); out.Fate != Done {
			return 0, out
		}
		a.effects |= one.effects
		shape = shapeOf(uint64(shape)+(&Statement{SQL: st.SQL}).sqlHash(), stmtcache.Types(st.Values))
	}
	b.Failed = -1
	return shape, s.listDue(ctx, a.effects)
}

// readScript sends the script, and takes its results. It returns how many of its steps were answered.
func (s *Session) readScript(script *batch.Script, b *batch.Batch) (answered int, err error) {
	rows, err := s.conn.Query(nil, script.Text, nil)
	for err == nil && len(rows.Columns()) > 0 {
		step := script.Steps[min(s.conn.Answered(), len(script.Steps))-1]
		if step.Kind == batch.Execute && b.Statements[step.Index].WantsRow {
			st := b.Statements[step.Index]
			if err = st.TakeRow(rows); err != nil && dialect.Number(err) == 0 && !s.conn.Lost(err) {
				st.RowErr, err = err, nil // a value that the driver cannot convert
			}
		}
		if err == nil {
			err = rows.NextResultSet()
		}
	}
	affected, ids := s.conn.Results().AllRowsAffected(), s.conn.Results().AllLastInsertIds()
	if err == io.EOF { //nolint:errorlint // a lost connection may wrap an EOF
		err = nil
	}
	if len(affected) > len(script.Steps) || err == nil && len(affected) < len(script.Steps) {
		s.conn.Abort()
		return 0, io.ErrUnexpectedEOF
	}
	for i, step := range script.Steps[:len(affected)] {
		if step.Kind == batch.Execute {
			b.Statements[step.Index].Affected, b.Statements[step.Index].InsertID = affected[i], ids[i]
		}
	}
	return len(affected), err
}

// settleScript takes the server's refusal of a step.
func (s *Session) settleScript(a *attempt, b *batch.Batch, step batch.Step, err error) Outcome {
	b.Failed = step.Index
	switch {
	case step.Kind == batch.Commit:
		s.oweCommit()
		return s.committed(err)
	case step.Kind == batch.Opening && s.conn.Means(err, dialect.Syntax):
		return s.endUnsent(retry(Unguardable, err))
	case step == batch.Step{Kind: batch.Prepare} && s.conn.Means(err, dialect.TooManyStatements):
		return s.endUnsent(s.makeRoom(err))
	}
	a.commits = false
	out := s.settle(a, err, false)
	if step.Kind == batch.Condition && s.conn.Means(out.Err, dialect.BadVariable) {
		return refused(b.Statements[step.Index].Unmet())
	}
	return out
}
