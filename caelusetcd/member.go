package caelusetcd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd/internal/budget"
	"github.com/caelus/caelus/caelusetcd/internal/governor"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/membership"
	"github.com/caelus/caelus/internal/route"
)

// A Member is one process's place in a fleet, with the pool that follows the
// fleet's configuration. It is safe for concurrent use.
type Member struct {
	id       string
	store    store.Store
	options  options
	pool     *caelus.Pool
	routes   *route.Directory
	budget   *budget.Participant
	governor *governor.Governor
	lease    clientv3.LeaseID // only the goroutine that keeps the link touches it

	life  context.Context // ends at Close
	end   context.CancelFunc
	loops sync.WaitGroup
	leave func()

	holds holds

	applying sync.Mutex   // orders calls of apply, and guards the fields below
	state    *store.State // the newest that was given to apply
	good     *store.State // the newest whose file could be used
	filePlan *config.Plan // of good's file, without the moves

	mu            sync.Mutex // guards the fields below
	report        store.Report
	linkProblem   string // empty while etcd answers
	linkChangedAt time.Time
	changed       chan struct{} // has a value while etcd may lack the report
}

const (
	// joinWithin bounds a Join whose context has no deadline, since etcd's client would wait for ever.
	joinWithin = 30 * time.Second
	// leaveWithin bounds the wait for etcd in Close.
	leaveWithin = time.Second
)

// Join opens a pool with the configuration that is published under a prefix, and keeps it up to
// date. Under total_conns, it returns once the member has its share. Like caelus.Open, it does
// not wait for the database servers.
//
// The context bounds only the joining, which without a deadline gives up after 30 seconds.
// The client must stay open until the member is closed.
func Join(ctx context.Context, client *clientv3.Client, prefix string, options ...Option) (*Member, error) {
	ctx, cancel := bounded(ctx, joinWithin)
	defer cancel()
	m := &Member{id: rand.Text()[:12], store: store.New(client, prefix), options: gather(options), changed: make(chan struct{}, 1)}
	m.report = store.Report{Name: cmp.Or(m.options.name, processName()), Joined: time.Now().UTC()}
	if err := m.open(ctx); err != nil {
		return nil, err
	}
	l, err := m.connect(ctx)
	if err == nil {
		m.apply(l.state) // a move that began before the member was listed has not waited for it
		m.loops.Go(func() { m.stayLinked(l) })
		err = m.budget.AwaitShares(ctx)
	}
	if err != nil {
		_ = m.Close()
		return nil, fmt.Errorf("caelusetcd: join %s: %w", prefix, err)
	}
	return m, nil
}

// open makes the pool. Only after it has succeeded is there anything to close.
func (m *Member) open(ctx context.Context) error {
	state, err := m.firstState(ctx)
	if err != nil {
		return err
	}
	if m.filePlan, err = m.options.publishedPlan(state); err != nil {
		return err
	}
	v, err := newView(m.filePlan, state)
	if err != nil {
		return err
	}
	m.good = state
	m.life, m.end = context.WithCancel(context.Background())
	m.budget = budget.New(m.store, m.id, m.report.Name, m.logger)
	m.governor = governor.New(m.budget)
	m.pool, m.routes = root.Open(v.plan, m.governor)
	m.routes.Share(m.lookUp)
	detach := membership.Attach(m.pool, m.status)
	m.leave = sync.OnceFunc(func() {
		m.withdraw()
		detach()
	})
	m.apply(state)
	return nil
}

// firstState waits for etcd for as long as ctx lets it.
func (m *Member) firstState(ctx context.Context) (state *store.State, err error) {
	for {
		err = store.Twice(ctx, func(ctx context.Context) error {
			state, err = m.store.Published(ctx)
			return err
		})
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return state, err
		}
	}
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
	m.leave()
	return nil
}

// withdraw gives the member's shares back only after its connections have closed.
func (m *Member) withdraw() {
	_ = m.pool.Close()
	m.end()
	m.loops.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), leaveWithin)
	defer cancel()
	m.budget.Close(ctx)
	if m.lease != clientv3.NoLease {
		_, _ = m.store.Revoke(ctx, m.lease) // failing that, it expires
	}
}
