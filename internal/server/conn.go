package server

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/transport"
)

// A Conn is a session in its place in a server's pool.
type Conn struct {
	slot   *pool.Slot[*Conn]
	server *Server
	// noted is set while borrower is. Only the borrower touches it.
	noted bool

	Session session.Session

	borrower  atomic.Pointer[borrower]
	successor atomic.Pointer[successor]
	counts    *session.Counts
	transport *transport.Conn
	stall     stall
}

func (s *Server) dial(ctx context.Context, slot *pool.Slot[*Conn]) (*Conn, error) {
	conn, err := s.connect(ctx, ForBorrowers, func() (*transport.Conn, error) {
		return s.options.Dial(ctx, transport.Options{ReadOnly: s.IsReplica(), Pooled: true, Trials: &s.trials, Answered: &s.answered})
	})
	if err != nil {
		return nil, err
	}
	if !conn.Run.Known() && !conn.Proxied {
		s.warnOnce(&s.warned.unknownRun, "SHOW GLOBAL STATUS gave no Uptime, so cancelled statements cannot be killed and may run on")
	}
	// A third leaves room for a late housekeeper and a slow heartbeat.
	slot.SetMaxSilence(conn.WaitTimeout / 3)
	c := &Conn{slot: slot, server: s, counts: s.tallies.take(), transport: conn}
	c.Session.Init(conn, &s.shared, &slot.Tags, c.counts)
	return c, nil
}

func (s *Server) dialControl(ctx context.Context, victim *transport.Conn) (*transport.Conn, error) {
	if victim == nil {
		return s.connect(ctx, ForQuestions, func() (*transport.Conn, error) {
			return transport.Dial(ctx, s.Plan(), s.Addr(), transport.Options{Trials: &s.trials, Answered: &s.answered})
		})
	}
	return s.connect(ctx, ForKills, func() (*transport.Conn, error) {
		return transport.Dial(ctx, s.Plan(), victim.Addr, transport.Options{As: victim.Login, Trials: &s.trials})
	})
}

func (s *Server) closeConn(c *Conn, why pool.Reason) {
	c.Session.Close()
	c.Session.AwaitThread(s.draining) // until this returns, the connection counts against the cap
	s.unstopped.Delete(c)
	if governor := s.options.Signals.Governor; governor != nil {
		governor.Closed(s, c.transport)
	}
	s.tallies.put(c.counts)
	s.Log(slog.LevelDebug, "retired a connection", slog.Uint64("connection_id", c.Session.Snapshot().ID), slog.String("reason", why.String()))
}
