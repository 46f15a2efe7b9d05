package fleet

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

const (
	// demoteEvery keeps a server that stays read-only from costing a dial per write.
	demoteEvery = 500 * time.Millisecond
	// inquiryPatience is how long a refused call waits to learn whether its primary is demoted.
	inquiryPatience = 500 * time.Millisecond
)

// A demotion is what is known of whether a host's primary still takes writes. A refusal alone
// does not show it: a routine can raise the same error, and a table can be read-only by itself.
type demotion struct {
	mu        sync.Mutex // guards all the fields
	demotedAt time.Time
	inquiry   chan struct{} // closed when the one in progress ends; nil if there is none
	dials     dials
}

// dials are what the primary's connections have found since they were last all replaced.
type dials struct {
	last       *dialect.Run
	several    bool      // they reached more than one server
	readOnlyAt time.Time // when the last one found its server read-only; zero if it did not
}

func (d dials) allReached(run dialect.Run) bool {
	return !d.several && (d.last == nil || d.last.SameServer(run))
}

func (h *Host) dialAndNote(ctx context.Context, options transport.Options) (*transport.Conn, error) {
	conn, err := h.dialPrimary(ctx, options)
	if err != nil {
		return nil, err
	}
	d, run := &h.demotion, conn.Run
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := h.search.reached.Swap(&run); last != nil && !last.SameServer(run) {
		h.search.moved.Store(true)
	}
	d.dials = dials{last: &run, several: !d.dials.allReached(run)}
	if conn.ReadOnly {
		d.dials.readOnlyAt = time.Now()
	}
	return conn, nil
}

// suspectDemotion is told of a write that was refused as read-only. It waits a little for the
// answer, so that the caller's next write does not meet the same server.
func (h *Host) suspectDemotion() {
	if inquiry := h.startInquiry(); inquiry != nil {
		select {
		case <-inquiry:
		case <-time.After(inquiryPatience):
		}
	}
}

// startInquiry returns the one in progress, or nil if it is too soon for another.
func (h *Host) startInquiry() <-chan struct{} {
	d := &h.demotion
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.inquiry == nil && time.Since(d.demotedAt) >= demoteEvery {
		d.inquiry = make(chan struct{})
		go h.inquire(d.dials)
	}
	return d.inquiry
}

func (h *Host) inquire(found dials) {
	demoted := time.Since(found.readOnlyAt) < 2*demoteEvery || h.askIfDemoted(found)

	d := &h.demotion
	d.mu.Lock()
	last, inquiry := d.demotedAt, d.inquiry
	if demoted {
		d.demotedAt, d.dials = time.Now(), dials{}
		h.search.trusted.Store(false)
		h.primary.Recycle(pool.Demoted) // so that new connections look for the primary afresh
	}
	d.inquiry = nil
	d.mu.Unlock()

	if demoted && time.Since(last) > time.Minute {
		h.primary.Log(slog.LevelWarn, "the primary refused a write as read-only; replacing its connections")
	}
	close(inquiry)
}

// askIfDemoted believes the refusal unless the server that gave it says that it takes writes.
func (h *Host) askIfDemoted(found dials) bool {
	ctx, cancel := context.WithTimeout(context.Background(), searchPatience)
	defer cancel()
	demoted := true
	err := h.askPrimary(ctx, func(control *transport.Conn) (err error) {
		if !found.allReached(control.Run) { // the address has moved, under the pooled connections or under this one
			control.Abort()
			return nil
		}
		demoted, err = dialect.RefusesWrites(control)
		return err
	})
	return demoted || err != nil
}
