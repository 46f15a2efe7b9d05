package caelusetcd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

// A MoveStatus describes a schema that has been moved, or is moving.
type MoveStatus struct {
	Schema string
	// Host is where it lives, and OldCopies are the hosts that [DropOldCopy] has yet to clear.
	// Host is empty once it has been retired or renamed, and the file places the schema again.
	Host      string
	OldCopies []string
	// To and Step are set while a move is unfinished. Abandoned means that its mover has gone.
	To, Step  string
	Abandoned bool
}

// Moves returns the schemas that have been moved or are moving, sorted by name.
func Moves(ctx context.Context, client *clientv3.Client, prefix string) ([]MoveStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdWithin)
	defer cancel()
	s := store.New(client, prefix)
	state, err := s.Published(ctx)
	if err != nil {
		return nil, err
	}
	records, err := moveRecords(state)
	if err != nil {
		return nil, err
	}
	var all []MoveStatus
	for _, schema := range slices.Sorted(maps.Keys(records)) {
		r := records[schema]
		status := MoveStatus{Schema: schema, Host: r.Home, OldCopies: r.OldCopies}
		if r.Move != nil {
			alive, err := isAlive(ctx, s, r.Move.Mover)
			if err != nil {
				return nil, fmt.Errorf("caelusetcd: ask after the mover of %q: %w", schema, err)
			}
			status.Host, status.To, status.Step, status.Abandoned = cmp.Or(r.Home, r.Move.From), r.Move.To, string(r.Move.Step), !alive
		}
		if status.Host != "" || len(status.OldCopies) > 0 { // or else no move has left a trace
			all = append(all, status)
		}
	}
	return all, nil
}
