package session

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/caelus/caelus/internal/config"
)

// newConn is a session as the OnConnect hook sees it.
type newConn struct {
	addr    string
	session *Session // nil once the hook has returned
}

func (s *Session) runHook(ctx context.Context, hook func(context.Context, config.NewConn) error) error {
	c := &newConn{addr: s.Addr, session: s}
	err := hook(ctx, c)
	c.session = nil
	if err != nil {
		return err
	}
	// The hook's settings stay, but a transaction that it left open must not.
	return s.Command(autocommitAfresh)
}

func (c *newConn) Addr() string { return c.addr }

func (c *newConn) Exec(ctx context.Context, query string, args ...any) error {
	s := c.session
	if s == nil {
		return errors.New("caelus: a NewConn is valid only until OnConnect returns")
	}
	values, err := s.Convert(nil, nil, args)
	if err != nil {
		return err
	}
	return s.Within(ctx, func() error {
		if _, err := s.conn.Exec(query, values); !errors.Is(err, driver.ErrSkip) {
			return err
		}
		p, err := s.Prepare(query, 0)
		if err != nil {
			return err
		}
		defer s.Discard(p)
		if err = p.Bind(values); err == nil {
			_, err = s.Exec(p, query, values)
		}
		return err
	})
}
