package session

import (
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/pool"
)

// A ledger stands in for the driver, and counts the statements that are open.
// The cache's bookkeeping involves no SQL; test/sessions has it on real servers.
type ledger struct {
	driverConn
	open int
}

func (l *ledger) Prepare(string) (driver.Stmt, error) {
	l.open++
	return &entry{ledger: l}, nil
}

type entry struct {
	driver.Stmt
	ledger *ledger
}

func (*entry) NumInput() int { return 1 }

func (e *entry) Close() error {
	e.ledger.open--
	e.ledger = nil // a second close panics
	return nil
}

// newBudget has read a server on which other clients hold that many statements.
func newBudget(size, limit, maxConnections, others int) *Budget {
	b := new(Budget)
	b.SetSize(size)
	b.reads(limit, maxConnections, others)
	return b
}

func (b *Budget) reads(limit, maxConnections, others int) {
	b.record(Row{"Prepared_stmt_count": fmt.Sprint(others + b.Held())},
		Row{"max_statements": fmt.Sprint(limit), "max_connections": fmt.Sprint(maxConnections)})
}

func newSession(b *Budget) (*Session, *ledger) {
	l := new(ledger)
	s := &Session{conn: l, tags: new(pool.Tags), counts: new(Counts)}
	s.cache.init(b, s.tags, s.counts)
	return s, l
}

// use does for one statement what a lease does.
func use(t *testing.T, s *Session, key Key, schemaName, sql string, arg driver.Value) *Prepared {
	t.Helper()
	s.schema = NewSchema(schemaName)
	args := []driver.Value{arg}
	p := s.Cached(key, &s.schema, sql, args)
	if p == nil {
		var err error
		if p, err = s.Prepare(sql, 0); err != nil {
			t.Fatal(err)
		}
		s.Keep(p, key)
	}
	if err := p.Bind(args); err != nil {
		t.Fatal(err)
	}
	return p
}

func fill(t *testing.T, s *Session, n int) {
	t.Helper()
	for i := range n {
		sql := fmt.Sprint(i)
		use(t, s, Key(HashSQL(sql)), "a", sql, nil)
	}
	s.Shed()
}

func TestCacheKeepsStatementsApartAndClosesEachOnceWhenKeysCollide(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := random.IntN(12)
		budget := newBudget(size, 1000, 10, 0)
		s, l := newSession(budget)
		meanings := map[*Prepared]string{}
		for range 1000 {
			n, schema := random.IntN(6), fmt.Sprint("schema", random.IntN(2))
			arg := []driver.Value{int64(1), "1", []byte("1")}[random.IntN(3)]
			p := use(t, s, Key(n%2), schema, fmt.Sprint(n), arg)
			meaning := fmt.Sprintf("%s %d %T", schema, n, arg)
			if before, ok := meanings[p]; ok && before != meaning || p.stmt == nil {
				t.Fatalf("seed %d: %s got a statement that is closed, or was %s", seed, meaning, before)
			}
			meanings[p] = meaning
			switch random.IntN(40) {
			case 0:
				budget.Refused()
			case 1, 2, 3:
				s.Discard(p)
			}
			if s.Shed(); l.open > size || l.open != budget.Held() || l.open != s.cache.len() || s.Overdrawn() {
				t.Fatalf("seed %d: %d open, %d in the budget and %d in a cache of %d", seed, l.open, budget.Held(), s.cache.len(), size)
			}
		}
		budget.Refused()
		if s.Shed(); l.open != 0 || len(s.cache.byKey) != 0 || len(s.cache.perBit) != 0 {
			t.Errorf("seed %d: a purge left %d statements and %d keys, or a bit", seed, l.open, len(s.cache.byKey))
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
	for _, s := range []*Session{first, second} {
		if !s.Overdrawn() {
			t.Error("a session does not know of the refusal")
		}
		s.Shed()
	}
	if budget.Held() != 0 || !budget.ClaimReading() || budget.ClaimReading() {
		t.Errorf("%d statements are held; want none, and one reading due", budget.Held())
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
