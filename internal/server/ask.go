package server

import (
	"context"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

// AskPooled runs the pool's own questions on a pooled connection, for when the control connection cannot
// be opened. They must read no table and change nothing, since the session is left as its last borrower had it.
func (s *Server) AskPooled(patience time.Duration, questions func(*transport.Conn) error) error {
	waiting, giveUp := context.WithCancel(context.Background()) // a missed deadline would count towards shedding
	defer giveUp()
	defer time.AfterFunc(patience, giveUp).Stop()
	slot, ticket, err := s.pool.Wait(waiting, pool.Request{})
	if err != nil {
		return err
	}
	conn := lend(slot, ticket, &borrow.Schema{}).conn.transport

	ctx, cancel := context.WithTimeout(context.Background(), s.Plan().DialTimeout)
	defer cancel()
	err = conn.Within(ctx, func() error { return questions(conn) })
	if err != nil && conn.Lost(err) {
		s.pool.Retire(slot, ticket, pool.Dead)
	} else {
		s.pool.Release(slot, ticket)
	}
	return err
}
