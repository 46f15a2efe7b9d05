package differential

import (
	"fmt"
	"slices"
	"time"
)

// An operator's SQL names the step's schema as {}.
const (
	dropTenant    = "DROP DATABASE IF EXISTS {}"
	restoreTenant = "CREATE DATABASE {}; USE {};" + fixture
)

func (g *generator) operate(schema int, sql string) {
	g.add(step{verb: operate, schema: schema, statement: statement{sql: sql}})
}

// absence drops a tenant, calls on it and its neighbours, and restores it.
func (g *generator) absence(schema int) {
	calls := []statement{readAll, readFeed, bumpFeed, readDatabase, shows("SELECT DATABASE() FROM feed")}
	g.call(schema, false, pick(g, calls...))
	g.operate(schema, dropTenant)
	for range g.IntN(5) {
		if other := g.IntN(schemas); other != schema {
			g.call(other, false, readFeed)
		} else {
			st := pick(g, calls...)
			st.away = true
			g.call(schema, false, st)
		}
	}
	g.operate(schema, restoreTenant)
	g.call(schema, false, pick(g, readDatabase, readSession, readFeed))
}

var (
	plainColumns = []string{
		"INT", "INT", "BIGINT", "DOUBLE", "DECIMAL(40,20)", "VARBINARY(40)", "VARCHAR(40)",
		"VARCHAR(40) CHARACTER SET utf8mb4", "VARCHAR(40) CHARACTER SET utf8mb3", "VARCHAR(40) CHARACTER SET latin1",
	}
	allColumns = slices.Concat(plainColumns, []string{"DATE", "DATETIME(6)"})
)

// A migrated column gets values of one Go type, so that they meet one cached statement.
// Unless the statement is exact, it becomes a date only under values that are dates.
var migrations = []struct {
	values []any
	to     []string
}{
	{[]any{"5", "00420", "420", "0.12345678901234567891", "1e1"}, plainColumns},
	{[]any{"5", "00420", "420"}, plainColumns},
	{[]any{"plain", "süß", "🙂"}, plainColumns},
	{[]any{[]byte("5"), []byte("00420"), []byte("süß")}, plainColumns},
	{[]any{5, 420, 20240229, 1<<60 + 1}, plainColumns},
	{[]any{5.0, 0.1, 420.5}, plainColumns},
	{[]any{"2024-02-29", "2024-02-29 12:30:00.5"}, allColumns},
	{[]any{noon, noon.Add(time.Hour)}, allColumns},
}

// migration runs new statements before and after a change to their column, or to their schema's defaults.
func (g *generator) migration(schema int) {
	m, held, label := pick(g, migrations...), g.holdings[schema].conn, fmt.Sprintf(" /* %d */", len(g.program))
	risky := g.exact && g.chance(50)
	if risky {
		m.to = append(slices.Clone(allColumns), "DATE", "DATETIME", "TIME", "JSON")
	}
	call := func(st statement) {
		st.textOnly = risky
		g.call(schema, held, st)
	}
	use := func() {
		call(writes("REPLACE INTO morph VALUES (?, ?), (?, ?)"+label, 1, pick(g, m.values...), 2, pick(g, m.values...)))
		call(reads("SELECT id FROM morph WHERE c = ? ORDER BY id"+label, pick(g, m.values...)))
		call(reads("SELECT * FROM morph WHERE id > ? ORDER BY id", 0))
	}
	use()
	column := pick(g, m.to...)
	alter := "DELETE FROM {}.morph; ALTER TABLE {}.morph MODIFY c " + column
	swap := "CREATE TABLE {}.next (id INT PRIMARY KEY, c " + column + "); RENAME TABLE {}.morph TO {}.old, {}.next TO {}.morph; DROP TABLE {}.old"
	g.operate(schema, pick(g, alter, alter, swap, swap, "ALTER DATABASE {} CHARACTER SET "+pick(g, "latin1", "utf8mb4")))
	use()
	if risky { // so that no later statement that is kept meets such a column
		g.operate(schema, "DELETE FROM {}.morph; ALTER TABLE {}.morph MODIFY c INT")
	}
}
