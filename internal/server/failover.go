package server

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
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/session"
)

const (
	// demoteEvery keeps a server that stays read-only from costing a dial per write.
	demoteEvery = 500 * time.Millisecond
	// searchPatience is how long an address may take to say whether it is writable.
	searchPatience = 2 * time.Second
)

// demoted reports whether err shows that a primary has become read-only, and
// not that the caller wrote in a transaction that it had made read-only.
func (c *conn) demoted(err error) bool {
	return c.server.replica == nil && (session.ReadOnlyServer(err) ||
		session.ReadOnlyTransaction(err) && !c.tx.options.readOnly && !c.changed && !c.called)
}

// demote drops all of a primary's connections, so that new ones look for it afresh.
func (s *Server) demote() {
	last, now := s.demotedAt.Load(), time.Now()
	if last != nil && now.Sub(*last) < demoteEvery || !s.demotedAt.CompareAndSwap(last, &now) {
		return
	}
	s.host.search.trusted.Store(false)
	s.pool.Recycle(pool.Demoted)
	if last == nil || now.Sub(*last) > time.Minute {
		s.log(slog.LevelWarn, "the primary refused a write as read-only; replacing its connections")
	}
}

// A search finds the primary among a host's addresses, for follow_primary.
type search struct {
	turn    chan struct{} // one search at a time
	found   atomic.Pointer[string]
	trusted atomic.Bool // found was the only writable server, and nothing has gone wrong since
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
		h.primary.pool.Recycle(pool.Reconfigured)
	}
}

func (h *Host) connectPrimary(ctx context.Context, options session.Options) (*session.Session, error) {
	if !h.Plan().FollowPrimary {
		return h.connect(ctx, h.Plan().Addr, options)
	}
	if h.search.trusted.Load() {
		s, err := h.connect(ctx, h.primaryAddr(), options)
		if err == nil && !s.ReadOnly || session.Full(err) {
			return s, err
		}
		if err == nil {
			s.Close()
		}
		h.search.trusted.Store(false)
	}
	if err := h.findPrimary(ctx); err != nil {
		return nil, err
	}
	return h.connect(ctx, h.primaryAddr(), options)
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
	switch writable := h.writableAddrs(ctx); len(writable) {
	case 0:
	case 1:
		h.follow(writable[0])
	default:
		return fmt.Errorf("follow_primary will not choose among several writable servers (%s); make all but one read-only",
			strings.Join(writable, ", "))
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
	h.primary.log(slog.LevelWarn, "following the primary to another address")
	for _, s := range h.Servers() {
		if s.Addr() == addr {
			s.pool.Recycle(pool.Demoted)
		}
	}
}

// writableAddrs counts a server once, under however many addresses it answers.
func (h *Host) writableAddrs(ctx context.Context) (writable []string) {
	plan := h.Plan()
	ctx, cancel := context.WithTimeout(ctx, min(searchPatience, plan.DialTimeout/2))
	defer cancel()
	addrs := append([]string{plan.Addr}, plan.Replicas...)
	facts := make([]*session.Facts, len(addrs))
	var probes sync.WaitGroup
	for i, addr := range addrs {
		probes.Go(func() {
			if s, err := h.connect(ctx, addr, session.Options{}); err == nil {
				facts[i] = &s.Facts
				s.Close()
			}
		})
	}
	probes.Wait()
	var runs []session.Run
	for i, f := range facts {
		if f != nil && !f.ReadOnly && !slices.ContainsFunc(runs, f.Run.Same) {
			runs, writable = append(runs, f.Run), append(writable, addrs[i])
		}
	}
	return writable
}
