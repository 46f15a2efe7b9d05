// Package borrow describes a borrower: its schema, what it will do first, and what it is doing now.
package borrow

import (
	"hash/maphash"

	"github.com/caelus/caelus/internal/stmtcache"
	"github.com/caelus/caelus/internal/vars"
)

var seed = maphash.MakeSeed()

// Hash is that of a statement's text, for Key and statementIntent.
func Hash(sql string) uint64 { return maphash.String(seed, sql) }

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
	return Schema{Name: name, hash: Hash(name) | 1}
}

// Catalog is the schema in which others are created, listed and dropped, under admin_role. Every
// account can use it, whereas asking for no schema would cost a dial.
var Catalog = Schema{Name: "information_schema", hash: 1, admin: true}

// IsCatalog tells Catalog from a user's schema of the same name.
func (s *Schema) IsCatalog() bool { return s.admin }

// Tag is the schema's hash for matching. It is zero only for no schema.
func (s *Schema) Tag() uint32 { return uint32(s.hash) }

// Key is that of a statement which is prepared in the schema, under those variables.
func (s *Schema) Key(sqlHash uint64, set *vars.Set) stmtcache.Key {
	if settings := set.Settings(); settings != "" {
		sqlHash += Hash(settings)
	}
	return stmtcache.Key(sqlHash ^ s.hash)
}
