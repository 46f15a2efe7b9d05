package session

import (
	"errors"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/txstate"
)

// An EndMode is how a borrower ends its lease.
type EndMode uint8

const (
	// Release gives the connection back.
	Release EndMode = iota
	// ReleaseStrictly is for a caller who cannot know whether the lease's set-up was meant to last.
	ReleaseStrictly
	// Discard asks for the connection to be closed.
	Discard
)

// A Verdict says what is to become of a connection whose lease has ended.
type Verdict struct {
	Retire bool
	Why    pool.Reason
	// LostSetUp is set, after ReleaseStrictly, if the lease has set up its session for later calls.
	LostSetUp error
}

// End ends the lease, with any rows and transaction, and leaves the session as the
// next borrower may find it, unless it is to be retired.
func (s *Session) End(how EndMode) (v Verdict) {
	s.endWork()
	s.noteDroppedVariables()
	if s.phase != lost && how != Discard {
		s.clean()
	}
	switch {
	case s.phase == lost:
		v.Retire, v.Why = true, s.why
	case s.demoted:
		v.Retire, v.Why = true, pool.Demoted
	case how == Discard:
		v.Retire, v.Why = true, pool.Changed
	case s.cache.Overdrawn() || !s.conn.Link().Flies:
		s.shed()
	default:
		s.cache.Spend()
		s.conn.SendCloses()
	}
	if how == ReleaseStrictly {
		v.LostSetUp = s.lostSetUp()
	}
	s.lease = lease{}
	s.tags.SetWithCaller(false)
	s.watch.Clear()
	return v
}

// endWork ends the lease's rows and whatever transaction may be open, however it was begun.
//
// The server refuses the ROLLBACK if that is an XA branch, and the connection is then
// closed. That keeps a prepared branch for its XA COMMIT, whereas a reset would spoil it.
func (s *Session) endWork() {
	s.closeIfTorn()
	s.abandonRows(outcome.ErrReleased)
	mayHaveBegun := s.did.Has(sqlscan.Calls|sqlscan.Alters) || s.conn.Chains && s.did.Has(sqlscan.Commits)
	unsure := mayHaveBegun && (s.staleStatus || s.conn.Proxied)
	if !s.tx.OwesEnd() && s.did.Has(sqlscan.NotDML) && (unsure || s.conn.InTransaction()) {
		s.tx.State = txstate.Begun
	}
	if s.tx.Open() { // closing would roll back too, but only in the server's own time
		err := s.rollback(s.server.Plan().DialTimeout) // a failure loses the connection
		// Until its thread has ended, MariaDB refuses another's XA COMMIT, or for an instant accepts it and commits nothing.
		if s.conn.Means(err, dialect.InBranch) {
			s.conn.Close()
			s.watch.AwaitExit(s.cleaningTime())
		}
	}
	if s.writes != nil {
		s.SettleWrites(s.writes)
	}
	s.cache.TablesMayChange()
}

// Park ends a call's hold on the lease, and reports whether the lease should go on. Under
// strict_sessions: false, one whose only statement has changed its session stays for the next call.
func (s *Session) Park() bool {
	begins := s.did.Has(sqlscan.SetsAutocommit) && (s.conn.Proxied || !s.conn.Autocommits()) || s.conn.InTransaction() && !s.tx.Open()
	first := s.statements == 1 && s.changed && !begins && !s.did.Has(sqlscan.SwitchesSchema)
	if !first && !s.parked || s.server.Plan().StrictSessions || s.want != nil && s.variables.Lasting() {
		return false
	}
	s.parked = true
	s.endWork()
	s.distrustRecords()
	if s.strays > 0 { // the next call is in the lease's schema again
		s.cache.Spend()
	}
	s.want, s.writes = nil, nil
	return s.phase != lost
}

// Unpark reports whether a parked lease still has its connection.
func (s *Session) Unpark() bool {
	if !s.conn.Alive() {
		_ = s.markLost(pool.Dead, errClosedWhileIdle)
	}
	return s.phase != lost
}

var errOutlastsReset = errors.New("its session was changed in a way that a reset does not undo")

// clean deals with what the lease is seen to have left, in the cheapest way that is certain:
//
//   - Named locks are released now, and user variables are unset with the next borrower's first statement.
//   - What a procedure did stays until the connection passes to another schema, which resets it.
//   - Anything else is reset now, since it may hold locks. If that cannot be done, the connection is lost.
func (s *Session) clean() {
	s.ownerDid |= s.did
	if !s.did.Has(sqlscan.Changes|sqlscan.Calls) && !s.variables.Lasting() {
		return
	}
	needsReset := s.did.Has(sqlscan.Alters) || s.variables.Lasting() || s.did.Has(sqlscan.GetsLock) && s.conn.Origin.MayLock
	s.watch.Start(background, s.cleaningTime(), 0, "")
	defer s.endWatch()
	if s.did.Has(sqlscan.GetsLock) && (!needsReset || s.onlyAskedForLock()) {
		needsReset = !s.releaseLocks() || needsReset
	}
	s.distrustRecords()
	switch {
	case s.phase == lost:
		return
	case s.did.Has(sqlscan.OutlastsReset):
		_ = s.markLost(pool.Changed, errOutlastsReset)
	case needsReset:
		s.oweReset()
		s.reset(background)
	case s.did.Has(sqlscan.Changes):
		s.variables.EndLease()
		s.counts.Undos.Add(1)
	}
	s.publish()
}

// cleaningTime is how long a clean-up may hold up the borrower who is leaving.
func (s *Session) cleaningTime() time.Duration {
	const trips = 8
	return min(s.server.Plan().DialTimeout, time.Second+trips*s.conn.Trip)
}

func (s *Session) onlyAskedForLock() bool {
	return s.setUp != "" && s.isLone() && !s.did.Has(sqlscan.Alters|sqlscan.Assigns)
}

// releaseLocks reports whether the server did so.
func (s *Session) releaseLocks() bool {
	row, err := dialect.SelectRow(s.conn, "SELECT RELEASE_ALL_LOCKS() AS released LIMIT 1")
	_ = s.lossOr(err)
	if row["released"] == "0" && s.onlyAskedForLock() { // it lost an election, and so set nothing up
		s.setUp = ""
	}
	return err == nil
}

// distrustRecords forgets what the lease, or a procedure that it called, may have changed.
func (s *Session) distrustRecords() {
	if !s.borrowerRules() || s.phase == lost {
		return
	}
	s.variables.Doubt()
	if s.conn.Proxied || s.conn.Autocommits() != (s.autocommit == borrow.Autocommit) {
		s.autocommit = 0
	}
	if s.did.Has(sqlscan.Calls) && !s.parked && !s.conn.Proxied { // there, endWork has sent one
		s.debt |= flight.OwesRollback
	}
	if s.current.Name != "" {
		s.debt |= flight.OwesUse
		return
	}
	// Nothing leads back to no schema, so ask.
	row, err := dialect.SelectRow(s.conn, "SELECT DATABASE() AS current_schema_name LIMIT 1")
	if err != nil {
		_ = s.markLostAfter(err)
	} else if row["current_schema_name"] != "" {
		s.current = unknownSchema
	}
}
