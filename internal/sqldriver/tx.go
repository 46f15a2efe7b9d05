package sqldriver

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/txstate"
)

// A tx is a virtual connection's transaction. One serves them all in turn, until it is superseded.
type tx struct {
	conn *conn           // nil once it is superseded
	ctx  context.Context // nil once it has ended
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	options, err := txstate.NewOptions(sql.IsolationLevel(opts.Isolation), opts.ReadOnly)
	if err == nil {
		err = c.holdForWork(ctx, borrow.TxIntent())
	}
	if err == nil {
		c.supersedeCancelledTx()
		err = c.lease.Begin(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	if c.tx == nil {
		c.tx = &tx{conn: c}
	}
	c.tx.ctx = ctx
	return c.tx, nil
}

// supersedeCancelledTx does now what database/sql is about to do on another
// goroutine, and keeps that late Rollback from reaching the next transaction.
func (c *conn) supersedeCancelledTx() {
	if old := c.tx; old != nil && old.ctx != nil && old.ctx.Err() != nil {
		_ = old.Rollback() // a failure loses the connection, which Begin then reports
		old.conn, c.tx = nil, nil
	}
}

func (t *tx) Commit() error {
	if t.conn == nil || t.ctx == nil {
		return sql.ErrTxDone
	}
	ctx := t.ctx
	t.ctx = nil
	return t.conn.lease.Commit(ctx)
}

func (t *tx) Rollback() error {
	if t.conn == nil {
		return nil
	}
	t.ctx = nil
	return t.conn.lease.Rollback()
}
