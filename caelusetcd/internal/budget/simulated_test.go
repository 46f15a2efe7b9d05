package budget

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

// A simHost counts the connections of every member, as a database server would.
type simHost struct {
	addr        string
	conns, peak atomic.Int64
}

func (h *simHost) add(n int) {
	now := h.conns.Add(int64(n))
	for peak := h.peak.Load(); now > peak && !h.peak.CompareAndSwap(peak, now); {
		peak = h.peak.Load()
	}
}

// A simPool opens all the connections that its ceiling allows, at once, which is the worst that a pool can do.
type simPool struct {
	host *simHost
	seat *Seat
	load atomic.Int64

	mu      sync.Mutex
	open    int
	control bool
}

func (p *simPool) SetCeiling(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.host.add(n - p.open)
	p.open = n
}

func (p *simPool) Usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Usage{Open: p.open, Held: p.open, Load: int(p.load.Load())}
}

func (p *simPool) setControl(open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if open != p.control {
		p.host.add(map[bool]int{true: 1, false: -1}[open])
	}
	p.control = open
}

func (p *simPool) Claim(ctx context.Context, _ string, _ func(bool) bool) (Claim, error) {
	if err := p.seat.MayControl(ctx, false); err != nil {
		return Claim{}, err
	}
	p.setControl(true)
	return Claim{Held: true, Client: "app@web", Renew: time.Hour}, nil
}

func (p *simPool) Release(context.Context) error {
	p.setControl(false)
	return nil
}

func (p *simPool) Threads() []uint64 { return nil }

// Inspect finds every claim held, since no simulated member dies.
func (p *simPool) Inspect(_ context.Context, locks []string, _ bool) (Inspection, error) {
	held := map[string]bool{}
	for _, lock := range locks {
		held[lock] = true
	}
	return Inspection{Held: held}, nil
}

func (p *simPool) setLoad(n int) {
	if p.load.Store(int64(n)); n > p.Usage().Open {
		p.seat.Starved()
	}
}

// A simMember is a real participant with its own client and lease, over simulated pools.
type simMember struct {
	*Participant
	pools []*simPool
	leave func()
}

func joinSimulation(ctx context.Context, s store.Store, n int, hosts []*simHost, total int) (*simMember, error) {
	id := fmt.Sprintf("M%05d", n)
	m := &simMember{Participant: New(s, id, id, slog.Default)}
	for _, host := range hosts {
		p := &simPool{host: host}
		p.seat = m.Seat(p, host.addr, total, 0)
		m.pools = append(m.pools, p)
	}
	lease, err := s.Grant(ctx, 10)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var link sync.WaitGroup
	m.leave = sync.OnceFunc(func() {
		cancel()
		link.Wait()
		m.end()
		m.errands.Wait()
		for _, p := range m.pools {
			p.SetCeiling(0)
			p.setControl(false)
		}
		ctx, cancel := context.WithTimeout(context.Background(), store.Timeout)
		defer cancel()
		m.Close(ctx)
		_, _ = s.Revoke(ctx, lease.ID)
	})
	link.Go(func() {
		for ctx.Err() == nil {
			_ = s.KeepLease(ctx, lease.ID, func(sent time.Time) { m.Leased(sent.Add(9 * time.Second)) })
		}
	})
	link.Go(func() { // as a real member does
		for store.Pause(ctx, store.RenewEvery) {
			_, _ = s.Get(ctx, s.MemberKey(id), clientv3.WithCountOnly())
		}
	})
	if _, err = s.Put(ctx, s.MemberKey(id), store.Encode(store.Report{Name: id}), clientv3.WithLease(lease.ID)); err != nil {
		return m, err
	}
	m.Leased(time.Now().Add(9 * time.Second))
	link.Go(func() {
		for alive := true; alive; alive = store.Pause(ctx, store.RetryAfter) {
			if serve, err := m.Sync(ctx, lease.ID); err == nil {
				serve(ctx)
			}
		}
	})
	return m, m.AwaitShares(ctx)
}
