// Package etcdtest gives tests a throwaway etcd, and clients that can be cut off from it.
package etcdtest

import (
	"context"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/caelus/caelus/internal/testdb"
)

// Start returns a cluster that has a leader, and stops when the test ends.
func Start(t testing.TB, nodes int) testdb.Etcd {
	t.Helper()
	cluster, err := testdb.StartEtcd(t.Context(), nodes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := Client(t, cluster.Endpoints()...).Get(ctx, "ready"); err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Client returns a silent client that closes when the test ends.
func Client(t testing.TB, endpoints ...string) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}
