package session

import (
	"hash/maphash"

	"github.com/caelus/caelus/internal/stmtcache"
	"github.com/caelus/caelus/internal/vars"
)

var seed = maphash.MakeSeed()

// A Schema is a schema's name with its hash. The zero Schema is none.
type Schema struct {
	Name  string
	hash  uint64
	admin bool
}

// NewSchema hashes a name.
func NewSchema(name string) Schema {
	if name == "" {
		return Schema{}
	}
	return Schema{Name: name, hash: maphash.String(seed, name) | 1}
}

// Catalog is the schema in which others are created, listed and dropped, under admin_role. Every
// account can use it, whereas asking for no schema would cost a dial.
var Catalog = Schema{Name: "information_schema", hash: 1, admin: true}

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
