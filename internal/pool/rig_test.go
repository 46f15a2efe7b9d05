package pool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	errRefused = errors.New("connection refused")
	errFull    = errors.New("too many connections")
)

// A fake is a connection that knows whether it is misused.
type fake struct {
	id       int64
	holders  atomic.Int32
	closed   atomic.Bool
	lingers  atomic.Bool
	sent     atomic.Uint64
	beats    atomic.Int32
	schema   atomic.Pointer[string]
	uses     int // not atomic, so that the race detector checks each hand-over
	closedAt time.Time
}

func (f *fake) borrower() string {
	if schema := f.schema.Load(); schema != nil {
		return *schema
	}
	return ""
}

// A rig is a pool of fakes.
type rig struct {
	*Pool[*fake]
	t testing.TB

	dialed, live, dialing, mostLive, mostDialing atomic.Int64

	hooksMu  sync.Mutex
	onDial   func(context.Context, *Slot[*fake]) error
	onBeat   func(context.Context) error
	onClose  func()
	onSurvey func() (Survey, error)
}

func limits(maxConns int) Limits {
	return Limits{MaxConns: maxConns, MaxIdle: maxConns, AcquireTimeout: 10 * time.Second, DialTimeout: 10 * time.Second}
}

// inBubble runs a test on fake time, and checks afterwards that the pool drains.
func inBubble(t *testing.T, l Limits, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, l)
		test(t, r)
		r.checkAtRest()
		r.drain()
	})
}

func newRig(t testing.TB, l Limits) *rig {
	r := &rig{t: t}
	r.Pool = New(l, Hooks[*fake]{
		Dial: r.dial, Close: r.close, Heartbeat: r.beat, Schema: (*fake).borrower, Sent: func(f *fake) uint64 { return f.sent.Load() },
		Survey:  r.ask,
		Lingers: func(f *fake) bool { return f.lingers.Load() },
		Full:    func(err error) bool { return errors.Is(err, errFull) },
	})
	return r
}

func (r *rig) set(change func()) {
	r.hooksMu.Lock()
	defer r.hooksMu.Unlock()
	change()
}

func (r *rig) failDials(err error) {
	r.set(func() { r.onDial = func(context.Context, *Slot[*fake]) error { return err } })
}

