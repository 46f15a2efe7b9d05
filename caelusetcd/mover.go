package caelusetcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/move"
	"github.com/caelus/caelus/internal/placement"
)

// askMembersEvery is how often a mover looks for the members' reports.
const askMembersEvery = 25 * time.Millisecond

// A mover owns a move for as long as the schema's record names its lease. The lease's
// life matters only to the members' holds, and to whoever waits for a turn.
type mover struct {
	store   store.Store
	schema  string
	options options
	session *concurrency.Session

	move  *move.Move
	since int64 // a revision at which the record named this mover
}

func newMover(ctx context.Context, s store.Store, schema string, o options) (*mover, error) {
	if err := placement.CheckSchemaName(schema); err != nil {
		return nil, fmt.Errorf("caelusetcd: %w", err)
	}
	if o.move.Patience <= 0 {
		o.move.Patience = move.DefaultPatience
	}
	m := &mover{store: s, schema: schema, options: o}
	return m, retry(ctx, etcdWithin, func(ctx context.Context) error {
		lease, err := s.Grant(ctx, int64(moverTTL.Seconds()))
		if err == nil {
			m.session, err = concurrency.NewSession(s.Client, concurrency.WithLease(lease.ID))
		}
		return err
	})
}

func (m *mover) close() {
	m.session.Orphan()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = m.store.Revoke(ctx, m.session.Lease()) // failing that, it expires
}

// begin waits for its turn and records a move. It reports false if the schema is on that host already.
func (m *mover) begin(ctx context.Context, host string) (begun bool, err error) {
	for {
		v, err := readView(ctx, m.store, m.options)
		if err != nil {
			return false, err
		}
		unfinished := v.records[m.schema].Move
		if unfinished != nil && unfinished.To != host {
			return false, unfinished.errInTheWay(m.schema)
		}
		if err := m.aim(ctx, v, host); err != nil || m.move.From == m.move.To {
			return false, err
		}
		busy, err := m.hostsAreBusy(ctx, v)
		if err != nil {
			return false, err
		}
		if busy {
			store.Pause(ctx, store.RetryAfter)
			continue
		}
		if err := m.move.Check(ctx); err != nil {
			return false, err
		}
		if owned, err := m.own(ctx, v, move.Holding); err != nil || owned {
			return owned, err
		}
	}
}

// takeOver makes this mover the owner of the schema's unfinished move.
func (m *mover) takeOver(ctx context.Context, step move.Step) error {
	for {
		v, err := readView(ctx, m.store, m.options)
		if err != nil {
			return err
		}
		unfinished := v.records[m.schema].Move
		if unfinished == nil {
			return fmt.Errorf("%w of %q", ErrNoMove, m.schema)
		}
		if err := m.aim(ctx, v, unfinished.To); err != nil {
			return err
		}
		if owned, err := m.own(ctx, v, step); err != nil || owned {
			return err
		}
	}
}

func (m *mover) aim(ctx context.Context, v *view, host string) error {
	from, to, err := v.ends(ctx, m.schema, host)
	m.move = &move.Move{Schema: m.schema, From: from, To: to, Journal: m, Options: m.options.move}
	return err
}

// hostsAreBusy reports whether another mover is at work on either host. The budget keeps room for only one.
func (m *mover) hostsAreBusy(ctx context.Context, v *view) (busy bool, err error) {
	ends := []string{m.move.From.Name, m.move.To.Name}
	for _, r := range v.records {
		if r.Move == nil || r.Move.Mover == m.session.Lease() || !slices.Contains(ends, r.Move.From) && !slices.Contains(ends, r.Move.To) {
			continue
		}
		err := retry(ctx, etcdWithin, func(ctx context.Context) (err error) {
			busy, err = isAlive(ctx, m.store, r.Move.Mover)
			return err
		})
		if busy || err != nil {
			return busy, err
		}
	}
	return false, nil
}

// own writes the move's record, unless the fleet's state has changed since the view. Its own
// write counts as such a change if the reply is lost, and the caller then simply writes it again.
func (m *mover) own(ctx context.Context, v *view, step move.Step) (owned bool, err error) {
	r := v.records[m.schema]
	r.Move = &unfinishedMove{m.move.From.Name, m.move.To.Name, step, m.session.Lease(), m.move.Patience}
	put := clientv3.OpPut(m.store.MoveKey(m.schema), store.Encode(r))
	// A caller who gives up now must still learn whether there is a move to undo.
	err = retry(context.WithoutCancel(ctx), etcdWithin, func(ctx context.Context) error {
		reply, err := m.store.Txn(ctx).If(m.store.Unchanged(v.state)).Then(put).Commit()
		if err == nil {
			owned, m.since = reply.Succeeded, reply.Header.Revision
		}
		return err
	})
	return owned, err
}

func (m *mover) run(ctx context.Context) error {
	m.move.Report(move.Holding, 0, 0)
	m.awaitMembers(ctx)
	err := m.move.Run(ctx)
	if errors.Is(err, move.ErrUnfinished) {
		return err
	}
	return errors.Join(err, m.end(ctx, err == nil))
}

// awaitMembers returns when every member holds the schema and has none of its calls in
// progress, or patience has run out. The fence is safe either way.
func (m *mover) awaitMembers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, m.move.Patience)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, time.Second) // the next may go to a node that answers
		reports, err := m.store.Reports(attempt)
		cancel()
		waiting := err != nil
		for _, r := range reports {
			waiting = waiting || r.Revision < m.since
		}
		if !waiting || !store.Pause(ctx, askMembersEvery) {
			return
		}
	}
}

// end records the schema's place and ends the holds, in one write.
func (m *mover) end(ctx context.Context, moved bool) error {
	from, to := m.move.From.Name, m.move.To.Name
	err := updateRecord(context.WithoutCancel(ctx), m.store, m.schema, endWithin, func(r *moveRecord) error {
		if r.Move == nil && (r.Home == to) == moved {
			return nil // by an attempt whose reply was lost, or by a successor
		}
		if err := m.owns(r); err != nil {
			return err
		}
		r.Move = nil
		if moved {
			r.Home, r.OldCopies = to, append(without(without(r.OldCopies, from), to), from)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w: its end could not be recorded: %w", move.ErrUnfinished, err)
	}
	return nil
}

func (m *mover) owns(r *moveRecord) error {
	if r.Move == nil || r.Move.Mover != m.session.Lease() {
		return move.ErrTakenOver
	}
	return nil
}

// Confirm is part of move.Journal.
func (m *mover) Confirm(ctx context.Context) error {
	return updateRecord(ctx, m.store, m.schema, etcdWithin, m.owns)
}

// Record is part of move.Journal.
func (m *mover) Record(ctx context.Context, step move.Step) error {
	return updateRecord(ctx, m.store, m.schema, etcdWithin, func(r *moveRecord) error {
		if err := m.owns(r); err != nil {
			return err
		}
		r.Move.Step = step
		return nil
	})
}
