// Package pool lends out the connections to one server. It knows no SQL.
//
// While a connection is idle, borrowing and returning it take no lock: the
// connections sit in a copy-on-write list and are claimed by compare-and-swap.
// Everything else (waiting, dialling, retiring, housekeeping) happens under one
// mutex that is never held across I/O.
package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

var (
	// ErrClosed is returned by Wait once the pool is draining.
	ErrClosed = errors.New("pool is closed")
	// ErrTimeout is returned by Wait after Limits.AcquireTimeout.
	ErrTimeout = errors.New("timed out waiting for a connection")
	// ErrShed is returned by Wait before the deadline of a caller whom an overloaded pool will not serve.
	ErrShed = fmt.Errorf("the pool is overloaded, so the call was failed before its time: %w", context.DeadlineExceeded)
)

// Limits are a pool's settings. A zero duration means none.
type Limits struct {
	MaxConns, MinConns, MaxIdle int
	// Elastic makes MaxConns a starting point, from which the cap grows while callers wait.
	Elastic bool
	// PerSchema returns the most connections that a schema may borrow, or zero for
	// any number. It is nil if no schema has a limit.
	PerSchema func(schema string) int

	AcquireTimeout, DialTimeout         time.Duration
	IdleTimeout, MaxLifetime, Keepalive time.Duration
}

// Hooks are what a pool needs to know about its connections. Dial, Close and
// Heartbeat run on goroutines of their own, so they may block.
type Hooks[T any] struct {
	// Dial opens the connection that will live in slot.
	Dial func(ctx context.Context, slot *Slot[T]) (T, error)
	// Close ends a connection that has been retired.
	Close func(T, Reason)
	// Heartbeat proves that an idle connection is alive.
	Heartbeat func(context.Context, T) error
	// Full reports whether a dial failed only because the server has no room.
	Full func(error) bool
	// Schema returns the schema of a connection's borrower. Any goroutine may call it.
	Schema func(T) string
	// Survey asks the server of an elastic pool about its load. It does not hold the connections.
	Survey func(ctx context.Context, conns []T) (Survey, error)
	// Lingers reports whether the statement of a connection that is being retired may still run.
	Lingers func(T) bool
	// Sent returns a count that rises when a borrower sends something. Any goroutine may call it.
	Sent func(T) uint64
}

// A Pool holds the connections to one server.
type Pool[T any] struct {
	// The fast path only reads these.
	conns     atomic.Pointer[[]*Slot[T]]
	limits    atomic.Pointer[Limits]
	waiting   atomic.Int32 // callers of Wait
	tracking  atomic.Bool  // the queue has waiters or accounts
	trims     atomic.Bool  // MaxIdle is below MaxConns, or the pool is above its cap
	restricts atomic.Bool  // some schema has a limit
	anyStuck  atomic.Bool  // a statement that could not be stopped still runs
	hints     hints[T]

	hooks   Hooks[T]
	born    time.Time
	life    context.Context // ends dials and visits when the pool drains
	end     context.CancelFunc
	drained chan struct{}
	spare   sync.Pool // waiters, to be used again

	_          cacheLine
	switches   atomic.Int32 // since the last housekeeping
	congestion congestion
	_          cacheLine

	mu       sync.Mutex // guards the fields below, and every move to reserved, condemned or retired
	queue    queue[T]
	capacity capacity
	dials    []*attempt // in progress, oldest first
	closing  int
	epoch    uint64 // raised by Recycle, to discard the dials that began before it
	outage   outage
	health   Health
	alarm    *time.Timer // for the next timeout or retry
	alarmAt  time.Duration
	closed   bool
	finished bool
	counts   counts

	waits  Histogram
	grower grower[T]
}

type cacheLine [64]byte

// New returns an empty pool. It dials when asked for a connection, or when
// housekeeping finds it below MinConns.
func New[T any](limits Limits, hooks Hooks[T]) *Pool[T] {
	p := &Pool[T]{hooks: hooks, born: time.Now(), drained: make(chan struct{}), alarmAt: never}
	p.life, p.end = context.WithCancel(context.Background())
	p.grower.pool = p
	p.queue.tenants = map[string]*tenant[T]{}
	p.conns.Store(new([]*Slot[T]))
	p.capacity = capacity{configured: limits, ceiling: NoCeiling}
	p.applyCapacity(Reconfigured)
	return p
}

// Open returns the number of connections that are idle, borrowed or reserved.
func (p *Pool[T]) Open() int { return len(p.list()) }

func (p *Pool[T]) list() []*Slot[T] { return *p.conns.Load() }

// total is what counts against the cap.
func (p *Pool[T]) total() int { return p.Open() + len(p.dials) + p.closing }

// now is the pool's age. It costs one monotonic read, where time.Now costs two.
func (p *Pool[T]) now() time.Duration { return time.Since(p.born) }

const never = time.Duration(1<<63 - 1)

// Drain refuses new borrowers, fails the waiters and retires each connection as
// soon as it is not borrowed. The channel closes when none is left.
func (p *Pool[T]) Drain() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.end()
	p.condemnAll(Closed)
	p.settle(p.now())
	return p.drained
}

// Abandon stops a draining pool from waiting for its borrowers. The caller must
// have ended their connections: Hooks.Close will not be called for them.
func (p *Pool[T]) Abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.list() {
		if c.load().state() == borrowed {
			p.unlist(c, Closed)
		}
	}
	p.settle(p.now())
}
