package pool

import "sync/atomic"

// A Group is a mode that costs a round trip to enter. Zero means any, or unknown.
type Group uint8

// StatementBits is the size of the bitmap that tells which statements a
// connection may have cached.
const StatementBits = 2048

// Tags describe a connection for matching. Its holder writes them and anyone
// reads them, so they are only a guess.
type Tags struct {
	mode       atomic.Uint64 // schema<<8 | group
	statements [StatementBits / 64]atomic.Uint64
}

// SetMode records the connection's group and a hash of its schema, zero for none.
func (t *Tags) SetMode(schema uint32, group Group) { t.mode.Store(uint64(schema)<<8 | uint64(group)) }

// SetStatement records whether any cached statement has that bit.
func (t *Tags) SetStatement(bit uint16, cached bool) {
	if w, mask := t.statementBit(bit); cached {
		w.Or(mask)
	} else {
		w.And(^mask)
	}
}

func (t *Tags) statementBit(bit uint16) (*atomic.Uint64, uint64) {
	bit %= StatementBits
	return &t.statements[bit/64], 1 << (bit % 64)
}

// A Use is what a borrower will do first.
type Use uint8

const (
	// Anything makes every connection as good as any other.
	Anything Use = iota
	// Unknown statements will follow, so the schema only breaks ties.
	Unknown
	// Text needs the schema to be current.
	Text
	// Prepared needs the statement to be cached, or else prepared in the schema.
	Prepared
)

// A Want describes the connection that would cost a borrower least.
type Want struct {
	Schema    uint32
	Statement uint16
	Group     Group
	Use       Use
}

// schemaless borrowers can take only a connection that has no schema.
func (w Want) schemaless() bool { return w.Schema == 0 && w.Use != Anything }

// A cost counts round trips. Below one trip, it ranks otherwise equal connections.
type cost uint8

const (
	otherSchema cost = 1
	trip        cost = 2
	unfit       cost = 100
)

func (t *Tags) cost(w Want) cost {
	if w.Use == Anything {
		return 0
	}
	return t.costOfUse(w)
}

func (t *Tags) costOfUse(w Want) cost {
	mode := t.mode.Load()
	var total cost
	if w.Group != 0 && w.Group != Group(mode) {
		total = trip
	}
	needsSchema := w.Use == Text
	if w.Use == Prepared {
		if bits, mask := t.statementBit(w.Statement); bits.Load()&mask == 0 {
			total += trip
			needsSchema = true
		}
	}
	switch {
	case uint32(mode>>8) == w.Schema:
		return total
	case w.Schema == 0:
		return unfit
	case needsSchema:
		return total + trip
	}
	return total + otherSchema
}
