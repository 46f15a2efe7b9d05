package caelusetcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/move"
)

// A moveRecord is what etcd keeps of a schema that has been moved, or is moving.
type moveRecord struct {
	// Home overrides the file. It is empty until a move has finished, and once that host has left the file.
	Home string `json:"home,omitempty"`
	// OldCopies are the hosts that still have the data that it left there.
	OldCopies []string `json:"old_copies,omitempty"`
	// Move is nil once the last one has been finished or undone.
	Move *unfinishedMove `json:"move,omitempty"`
}

type unfinishedMove struct {
	From string    `json:"from"`
	To   string    `json:"to"`
	Step move.Step `json:"step"`
	// Mover is the lease of the move's owner. Members hold the schema while it lasts.
	Mover    clientv3.LeaseID `json:"mover"`
	Patience time.Duration    `json:"patience"`
}

func (u *unfinishedMove) errInTheWay(schema string) error {
	return fmt.Errorf("%w: %q is on its way from host %s to %s; finish or undo that first", move.ErrUnfinished, schema, u.From, u.To)
}

func moveRecords(state *store.State) (map[string]moveRecord, error) {
	records := make(map[string]moveRecord, len(state.Moves))
	for schema, kv := range state.Moves {
		record, err := store.Decode[moveRecord](kv.Value)
		if err != nil {
			return nil, fmt.Errorf("caelusetcd: the move of %q: %w", schema, err)
		}
		records[schema] = record
	}
	return records, nil
}

// updateRecord applies a change to a schema's record as it is now, and writes only if that makes a difference.
func updateRecord(ctx context.Context, s store.Store, schema string, within time.Duration, change func(*moveRecord) error) error {
	var refused error
	key := s.MoveKey(schema)
	err := retry(ctx, within, func(ctx context.Context) error {
		reply, err := s.Get(ctx, key)
		if err != nil {
			return err
		}
		var r moveRecord
		var revision int64
		for _, kv := range reply.Kvs {
			revision = kv.ModRevision
			r, refused = store.Decode[moveRecord](kv.Value)
			if refused != nil {
				return nil
			}
		}
		before := store.Encode(r)
		refused = change(&r)
		if refused != nil || store.Encode(r) == before {
			return nil
		}
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", revision)
		outcome, err := s.Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, store.Encode(r))).Commit()
		if err == nil && !outcome.Succeeded {
			err = errors.New("the record keeps changing")
		}
		return err
	})
	return errors.Join(err, refused)
}
