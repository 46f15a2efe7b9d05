package caelusetcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/route"
)

const (
	// largestFile leaves room under etcd's default limit on a request.
	largestFile = 1 << 20
	// publishWithin bounds a Publish whose context has no deadline.
	publishWithin = time.Minute
	newFileName   = "the file"
)

// Publish makes a YAML file the configuration of the members under a prefix. They apply it
// within moments, with no failed call. The file is stored as written, and each member expands
// its ${VARIABLES}. Publishing the same text again changes nothing.
//
// Publish refuses what [Check] refuses. Without a deadline, it gives up after a minute.
func Publish(ctx context.Context, client *clientv3.Client, prefix string, file []byte, options ...Option) error {
	ctx, cancel := bounded(ctx, publishWithin)
	defer cancel()
	s := store.New(client, prefix)
	for {
		state, err := gather(options).check(ctx, s, file)
		if err != nil {
			return err
		}
		if bytes.Equal(state.File, file) {
			return gather(options).forgetLostHomes(ctx, s, state)
		}
		reply, err := s.Txn(ctx).If(s.Unchanged(state)).Then(clientv3.OpPut(s.ConfigKey(), string(file))).Commit()
		if err != nil {
			return fmt.Errorf("caelusetcd: publish under %s: %w", prefix, err)
		}
		if reply.Succeeded {
			return gather(options).forgetLostHomes(ctx, s, &store.State{File: file, Version: state.Version + 1, Moves: state.Moves})
		}
	}
}

// forgetLostHomes clears the homes that the published file has no host for. They place
// nothing now, but would again if a later host took the name.
func (o options) forgetLostHomes(ctx context.Context, s store.Store, state *store.State) error {
	if len(state.Moves) == 0 {
		return nil
	}
	plan, err := o.filePlan(config.LoadUnexpanded, newFileName, state.File)
	if err != nil {
		return err
	}
	records, err := moveRecords(state)
	if err != nil {
		return err
	}
	sameFile := clientv3.Compare(clientv3.Version(s.ConfigKey()), "=", state.Version)
	for schema, r := range records {
		if r.Home == "" || mayHaveHost(plan, r.Home) {
			continue
		}
		r.Home = ""
		key := s.MoveKey(schema)
		sameRecord := clientv3.Compare(clientv3.ModRevision(key), "=", state.Moves[schema].ModRevision)
		if _, err := s.Txn(ctx).If(sameFile, sameRecord).Then(clientv3.OpPut(key, store.Encode(r))).Commit(); err != nil {
			return fmt.Errorf("caelusetcd: the file is published, but the moves still name a host that it lacks; publish it again: %w", err)
		}
	}
	return nil
}

// Check returns the error that [Publish] would, and changes nothing.
//
// A file that does not validate or holds a literal password gives a [*caelus.ConfigError].
// One that sends keys to other schemas gives [caelus.ErrReshard], and one that puts an existing
// schema on another server gives [ErrRelocation], unless that server is one of its replicas.
// To see whether a schema exists, Check asks its server, and only then needs the file's variables.
func Check(ctx context.Context, client *clientv3.Client, prefix string, file []byte, options ...Option) error {
	ctx, cancel := bounded(ctx, publishWithin)
	defer cancel()
	_, err := gather(options).check(ctx, store.New(client, prefix), file)
	return err
}

// check returns the state that the file may follow.
func (o options) check(ctx context.Context, s store.Store, file []byte) (*store.State, error) {
	if len(file) > largestFile {
		return nil, &caelus.ConfigError{Path: newFileName, Err: errors.New("is larger than the limit of 1 MB for etcd; name schemas by ranges and patterns")}
	}
	if err := config.CheckNoPassword(newFileName, file); err != nil {
		return nil, root.PublicError(err)
	}
	if _, err := o.filePlan(config.LoadUnexpanded, newFileName, file); err != nil {
		return nil, err
	}
	state, err := s.State(ctx)
	if err != nil || bytes.Equal(state.File, file) {
		return state, err
	}
	change, err := o.changeOf(config.LoadText, state, file)
	if err != nil {
		unexpanded := err
		change, err = o.changeOf(config.LoadUnexpanded, state, file)
		change.cannotDial = unexpanded
	}
	if err != nil || change.before == nil {
		return state, err
	}
	if how := route.ShardChange(change.before, change.after); how != "" {
		return nil, fmt.Errorf("%w: %s; force it only if the rows have been moved", caelus.ErrReshard, how)
	}
	return state, change.checkPlacement(ctx)
}

// changeOf returns the plans with the moves. It has none before if there is nothing to compare.
func (o options) changeOf(load loader, state *store.State, file []byte) (c change, err error) {
	c.moved = slices.Collect(maps.Keys(state.Moves))
	c.after, err = o.placedPlan(load, newFileName, file, state)
	if err != nil || state.Version == 0 || o.force {
		return c, err
	}
	c.before, err = o.placedPlan(load, versionName(state), state.File, state)
	if err != nil {
		return c, fmt.Errorf("caelusetcd: cannot compare the file with the published one, and will replace that only by force: %w", err)
	}
	return c, nil
}
