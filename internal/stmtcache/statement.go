package stmtcache

import (
	"database/sql/driver"

	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/transport"
)

// A Key is the hash of a statement's schema, text and settings.
type Key uint64

// Bit is the statement's place in a connection's bitmap.
func (k Key) Bit() uint16 { return uint16(k >> 48) }

// A Name is all that decides what a prepared statement means, but for its arguments' types.
type Name struct {
	Key         Key
	Schema, SQL string
	// Settings stands for the system variables that the lease's context has set.
	Settings string
	// Strays tells apart the schemas that a lease may have gone through, whose names are not known.
	Strays int
}

// A Statement is prepared on the server. It stays bound to the schema that was current then.
type Statement struct {
	Stmt    *transport.Stmt // nil once it is closed
	Effects sqlscan.Effects
	// Bare and Hash are as for sqlscan.Placeholders.
	Bare bool
	Hash uint64

	name  Name
	types []argType
	ran   bool
	// keepsTypes is set for MySQL, which changes a parameter's type to fit a number and
	// keeps that type: a NULL or a string in a later run could be read as a float.
	keepsTypes bool

	epoch, generation uint64 // the cache's, when it was prepared

	sameKey    *Statement
	prev, next *Statement
	list       *list // nil unless it is cached
}

// New describes a statement that was just prepared. It must go to Keep or SetAside.
func New(stmt *transport.Stmt, placeholders int, name Name, effects sqlscan.Effects, keepsTypes bool) *Statement {
	return &Statement{Stmt: stmt, Effects: effects, name: name, types: make([]argType, placeholders), keepsTypes: keepsTypes}
}

// Ran reports whether the statement has had a Bind.
func (p *Statement) Ran() bool { return p.ran }

// NumInput returns the number of placeholders.
func (p *Statement) NumInput() int { return len(p.types) }

func (p *Statement) runs(name *Name, args []driver.Value) bool {
	return p.name.Schema == name.Schema && p.name.Strays == name.Strays && p.name.SQL == name.SQL && p.name.Settings == name.Settings && p.accepts(args)
}
