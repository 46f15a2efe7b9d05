package server

import (
	"context"
	"log/slog"
	"math/bits"
	"time"
)

const (
	lookForStallsEvery = 5 * time.Second
	// asleepFor is how long a thread must have run nothing, so that its reply is not just on its way.
	asleepFor = 3 * time.Second
)

// A stall is the housekeeper's record of a call that waits for the rest of a reply.
type stall struct{ wait, looks uint32 }

// endStalls closes the connections whose replies will never end. When an operator's KILL QUERY
// falls between two statements of one query, the server promises another result and sends none.
func (s *Server) endStalls() {
	if time.Since(s.chores.lookedForStallsAt) < lookForStallsEvery {
		return
	}
	s.chores.lookedForStallsAt = time.Now()
	for _, loan := range s.pool.Loans() {
		c := loan.Slot.Value
		wait := c.transport.AwaitsNextResult()
		if wait == 0 || wait != c.stall.wait {
			c.stall = stall{wait: wait}
			continue
		}
		// Most are just slow statements, so the server is asked ever less often.
		if c.stall.looks++; bits.OnesCount32(c.stall.looks) == 1 && !c.transport.Proxied {
			go s.endIfAsleep(c, wait)
		}
	}
}

func (s *Server) endIfAsleep(c *Conn, wait uint32) {
	ctx, cancel := context.WithTimeout(context.Background(), lookForStallsEvery)
	defer cancel()
	if s.shared.Control.Asleep(ctx, c.transport, asleepFor) && c.transport.AwaitsNextResult() == wait {
		s.Log(slog.LevelWarn, "closing a connection whose query was killed between two statements", slog.Uint64("connection_id", c.transport.ID))
		c.transport.Abort()
	}
}
