package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

// searchPatience is how long an address may take to say whether it is writable.
const searchPatience = 2 * time.Second

// A search finds the primary among a host's addresses, for follow_primary.
type search struct {
	turn    chan struct{} // one search at a time
	found   atomic.Pointer[string]
	trusted atomic.Bool // found was the only writable server, and nothing has gone wrong since

	reached atomic.Pointer[dialect.Run] // by the last dial
	moved   atomic.Bool                 // a dial has reached another server since askPrimary last ran
}

func (h *Host) primaryAddr() string {
	if found := h.search.found.Load(); found != nil {
		return *found
	}
	return h.Plan().Addr
}

// keepPrimaryInPlan leaves a primary that was followed to an address which the plan no longer allows.
func (h *Host) keepPrimaryInPlan(plan *config.HostPlan) {
	if addr := h.primaryAddr(); addr != plan.Addr && (!plan.FollowPrimary || !slices.Contains(plan.Replicas, addr)) {
		h.search.found.Store(nil)
		h.search.trusted.Store(false)
		h.primary.Recycle(pool.Reconfigured)
	}
}

// askPrimary runs questions on a control connection to where the primary is now.
func (h *Host) askPrimary(ctx context.Context, questions func(*transport.Conn) error) error {
	if h.search.moved.Swap(false) {
		h.primary.Control().Hangup(ctx)
	}
	return h.primary.Control().Ask(ctx, questions)
}

func (h *Host) dialPrimary(ctx context.Context, options transport.Options) (*transport.Conn, error) {
	if !h.Plan().FollowPrimary {
		return transport.Dial(ctx, h.Plan(), h.Plan().Addr, options)
	}
	if h.search.trusted.Load() {
		conn, err := transport.Dial(ctx, h.Plan(), h.primaryAddr(), options)
		if err == nil && !conn.ReadOnly || dialect.Means(err, dialect.Full) {
			return conn, err
		}
		if err == nil {
			conn.Close()
		}
		h.search.trusted.Store(false)
	}
	if err := h.findPrimary(ctx); err != nil {
		return nil, err
	}
	return transport.Dial(ctx, h.Plan(), h.primaryAddr(), options)
}

// findPrimary moves the primary to the one writable address. With none it stays,
// so that reads go on and a write gets the server's own refusal.
func (h *Host) findPrimary(ctx context.Context) error {
	select {
	case h.search.turn <- struct{}{}:
		defer func() { <-h.search.turn }()
	case <-ctx.Done():
		return errors.New("the search for the primary took longer than the dial timeout")
	}
	if h.search.trusted.Load() {
		return nil
	}
	writable := h.writableAddrs(ctx)
	if len(writable) > 1 {
		return fmt.Errorf("follow_primary will not choose among several writable servers (%s); make all but one read-only",
			strings.Join(writable, ", "))
	}
	if len(writable) == 1 {
		h.follow(writable[0])
	}
	return nil
}

func (h *Host) follow(addr string) {
	moved := addr != h.primaryAddr()
	h.search.found.Store(&addr)
	h.search.trusted.Store(true)
	h.keepPrimaryInPlan(h.Plan()) // it may have changed during the search
	if !moved {
		return
	}
	h.primary.Log(slog.LevelWarn, "following the primary to another address")
	for _, m := range h.Members() {
		if m.Addr() == addr {
			m.Recycle(pool.Demoted)
		}
	}
}

// writableAddrs counts a server once, under however many addresses it answers.
func (h *Host) writableAddrs(ctx context.Context) (writable []string) {
	plan := h.Plan()
	ctx, cancel := context.WithTimeout(ctx, min(searchPatience, plan.DialTimeout/2))
	defer cancel()
	addrs := append([]string{plan.Addr}, plan.Replicas...)
	facts := make([]*dialect.Facts, len(addrs))
	var probes sync.WaitGroup
	for i, addr := range addrs {
		probes.Go(func() {
			if conn, err := transport.Dial(ctx, h.Plan(), addr, transport.Options{}); err == nil {
				facts[i] = &conn.Facts
				conn.Close()
			}
		})
	}
	probes.Wait()
	var runs []dialect.Run
	for i, f := range facts {
		if f != nil && !f.ReadOnly && !slices.ContainsFunc(runs, f.Run.Same) {
			runs, writable = append(runs, f.Run), append(writable, addrs[i])
		}
	}
	return writable
}
