package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

const (
	// backendDials is how often a load balancer is asked for the server whose lag is known.
	backendDials = 8
	// scatterMemory is how long a proxy is distrusted after it has led to two servers.
	scatterMemory = 10 * time.Minute
)

var errOtherBackend = errors.New("its address leads to several servers, and max_replica_lag can vouch for only one; list the replicas themselves")

// A backend is the server behind a replica's address. A load balancer may lead to
// several, and a reading of the lag vouches only for the one that gave it. So under
// max_replica_lag, every connection must reach that one.
type backend struct {
	mu      sync.Mutex
	run     *dialect.Run
	strays  bool // connections to another server are open
	several bool // the address has led to more than one

	scattered atomic.Pointer[scatter]
}

// A scatter says that a proxy chooses a server for each query, so that none can be vouched for.
type scatter struct {
	err error
	at  time.Time
}

// differs is called with mu held.
func (b *backend) differs(f *dialect.Facts) bool {
	if b.run == nil {
		b.run = &f.Run
	}
	if b.run.SameServer(f.Run) {
		return false
	}
	b.several = true
	if f.Proxy != "" {
		b.scattered.Store(&scatter{fmt.Errorf("%s chooses among several servers, so max_replica_lag cannot vouch for it", f.Proxy), time.Now()})
	}
	return true
}

// admit reports whether a new connection may be pooled.
func (b *backend) admit(f *dialect.Facts, vouched bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	differs := b.differs(f)
	b.strays = b.strays || differs && !vouched
	return !differs || !vouched
}

// measured takes the facts of the server that gave a reading.
func (b *backend) measured(f *dialect.Facts) (recycle, several bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	recycle = b.differs(f) || b.strays
	b.run, b.strays = &f.Run, false
	return recycle, b.several
}

func (b *backend) problem() error {
	if s := b.scattered.Load(); s != nil && time.Since(s.at) < scatterMemory {
		return s.err
	}
	return nil
}

func (m *Member) dialReplica(ctx context.Context, o transport.Options) (conn *transport.Conn, err error) {
	r := m.replica
	r.dialing()
	defer func() { r.dialed(err) }()
	for range backendDials {
		if conn, err = transport.Dial(ctx, m.Plan(), r.addr, o); err != nil {
			return nil, err
		}
		admitted := r.backend.admit(&conn.Facts, m.Plan().MaxReplicaLag > 0)
		if admitted {
			return conn, nil
		}
		conn.Close()
		if r.warnedOfBackends.CompareAndSwap(false, true) {
			m.Log(slog.LevelWarn, "a replica's address leads to several servers; reads go only to the one whose lag is measured")
		}
	}
	r.askElsewhere.Store(true) // the address may have moved for good
	return nil, errOtherBackend
}

// vouchFor comes before a reading from that control connection is published.
func (m *Member) vouchFor(control *transport.Conn, fit bool) {
	recycle, several := m.replica.backend.measured(&control.Facts)
	if recycle {
		m.Recycle(pool.Reconfigured)
	}
	if m.replica.askElsewhere.Swap(false) || several && !fit {
		control.Abort()
	}
}
