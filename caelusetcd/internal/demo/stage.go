package demo

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/internal/testdb"
)

const (
	prefix     = "/demo"
	totalConns = 50
	// busyTenant takes the load, and movingTenant the writes.
	busyTenant, movingTenant = "tenant_1", "tenant_7"
)

// A stage is etcd, two database servers and the members.
type stage struct {
	etcd     testdb.Etcd
	db1, db2 *testdb.Server
	login    caelusetcd.Option
	operator *clientv3.Client
	clients  []*clientv3.Client
	members  []*member
}

type member struct {
	*caelusetcd.Member
	name         string
	busy, moving *caelus.Shard
}

func (s *stage) start(ctx context.Context) (err error) {
	if s.etcd, err = testdb.StartEtcd(ctx, 1); err != nil {
		return err
	}
	password := rand.Text()
	s.login = caelusetcd.WithConfig(func(c *caelus.Config) {
		c.Logger = slog.New(slog.DiscardHandler)
		c.Credentials = func(context.Context, string) (string, string, error) { return "app", password, nil }
	})
	if s.db1, err = startServer(ctx, password); err != nil {
		return err
	}
	if s.db2, err = startServer(ctx, password); err != nil {
		return err
	}
	tenants := fmt.Sprintf("CREATE DATABASE %s; CREATE DATABASE %[2]s; CREATE TABLE %[2]s.orders (id BIGINT PRIMARY KEY)", busyTenant, movingTenant)
	if _, err := s.db1.Admin.ExecContext(ctx, tenants); err != nil {
		return err
	}
	if s.operator, err = s.connect(); err != nil {
		return err
	}
	return caelusetcd.Publish(ctx, s.operator, prefix, []byte(s.file()), s.login)
}

func startServer(ctx context.Context, password string) (*testdb.Server, error) {
	server, err := testdb.Start(ctx, testdb.Options{ProtectRoot: true})
	if err != nil {
		return nil, err
	}
	server.Admin.SetMaxOpenConns(1) // so that the server's count is the members' and one more
	_, err = server.Admin.ExecContext(ctx, "CREATE USER app IDENTIFIED BY '"+password+"'; GRANT ALL ON *.* TO app; FLUSH STATUS")
	return server, err
}

func (s *stage) file() string {
	return fmt.Sprintf("dsn: app@/\ntotal_conns: %d\nhosts:\n  - {name: db1, addr: %q, schemas: tenant_*}\n  - {name: db2, addr: %q, schemas: large_*}\n",
		totalConns, s.db1.Addr, s.db2.Addr)
}

func (s *stage) connect() (*clientv3.Client, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: s.etcd.Endpoints(), Logger: zap.NewNop()})
	if err == nil {
		s.clients = append(s.clients, client)
	}
	return client, err
}

func (s *stage) join(ctx context.Context) (*member, error) {
	client, err := s.connect()
	if err != nil {
		return nil, err
	}
	m := &member{name: fmt.Sprint("web-", len(s.members)+1)}
	if m.Member, err = caelusetcd.Join(ctx, client, prefix, s.login, caelusetcd.WithName(m.name)); err != nil {
		return nil, err
	}
	s.members = append(s.members, m)
	if m.busy, err = m.Pool().Schema(busyTenant); err != nil {
		return nil, err
	}
	m.moving, err = m.Pool().Schema(movingTenant)
	return m, err
}

// counted returns one of db1's counts of connections, less the demo's own.
func (s *stage) counted(ctx context.Context, status string) (n int, err error) {
	err = s.db1.Admin.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE '"+status+"'").Scan(new(string), &n)
	return n - 1, err
}

func (s *stage) stop() {
	for _, m := range s.members {
		_ = m.Close()
	}
	for _, client := range s.clients {
		_ = client.Close()
	}
	s.etcd.Stop()
	testdb.StopAll()
}
