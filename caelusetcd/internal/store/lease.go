package store

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// RenewEvery is how often a lease is renewed.
const RenewEvery = 3 * time.Second

// KeepLease renews a lease until ctx ends or a renewal fails, and tells renewed when each one that succeeded was sent.
//
// The client's KeepAlive does not say that, and its KeepAliveOnce logs in for each
// renewal, which costs etcd a write and a password's hash.
func (s Store) KeepLease(ctx context.Context, lease clientv3.LeaseID, renewed func(sent time.Time)) error {
	ctx, cancel := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	defer cancel(nil)
	var stream etcdserverpb.Lease_LeaseKeepAliveClient
	renew := func() (err error) {
		defer time.AfterFunc(Timeout, func() { cancel(context.DeadlineExceeded) }).Stop()
		if stream == nil {
			if stream, err = clientv3.RetryLeaseClient(s.Client).LeaseKeepAlive(ctx); err != nil {
				return err
			}
		}
		if err := stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(lease)}); err != nil {
			return err
		}
		reply, err := stream.Recv()
		if err == nil && reply.TTL <= 0 {
			return rpctypes.ErrLeaseNotFound
		}
		return err
	}
	for Pause(ctx, RenewEvery) {
		sent := time.Now()
		err := renew()
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return rpctypes.Error(err)
		}
		renewed(sent)
	}
	return context.Cause(ctx)
}
