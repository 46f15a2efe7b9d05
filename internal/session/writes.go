package session

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/gtid"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/writes"
)

var errBehind = errors.New("this connection is held on a replica that may lack the context's writes")

// followWrites takes the log in which a call wants its commits. A call with none goes on with the lease's.
func (s *Session) followWrites(ctx context.Context) {
	if log := writes.From(ctx); log != nil && !s.server.IsReplica() {
		s.writes = log
	}
}

// oweCommit leaves the question of a commit's position to the end of the lease,
// where it disturbs no ROW_COUNT().
func (s *Session) oweCommit() {
	if s.writes != nil {
		s.wrote = true
		s.writes.Owe(s.server.Plan().Name)
	}
}

// SettleWrites asks a primary for the position that a log is owed. If that fails, the debt stays.
func (s *Session) SettleWrites(log *writes.Log) {
	host := s.server.Plan().Name
	before := log.Mark(host)
	s.touch()
	if !before.Owed() || s.phase == lost {
		return
	}
	if !s.conn.HasPositions() {
		log.Settle(host, before, nil)
		return
	}
	s.watch.Start(background, s.cleaningTime(), 0, "")
	position, ok := s.positionIn(dialect.SelectRow(s.conn, s.conn.PositionQuery()))
	s.endWatch()
	if ok {
		log.Settle(host, before, position)
	}
}

// positionIn takes the answer to PositionQuery. A server that refuses it has no position.
func (s *Session) positionIn(answer dialect.Row, err error) (position gtid.Position, ok bool) {
	if err == nil {
		position, err = s.scribe.Read(s.conn, &s.conn.Facts, answer, s.wrote)
	}
	if err != nil && s.conn.Lost(err) {
		_ = s.markLostAfter(err)
		return nil, false
	}
	return position, true
}

// sendCommit has the COMMIT carry the question of its position, where a flight can.
func (s *Session) sendCommit() error {
	if s.writes == nil || !s.did.Has(outcome.MayWrite) {
		return s.conn.Command(s.conn.Commit)
	}
	if !s.conn.Link().Flies || !s.conn.HasPositions() {
		defer s.oweCommit()
		return s.conn.Command(s.conn.Commit)
	}
	commit := flight.Step{Text: s.conn.Commit}
	s.conn.Ahead(&commit)
	answer, err := dialect.SelectRow(s.conn, s.conn.PositionQuery())
	if !commit.Done() {
		s.oweCommit()
		return cmp.Or(commit.Err, err)
	}
	s.wrote = true
	if position, ok := s.positionIn(answer, err); ok {
		s.writes.Note(s.server.Plan().Name, position)
	} else {
		s.oweCommit()
	}
	return nil
}

// CatchUp reports whether a replica has a host's commits, waiting for them within a
// time. With forCall, the answer also holds for the lease's first call.
func (s *Session) CatchUp(ctx context.Context, mark writes.Mark, within time.Duration, forCall bool) bool {
	s.touch()
	s.caughtUp = forCall
	await := func(position gtid.Position) bool {
		s.watch.Start(ctx, within+s.cleaningTime(), 0, "")
		reached, err := s.conn.AwaitPosition(s.conn, position, within)
		s.endWatch()
		return s.lossOr(err) == nil && reached && s.phase != lost
	}
	if !s.conn.HasPositions() {
		await = nil
	}
	return s.phase != lost && s.replica.Has(mark, s.server.Plan().MaxReplicaLag, await)
}

// checkWrites keeps a held connection to a replica from missing what its caller has
// committed since it was borrowed. A transaction is checked when it begins.
func (s *Session) checkWrites(ctx context.Context) outcome.Outcome {
	log := writes.From(ctx)
	if s.caughtUp || log == nil || !s.server.IsReplica() || s.tx.Open() {
		s.caughtUp = false
		return outcome.OK
	}
	switch {
	case s.CatchUp(ctx, log.Mark(s.server.Plan().Name), writes.CatchUpWithin, false):
		return outcome.OK
	case ctx.Err() != nil:
		return outcome.Refuse(ctx.Err())
	case s.phase == lost, s.Untouched(): // so it can go on elsewhere
		return outcome.Lose(s.markLost(pool.Reconfigured, errBehind))
	}
	return outcome.Refuse(s.Explain(outcome.ErrSessionState, errBehind.Error()+"; release it, and borrow again"))
}
