package caelusetcd

import (
	"context"
	"errors"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/move"
)

// ErrNoMove means that a schema has no unfinished move to resume or undo.
var ErrNoMove = errors.New("caelusetcd: no unfinished move")

// Move takes a schema to another host of the published configuration, with its views, triggers,
// routines, events and role. The new place overrides the file from then on.
//
// Members hold the schema's calls meanwhile, and then send them to the new host. The old host
// is fenced before the copy and stays so: a process that has heard nothing loses no write.
// Move waits while another move uses either host, and takes up one to the same host whose mover has gone.
//
// A target that has the schema gives [caelus.ErrSchemaExists]. A move that fails is undone.
// If that fails too, with [caelus.ErrMoveUnfinished], or if the process dies, call [ResumeMove] or [UndoMove].
func Move(ctx context.Context, client *clientv3.Client, prefix, schema, host string, options ...Option) error {
	m, err := newMover(ctx, store.New(client, prefix), schema, gather(options))
	if err != nil {
		return err
	}
	defer m.close()
	begun, err := m.begin(ctx, host)
	if err != nil || !begun {
		return err
	}
	return m.run(ctx)
}

// ResumeMove finishes a schema's unfinished move, as [Move] does. It takes over at once, even from a mover that is still running.
func ResumeMove(ctx context.Context, client *clientv3.Client, prefix, schema string, options ...Option) error {
	m, err := newMover(ctx, store.New(client, prefix), schema, gather(options))
	if err != nil {
		return err
	}
	defer m.close()
	if err := m.takeOver(ctx, move.Holding); err != nil {
		return err
	}
	return m.run(ctx)
}

// UndoMove ends a schema's unfinished move, so that it answers again where it was. It takes over as
// [ResumeMove] does, and needs only the source. In a move's last moments it gives [caelus.ErrMovePastUndo].
func UndoMove(ctx context.Context, client *clientv3.Client, prefix, schema string, options ...Option) error {
	m, err := newMover(ctx, store.New(client, prefix), schema, gather(options))
	if err != nil {
		return err
	}
	defer m.close()
	if err := m.takeOver(ctx, move.Undoing); err != nil {
		return err
	}
	err = m.move.Undo(ctx)
	if errors.Is(err, move.ErrTooLate) {
		_ = m.Record(ctx, move.Opening) // the step only informs
	}
	if err != nil {
		return err
	}
	return m.end(ctx, false)
}

// DropOldCopy drops the data that a finished move left on a host. An empty fence stays
// there, which a later move back to that host replaces.
func DropOldCopy(ctx context.Context, client *clientv3.Client, prefix, schema, host string, options ...Option) error {
	return dropCopy(ctx, store.New(client, prefix), schema, host, gather(options), false)
}

// DropLastCopy is [DropOldCopy] for a schema that has been dropped, as [caelus.Shard.DropLastCopy] describes.
func DropLastCopy(ctx context.Context, client *clientv3.Client, prefix, schema, host string, options ...Option) error {
	return dropCopy(ctx, store.New(client, prefix), schema, host, gather(options), true)
}

func dropCopy(ctx context.Context, s store.Store, schema, host string, o options, last bool) error {
	v, err := readView(ctx, s, o)
	if err != nil {
		return err
	}
	if unfinished := v.records[schema].Move; unfinished != nil {
		return unfinished.errInTheWay(schema)
	}
	home, old, err := v.ends(ctx, schema, host)
	if err != nil {
		return err
	}
	if last {
		err = move.DropLastCopy(ctx, schema, old, home, v.plan.Hosts)
	} else {
		err = move.DropOldCopy(ctx, schema, old, home)
	}
	if err != nil {
		return err
	}
	return updateRecord(ctx, s, schema, etcdWithin, func(r *moveRecord) error {
		r.OldCopies = without(r.OldCopies, host)
		return nil
	})
}

func without(hosts []string, host string) []string {
	return slices.DeleteFunc(hosts, func(name string) bool { return name == host })
}
