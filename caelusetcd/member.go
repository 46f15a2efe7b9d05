package caelusetcd

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/route"
)

// A Member is one process's place in a fleet, with the pool that follows the
// fleet's configuration. It is safe for concurrent use.
type Member struct {
	id      string
	store   store.Store
	options options
	pool    *caelus.Pool
	routes  *route.Directory

	life  context.Context // ends at Close
	end   context.CancelFunc
	loops sync.WaitGroup

	applying sync.Mutex   // orders calls of apply, and guards the fields below
	state    *store.State // the newest that was given to apply
	good     *store.State // the newest whose file could be used
	filePlan *config.Plan // of good's file, without the moves

	mu      sync.Mutex // guards report
	report  store.Report
	changed chan struct{} // has a value while etcd may lack the report
}

// Join opens a pool with the configuration that is published under a prefix, and keeps it up to
// date. The context bounds only the joining. The client must stay open until the member is closed.
func Join(ctx context.Context, client *clientv3.Client, prefix string, options ...Option) (*Member, error) {
	m := &Member{id: rand.Text()[:12], store: store.New(client, prefix), options: gather(options), changed: make(chan struct{}, 1)}
	m.report = store.Report{Name: cmp.Or(m.options.name, processName()), Joined: time.Now().UTC()}
	state, err := m.store.Published(ctx)
	if err != nil {
		return nil, err
	}
	if m.filePlan, err = m.options.publishedPlan(state); err != nil {
		return nil, err
	}
	plan, err := withMoves(m.filePlan, state)
	if err != nil {
		return nil, err
	}
	m.good = state
	m.life, m.end = context.WithCancel(context.Background())
	m.pool, m.routes = root.Open(plan)
	m.apply(state)
	registration, err := m.register(ctx)
	if err != nil {
		_ = m.Close()
		return nil, err
	}
	m.loops.Go(func() { m.stayRegistered(registration) })
	m.loops.Go(func() { m.store.Follow(m.life, state, m.apply) })
	return m, nil
}

func processName() string {
	host, _ := os.Hostname() // the id alone will do
	return fmt.Sprint(host, ":", os.Getpid())
}

// Pool returns the member's pool. Its configuration changes by [Publish], so do not update or reload it.
func (m *Member) Pool() *caelus.Pool { return m.pool }

// Close closes the pool and leaves the fleet. To let calls finish, shut the pool down first.
// It is safe to call more than once, and returns nil.
func (m *Member) Close() error {
	_ = m.pool.Close()
	m.end()
	m.loops.Wait()
	return nil
}
