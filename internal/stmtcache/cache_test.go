package stmtcache

import (
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/transport"
)

// A ledger stands in for the connection, and knows which statements are open.
// The cache's bookkeeping involves no SQL; test/sessions has it on real servers.
type ledger struct {
	open   int
	closed map[*transport.Stmt]bool
}

func (l *ledger) close(stmt *transport.Stmt) {
	if l.closed[stmt] {
		panic("a statement was closed twice")
	}
	l.closed[stmt] = true
	l.open--
}

type session struct {
	Cache
	*ledger
}

func (s *session) Shed() {
	s.DropSpare()
	s.Trim()
}

// newBudget has read a server on which other clients hold that many statements.
func newBudget(size, limit, maxConnections, others int) *Budget {
	b := new(Budget)
	b.SetSize(size)
	b.reads(limit, maxConnections, others)
	return b
}

func (b *Budget) reads(limit, maxConnections, others int) {
	b.Record(dialect.Room{MaxStatements: int64(limit), OpenStatements: int64(others + b.Open()), MaxConnections: int64(maxConnections)})
}

func newSession(b *Budget) (*session, *ledger) {
	s := &session{ledger: &ledger{closed: map[*transport.Stmt]bool{}}}
	s.Init(b, new(pool.Tags), new(Counts))
	s.Cache.close = s.ledger.close
	return s, s.ledger
}

// use does for one statement what a lease does.
func use(t *testing.T, s *session, key Key, schema, sql string, arg driver.Value) *Statement {
	t.Helper()
	name, args := Name{Key: key, Schema: schema, SQL: sql}, []driver.Value{arg}
	p := s.Find(&name, args, false)
	if p != nil {
		s.Hit(p)
	} else {
		s.ledger.open++
		p = New(new(transport.Stmt), 1, name, 0, false)
		s.Keep(p)
	}
	p.Bind(args)
	return p
}

func fill(t *testing.T, s *session, n int) {
	t.Helper()
	for i := range n {
		sql := fmt.Sprint(i)
		use(t, s, Key(i)*0x9E3779B97F4A7C15, "a", sql, nil)
	}
	s.Shed()
}

func TestCacheKeepsStatementsApartAndClosesEachOnceWhenKeysCollide(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := random.IntN(12)
		budget := newBudget(size, 1000, 10, 0)
		s, l := newSession(budget)
		meanings := map[*Statement]string{}
		for range 1000 {
			n, schema := random.IntN(6), fmt.Sprint("schema", random.IntN(2))
			arg := []driver.Value{int64(1), "1", []byte("1")}[random.IntN(3)]
			p := use(t, s, Key(n%2), schema, fmt.Sprint(n), arg)
			meaning := fmt.Sprintf("%s %d %T", schema, n, arg)
			if before, ok := meanings[p]; ok && before != meaning || p.Stmt == nil {
				t.Fatalf("seed %d: %s got a statement that is closed, or was %s", seed, meaning, before)
			}
			meanings[p] = meaning
			switch random.IntN(40) {
			case 0:
				budget.Refused()
			case 1, 2, 3:
				s.Discard(p)
			}
			if s.Shed(); l.open > size || l.open != budget.Open() || l.open != s.len() || s.Overdrawn() {
				t.Fatalf("seed %d: %d open, %d in the budget and %d in a cache of %d", seed, l.open, budget.Open(), s.len(), size)
			}
		}
		budget.Refused()
		if s.Shed(); l.open != 0 || len(s.byKey) != 0 || len(s.perBit) != 0 {
			t.Errorf("seed %d: a purge left %d statements and %d keys, or a bit", seed, l.open, len(s.byKey))
		}
	}
}

func TestCacheSizeFollowsTheRoomOnTheServer(t *testing.T) {
	for _, c := range []struct{ size, limit, maxConnections, others, least, most int }{
		{config.Auto, 16382, 3000, 0, 256, 256},
		{config.Auto, 16382, 3000, 8091, 98, 100},
		{config.Auto, 16382, 3000, 9000, 5, 5},
		{config.Auto, 16382, 151, 9000, 108, 108},
		{config.Auto, 100, 3000, 60, 0, 0},
		{300, 16382, 3000, 9000, 300, 300},
		{3, 16382, 3000, 0, 3, 3},
		{0, 16382, 3000, 0, 0, 0},
	} {
		s, l := newSession(newBudget(c.size, c.limit, c.maxConnections, c.others))
		if fill(t, s, 400); l.open < c.least || l.open > c.most {
			t.Errorf("%+v: %d statements are open", c, l.open)
		}
	}
}

func TestRefusalEmptiesEveryCacheAndLimitsItUntilThereIsRoom(t *testing.T) {
	budget := newBudget(50, 1000, 200, 0)
	first, firstLedger := newSession(budget)
	second, _ := newSession(budget)
	fill(t, first, 50)
	fill(t, second, 3)

	budget.Refused()
	for _, s := range []*session{first, second} {
		if !s.Overdrawn() {
			t.Error("a session does not know of the refusal")
		}
		s.Shed()
	}
	if budget.Open() != 0 || !budget.ClaimReading() || budget.ClaimReading() {
		t.Errorf("%d statements are open; want none, and one reading due", budget.Open())
	}
	for _, c := range []struct{ others, want int }{{900, 5}, {100, 50}} {
		budget.reads(1000, 200, c.others)
		if fill(t, first, 50); firstLedger.open != c.want {
			t.Errorf("beside %d of others', %d statements are open; want %d", c.others, firstLedger.open, c.want)
		}
	}
}

func TestReadingIsDueOnlyWhenItCouldChangeSomething(t *testing.T) {
	budget := newBudget(config.Auto, 16382, 3000, 0)
	s, _ := newSession(budget)
	for _, c := range []struct {
		statements int
		aged, due  bool
	}{{5, true, false}, {6, false, false}, {6, true, true}, {rereadAfter - 1, false, false}, {rereadAfter, false, true}} {
		if fill(t, s, c.statements); c.aged {
			budget.Age(1)
		}
		if got := budget.ClaimReading(); got != c.due {
			t.Errorf("%+v: due is %v", c, got)
		}
	}
}
