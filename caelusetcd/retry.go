package caelusetcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"

	"github.com/caelus/caelus/caelusetcd/internal/store"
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

func bounded(ctx context.Context, otherwise time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, otherwise)
}
