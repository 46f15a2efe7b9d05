package server

import (
	"context"
	"log/slog"
	"math"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

// survey tells a pool under max_conns: auto how far it may grow. It asks on the
// control connection, since all the others are borrowed when it matters.
func (s *Server) survey(ctx context.Context, conns []*Conn) (pool.Survey, error) {
	facts := make([]*dialect.Facts, len(conns))
	for i, c := range conns {
		facts[i] = &c.transport.Facts
	}
	var crowd dialect.Crowd
	err := s.shared.Control.Ask(ctx, func(control *transport.Conn) (err error) {
		crowd, err = control.ReadCrowd(control, facts)
		return err
	})
	if err != nil {
		s.Log(slog.LevelDebug, "could not ask whether the server has room for more connections", slog.Any("error", err))
		return pool.Survey{}, err
	}
	survey := pool.Survey{Spare: math.MaxInt32, Working: crowd.Working, Blocked: crowd.Blocked, Blind: !crowd.Seen}
	for _, quota := range crowd.Quotas {
		survey.Spare = min(survey.Spare, spareUnder(quota, len(conns)+1))
	}
	return survey, nil
}

// spareUnder returns how many connections a pool that holds own may add, or should give back.
//
// Many pools may see the same room at once. Each takes only the part that matches its part of the
// connections, so together they pass the half by no more than their rounding. That much is let be.
func spareUnder(quota dialect.Quota, own int) int {
	used := max(quota.Used, own)
	room := quota.Limit/2 - used
	switch {
	case room > 0:
		return (room*own + used - 1) / used
	case -room > quota.Limit/20:
		return room
	}
	return 0
}
