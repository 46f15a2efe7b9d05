package vars

import (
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
	at  time.Time
	use use
}

// A Text is a statement as a session of its schema reads it.
type Text struct {
	Schema, SQL string
	Mode        sqlscan.Mode
	Effects     sqlscan.Effects
}

// A use is how a text may both read and set a variable. Two texts with the same
// use probably only share its name, as the OUT parameters of two procedures do.
type use uint8

const (
	oneWay use = iota
	asArgument
	asCounter
)

// use is that of one of the text's variables, given whether it is among its inputs.
func (t Text) use(input bool) use {
	switch {
	case t.Effects.Has(sqlscan.Calls):
		return asArgument
	case input && t.Effects.Has(sqlscan.Assigns):
		return asCounter
	}
	return oneWay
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
	now, isInput := time.Now(), map[string]bool{}
	for _, name := range sqlscan.Inputs(t.SQL, t.Mode) {
		isInput[name] = true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if d.all == nil || len(d.all) >= maxDropped {
			d.all = map[droppedName]dropping{}
		}
		d.all[droppedName{t.Schema, name}] = dropping{now, t.use(isInput[name])}
		d.used.Store(true)
	}
}

// ReadBy returns a variable whose lost value the text would read, or "". It passes over those for which has is true.
func (d *Dropped) ReadBy(t Text, has func(variable string) bool) string {
	if !d.used.Load() {
		return ""
	}
	names, use := slices.DeleteFunc(sqlscan.Inputs(t.SQL, t.Mode), has), t.use(true)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if was, ok := d.all[droppedName{t.Schema, name}]; ok && time.Since(was.at) < droppedFor && (use == oneWay || was.use != use) {
			return name
		}
	}
	return ""
}
