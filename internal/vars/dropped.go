package vars

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// droppedFor is how long after a variable has lost its value a statement that reads it is taken to count on that.
	droppedFor = time.Minute
	maxDropped = 1 << 14
)

// Dropped remembers the user variables that a call gave a value which no statement could read, as
// `CALL p(@out)` does on a *sql.DB. It is safe for concurrent use, and the zero Dropped is empty.
type Dropped struct {
	used atomic.Bool
	mu   sync.Mutex
	all  map[droppedName]dropping
}

type droppedName struct{ schema, variable string }

type dropping struct {
	at     time.Time
	source uint64
}

// Add records a variable of a schema, and the hash of the text or procedure that set it.
func (d *Dropped) Add(schema, variable string, source uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.all == nil || len(d.all) >= maxDropped {
		d.all = map[droppedName]dropping{}
	}
	d.all[droppedName{schema, variable}] = dropping{time.Now(), source}
	d.used.Store(true)
}

// IsEmpty takes no lock.
func (d *Dropped) IsEmpty() bool { return !d.used.Load() }

// Has reports whether a statement that names the variable should be taken to read its lost value.
// The source that set it should not, since that may only want somewhere to put a result.
func (d *Dropped) Has(schema, variable string, source uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	was, ok := d.all[droppedName{schema, variable}]
	return ok && time.Since(was.at) < droppedFor && source != was.source
}
