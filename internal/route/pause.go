package route

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/server"
)

// A pauseKey is a schema wherever it lives, since it is paused in order to move. Only
// where several hosts have a schema of one name is the host part of it.
type pauseKey struct{ schema, host string }

// A pause lasts until each of its holders has resumed. The directory's mutex guards holders.
type pause struct {
	holders int
	resumed chan struct{}
	waiters sync.Map // the *Place of each call that it holds
}

// pauses never change once they are published.
type pauses map[pauseKey]*pause

func (d *Directory) pauseAt(at Place) *pause {
	all := d.pauses.Load()
	if all == nil {
		return nil
	}
	if p := (*all)[pauseKey{schema: at.Schema.Name}]; p != nil {
		return p
	}
	return (*all)[pauseKey{at.Schema.Name, at.Host.Plan().Name}]
}

func (d *Directory) turnsOf(schema borrow.Schema) *atomic.Uint32 {
	return &d.pauseTurns[int(schema.Tag()>>1)%len(d.pauseTurns)]
}

// await holds a call for as long as its own context lets it.
func (p *pause) await(ctx context.Context, d *Directory, at Place) error {
	p.waiters.Store(&at, nil)
	defer p.waiters.Delete(&at)
	primary := at.Host.Primary()
	began := primary.TraceStart()
	var err error
	select {
	case <-p.resumed:
	case <-d.closing:
		err = fmt.Errorf("%w (%s)", outcome.ErrClosed, primary.Where(at.Schema))
	case <-ctx.Done():
		err = ctx.Err()
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w (%s): %w; the schema is paused", server.ErrAcquireTimeout, primary.Where(at.Schema), err)
		}
	}
	primary.TraceWait(ctx, at.Schema, began, err)
	return err
}

// Pause holds the target's new borrowers, and returns once its leases have ended or were stopped.
//
// As with an update, it publishes the pause and then looks at the leases, and a
// borrower takes its lease and then looks at the pauses.
func (t *Target) Pause(ctx context.Context) (resume func(), err error) {
	d := t.directory
	table := d.Table()
	at, err := t.locate(ctx, table)
	if err == nil && d.Closed() {
		err = outcome.ErrClosed
	}
	if err != nil {
		return func() {}, err
	}
	key := pauseKey{schema: at.Schema.Name}
	if !placesOnce(table.Plan, key.schema) && !table.needsResolver(t.route) {
		key.host = at.Host.Plan().Name
	}
	d.countHolder(key, 1)
	resume = sync.OnceFunc(func() { d.countHolder(key, -1) })
	err = d.Fleet.Vacate(ctx, key.schema, func(h *fleet.Host) bool { return key.host == "" || key.host == h.Plan().Name })
	if err != nil {
		resume()
	}
	return resume, err
}

func (d *Directory) countHolder(key pauseKey, change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.turnsOf(borrow.NewSchema(key.schema)).Add(1)
	all := pauses{}
	if old := d.pauses.Load(); old != nil {
		maps.Copy(all, *old)
	}
	if all[key] == nil {
		all[key] = &pause{resumed: make(chan struct{})}
	}
	p := all[key]
	p.holders += change
	if p.holders == 0 {
		delete(all, key)
		defer close(p.resumed)
	}
	if len(all) == 0 {
		d.pauses.Store(nil)
	} else {
		d.pauses.Store(&all)
	}
}

// PausedCalls returns the place of each call that a pause holds now.
func (d *Directory) PausedCalls() (places []Place) {
	all := d.pauses.Load()
	if all == nil {
		return nil
	}
	for _, p := range *all {
		for at := range p.waiters.Range {
			places = append(places, *at.(*Place))
		}
	}
	return places
}

// Paused returns the names of the paused schemas, sorted.
func (d *Directory) Paused() (names []string) {
	if all := d.pauses.Load(); all != nil {
		for key := range *all {
			names = append(names, key.schema)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
