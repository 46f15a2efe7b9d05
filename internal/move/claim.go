package move

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"

	"github.com/caelus/caelus/internal/config"
)

type sessionID struct {
	host string
	id   int64
}

// claim returns a session that holds the schema's lock on a host, having ended the one that did.
//
// Ownership is confirmed between finding the holder and ending it, so a mover that wakes
// late cannot end its successor. It is confirmed again under the lock, so whoever takes
// the move over from then on has to end this session first.
func (m *Move) claim(ctx context.Context, host *config.HostPlan) (_ *session, err error) {
	s, err := connect(ctx, host, m.Schema)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	m.sessions = append(m.sessions, sessionID{host.Name, s.id})
	for locked := false; !locked; {
		if err := m.endHolder(ctx, s); err != nil {
			return nil, err
		}
		if locked, err = s.lock(ctx); err != nil {
			return nil, err
		}
	}
	if err := m.confirm(ctx); err != nil {
		return nil, err
	}
	if err := s.readRecord(ctx); err != nil {
		return nil, err
	}
	return s, s.endCopiers(ctx)
}

func (m *Move) confirm(ctx context.Context) error {
	if m.Journal == nil {
		return nil
	}
	return m.Journal.Confirm(ctx)
}

func (m *Move) endHolder(ctx context.Context, s *session) error {
	var holder sql.NullInt64
	if err := s.conn.QueryRowContext(ctx, "SELECT IS_USED_LOCK(?)", s.lockName()).Scan(&holder); err != nil || !holder.Valid {
		return s.blame(err)
	}
	// With no journal, a mover that fails must not take the move back from the caller who displaced it.
	if m.Journal == nil && m.recovering && !slices.Contains(m.sessions, sessionID{s.host.Name, holder.Int64}) {
		locked, err := s.lock(ctx) // a session that has just been closed keeps its lock for a moment
		if locked || err != nil {
			return err
		}
		return ErrTakenOver
	}
	if err := m.confirm(ctx); err != nil {
		return err
	}
	return s.kill(ctx, fmt.Sprint(holder.Int64))
}

// lockName is a hash, since a lock's name is no longer than a schema's may be.
func (s *session) lockName() string {
	return fmt.Sprintf("caelus_move_%.16x", sha256.Sum256([]byte(s.schema)))
}

// lock waits a second for the schema's lock.
func (s *session) lock(ctx context.Context) (locked bool, err error) {
	err = s.conn.QueryRowContext(ctx, "SELECT IFNULL(GET_LOCK(?, 1), 0)", s.lockName()).Scan(&locked)
	return locked, s.blame(err)
}

func (s *session) kill(ctx context.Context, id string) error {
	if err := s.exec(ctx, "KILL "+id); number(err) != unknownThread {
		return err
	}
	return nil
}

// endCopiers ends an earlier mover's dump tool or function, whose statement would keep a table from being renamed.
func (s *session) endCopiers(ctx context.Context) error {
	if s.record.ID == "" {
		return nil
	}
	ids, err := s.column(ctx, `SELECT id FROM information_schema.processlist
		WHERE id <> CONNECTION_ID() AND user = ? AND INSTR(info, ?)`, s.login.User, s.record.prefix())
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := s.kill(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
