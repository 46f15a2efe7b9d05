package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/session"
)

const (
	// controlIdle is how long the control connection is kept after its last use.
	controlIdle = time.Minute
	// controlDials is how often a load balancer is asked for the right server.
	controlDials = 3
)

var errOtherServer = errors.New("the address now leads to another server")

// control is a server's one connection outside the cap. It is opened on demand, to
// kill statements and to measure lag, neither of which can wait for the pool.
type control struct {
	turn    chan struct{} // holding its one place guards the fields below
	session *session.Session
	usedAt  time.Time

	kills atomic.Uint64
}

func (c *control) drop() {
	if c.session != nil {
		c.session.Close()
		c.session = nil
	}
}

func (c *control) close() {
	c.turn <- struct{}{}
	c.drop()
	<-c.turn
}

// closeIfIdle never waits, since the housekeeper calls it.
func (c *control) closeIfIdle() {
	select {
	case c.turn <- struct{}{}:
	default:
		return
	}
	if c.session == nil || time.Since(c.usedAt) < min(controlIdle, c.session.WaitTimeout/2) {
		<-c.turn
		return
	}
	go func() {
		c.drop()
		<-c.turn
	}()
}

// kill sends KILL QUERY or KILL CONNECTION. It gives up unsent when needed ends,
// and once sent waits for the reply until ctx ends.
func (s *Server) kill(needed, ctx context.Context, what string, victim *session.Session) (sent bool, err error) {
	err = s.withControl(needed, victim, func(control *session.Session) error {
		sent = true
		s.control.kills.Add(1)
		return control.Within(ctx, func() error { return control.Command(fmt.Sprintf("KILL %s %d", what, victim.ID)) })
	})
	return sent, err
}

// canKill needs the same run of the same server, where the id is no stranger's, and
// the same user, who needs no privilege for it.
func canKill(control, victim *session.Session) bool {
	return control.Run.Same(victim.Run) && control.Login.User == victim.Login.User
}

// withControl calls use with a control connection, which can kill victim unless that is nil.
func (s *Server) withControl(ctx context.Context, victim *session.Session, use func(*session.Session) error) error {
	c := &s.control
	for dials := 0; ; dials++ {
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := ctx.Err(); err != nil {
			<-c.turn
			return err
		}
		if c.session != nil && c.session.Alive() && (victim == nil || canKill(c.session, victim)) {
			err := use(c.session)
			if c.usedAt = time.Now(); err != nil && c.session.Lost(err) {
				c.drop()
			}
			<-c.turn
			return err
		}
		if dials == controlDials {
			<-c.turn
			return errOtherServer
		}
		if err := s.dialControl(ctx, victim); err != nil {
			return err
		}
	}
}

// dialControl takes over the caller's turn, and gives it up when the dial ends.
// The dial outlives ctx, or no kill would ever be sent to a host that is slow to greet.
func (s *Server) dialControl(ctx context.Context, victim *session.Session) error {
	c, addr, options := &s.control, s.Addr(), session.Options{}
	if victim != nil {
		addr, options.Driver = victim.Addr, victim.Login
	}
	dialed := make(chan error, 1)
	go func() {
		err := errors.New("the dial's goroutine exited")
		defer func() {
			c.usedAt = time.Now()
			<-c.turn
			dialed <- err
		}()
		c.drop()
		c.session, err = s.host.connect(s.life, addr, options)
	}()
	select {
	case err := <-dialed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
