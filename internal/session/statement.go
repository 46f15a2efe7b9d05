package session

import (
	"database/sql/driver"
	"errors"
	"hash/maphash"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/sqlscan"
)

// A Key is the hash of a statement's schema and text.
type Key uint64

// HashSQL hashes a statement's text, for Schema.Key.
func HashSQL(sql string) uint64 { return maphash.String(seed, sql) }

// Key combines the schema with a statement's hash.
func (s *Schema) Key(sqlHash uint64) Key { return Key(sqlHash ^ s.hash) }

// Bit is the statement's place in a connection's bitmap.
func (k Key) Bit() uint16 { return uint16(k >> 48) }

// A Prepared is a statement on the server. It stays bound to the schema that was
// current when it was prepared, so it runs with no USE.
type Prepared struct {
	Effects sqlscan.Effects

	stmt   driver.Stmt
	key    Key
	schema string
	sql    string
	types  []argType
	ran    bool
	// retypes is set for MySQL, which changes a parameter's type to fit a number and
	// keeps that type: a NULL or a string in a later run could be read as a float.
	retypes bool

	sameKey    *Prepared
	prev, next *Prepared
	list       *list // nil unless it is cached
}

// NumInput returns the number of placeholders.
func (p *Prepared) NumInput() int { return len(p.types) }

// Prepare prepares sql in the current schema. The caller must pass the result
// to Keep, Hold or Discard.
func (s *Session) Prepare(sql string, effects sqlscan.Effects) (*Prepared, error) {
	stmt, err := s.conn.Prepare(sql)
	if errors.Is(err, driver.ErrBadConn) && s.conn.IsValid() {
		return nil, mysql.ErrPktTooLarge // which the driver reports as a bad connection here
	}
	if err != nil {
		return nil, err
	}
	s.cache.budget.held.Add(1)
	s.cache.count.Add(1)
	return &Prepared{
		Effects: effects, stmt: stmt, schema: s.schema.Name, sql: sql,
		types: make([]argType, stmt.NumInput()), retypes: !s.mariaDB,
	}, nil
}

// Exec runs p, which must have been bound to args, or sends sql as text if p is nil.
func (s *Session) Exec(p *Prepared, sql string, args []driver.Value) (driver.Result, error) {
	if p == nil {
		return s.conn.Exec(sql, args)
	}
	return p.stmt.Exec(args) //nolint:staticcheck // the context is the session's: see watch
}

// Query is Exec for a statement whose rows are wanted.
func (s *Session) Query(p *Prepared, sql string, args []driver.Value) (driver.Rows, error) {
	if p == nil {
		return s.conn.Query(sql, args)
	}
	return p.stmt.Query(args) //nolint:staticcheck // as in Exec
}

// Cached returns the statement that can run sql in schema with args, or nil.
func (s *Session) Cached(key Key, schema *Schema, sql string, args []driver.Value) *Prepared {
	return s.cache.find(key, schema.Name, sql, args)
}

// Keep caches p, or holds it if there is no room.
func (s *Session) Keep(p *Prepared, key Key) {
	p.key = key
	if !s.cache.add(p) {
		s.Hold(p)
	}
}

// Hold keeps p outside the cache until another is held or DropHeld is called,
// so that a lease that repeats an uncached statement prepares it once.
func (s *Session) Hold(p *Prepared) {
	s.DropHeld()
	s.cache.held = p
}

// Held returns the held statement if it can run sql in schema with args.
func (s *Session) Held(schema *Schema, sql string, args []driver.Value) *Prepared {
	if p := s.cache.held; p != nil && p.runs(schema.Name, sql, args) {
		return p
	}
	return nil
}

// DropHeld closes the held statement.
func (s *Session) DropHeld() {
	if p := s.cache.held; p != nil {
		s.Discard(p)
	}
}

// Discard closes p, wherever it is kept.
func (s *Session) Discard(p *Prepared) { s.cache.discard(p) }

func (p *Prepared) runs(schema, sql string, args []driver.Value) bool {
	return p.schema == schema && p.sql == sql && p.accepts(args)
}
