package route

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/fleet"
)

// A Directory is a fleet with its current table. It is safe for concurrent use.
type Directory struct {
	table  atomic.Pointer[Table]
	pauses atomic.Pointer[pauses] // nil while there are none
	Fleet  fleet.Fleet

	mu     sync.Mutex // orders updates and pauses with each other and with closing
	closed atomic.Bool
	// configured is the plan that was given, and moves are this pool's own, which its table adds to that.
	configured *config.Plan
	moves      map[string]string
	// lookUp is nil unless the placement is kept elsewhere.
	lookUp atomic.Pointer[LookUp]
	// pauseTurns count pauses and resumes, for the schemas that hash to each.
	pauseTurns [64]atomic.Uint32
	closing    chan struct{}
	// reshard is the table of a reshard whose earlier leases no update has waited out yet.
	reshard atomic.Pointer[Table]
}

// Open gives a zero Directory its first plan.
func (d *Directory) Open(plan *config.Plan) {
	d.closing, d.configured = make(chan struct{}), plan
	d.apply(plan, &Table{Plan: new(config.Plan)})
}

// Table returns the current table.
func (d *Directory) Table() *Table { return d.table.Load() }

// Closed reports whether Shutdown has been called.
func (d *Directory) Closed() bool { return d.closed.Load() }

// Shutdown refuses updates, and shuts the fleet down.
func (d *Directory) Shutdown(ctx context.Context) error {
	d.mu.Lock()
	if !d.closed.Swap(true) {
		close(d.closing)
	}
	d.mu.Unlock()
	return d.Fleet.Shutdown(ctx)
}
