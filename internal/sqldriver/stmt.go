package sqldriver

import (
	"context"
	"database/sql/driver"

	"github.com/caelus/caelus/internal/batch"
	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/transport"
)

// A stmt is only a text. Each run finds the statement in the cache of whichever
// connection it gets, under that run's schema.
type stmt struct {
	conn     *conn
	template borrow.Statement
	inputs   int

	// When it was prepared.
	turn          uint64
	schemaChanges int
	strays        int
}

var (
	_ driver.StmtExecContext  = (*stmt)(nil)
	_ driver.StmtQueryContext = (*stmt)(nil)
)

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

// PrepareContext does no I/O on a routed handle: one statement serves all
// tenants, so one tenant's outage must not fail it.
func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if err := c.checkVariablesKnown(ctx); err != nil {
		return nil, err
	}
	s := &stmt{conn: c, template: borrow.Statement{SQL: query, Kept: true}, inputs: -1}
	intent := s.template.Intent() // also hashes the text, once for all runs
	if !c.target.IsRouted() && batch.From(ctx, query) == nil {
		err := c.hold(ctx, intent)
		if err == nil {
			s.inputs, err = c.lease.Prepare(ctx, &s.template)
		}
		if err != nil {
			return nil, err
		}
	}
	if loan, ok := c.lease.Loan(); ok {
		s.schemaChanges, s.strays = loan.Session().SchemaChanges(), loan.Session().Strays()
	}
	s.turn = c.turn
	return s, nil
}

func (s *stmt) NumInput() int { return s.inputs }
func (s *stmt) Close() error  { return nil }

// stillBound matters only to the borrower who prepared the statement. A later one
// can expect nothing of the connection on which that was done.
func (s *stmt) stillBound() error {
	if loan, ok := s.conn.lease.Loan(); ok && s.turn == s.conn.turn {
		return loan.Session().StillBound(s.schemaChanges)
	}
	return nil
}

func (s *stmt) with(args []driver.NamedValue) borrow.Statement {
	st := s.template
	st.Named = args
	if s.turn == s.conn.turn {
		st.Strays = s.strays
	}
	return st
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	if err := s.stillBound(); err != nil {
		return nil, err
	}
	st := s.with(args)
	return s.conn.exec(ctx, &st)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if err := s.stillBound(); err != nil {
		return nil, err
	}
	st := s.with(args)
	return s.conn.query(ctx, &st)
}

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), transport.Numbered(args))
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), transport.Numbered(args))
}
