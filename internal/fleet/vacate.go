package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// lingerWithin is how long Vacate waits for statements that it could not stop.
const lingerWithin = 5 * time.Second

// Vacate returns once nothing runs in a schema that gets no new leases, on the hosts that
// pick accepts. If ctx ends first, it stops the leases that are left.
func (f *Fleet) Vacate(ctx context.Context, schema string, pick func(*Host) bool) error {
	members := slices.DeleteFunc(slices.Clone(f.all()), func(m *Member) bool { return !pick(m.host) })
	inSchema := func(h *Host, name string) bool { return name == schema && pick(h) }
	if f.awaitLeases(ctx, inSchema) != nil {
		var stops sync.WaitGroup
		for _, m := range members {
			stops.Go(func() { m.StopLeases(schema) })
		}
		stops.Wait()
	}
	// What is left gets the rest of the caller's time, and at least lingerWithin.
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	began := time.Now()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lingerWithin-time.Since(began), cancel) })()

	if err := f.stopOrphans(grace, inSchema); err != nil && grace.Err() == nil {
		return fmt.Errorf("caelus: schema %q is not paused, since %w", schema, err)
	} else if err != nil {
		return notStopped(schema, ctx.Err())
	}
	lingers := func(m *Member) bool { return m.Lingers(schema) }
	for ; slices.ContainsFunc(members, lingers); time.Sleep(awaitEvery) {
		if grace.Err() != nil {
			return notStopped(schema, ctx.Err())
		}
	}
	return nil
}

func notStopped(schema string, cause error) error {
	return fmt.Errorf("caelus: schema %q is not paused, since one of its statements could not be stopped: %w", schema, cause)
}
