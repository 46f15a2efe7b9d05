package session

import (
	"database/sql/driver"
	"strings"
	"sync/atomic"

	"github.com/caelus/caelus/internal/pool"
)

// maxCachedSQL keeps bulk inserts, which are rarely repeated to the letter, from
// filling the server's memory and ours.
const maxCachedSQL = 32 << 10

// A cache holds a session's statements in two lists, each in order of use. A
// statement starts on trial and is proven by a second use. Room is made among
// those on trial first, so one-off SQL cannot push out the hot statements.
type cache struct {
	byKey         map[Key]*Prepared
	trial, proven list
	held          *Prepared
	// evicted remembers recent evictions: a statement that comes back soon is
	// proven too, or a new working set could never displace an old one.
	evicted *[512]uint32 // nil until the first
	perBit  map[uint16]int32

	count  atomic.Int64  // statements open on the server
	purges atomic.Uint64 // how many of the budget's purges it has obeyed

	budget *Budget
	tags   *pool.Tags
	counts *Counts
}

func (c *cache) init(budget *Budget, tags *pool.Tags, counts *Counts) {
	c.byKey, c.perBit = map[Key]*Prepared{}, map[uint16]int32{}
	c.budget, c.tags, c.counts = budget, tags, counts
	c.purges.Store(budget.purges.Load())
}

func (c *cache) len() int { return c.trial.len + c.proven.len }

func (c *cache) find(key Key, schema, sql string, args []driver.Value) *Prepared {
	for p := c.byKey[key]; p != nil; p = p.sameKey {
		if !p.runs(schema, sql, args) {
			continue
		}
		if p.ran { // a caller's Prepare and its first run are one use
			c.counts.CacheHits.Add(1)
			p.list.remove(p)
			c.proven.push(p)
		}
		return p
	}
	return nil
}

// add reports false if the budget has no room for p even in an empty cache.
func (c *cache) add(p *Prepared) bool {
	c.counts.CacheMisses.Add(1)
	if len(p.sql) > maxCachedSQL {
		return false
	}
	returning := c.evicted != nil && *c.evictionMark(p.key) == uint32(p.key)
	for c.len() > 0 && !c.budget.allows(c.len()+1) {
		c.evict()
	}
	if !c.budget.allows(1) {
		c.counts.CacheEvictions.Add(1)
		return false
	}
	p.sql = strings.Clone(p.sql) // it may be a slice of a much larger text
	p.sameKey, c.byKey[p.key] = c.byKey[p.key], p
	if returning {
		c.proven.push(p)
	} else {
		c.trial.push(p)
	}
	c.countBit(p.key, 1)
	return true
}

func (c *cache) evictionMark(key Key) *uint32 { return &c.evicted[(key>>32)%Key(len(c.evicted))] }

func (c *cache) evict() {
	// A fifth of the cache is kept for trials, or nothing new could be proven.
	p := c.trial.oldest
	if p == nil || c.trial.len < c.len()/5 {
		p = c.proven.oldest
	}
	if c.evicted == nil {
		c.evicted = new([512]uint32)
	}
	*c.evictionMark(p.key) = uint32(p.key)
	c.counts.CacheEvictions.Add(1)
	c.discard(p)
}

func (c *cache) discard(p *Prepared) {
	if p.stmt == nil {
		return
	}
	if p.list != nil {
		p.list.remove(p)
		c.unindex(p)
		c.countBit(p.key, -1)
	}
	if c.held == p {
		c.held = nil
	}
	_ = p.stmt.Close() // it has no reply; a broken socket fails the next command
	p.stmt = nil
	c.count.Add(-1)
	c.budget.held.Add(-1)
}

func (c *cache) unindex(p *Prepared) {
	before := c.byKey[p.key]
	switch {
	case before != p:
		for before.sameKey != p {
			before = before.sameKey
		}
		before.sameKey = p.sameKey
	case p.sameKey != nil:
		c.byKey[p.key] = p.sameKey
	default:
		delete(c.byKey, p.key)
	}
}

func (c *cache) countBit(key Key, change int32) {
	bit := key.Bit() % pool.StatementBits
	if c.perBit[bit] += change; c.perBit[bit] == 0 {
		delete(c.perBit, bit)
	}
	c.tags.SetStatement(bit, c.perBit[bit] > 0)
}

// forgetAll gives the budget back the statements of a session that has ended.
func (c *cache) forgetAll() { c.budget.held.Add(-c.count.Swap(0)) }

// Overdrawn reports whether Shed would close anything. Any goroutine may call it.
func (s *Session) Overdrawn() bool {
	c := &s.cache
	n := int(c.count.Load())
	return n > 0 && (!c.budget.allows(n) || c.purges.Load() != c.budget.purges.Load())
}

// Shed closes the held statement, and trims the cache.
func (s *Session) Shed() {
	s.DropHeld()
	s.Trim()
}

// Trim closes the cached statements that the budget no longer allows.
func (s *Session) Trim() {
	c := &s.cache
	purges := c.budget.purges.Load()
	purge := purges != c.purges.Load()
	if purge {
		c.purges.Store(purges)
	}
	for c.len() > 0 && (purge || !c.budget.allows(c.len())) {
		c.evict()
	}
}

type list struct {
	newest, oldest *Prepared
	len            int
}

func (l *list) push(p *Prepared) {
	p.list, p.prev, p.next = l, nil, l.newest
	if l.newest == nil {
		l.oldest = p
	} else {
		l.newest.prev = p
	}
	l.newest = p
	l.len++
}

func (l *list) remove(p *Prepared) {
	if p.prev == nil {
		l.newest = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		l.oldest = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.list, p.prev, p.next = nil, nil, nil
	l.len--
}
