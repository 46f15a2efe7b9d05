package vars

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/sqlscan"
)

const (
	// droppedFor is how long after a variable has lost its value a statement that reads it is taken to count on that.
	droppedFor   = time.Minute
	maxDropped   = 1 << 14
	maxAssigners = 64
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

// A Text is a statement as a session of its schema reads it.
type Text struct {
	Schema, SQL string
	Mode        sqlscan.Mode
}

var sourceSeed = maphash.MakeSeed()

// source is the same for one text, and for all the calls of one procedure.
func (t Text) source() uint64 {
	return maphash.String(sourceSeed, cmp.Or(sqlscan.Procedure(t.SQL, t.Mode), t.SQL))
}

// Assigners are the texts with which a lease has given user variables values.
type Assigners []Text

// Note adds a text, unless it is there or there are too many.
func (a *Assigners) Note(t Text) {
	if len(*a) < maxAssigners && !slices.Contains(*a, t) {
		*a = append(*a, t)
	}
}

// Add records the variables of those texts, but for those that lasts says the next call gets anyway.
func (d *Dropped) Add(texts Assigners, lasts func(variable string) bool) {
	for _, t := range texts {
		names, _ := sqlscan.Variables(t.SQL, t.Mode)
		d.add(t, slices.DeleteFunc(names, lasts))
	}
}

func (d *Dropped) add(t Text, names []string) {
	now := dropping{time.Now(), t.source()}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if d.all == nil || len(d.all) >= maxDropped {
			d.all = map[droppedName]dropping{}
		}
		d.all[droppedName{t.Schema, name}] = now
		d.used.Store(true)
	}
}

// ReadBy returns a variable whose lost value the text would read, or "". It passes over those for which has is
// true. The source that set one does not count as reading it, since it may only want somewhere to put a result.
func (d *Dropped) ReadBy(t Text, has func(variable string) bool) string {
	if !d.used.Load() {
		return ""
	}
	names, source := slices.DeleteFunc(sqlscan.Inputs(t.SQL, t.Mode), has), t.source()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if was, ok := d.all[droppedName{t.Schema, name}]; ok && time.Since(was.at) < droppedFor && was.source != source {
			return name
		}
	}
	return ""
}
