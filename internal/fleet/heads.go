package fleet

import (
	"context"
	"log/slog"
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
	failing  bool          // the last sample did; also for whoever is sampling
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
		pause, err := h.sampleHead()
		if err != nil && !s.failing && !h.primary.Draining() {
			h.primary.Log(slog.LevelWarn, "cannot read the primary's position, so a replica that stalls in silence stays in use", slog.Any("error", err))
		}
		s.failing, s.nextAt = err != nil, time.Now().Add(pause)
	}()
}

// sampleHead leaves the last head in place if it fails, so that reads outlive a primary's outage.
func (h *Host) sampleHead() (pause time.Duration, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lagTimeout)
	defer cancel()
	connected := false
	err = h.askPrimary(ctx, func(control *transport.Conn) error {
		connected = true
		head, err := control.ReadHead(control)
		if err == nil {
			h.heads.last.Store(head)
		}
		return err
	})
	if err == nil {
		return lagInterval, nil
	}
	// A primary that lets no new connection in may still take writes on the open ones.
	alive := dialect.Number(err) != 0 || time.Since(h.primary.Server.Health().AnsweredAt) < lagTimeout
	if !connected && alive && h.primary.Open() > 0 && h.samplePooled() {
		return lagRetry, nil
	}
	return lagRetry, err
}

func (h *Host) samplePooled() (sampled bool) {
	var head *dialect.Head // stays nil on a session that a borrower has left with sql_log_bin off
	err := h.primary.AskPooled(lagTimeout, func(conn *transport.Conn) (err error) {
		head, err = conn.ReadHead(conn)
		return err
	})
	if head != nil {
		h.heads.last.Store(head)
	}
	return err == nil && (head != nil || h.heads.last.Load() == nil) // some primaries never show one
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
