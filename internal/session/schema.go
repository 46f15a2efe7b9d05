package session

import (
	"hash/maphash"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/stmtcache"
	"github.com/caelus/caelus/internal/vars"
)

var seed = maphash.MakeSeed()

// A Schema is a schema's name with its hash. The zero Schema is none.
type Schema struct {
	Name string
	hash uint64
}

// NewSchema hashes a name.
func NewSchema(name string) Schema {
	if name == "" {
		return Schema{}
	}
	return Schema{name, maphash.String(seed, name) | 1}
}

// Catalog is the schema in which others are created, listed and dropped. Every account can
// use it, whereas asking for no schema would cost a dial.
var Catalog = NewSchema("information_schema")

// unknownSchema has no legal name, and is not "no schema" either.
var unknownSchema = NewSchema("\x00")

// Tag is the schema's hash for matching. It is zero only for no schema.
func (s *Schema) Tag() uint32 { return uint32(s.hash) }

func (s *Schema) key(sqlHash uint64, set *vars.Set) stmtcache.Key {
	if settings := set.Settings(); settings != "" {
		sqlHash += maphash.String(seed, settings)
	}
	return stmtcache.Key(sqlHash ^ s.hash)
}

// switchIsDue is true only until a lease's first statement has been sent. What the
// borrower does to the current schema after that is taken up when the lease ends.
func (s *Session) switchIsDue() bool { return s.current.Name != s.Schema.Load().Name }

// forgetSchema makes the next statement switch, whichever schema it is for.
func (s *Session) forgetSchema() {
	if s.current.Name != "" {
		s.current = unknownSchema
		s.publish()
	}
}

// askSchema returns the schema that is really current.
func (s *Session) askSchema() (string, error) {
	row, err := dialect.SelectRow(s.conn, "SELECT DATABASE() AS current_schema_name LIMIT 1")
	return row["current_schema_name"], err
}
