package chaos

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const (
	shards   = 12
	accounts = 8 // in each schema; few, so that transfers wait for each other and deadlock
	maxConns = 6
	user     = "teller"
	// patience bounds the steps that no fault should hold up for long.
	patience = 2 * time.Minute
)

func schemaOf(shard int) string { return fmt.Sprint("bank_", shard) }

// A node is a server with the relay through which the pool reaches it.
type node struct {
	*testdb.Server
	relay *testdb.Relay
}

// A layout is what the pool has been told. Host 0 is a replicating pair, and host 1 a lone server.
type layout struct {
	settings caelus.Settings
	addr     *node // host 0's configured address, which a failover leaves behind
	replica  *node // its other address, if it has one
	home     [shards]int
}

// A fleet's nodes are the pair, and then the lone server.
type fleet struct {
	*trial
	*entrance
	primary *node // of the pair; only the lane that operates servers uses it
	standby *node
	written [shards]atomic.Int64 // acknowledged transfers

	mu     sync.Mutex // guards layout, and orders updates
	layout layout
}

func calmSettings() caelus.Settings {
	return caelus.Settings{DSN: user + ":pw@/?timeout=2s", MaxConns: maxConns, AcquireTimeout: 2 * time.Second, QueryTimeout: 2 * time.Second}
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{trial: &trial{t: t, nodes: startNodes(t, 3), tally: newTally()}}
	f.primary, f.standby = f.nodes[0], f.nodes[1]
	f.layout = layout{settings: calmSettings(), addr: f.primary, replica: f.standby}
	for shard := range shards {
		f.layout.home[shard] = shard % 2
	}
	harness.Check(t, errors.Join(openBooks(f.server(0)), openBooks(f.server(1))))
	harness.Check(t, f.standby.ReplicateFrom(t.Context(), f.primary.Server))

	f.entrance = openEntrance(t, f.config(), adjustBalance, addEntry, addBothEntries)
	return f
}

// startNodes gives the first two a binary log.
func startNodes(t *testing.T, n int, flags ...string) []*node {
	// A replica that is killed may leave half an event in its relay log.
	flags = append(flags, "--relay-log-recovery=ON")
	servers, errs := make([]*testdb.Server, n), make([]error, n)
	harness.Parallel(len(servers), func(i int) {
		servers[i], errs[i] = testdb.Start(t.Context(), testdb.Options{Binlog: i < 2, Flags: flags})
	})
	harness.Check(t, errors.Join(errs...))
	var nodes []*node
	for _, s := range servers {
		t.Cleanup(s.Stop)
		nodes = append(nodes, &node{s, dbtest.NewRelay(t, s.Addr)})
	}
	return nodes
}

// server returns a host's writable server.
func (f *fleet) server(host int) *node { return []*node{f.primary, f.nodes[2]}[host] }

func (f *fleet) config() caelus.Config {
	l := &f.layout
	cfg := caelus.Config{
		Settings: l.settings,
		Logger:   slog.New(slog.DiscardHandler),
		Hosts: []caelus.Host{
			{Name: "pair", Addr: l.addr.relay.Addr, Settings: caelus.Settings{FollowPrimary: caelus.On}},
			{Name: "lone", Addr: f.nodes[2].relay.Addr},
		},
	}
	if l.replica != nil {
		cfg.Hosts[0].Replicas = []string{l.replica.relay.Addr}
	}
	for shard, host := range l.home {
		cfg.Shards = append(cfg.Shards, schemaOf(shard))
		cfg.Hosts[host].Schemas = append(cfg.Hosts[host].Schemas, schemaOf(shard))
	}
	return cfg
}

func (f *fleet) update(change func(*layout)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.layout)
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	for {
		// It fails while it cannot reach a server on which a write may have been left running.
		err := f.pool.UpdateContext(ctx, f.config())
		if err == nil || ctx.Err() != nil || !strings.Contains(err.Error(), "may still commit") {
			return err
		}
	}
}

func (f *fleet) homes() [shards]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.layout.home
}

// awaitTransfer waits for a transfer to be acknowledged in a shard, which shows that the pool has recovered.
func (f *fleet) awaitTransfer(shard int) error {
	before := f.written[shard].Load()
	// The callers stop at the test's first failure.
	if !await(patience, func() bool { return f.written[shard].Load() > before || f.t.Failed() }) {
		return fmt.Errorf("no transfer in %s succeeded for %v: %+v", schemaOf(shard), patience, f.pool.Stats())
	}
	return nil
}

func await(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// wantFullCapacity borrows every connection that the settings allow, all at once.
func (f *fleet) wantFullCapacity() {
	t := f.t
	harness.Check(t, f.update(func(l *layout) {
		l.settings, l.addr, l.replica = calmSettings(), f.primary, f.standby
		l.settings.AcquireTimeout, l.settings.QueryTimeout, l.settings.ReplicaFallback = patience, patience, caelus.Off
	}))
	dbtest.Eventually(t, "every lease has ended", func() bool { return len(f.pool.Holders()) == 0 })
	for _, n := range f.nodes {
		n.relay.CutAll() // so that each slot must be dialled afresh
	}
	homes := f.homes()
	pair, lone := slices.Index(homes[:], 0), slices.Index(homes[:], 1)
	defer f.fill(t.Context(), pair)()
	defer f.fill(caelus.WithReplica(t.Context()), pair)()
	defer f.fill(t.Context(), lone)()
	for _, s := range f.pool.Stats().Servers {
		if s.Borrowed != maxConns || s.Waiting != 0 {
			t.Errorf("%+v lends %d connections and has %d waiters; want %d and none", s.ServerID, s.Borrowed, s.Waiting, maxConns)
		}
	}
	for _, n := range f.nodes {
		dbtest.Eventually(t, "a server holds at most the cap and a control connection", func() bool {
			return harness.Must(n.Threads(user))(t) <= maxConns+1
		})
	}
}

func (f *fleet) fill(ctx context.Context, shard int) (release func()) {
	var held []caelus.Conn
	dbtest.Eventually(f.t, "the pool lends its whole cap of working connections", func() bool {
		conn, err := f.shards[shard].Acquire(ctx)
		if err == nil {
			_, err = conn.Exec(ctx, "SELECT 1 FROM accounts")
		}
		if err != nil {
			conn.Release()
			return false
		}
		held = append(held, conn)
		return len(held) == maxConns
	})
	return func() {
		for _, conn := range held {
			conn.Release()
		}
	}
}
