// Package movetest gives tests of moves a published fleet of two hosts.
package movetest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// Password is that of the fleet's account. The file takes it from the environment.
const Password = "s3cret-of-the-mover"

// A Fleet has hosts db1 and db2. Its tenants begin on db1, each with an empty table log(id).
type Fleet struct {
	Etcd                       testdb.Etcd
	Client                     *clientv3.Client
	DB1, DB2                   *testdb.Server
	Prefix, File, User, Tenant string

	t *testing.T
}

var (
	last         atomic.Int64
	secondServer = sync.OnceValues(func() (*testdb.Server, error) { return testdb.Start(context.Background(), testdb.Options{}) })
)

// New returns a fleet on an etcd of one node, and on servers that tests share.
func New(t *testing.T) *Fleet {
	return NewOn(t, etcdtest.Start(t, 1), dbtest.Shared(t), h.Must(secondServer())(t))
}

// NewOn returns a fleet with one tenant.
func NewOn(t *testing.T, etcd testdb.Etcd, db1, db2 *testdb.Server) *Fleet {
	f := &Fleet{Etcd: etcd, Client: etcdtest.Client(t, etcd.Endpoints()...), DB1: db1, DB2: db2, Prefix: "/moves", t: t, User: fmt.Sprint("mover", last.Add(1))}
	for _, server := range []*testdb.Server{db1, db2} {
		h.Must(server.Admin.Exec(fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT ALL ON *.* TO %[1]s", f.User, Password)))(t)
	}
	t.Setenv("MOVER_PASSWORD", Password)
	f.Tenant = f.AddTenant()
	f.File = fmt.Sprintf("dsn: %[1]s:${MOVER_PASSWORD}@/\nhosts:\n  - {name: db1, addr: %[2]q, schemas: %[1]s_*}\n  - {name: db2, addr: %[3]q, schemas: other_*}\n",
		f.User, db1.Addr, db2.Addr)
	h.Check(t, caelusetcd.Publish(t.Context(), f.Client, f.Prefix, []byte(f.File)))
	return f
}

// AddTenant returns the name of one more.
func (f *Fleet) AddTenant() string {
	name := fmt.Sprint(f.User, "_", last.Add(1))
	h.Must(f.DB1.Admin.Exec(fmt.Sprintf("CREATE DATABASE %[1]s; CREATE TABLE %[1]s.log (id BIGINT, KEY (id))", name)))(f.t)
	return name
}

// FreezeMove starts to move the first tenant to db2, and stops as a step begins. Waking it gives its outcome.
func (f *Fleet) FreezeMove(step string) (wake func() error) {
	frozen, woken, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	freeze := sync.OnceFunc(func() {
		close(frozen)
		<-woken
	})
	progress := caelusetcd.WithProgress(func(p caelus.MoveProgress) {
		if p.Step == step {
			freeze()
		}
	})
	go func() { ended <- caelusetcd.Move(f.t.Context(), f.Client, f.Prefix, f.Tenant, "db2", progress) }()
	select {
	case <-frozen:
	case err := <-ended:
		f.t.Fatalf("the move ended before %s: %v", step, err)
	}
	return func() error {
		close(woken)
		return <-ended
	}
}
