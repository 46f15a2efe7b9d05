package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/interrupt"
)

const (
	// unreachableFor is how long stopOrphans tries a server that it cannot ask.
	unreachableFor = 2 * time.Second
	// longestPause is between two of its questions about one write.
	longestPause = 100 * time.Millisecond
	// sweepEvery is how often the writes that have ended by themselves are forgotten.
	sweepEvery = time.Minute
	// forgetAfter is how long a write is remembered while its server cannot be asked. With
	// no such bound, a server that is gone for good would fail every later update.
	forgetAfter = 5 * time.Minute
)

// An orphan is a write on a primary that lost its connection, and may still commit.
type orphan struct {
	*interrupt.Orphan
	member *Member
	seenAt time.Time // when it was last known to run; only the sweep touches it
}

// orphans belong to the fleet, since they outlast a host that is removed.
type orphans struct {
	mu      sync.Mutex // guards all and sweptAt
	all     []*orphan
	sweptAt time.Time

	sweeping atomic.Bool
}

func (m *Member) adopt(write *interrupt.Orphan) {
	o := &m.host.fleet.orphans
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.all) == 0 {
		o.sweptAt = time.Now()
	}
	o.all = append(o.all, &orphan{Orphan: write, member: m, seenAt: time.Now()})
}

func (o *orphans) list() []*orphan {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.all)
}

func (o *orphans) forget(write *orphan) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.all = slices.DeleteFunc(o.all, func(other *orphan) bool { return other == write })
}

// stopOrphans kills the writes that lost their connections in the places that pick accepts, or
// else waits for them until ctx ends. It fails sooner if it cannot ask their server.
func (f *Fleet) stopOrphans(ctx context.Context, pick func(h *Host, schema string) bool) error {
	left := slices.DeleteFunc(f.orphans.list(), func(write *orphan) bool { return !pick(write.member.host, write.Schema()) })
	answeredAt := time.Now()
	for pause := awaitEvery; len(left) > 0; pause = min(2*pause, longestPause) {
		var err error
		left, err = f.stopEach(ctx, left)
		if len(left) == 0 {
			break
		}
		if err == nil {
			answeredAt = time.Now()
		}
		select {
		case <-ctx.Done():
			return left[0].mayRun(ctx.Err())
		case <-time.After(pause):
		}
		if time.Since(answeredAt) > unreachableFor && err != nil {
			return err
		}
	}
	return nil
}

// stopEach returns the writes that have not ended. After a failure it asks that server no more.
func (f *Fleet) stopEach(ctx context.Context, writes []*orphan) (left []*orphan, failure error) {
	failed := map[string]bool{}
	for _, write := range writes {
		if failed[write.Addr()] {
			left = append(left, write)
			continue
		}
		ended, err := write.ask(ctx, write.Stop)
		if err != nil {
			failed[write.Addr()], failure = true, write.mayRun(err)
		}
		if ended {
			f.orphans.forget(write)
		} else {
			left = append(left, write)
		}
	}
	return left, failure
}

func (o *orphan) ask(ctx context.Context, question func(context.Context) (bool, error)) (ended bool, err error) {
	within := o.member.Plan().DialTimeout
	bounded, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	ended, err = question(bounded)
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		err = fmt.Errorf("no answer within %v", within) // which must not pass for the caller's deadline
	}
	return ended, err
}

func (o *orphan) mayRun(cause error) error {
	return fmt.Errorf("a write that lost its connection may still commit (host %s at %s, schema %q): %w",
		o.member.Plan().Name, o.Addr(), o.Schema(), cause)
}

// sweepIfDue starts a sweep in the background.
func (o *orphans) sweepIfDue() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.all) > 0 && time.Since(o.sweptAt) >= sweepEvery && o.sweeping.CompareAndSwap(false, true) {
		o.sweptAt = time.Now()
		go o.sweep()
	}
}

func (o *orphans) sweep() {
	defer o.sweeping.Store(false)
	failures := map[string]error{} // by address, so that a silent server costs one wait
	for _, write := range o.list() {
		ended, err := false, failures[write.Addr()]
		if err == nil {
			ended, err = write.ask(context.Background(), write.Ended)
			failures[write.Addr()] = err
		}
		switch {
		case ended:
			o.forget(write)
		case err == nil:
			write.seenAt = time.Now()
		case time.Since(write.seenAt) > forgetAfter:
			o.forget(write)
			write.member.Log(slog.LevelWarn, "gave up on learning whether a write that lost its connection has ended",
				slog.String("schema", write.Schema()), slog.Any("error", err))
		}
	}
}
