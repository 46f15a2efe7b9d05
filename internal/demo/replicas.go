package demo

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/caelus/caelus/internal/testdb"
)

const (
	maxReplicaLag = 5 * time.Second
	// failoverDelay leaves the outage on the status page for long enough to be read.
	failoverDelay = 5 * time.Second
	watchEvery    = 500 * time.Millisecond
)

func (f *fleet) startReplica(ctx context.Context, i int) error {
	primary := f.hosts[i]
	_, err := primary.Admin.ExecContext(ctx, fmt.Sprintf("GRANT %s ON *.* TO %s", primary.ReplicaStatusPrivilege(), user))
	if err != nil {
		return err
	}
	f.replicas[i], err = testdb.Start(ctx, testdb.Options{ProtectRoot: true, Flags: f.serverFlags()})
	if err != nil {
		return err
	}
	return f.replicas[i].ReplicateFrom(ctx, primary)
}

// promoteWhenKilled stands in for a failover tool. It leaves a frozen primary alone, since that could wake and take writes.
func (f *fleet) promoteWhenKilled(ctx context.Context, i int) error {
	for ctx.Err() == nil {
		err := f.hosts[i].Admin.PingContext(ctx)
		if errors.Is(err, syscall.ECONNREFUSED) {
			sleep(ctx, failoverDelay)
			_ = f.replicas[i].Promote(ctx) // if the replica was killed too, the page shows that
			return nil
		}
		sleep(ctx, watchEvery)
	}
	return ctx.Err()
}
