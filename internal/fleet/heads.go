package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

// firstHeadWithin is how long a replica's first reading waits for a primary that may be down.
const firstHeadWithin = 300 * time.Millisecond

// heads samples how far a primary has come, for its replicas to be compared with. A replica
// whose link has stalled in silence reports no lag by itself.
type heads struct {
	last     atomic.Pointer[dialect.Head] // nil if there is none to compare with
	sampling atomic.Bool
	nextAt   time.Time     // for whoever is sampling
	sampled  chan struct{} // closed once nobody need wait for the first sample
	first    sync.Once
}

// sampleHeadIfDue starts a sample in the background, so that a silent primary delays no replica's reading.
func (h *Host) sampleHeadIfDue() {
	s := &h.heads
	if !s.sampling.CompareAndSwap(false, true) {
		return
	}
	if time.Now().Before(s.nextAt) {
		s.sampling.Store(false)
		return
	}
	go func() {
		defer s.sampling.Store(false)
		defer s.endFirstWait()
		pause := lagInterval
		if h.sampleHead() != nil {
			pause = lagRetry
		}
		s.nextAt = time.Now().Add(pause)
	}()
}

func (h *Host) sampleHead() error {
	ctx, cancel := context.WithTimeout(context.Background(), lagTimeout)
	defer cancel()
	return h.askPrimary(ctx, func(control *transport.Conn) error {
		head, err := control.ReadHead(control)
		if err == nil {
			h.heads.last.Store(head)
		}
		return err
	})
}

func (s *heads) endFirstWait() { s.first.Do(func() { close(s.sampled) }) }

func (s *heads) latest(ctx context.Context) *dialect.Head {
	select {
	case <-s.sampled:
	case <-ctx.Done():
	case <-time.After(firstHeadWithin):
		s.endFirstWait()
	}
	return s.last.Load()
}
