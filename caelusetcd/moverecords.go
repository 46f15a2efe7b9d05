package caelusetcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/route"
)

const (
	// etcdWithin is how long a mover goes on asking etcd. It outlasts an election.
	etcdWithin = 15 * time.Second
	// endWithin is longer, since until a move's end is recorded no member can find the schema.
	endWithin = time.Minute
)

// retry repeats a request that etcd may yet answer.
func retry(ctx context.Context, within time.Duration, request func(context.Context) error) error {
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, store.Timeout)
		err := request(attempt)
		cancel()
		var refusal rpctypes.EtcdError
		if err == nil || errors.As(err, &refusal) && refusal.Code() != codes.Unavailable {
			return err
		}
		if !store.Pause(ctx, store.RetryAfter) {
			return ctx.Err()
		}
		if time.Since(began) > within {
			return fmt.Errorf("caelusetcd: etcd has not answered for %v: %s", within, err.Error())
		}
	}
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
			if r, refused = store.Decode[moveRecord](kv.Value); refused != nil {
				return nil
			}
		}
		before := store.Encode(r)
		if refused = change(&r); refused != nil || store.Encode(r) == before {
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

// A view is the fleet's placement at one revision.
type view struct {
	state   *store.State
	records map[string]moveRecord
	plan    *config.Plan // with the moves
}

func readView(ctx context.Context, s store.Store, o options) (*view, error) {
	v := new(view)
	err := retry(ctx, etcdWithin, func(ctx context.Context) (err error) {
		v.state, err = s.State(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	if v.state.Version == 0 {
		return nil, fmt.Errorf("%w under %q", store.ErrNotPublished, s.Prefix())
	}
	if v.records, err = moveRecords(v.state); err != nil {
		return nil, err
	}
	if v.plan, err = o.publishedPlan(v.state); err != nil {
		return nil, err
	}
	v.plan, err = withMoves(v.plan, v.state)
	return v, err
}

// ends returns the host where a schema lives, and the one with this name.
func (v *view) ends(ctx context.Context, schema, name string) (home, other *config.HostPlan, err error) {
	host, err := route.HostOf(ctx, v.plan, schema)
	if err != nil {
		return nil, nil, err
	}
	other, err = v.plan.HostNamed(name)
	return v.plan.Hosts[host], other, err
}
