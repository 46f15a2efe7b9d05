package caelusetcd_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/caelusetcd/internal/roster"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

const (
	testPrefix = "/shop"
	// childVariable makes the test binary a member process. It holds etcd's address, a schema, a number of workers and their SQL.
	childVariable = "CAELUS_TEST_MEMBER"
)

func TestMain(m *testing.M) {
	if orders := os.Getenv(childVariable); orders != "" {
		if err := runChild(strings.Split(orders, "\n")); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	_ = flag.Set("test.parallel", "6") // the tests mostly wait for leases to end; the command line may still say otherwise
	dbtest.Main(m)
}

var quietly = caelusetcd.WithConfig(func(c *caelus.Config) { c.Logger = slog.New(slog.DiscardHandler) })

// runChild works until its input closes.
func runChild(orders []string) error {
	client, err := clientv3.New(clientv3.Config{Endpoints: orders[:1]})
	if err != nil {
		return err
	}
	member, err := caelusetcd.Join(context.Background(), client, testPrefix, quietly, caelusetcd.WithName("child"))
	if err != nil {
		return err
	}
	shard, err := member.Pool().Schema(orders[1])
	if err != nil {
		return err
	}
	var workers int
	if _, err := fmt.Sscan(orders[2], &workers); err != nil {
		return err
	}
	startLoad(shard, workers, orders[3])
	fmt.Println("joined")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// A load is workers that repeat a statement.
type load struct {
	done    atomic.Int64
	failure atomic.Pointer[error]
	stopped atomic.Bool
	workers sync.WaitGroup
}

func startLoad(shard *caelus.Shard, workers int, statement string) *load {
	l := new(load)
	for range workers {
		l.workers.Go(func() {
			for !l.stopped.Load() {
				if _, err := shard.Exec(context.Background(), statement); err != nil {
					l.failure.CompareAndSwap(nil, &err)
					time.Sleep(10 * time.Millisecond)
				} else {
					l.done.Add(1)
				}
			}
		})
	}
	return l
}

// stop returns the first failure.
func (l *load) stop() error {
	l.stopped.Store(true)
	l.workers.Wait()
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// A fleet is a private etcd and a private database server with one schema.
type fleet struct {
	*dbtest.Rig
	t      *testing.T
	etcd   testdb.Etcd
	client *clientv3.Client
	schema string
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	t.Parallel()
	f := &fleet{t: t, Rig: dbtest.NewOn(t, dbtest.Start(t, testdb.Options{}), 1), etcd: etcdtest.Start(t, 1)}
	f.client, f.schema = f.newClient(), f.Schemas[0]
	f.Exec("ALTER USER " + f.User + " IDENTIFIED BY ''")
	return f
}

func (f *fleet) newClient() *clientv3.Client { return etcdtest.Client(f.t, f.etcd.Endpoints()...) }

// file returns a configuration of the one server, with more lines.
func (f *fleet) file(lines ...string) []byte {
	return fmt.Appendf(nil, "dsn: %s@/\n%s\nhosts:\n  - {name: db1, addr: %q, schemas: %s_*}\n", f.User, strings.Join(lines, "\n"), f.Server.Addr, f.User)
}

func (f *fleet) publish(lines ...string) {
	f.t.Helper()
	f.ok(caelusetcd.Publish(f.t.Context(), f.client, testPrefix, f.file(lines...)))
}

func (f *fleet) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) roster() *roster.Roster {
	f.t.Helper()
	r, err := roster.Read(f.t.Context(), store.New(f.client, testPrefix))
	f.ok(err)
	return r
}

// A peer is a member in the test's own process.
type peer struct {
	*caelusetcd.Member
	*caelus.Shard
	f    *fleet
	link *etcdtest.Link
}

func (f *fleet) join(options ...caelusetcd.Option) *peer {
	f.t.Helper()
	p := &peer{f: f, link: etcdtest.NewLink(f.t, f.etcd.Endpoints()...)}
	var err error
	p.Member, err = caelusetcd.Join(f.t.Context(), etcdtest.Client(f.t, p.link.Endpoints...), testPrefix, append([]caelusetcd.Option{quietly}, options...)...)
	f.ok(err)
	f.t.Cleanup(func() { _ = p.Close() })
	p.Shard, err = p.Member.Pool().Schema(f.schema)
	f.ok(err)
	return p
}

func (f *fleet) joinMany(n int) (peers []*peer) {
	for range n {
		peers = append(peers, f.join())
	}
	return peers
}

func (p *peer) stats() caelus.ServerStats   { return p.Member.Pool().Stats().Servers[0] }
func (p *peer) status() *caelus.MemberStats { return p.Member.Pool().Stats().Member }

func (p *peer) call() error {
	_, err := p.Exec(p.f.t.Context(), "DO 1")
	return err
}

// load starts workers that stop when the test ends.
func (p *peer) load(workers int, statement string) *load {
	l := startLoad(p.Shard, workers, statement)
	p.f.t.Cleanup(func() { _ = l.stop() })
	return l
}

// spawn returns a member process that has joined through an address of etcd, and has workers at a statement.
func (f *fleet) spawn(etcd string, workers int, statement string) *os.Process {
	f.t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s\n%s\n%d\n%s", childVariable, etcd, f.schema, workers, statement))
	_, err := cmd.StdinPipe()
	f.ok(err)
	out, err := cmd.StdoutPipe()
	f.ok(err)
	f.ok(cmd.Start())
	f.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	})
	_, err = bufio.NewReader(out).ReadString('\n')
	f.ok(err)
	return cmd.Process
}
