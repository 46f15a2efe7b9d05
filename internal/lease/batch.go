package lease

import (
	"context"

	"github.com/caelus/caelus/internal/batch"
	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/transport"
	"github.com/caelus/caelus/internal/txstate"
)

// runBatch runs a batch in one trip, or else as an ordinary transaction.
func (l Lease) runBatch(ctx context.Context, b *batch.Batch) error {
	b.Taken = true
	call := session.Call{Statement: borrow.Statement{SQL: b.Text()}}
	err := l.do(ctx, call.Intent(), &call, func(s *session.Session) outcome.Outcome { return s.RunBatch(ctx, &call, b) })
	if err == nil && call.Apart {
		return l.runOneByOne(ctx, b)
	}
	return err
}

func (l Lease) runOneByOne(ctx context.Context, b *batch.Batch) error {
	if err := l.Begin(ctx, txstate.Options{}); err != nil {
		return err
	}
	for i, st := range b.Statements {
		if err := l.runStatement(ctx, st); err != nil {
			b.Failed = i
			_ = l.Rollback() // a failure closes the connection, which rolls back too
			return err
		}
	}
	return l.Commit(ctx)
}

func (l Lease) runStatement(ctx context.Context, st *batch.Statement) error {
	call := session.Call{Statement: borrow.Statement{SQL: st.SQL, Named: transport.Numbered(st.Values)}, WantsRows: st.WantsRow}
	if err := l.run(ctx, &call); err != nil {
		return err
	}
	if st.WantsRow {
		if err := st.TakeRow(call.Rows); err != nil {
			return err
		}
		return call.Rows.Close()
	}
	// The driver's results give no errors.
	st.Affected, _ = call.Result.RowsAffected()
	st.InsertID, _ = call.Result.LastInsertId()
	if st.Conditional && st.Affected != st.Affects {
		return st.Unmet()
	}
	return nil
}
