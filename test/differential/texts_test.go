package differential

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// oddTexts get one argument. Whether they have one placeholder can depend on the server and its settings.
var oddTexts = func() (texts []string) {
	for _, odd := range []string{
		`'?'`, `"?"`, "1 AS `?`", "1 AS `a``?`", `'it''s ?'`, `'\'?'`, `'\\', '?'`, `'\', '?' -- '` + "\n", `"\"?"`, `N'?'`, `_binary'?'`, `X'3f'`,
		"1 /* ? */", "1 /* ' */", "1 /*/ ? */", "1 -- ?\n", "1 --\t?\n", "1 # ? '\n", "1 # \r ?\n", "1--1", "1 /*+ ? */",
		"1 /*! +1 */", "1 /*!99999 +? */", "1 /*!999999 +? */", "1 /*M!999999 +? */", "1 /*!50000 +1 /* ? */ */",
		"@`?` IS NULL", "@'?' IS NULL", "1 AS [?]", "1 AS $$", "':a'", "'🙂?'", "1 AS `ß?`", "'\x00?'", "'\xff?'", "'\xbf\x5c', '?'", "1 AS `\xbf\x60?`",
		"';'", "1 /* ; */", "'unclosed", "1 /* unclosed", "?1", "??", ":a",
	} {
		texts = append(texts, "SELECT "+odd+" FROM items WHERE id = 1 AND name <=> ?")
	}
	const find = "SELECT id FROM items WHERE id = 1 AND name <=> ?"
	return append(texts, find+";", find+" ; ;\n", find+"; -- ?", find+"; DO 1", find+" -- ?", find+" #?", find+"\x00", "\n("+find+")", "/* ? */"+find,
		"SELECT/*+ NO_ICP(`?`) */id FROM items WHERE id=1 AND name<=>?AND 1",
		"WITH c AS ("+find+") SELECT * FROM c, c AS d",
	)
}()

// forgetfulTexts give other results if a statement remembers the type or the value of an earlier argument.
var forgetfulTexts = []string{
	"SELECT ? FROM feed", "SELECT n + ? FROM feed", "SELECT -? FROM feed", "SELECT COALESCE(?, n) FROM feed", "SELECT CONCAT(?) FROM feed",
	"SELECT ? FROM feed UNION ALL SELECT 1", "SELECT IF(id, ?, 0) FROM feed", "SELECT (SELECT ?) FROM feed", "SELECT CAST(? AS DATETIME) FROM feed",
	"SELECT id FROM items WHERE name REGEXP ? ORDER BY id", "SELECT id FROM items WHERE name LIKE ? ORDER BY id",
	"SELECT id FROM items WHERE name = ? ORDER BY id", "SELECT id FROM items WHERE n IN (?, 0) ORDER BY id", "SELECT id FROM items WHERE name IN (?, 'x') ORDER BY id",
	"SELECT id FROM items WHERE price BETWEEN 0 AND ? ORDER BY id", "SELECT id FROM items WHERE at < ? ORDER BY id", "SELECT id FROM items WHERE id = 1 AND ? ORDER BY id",
	"SELECT id, n = ? FROM items ORDER BY id", "SELECT id FROM items WHERE (id, name) = (1, ?)", "SELECT id FROM items ORDER BY id LIMIT ?",
	"SELECT a.id FROM items a LEFT JOIN items b ON b.id = a.id AND b.n = ? WHERE b.id IS NULL ORDER BY 1",
	"SELECT name FROM items GROUP BY name HAVING COUNT(*) > ? ORDER BY 1", "SELECT id FROM summary WHERE name = ? ORDER BY id",
}

var storedColumns = []string{"n", "name", "price", "at", "data"}

// A pair is the two pools on one set of tables.
type pair struct {
	t           *testing.T
	stock, pool *sql.DB
	own, other  context.Context
}

