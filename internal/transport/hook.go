package transport

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/sqlscan"
)

// newConn is a connection as the OnConnect hook sees it.
type newConn struct {
	addr string
	conn *Conn // nil once the hook has returned
	did  sqlscan.SetUp
}

// runHook also returns what the hook's statements do.
func (c *Conn) runHook(ctx context.Context, hook func(context.Context, config.NewConn) error) (sqlscan.SetUp, error) {
	shown := &newConn{addr: c.Addr, conn: c}
	err := hook(ctx, shown)
	shown.conn = nil
	c.IDs.Lose()
	if err == nil { // the hook's settings stay, but a transaction that it left open must not
		err = c.endTransaction()
	}
	if err != nil {
		return shown.did, fmt.Errorf("OnConnect: %w", err)
	}
	return shown.did, nil
}

func (n *newConn) Addr() string { return n.addr }

func (n *newConn) Exec(ctx context.Context, query string, args ...any) error {
	c := n.conn
	if c == nil {
		return errors.New("caelus: a NewConn is valid only until OnConnect returns")
	}
	values, err := c.Convert(nil, nil, args)
	if err != nil {
		return err
	}
	n.did.Add(query, c.Mode)
	return c.Within(ctx, func() error {
		if _, err := c.Exec(nil, query, values); !errors.Is(err, driver.ErrSkip) {
			return err
		}
		stmt, err := c.Prepare(query)
		if err != nil {
			return err
		}
		defer c.SendCloses()
		defer stmt.Close()
		if err = CheckCount(stmt.NumInput(), len(values)); err == nil {
			_, err = c.Exec(stmt, query, values)
		}
		return err
	})
}
