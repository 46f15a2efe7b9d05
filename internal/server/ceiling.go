package server

import (
	"context"

	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

// A Governor bounds the connections of a fleet's servers from outside. Only Connect may block.
type Governor interface {
	// Added is told of a new server before that can dial, so it can set a ceiling in time.
	Added(*Server)
	// Starved is told, on the caller's goroutine, of each call that is about to wait at a server's cap.
	Starved(*Server)
	// Connect opens one of a server's connections by calling dial, or refuses to.
	Connect(ctx context.Context, s *Server, why Purpose, dial func() (*transport.Conn, error)) (*transport.Conn, error)
	// Closed is told of a pooled connection that has closed.
	Closed(*Server, *transport.Conn)
}

// A Purpose is what a connection is opened for.
type Purpose int

// The purposes. The last two are those of the control connection.
const (
	ForBorrowers Purpose = iota
	ForQuestions
	ForKills
)

func (s *Server) connect(ctx context.Context, why Purpose, dial func() (*transport.Conn, error)) (*transport.Conn, error) {
	if governor := s.options.Signals.Governor; governor != nil {
		return governor.Connect(ctx, s, why, dial)
	}
	return dial()
}

// SetCeiling bounds the pooled connections from outside; the control connection is not among
// them. It replaces max_conns: auto, and a number in max_conns still caps. It may be zero,
// or pool.NoCeiling. Idle connections above it close now, and borrowed ones as they come back.
func (s *Server) SetCeiling(n int) { s.pool.SetCeiling(n) }

// Cap returns the most pooled connections that the server may have now.
func (s *Server) Cap() int { return s.pool.Cap() }

// Usage returns the connections that the server has, and those that it could use.
func (s *Server) Usage() pool.Usage { return s.pool.Usage() }
