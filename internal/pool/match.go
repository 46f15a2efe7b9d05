package pool

import "sync/atomic"

// A CommitMode is a mode that costs a round trip to enter. Zero means any, or unknown.
type CommitMode uint8

// StatementBits is the size of the bitmap that tells which statements a
// connection may have cached.
const StatementBits = 2048

// Tags describe a connection for matching. Its holder writes them and anyone
// reads them, so they are only a guess.
type Tags struct {
	mode       atomic.Uint64 // a State, packed
	withCaller atomic.Bool
	statements [StatementBits / 64]atomic.Uint64
}

// A State is what a connection has from its earlier leases.
type State struct {
	Schema     uint32 // a hash of its name; zero for none
	Variables  uint16 // a hash of them; zero for none
	CommitMode CommitMode
}

const (
	schemaShift    = 8
	variablesShift = 40
)

// SetState records the connection's state.
func (t *Tags) SetState(s State) {
	t.mode.Store(uint64(s.Variables)<<variablesShift | uint64(s.Schema)<<schemaShift | uint64(s.CommitMode))
}

// SetWithCaller records whether a lease is between calls, or has rows open. Its borrower
// may then be asking for a second connection, and must not wait for this one.
func (t *Tags) SetWithCaller(is bool) {
	if t.withCaller.Load() != is {
		t.withCaller.Store(is)
	}
}

// worksFor reports whether the connection is in that schema, and waits for nothing but the server.
func (t *Tags) worksFor(schema uint32) bool { return t.schema() == schema && !t.withCaller.Load() }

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

// A FirstStep is what a borrower will do first.
type FirstStep uint8

const (
	// Anything may follow, or nothing, so only the schema matters.
	Anything FirstStep = iota
	// Unknown statements will follow.
	Unknown
	// Text is a statement that is not prepared.
	Text
	// Prepared needs the statement to be cached, or else prepared.
	Prepared
)

// A Preference describes the connection that would cost a borrower least.
type Preference struct {
	Schema     uint32
	Statement  uint16
	Variables  uint16
	CommitMode CommitMode
	First      FirstStep
}

// schemaless borrowers can take only a connection that has no schema.
func (w Preference) schemaless() bool { return w.Schema == 0 && w.First != Anything }

// A cost ranks connections for a borrower. Each step outweighs all the smaller ones together.
type cost uint8

const (
	otherVariables cost = 1 << iota // setting them is not worth passing a waiter for
	otherMode
	uncached
	noSchema    // the connection is new, so there is nothing to reset
	otherSchema // the server resets the session, and its statements are lost
	unfit
)

func (t *Tags) schema() uint32 { return uint32(t.mode.Load() >> schemaShift) } //nolint:gosec // the rest are other fields

// suits reports whether a borrower for that schema would find no other's session.
func (t *Tags) suits(schema uint32) bool {
	has := t.schema()
	return has == schema || has == 0
}

func (t *Tags) cost(w Preference) cost {
	if w.First != Anything {
		return t.costOfFirstStep(w)
	}
	if w.Schema == 0 || t.suits(w.Schema) {
		return 0
	}
	return otherSchema
}

func (t *Tags) costOfFirstStep(w Preference) cost {
	mode := t.mode.Load()
	var total cost
	if has := uint32(mode >> schemaShift); has != w.Schema {
		switch {
		case w.Schema == 0:
			return unfit
		case has == 0:
			total = noSchema
		default:
			total = otherSchema
		}
	}
	if w.CommitMode != 0 && w.CommitMode != CommitMode(mode) {
		total += otherMode
	}
	if w.Variables != uint16(mode>>variablesShift) {
		total += otherVariables
	}
	if w.First == Prepared {
		bits, mask := t.statementBit(w.Statement)
		if bits.Load()&mask == 0 {
			total += uncached
		}
	}
	return total
}