func newPair(t *testing.T, rig *dbtest.Rig, login string) pair {
	cfg := harness.Config(rig, 1, login)
	cfg.Hosts[0].Addr = rig.Server.Addr
	_, pool := harness.Pool(t, cfg)
	stock := harness.Open(t, "mysql", rig.DSNAt(rig.Server.Addr, rig.Schemas[0], login))
	return pair{t, stock, pool, caelus.WithShard(t.Context(), 0), caelus.WithShard(t.Context(), 1)}
}

// observe returns what a statement gives, what it leaves for the next to read, and what it stores.
func (p pair) observe(db *sql.DB, text string, arg any) string {
	conn := harness.Must(db.Conn(p.own))(p.t)
	defer conn.Close()
	see := func(query string, args ...any) string {
		rows, err := describeRows(conn.QueryContext(p.own, query, args...))
		return rows + describeError(err) + "\n"
	}
	if !strings.HasPrefix(text, "REPLACE") {
		rows, err := describeRows(conn.QueryContext(p.own, text, arg))
		if err != nil && harness.Number(err) == 0 { // the server has said nothing of it
			return rows + describeError(err)
		}
		return rows + describeError(err) + "\n" + see("SHOW WARNINGS")
	}
	result, err := describeResult(conn.ExecContext(p.own, text, arg))
	return result + describeError(err) + "\n" + see("SELECT ROW_COUNT(), @@warning_count") + see("SELECT * FROM items WHERE id = 9") +
		see("DELETE FROM items WHERE id = 9")
}

// compare runs a text with each argument in turn in one schema, and then each time after another schema.
func (p pair) compare(text string, args []any) {
	p.t.Helper()
	var want []string
	for _, arg := range args {
		want = append(want, p.observe(p.stock, text, arg))
	}
	for _, switches := range []bool{false, true} {
		for i, arg := range args {
			if switches {
				harness.Must(p.pool.ExecContext(p.other, "SELECT ?", 1))(p.t)
			}
			if got := p.observe(p.pool, text, arg); got != want[i] {
				p.t.Errorf("%q with %T(%.40q), after a switch: %v\n  stock: %.500q\n Caelus: %.500q", text, arg, fmt.Sprint(arg), switches, want[i], got)
				return
			}
		}
	}
}

func sweepRig(t *testing.T) *dbtest.Rig {
	rig := dbtest.New(t, 2)
	rig.Exec("USE " + rig.Schemas[0] + ";" + fixture + "; UPDATE items SET price = id / 2, at = '2024-02-28' + INTERVAL id DAY")
	return rig
}

func TestEveryTextIsReadAsUnderTheStockDriver(t *testing.T) {
	t.Parallel()
	rig := sweepRig(t)
	more := []string{"charset=utf8mb3", "charset=gbk", "charset=binary", "sql_mode=%27NO_BACKSLASH_ESCAPES%27", "multiStatements=true", "interpolateParams=true"}
	if !rig.Server.IsMySQL() {
		more = append(more, "sql_mode=ORACLE", "sql_mode=MSSQL", "sql_mode=EMPTY_STRING_IS_NULL")
	}
	for _, login := range slices.Concat(logins, more) {
		t.Run(login, func(t *testing.T) {
			p := newPair(t, rig, login)
			for _, text := range oddTexts {
				p.compare(text, []any{"7"})
			}
		})
	}
}

func TestEveryArgumentMeansWhatItDoesInANewStatement(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	rig := sweepRig(t)
	args := slices.Concat(values, []any{longData, string(longData), nil, "^s", nil, 1e300, strings.Repeat("9", 70), 7})
	for _, login := range []string{"", "maxAllowedPacket=4096&charset=latin1&sql_mode=%27%27"} {
		t.Run(login, func(t *testing.T) {
			p := newPair(t, rig, login)
			for _, text := range forgetfulTexts {
				p.compare(text, args)
			}
			for _, column := range storedColumns {
				p.compare("REPLACE INTO items (id, "+column+") VALUES (9, ?)", args)
			}
		})
	}
}