func (r *rig) slowDials(d time.Duration) {
	r.set(func() {
		r.onDial = func(ctx context.Context, _ *Slot[*fake]) error {
			select {
			case <-time.After(d):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

func raise(most *atomic.Int64, n int64) {
	for old := most.Load(); n > old && !most.CompareAndSwap(old, n); old = most.Load() { //nolint:revive // the loop's header is all of it
	}
}

func (r *rig) dial(ctx context.Context, slot *Slot[*fake]) (f *fake, err error) {
	raise(&r.mostLive, r.live.Add(1))
	raise(&r.mostDialing, r.dialing.Add(1))
	defer func() {
		if r.dialing.Add(-1); f == nil {
			r.live.Add(-1)
		}
	}()
	var hook func(context.Context, *Slot[*fake]) error
	if r.set(func() { hook = r.onDial }); hook != nil {
		if err := hook(ctx, slot); err != nil {
			return nil, err
		}
	}
	return &fake{id: r.dialed.Add(1)}, nil
}

func (r *rig) close(f *fake, _ Reason) {
	var hook func()
	if r.set(func() { hook, f.closedAt = r.onClose, time.Now() }); hook != nil {
		hook()
	}
	if f.holders.Load() != 0 || f.closed.Swap(true) {
		r.t.Errorf("connection %d was closed twice, or while it was held", f.id)
	}
	r.live.Add(-1)
}

func (r *rig) beat(ctx context.Context, f *fake) error {
	r.enter(f)
	defer f.holders.Add(-1)
	f.beats.Add(1)
	var hook func(context.Context) error
	if r.set(func() { hook = r.onBeat }); hook != nil {
		return hook(ctx)
	}
	return nil
}

func (r *rig) ask(context.Context, []*fake) (Survey, error) {
	var hook func() (Survey, error)
	r.set(func() { hook = r.onSurvey })
	if hook == nil {
		return Survey{}, nil
	}
	return hook()
}

func (r *rig) enter(f *fake) {
	if f.holders.Add(1) != 1 || f.closed.Load() {
		r.t.Errorf("connection %d has two holders, or is closed", f.id)
	}
	f.uses++
}

type lease struct {
	*Slot[*fake]
	ticket Ticket
	rig    *rig
}

func (r *rig) acquire(ctx context.Context, want Preference) (lease, error) {
	return r.request(ctx, Request{Want: want})
}

// request takes the steps that a server takes.
func (r *rig) request(ctx context.Context, req Request) (l lease, err error) {
	l.rig = r
	if l.Slot, l.ticket = r.try(req); l.Slot == nil {
		if l.Slot, l.ticket, err = r.Wait(ctx, req); err != nil {
			return l, err
		}
		l.Value.schema.Store(&req.Schema)
	}
	r.enter(l.Value)
	return l, nil
}

func (r *rig) try(req Request) (c *Slot[*fake], t Ticket) {
	claimed := false
	if req.Want.First == Anything {
		c = r.Hinted()
		t, claimed = c.Claim(req.Want.Schema)
	}
	if !claimed {
		if c, t = r.TryAcquire(req.Want); c == nil {
			return nil, 0
		}
	}
	c.Value.schema.Store(&req.Schema)
	if (r.Restricts() || req.Class != Foreground) && !r.Keep(c, t, req.Schema, req.Class) {
		return nil, 0
	}
	return c, t
}

func (r *rig) take(want Preference) lease {
	r.t.Helper()
	l, err := r.acquire(context.Background(), want)
	if err != nil {
		r.t.Fatal(err)
	}
	return l
}

func (r *rig) takeMany(n int) (all []lease) {
	for range n {
		all = append(all, r.take(Preference{}))
	}
	return all
}

func (l lease) release() {
	l.Value.holders.Add(-1)
	l.rig.Release(l.Slot, l.ticket)
}

func (l lease) retire() {
	l.Value.holders.Add(-1)
	l.rig.Retire(l.Slot, l.ticket, Broken)
}

// strand ends a lease whose statement could not be stopped.
func (l lease) strand() {
	l.Value.holders.Add(-1)
	l.Value.lingers.Store(true)
	l.rig.Retire(l.Slot, l.ticket, Unstoppable)
}

func releaseAll(leases []lease) {
	for _, l := range leases {
		l.release()
	}
}

// enqueue starts a waiter and returns once it sleeps. use runs with its lease.
func (r *rig) enqueue(want Preference, use func(lease)) {
	go func() {
		l, err := r.acquire(context.Background(), want)
		if err != nil {
			r.t.Error(err)
			return
		}
		use(l)
		l.release()
	}()
	synctest.Wait()
}

// keepHouse lets that much time pass under a housekeeper.
func (r *rig) keepHouse(d time.Duration) {
	k := NewKeeper(r.Housekeep)
	time.Sleep(d)
	k.Stop()
	synctest.Wait()
}

// checkAtRest checks the invariants once every goroutine is blocked.
func (r *rig) checkAtRest() {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	waiters, servable := 0, 0
	for at := r.queue.waiters.head; at != nil; at = at.next {
		w := at.member
		if waiters++; !w.servable() {
			continue
		}
		servable++
		for _, c := range r.list() {
			if c.load().state() == idle && c.cost(w.Want) != unfit {
				r.t.Errorf("a waiter sleeps beside idle connection %d", c.Value.id)
			}
		}
	}
	if waiters != int(r.waiting.Load()) {
		r.t.Errorf("%d waiters are queued, but %d are counted", waiters, r.waiting.Load())
	}
	if servable > 0 && r.hasRoom() && len(r.dials) == 0 && r.outage.err == nil {
		r.t.Error("a waiter sleeps while the pool could dial")
	}
	r.checkAccounts()
	if live := int(r.live.Load()); live != r.total() {
		r.t.Errorf("%d connections exist, but the pool counts %d", live, r.total())
	}
}

// checkAccounts adds up what the queue keeps running counts of.
func (r *rig) checkAccounts() {
	r.t.Helper()
	q := &r.queue
	demand, borrowed, waiting, active := 0, 0, 0, min(q.background.members, 1)
	for _, t := range q.tenants {
		demand, borrowed, waiting = demand+t.demand(), borrowed+t.borrowed, waiting+t.waiting
		active += min(t.lane.held+t.lane.waiters.len, 1)
	}
	if demand != q.demand || borrowed != q.loans || waiting != q.waiters.len || active != q.active {
		r.t.Errorf("the tenants add up to %d %d %d %d; the queue has %d %d %d %d",
			demand, borrowed, waiting, active, q.demand, q.loans, q.waiters.len, q.active)
	}
	marked := 0
	for _, c := range r.list() {
		if c.load()&counted != 0 {
			marked++
		}
		if (c.load()&counted != 0) != (c.account.tenant != nil) {
			r.t.Errorf("connection %d has a mark or an account without the other", c.Value.id)
		}
	}
	if q.loans < marked || q.loans > marked+r.closing {
		r.t.Errorf("%d accounts for %d marked connections", q.loans, marked)
	}
	if t := &q.turns; t.waiters.len > 0 && (t.taken == 0 || t.taken+t.seized < MostTurns(r.limits.Load().MaxConns)) {
		r.t.Error("background work sleeps beside a free turn")
	}
}

func (r *rig) drain() {
	r.t.Helper()
	select {
	case <-r.Drain():
	case <-time.After(time.Minute):
		r.t.Fatalf("the pool did not drain: %+v", r.Stats())
	}
	if s := r.Stats(); s.Background != 0 {
		r.t.Errorf("%d turns were never given back", s.Background)
	}
	if n := r.live.Load(); n != 0 {
		r.t.Errorf("%d connections were never closed", n)
	}
}

func (r *rig) wantOpen(n int) {
	r.t.Helper()
	synctest.Wait()
	if r.Open() != n {
		r.t.Errorf("%d connections are open; want %d", r.Open(), n)
	}
}

func (r *rig) wantRetired(why Reason, n uint64) {
	r.t.Helper()
	if got := r.Stats().Retired[why]; got != n {
		r.t.Errorf("%d connections were retired as %v; want %d", got, why, n)
	}
}

// wantFailure checks how an acquire fails, and how long that takes.
func (r *rig) wantFailure(ctx context.Context, target error, after time.Duration) {
	r.t.Helper()
	start := time.Now()
	if _, err := r.acquire(ctx, Preference{}); !errors.Is(err, target) || time.Since(start) != after {
		r.t.Errorf("got %v after %v; want %v after %v", err, time.Since(start), target, after)
	}
}
