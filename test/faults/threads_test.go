package faults

import (
	"testing"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// A threadLister asks as root, for the ids that the process list's questions return.
type threadLister struct{ *dbtest.Rig }

func (threadLister) Lost(error) bool { return false }

func (l threadLister) Select(query string) (found []dialect.Row, err error) {
	rows, err := l.Server.Admin.Query(query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var id string
		if err := rows.Scan(&id); err != nil {
			return nil, err
		}
		found = append(found, dialect.Row{"id": id})
	}
	return found, rows.Err()
}

// MariaDB lists the thread as Killed from then on.
func TestAThreadIsEitherBusyOrAsleepAlsoAfterAKillHasFoundItIdle(t *testing.T) {
	p := newPair(t)
	var thread uint64
	harness.Check(t, p.victim.QueryRowContext(t.Context(), "SELECT CONNECTION_ID()").Scan(&thread))
	await := func(what string, wantBusy bool) {
		t.Helper()
		dbtest.Eventually(t, what, func() bool {
			busy := harness.Must(dialect.IsBusy(threadLister{p.Rig}, thread))(t)
			asleep := harness.Must(dialect.IsAsleep(threadLister{p.Rig}, thread, 0))(t)
			return busy == wantBusy && asleep != wantBusy
		})
	}
	await("it is only asleep", false)

	unlock := p.LockRow(p.Schemas[0], 1)
	result := start(t, func() error { return errorOf(p.victim.ExecContext(t.Context(), bump, 1)) })
	await("it is only busy", true)
	unlock()
	harness.Check(t, result())

	await("it is only asleep again", false)
	harness.Check(t, p.kill())
	await("it is only asleep after the kill", false)
}
