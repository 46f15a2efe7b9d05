// Package stmtcache keeps a connection's prepared statements, within a budget that
// all the connections to a server share.
package stmtcache

import (
	"database/sql/driver"
	"strings"
	"sync/atomic"

	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

// maxCachedSQL keeps bulk inserts, which are rarely repeated to the letter, from
// filling the server's memory and ours.
const maxCachedSQL = 32 << 10

// Counts are a cache's running totals.
type Counts struct{ Hits, Misses, Evictions atomic.Uint64 }

// A Cache holds a connection's statements in two lists, each in order of use. A
// statement starts on trial and is proven by a second use. Room is made among
// those on trial first, so one-off SQL cannot push out the hot statements.
//
// It has one user at a time. Only Overdrawn is for others.
type Cache struct {
	byKey         map[Key]*Statement
	trial, proven list
	// spare is the one statement outside the lists, so that a lease that repeats an
	// uncached statement prepares it once.
	spare *Statement
	spent bool
	// evicted remembers recent evictions: a statement that comes back soon is
	// proven too, or a new working set could never displace an old one.
	evicted *[512]uint32 // nil until the first
	perBit  map[uint16]int32
	// epoch rises whenever the tables that a statement uses may have changed.
	epoch uint64
	// generation rises with each Forget, after which an old statement's id may be another's.
	generation uint64

	count  atomic.Int64  // statements open on the server
	purges atomic.Uint64 // how many of the budget's purges it has obeyed

	budget *Budget
	tags   *pool.Tags
	counts *Counts
	close  func(*transport.Stmt)
}

// Init readies an empty cache, which shows its statements in tags.
func (c *Cache) Init(budget *Budget, tags *pool.Tags, counts *Counts) {
	c.byKey, c.perBit = map[Key]*Statement{}, map[uint16]int32{}
	c.budget, c.tags, c.counts, c.close = budget, tags, counts, (*transport.Stmt).Close
	c.purges.Store(budget.purges.Load())
}

func (c *Cache) len() int { return c.trial.len + c.proven.len }

// Find returns a cached statement that can run name with args, or nil. With exact, it must be
// certain to do just what a new one would. Otherwise it may differ as one that the caller keeps does.
func (c *Cache) Find(name *Name, args []driver.Value, exact bool) *Statement {
	for p := c.byKey[name.Key]; p != nil; p = p.sameKey {
		if !p.runs(name, args) {
			continue
		}
		if c.fits(p, args, exact) {
			return p
		}
		if !exact {
			c.Discard(p)
		}
		break
	}
	return nil
}

// FindSpare is Find for the statement that SetAside took.
func (c *Cache) FindSpare(name *Name, args []driver.Value, exact bool) *Statement {
	if p := c.spare; p != nil && !c.spent && p.runs(name, args) && c.fits(p, args, exact) {
		return p
	}
	return nil
}

func (c *Cache) fits(p *Statement, args []driver.Value, exact bool) bool {
	sameTables := p.epoch == c.epoch
	if exact {
		return p.Bare && (!p.keepsTypes || sameTables && p.survivesMigration(args))
	}
	return sameTables || p.survivesMigration(args)
}

// Hit records the use of a statement that was found.
func (c *Cache) Hit(p *Statement) {
	if !p.ran { // a caller's Prepare and its first run are one use
		return
	}
	c.counts.Hits.Add(1)
	if p.list != nil {
		p.list.remove(p)
		c.proven.push(p)
	}
}

// TablesMayChange is called when the session lets go of its tables' metadata locks.
// Until then, what it has prepared is known to fit them.
func (c *Cache) TablesMayChange() { c.epoch++ }

// Keep caches a statement that was just prepared, or sets it aside if there is no room.
func (c *Cache) Keep(p *Statement) {
	c.open(p)
	if !c.add(p) {
		c.DropSpare()
		c.spare, c.spent = p, false
	}
}

// SetAside keeps a statement that was just prepared outside the cache, in place of the last such.
func (c *Cache) SetAside(p *Statement) {
	c.open(p)
	c.DropSpare()
	c.spare, c.spent = p, false
}

func (c *Cache) open(p *Statement) {
	p.epoch, p.generation = c.epoch, c.generation
	c.counts.Misses.Add(1)
	c.count.Add(1)
	c.budget.open.Add(1)
}

// Spend says that the statement which was set aside must not run again. It stays open until
// the next Trim, since closing it then costs no write of its own, and after a reset nothing.
func (c *Cache) Spend() { c.spent = true }

// IsSpare reports whether p is the statement that was set aside.
func (c *Cache) IsSpare(p *Statement) bool { return c.spare == p }

// DropSpare closes the statement that was set aside.
func (c *Cache) DropSpare() {
	if c.spare != nil {
		c.Discard(c.spare)
	}
}

// Has reports whether an open statement has that id.
func (c *Cache) Has(id uint32) bool {
	for _, p := range []*Statement{c.trial.newest, c.proven.newest, c.spare} {
		for ; p != nil; p = p.next {
			if p.Stmt.ID == id {
				return true
			}
		}
	}
	return false
}

// add reports false if the budget has no room for p even in an empty cache.
func (c *Cache) add(p *Statement) bool {
	if len(p.name.SQL) > maxCachedSQL {
		return false
	}
	returning := c.evicted != nil && *c.evictionMark(p.name.Key) == uint32(p.name.Key)
	for c.len() > 0 && !c.budget.allows(c.len()+1) {
		c.evict()
	}
	if !c.budget.allows(1) {
		c.counts.Evictions.Add(1)
		return false
	}
	p.name.SQL = strings.Clone(p.name.SQL) // it may be a slice of a much larger text
	p.sameKey, c.byKey[p.name.Key] = c.byKey[p.name.Key], p
	if returning {
		c.proven.push(p)
	} else {
		c.trial.push(p)
	}
	c.countBit(p.name.Key, 1)
	return true
}

func (c *Cache) evictionMark(key Key) *uint32 { return &c.evicted[(key>>32)%Key(len(c.evicted))] }

func (c *Cache) evict() {
	// A fifth of the cache is kept for trials, or nothing new could be proven.
	p := c.trial.oldest
	if p == nil || c.trial.len < c.len()/5 {
		p = c.proven.oldest
	}
	if c.evicted == nil {
		c.evicted = new([512]uint32)
	}
	*c.evictionMark(p.name.Key) = uint32(p.name.Key)
	c.counts.Evictions.Add(1)
	c.Discard(p)
}

// Discard closes p, wherever it is kept.
func (c *Cache) Discard(p *Statement) {
	if p.Stmt == nil || p.generation != c.generation {
		return
	}
	if p.list != nil {
		p.list.remove(p)
		c.unindex(p)
		c.countBit(p.name.Key, -1)
	}
	if c.spare == p {
		c.spare = nil
	}
	c.close(p.Stmt)
	p.Stmt = nil
	c.count.Add(-1)
	c.budget.open.Add(-1)
}

func (c *Cache) unindex(p *Statement) {
	before := c.byKey[p.name.Key]
	switch {
	case before != p:
		for before.sameKey != p {
			before = before.sameKey
		}
		before.sameKey = p.sameKey
	case p.sameKey != nil:
		c.byKey[p.name.Key] = p.sameKey
	default:
		delete(c.byKey, p.name.Key)
	}
}

func (c *Cache) countBit(key Key, change int32) {
	bit := key.Bit() % pool.StatementBits
	if c.perBit[bit] += change; c.perBit[bit] == 0 {
		delete(c.perBit, bit)
	}
	c.tags.SetStatement(bit, c.perBit[bit] > 0)
}

// Forget empties the cache of a session that has lost its statements, or has ended. It closes none.
func (c *Cache) Forget() {
	for bit := range c.perBit {
		c.tags.SetStatement(bit, false)
	}
	clear(c.perBit)
	clear(c.byKey)
	c.trial, c.proven, c.spare = list{}, list{}, nil
	c.generation++
	c.budget.open.Add(-c.count.Swap(0))
}

// Overdrawn reports whether Trim would close anything. Any goroutine may call it.
func (c *Cache) Overdrawn() bool {
	n := int(c.count.Load())
	return n > 0 && (!c.budget.allows(n) || c.purges.Load() != c.budget.purges.Load())
}

// Trim closes a spent statement, and the cached ones that the budget no longer allows.
func (c *Cache) Trim() {
	if c.spent { // first, since one that SQL's PREPARE made has its id only until another is looked up
		c.DropSpare()
	}
	purges := c.budget.purges.Load()
	purge := purges != c.purges.Load()
	if purge {
		c.purges.Store(purges)
	}
	for c.len() > 0 && (purge || !c.budget.allows(c.len())) {
		c.evict()
	}
}
