package differential

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"
)

// fixture is what a schema holds when a program starts.
const fixture = `
CREATE TABLE items (id INT PRIMARY KEY, n BIGINT, name VARCHAR(40), price DECIMAL(12,3), at DATETIME(6), data BLOB);
INSERT INTO items (id, n, name) VALUES (1, 7, '7'), (2, 0, '007'), (3, -1, 'seven'), (4, NULL, RIGHT(DATABASE(), 1));
CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(8));
CREATE TABLE feed (id INT PRIMARY KEY, n INT);
INSERT INTO feed VALUES (1, 0);
CREATE TABLE shape (id INT PRIMARY KEY, x INT);
INSERT INTO shape VALUES (1, RIGHT(DATABASE(), 1));
CREATE TABLE morph (id INT PRIMARY KEY, c INT);
CREATE VIEW summary AS SELECT id, name FROM items;
CREATE PROCEDURE sign_in() SET @visitor = ASCII(RIGHT(DATABASE(), 1));
CREATE PROCEDURE note(what VARCHAR(8)) BEGIN
  INSERT INTO notes (body) VALUES (what);
  SELECT COUNT(*) FROM notes;
  SELECT DATABASE();
END`

// mariaDBFixture has a procedure that leaves its caller in another schema, as none can on MySQL.
const mariaDBFixture = "CREATE PROCEDURE wander() EXECUTE IMMEDIATE 'USE information_schema'"

var tableNames = []string{"items", "notes", "feed", "extra", "shape", "morph"}

// A statement's SQL names schema N as {N}.
type statement struct {
	sql  string
	args []any

	rows      bool // it is meant for Query
	textOnly  bool // it is never kept
	changes   bool // it leaves something on the session
	follows   bool // it reads the traces of the statement before, so that must have succeeded
	away      bool // its schema has been dropped
	tableless bool // so the stock driver may run it while its schema is away
	mayRebind bool // statements that were prepared before it belong to another schema
}

func reads(sql string, args ...any) statement  { return statement{sql: sql, args: args, rows: true} }
func writes(sql string, args ...any) statement { return statement{sql: sql, args: args} }
func plain(sql string) statement               { return statement{sql: sql, textOnly: true} }

func changes(sql string, args ...any) statement {
	return statement{sql: sql, args: args, changes: true, textOnly: true}
}

func shows(sql string, args ...any) statement {
	return statement{sql: sql, args: args, rows: true, textOnly: true}
}

var (
	readAll       = reads("SELECT * FROM items WHERE id > ? ORDER BY id", 0)
	readFeed      = reads("SELECT n FROM feed WHERE id = ?", 1)
	bumpFeed      = writes("UPDATE feed SET n = n + 1 WHERE id = ?", 1)
	probeFeedLock = reads("SELECT n FROM feed WHERE id = 1 FOR UPDATE NOWAIT")
	readSession   = shows("SELECT DATABASE(), " + valueOfA + ", @@time_zone, @@foreign_key_checks")
	readDatabase  = statement{sql: "SELECT DATABASE() FROM DUAL WHERE ? = 1", args: []any{1}, rows: true, tableless: true}
	wander        = changes("CALL wander()")
	signIn        = writes("CALL sign_in()")

	// longData goes in packets of its own under a small maxAllowedPacket.
	longData = bytes.Repeat([]byte("\xff'\x00;?"), 1000)

	noon = time.Date(2024, 2, 29, 12, 0, 0, 5000, time.UTC)
)

// valueOfA hides the type of @a, since a clean session may keep that of an earlier value for its NULL.
const valueOfA = "CAST(HEX(CONCAT(@a)) AS CHAR(200))"

func isLocked(schema int) statement {
	return reads(fmt.Sprintf("SELECT IS_FREE_LOCK('{%d}') FROM feed", schema))
}

// awaitUnlock waits, since a connection that was closed loses its locks a moment later.
// On a connection that had kept the lock, it is still taken at the end.
func awaitUnlock(schema int) statement {
	return shows(fmt.Sprintf("SELECT GET_LOCK('{%[1]d}', 10), RELEASE_LOCK('{%[1]d}'), IS_FREE_LOCK('{%[1]d}') FROM feed", schema))
}

// values are arguments of every type, and few enough that they meet each other.
var values = []any{
	nil, 7, 0, int64(-1), uint64(7), uint64(math.MaxUint64), 7.0, 0.5, true, false,
	"7", "007", "7.50", "1e1", "seven", "", `it's \ "@a" ?`, "a;b", "süß 🙂", "2024-02-29", "12:30:00", strings.Repeat("long", 20),
	[]byte("007"), []byte{0xff, 0}, []byte(nil), json.RawMessage(`{"a":1}`), noon, time.Time{},
	sql.NullString{}, sql.NullInt64{Int64: 7, Valid: true},
}

func (g *generator) value() any {
	return pick(g, values...)
}

func (g *generator) id() any {
	id := 1 + g.IntN(8)
	return pick[any](g, id, id, id, uint8(id), float64(id), fmt.Sprint(id))
}

func (g *generator) column() string { return pick(g, "name", "name", "n", "price", "at", "data") }

func (g *generator) ordinary() statement {
	switch n := g.IntN(100); {
	case n < 6 && g.exact:
		return shows(pick(g, forgetfulTexts...), g.value())
	case n < 42:
		return g.read()
	case n < 84:
		return g.write()
	case n < 88:
		return g.definition()
	case n < 91:
		return reads("CALL note(?)", pick[any](g, "a", 7, nil, "far too long"))
	}
	return g.mistake()
}

func (g *generator) read() statement {
	ids := make([]any, 1+g.IntN(6))
	for i := range ids {
		ids[i] = g.id()
	}
	return g.favour(
		readAll, readSession,
		reads("SELECT * FROM items WHERE id = ?", g.id()),
		reads("SELECT id FROM items WHERE name = ? ORDER BY id", g.value()),
		reads("SELECT id FROM items WHERE "+g.column()+" <=> ? ORDER BY id", g.value()),
		reads("SELECT id, name FROM items WHERE id IN (?"+strings.Repeat(",?", len(ids)-1)+") ORDER BY id", ids...),
		reads("SELECT id FROM items ORDER BY id LIMIT ?", g.IntN(4)),
		reads("SELECT COUNT(*), MAX(body) FROM notes"),
		reads("SELECT * FROM shape WHERE id = ?", 1),
		reads("SELECT * FROM summary WHERE id = ?", 4),
		reads("SELECT COUNT(*) FROM extra WHERE id > ?", 0),
		readDatabase,
		reads("SELECT 1"),
		reads("SELECT COUNT(*) FROM feed WHERE @visitor <> ASCII(RIGHT(DATABASE(), 1))"), // a procedure's variable may stay with its tenant
		reads("SELECT "+valueOfA+", FROM_UNIXTIME(0) FROM feed WHERE id = ?", 1),
		reads("SELECT id FROM items WHERE name = @a AND id > ? ORDER BY id", 0),
		reads(`SELECT "name", CAST(id || 1 AS CHAR(9)) FROM items WHERE id = ?`, g.id()), // sql_mode decides what it means
		reads("SELECT table_collation FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", "extra"),
		reads("SELECT name FROM items WHERE id = ? FOR UPDATE", g.id()),
		reads("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", "extra"),
	)
}

func (g *generator) write() statement {
	return g.favour(
		writes("INSERT INTO items (id, name) VALUES (?, ?)", g.id(), g.value()),
		writes("REPLACE INTO items (id, name, n) VALUES (?, ?, ?)", g.id(), g.value(), pick[any](g, nil, 7, "007", 2.5)),
		writes("INSERT INTO items (id, name) VALUES (?, ?) ON DUPLICATE KEY UPDATE data = ?", g.id(), g.value(), g.value()),
		writes("UPDATE items SET name = ? WHERE id = ?", g.value(), g.id()),
		writes("UPDATE items SET data = ?, name = ? WHERE id = ?", longData, g.value(), g.id()),
		writes("UPDATE items SET "+g.column()+" = ? WHERE id = ?", g.value(), g.id()),
		writes("UPDATE items SET name = COALESCE(?, name) WHERE id = ?", g.value(), g.id()),
		writes("UPDATE items SET n = id + 1, name = 'SET @a' WHERE id < 3"),
		writes("UPDATE items SET name = @a WHERE id = ?", g.id()),
		writes("DELETE FROM items WHERE name = ?", g.value()),
		writes("INSERT INTO notes (body) VALUES (?)", g.value()),
		writes("INSERT INTO notes (body) VALUES (RIGHT(DATABASE(), 1))"),
	)
}

func (g *generator) definition() statement {
	return pick(g,
		writes("CREATE TABLE extra (id INT PRIMARY KEY, s CHAR(1) DEFAULT 'é')"),
		writes("CREATE TABLE IF NOT EXISTS extra (id INT PRIMARY KEY) SELECT id FROM items"),
		writes("DROP TABLE IF EXISTS extra"),
		writes("ALTER TABLE shape MODIFY x "+pick(g, "INT", "VARCHAR(9)", "DOUBLE")),
		writes(pick(g, "ALTER TABLE shape ADD y INT DEFAULT 5 FIRST", "ALTER TABLE shape DROP y")),
		writes("TRUNCATE notes"),
	)
}

func (g *generator) mistake() statement {
	return pick(g,
		reads("SELECT * FROM missing"),
		reads("SELECT * FROM missing WHERE id = ?", 1),
		reads("SELECT missing FROM items WHERE id = ?", 1),
		reads("SELECT FROM WHERE"),
		reads("SELECT (SELECT 1 UNION SELECT id FROM feed UNION SELECT ?)", 2),
		reads("SELECT id, EXP(id * ?) FROM items ORDER BY id", 300), // it fails after some rows
		reads("SELECT name FROM items WHERE id = ?", 1, 2),
		reads("SELECT name FROM items WHERE id = ?", struct{}{}),
		reads("SELECT name FROM items WHERE id = ?", sql.Named("id", 1)),
		writes("INSERT INTO items (id) VALUES (20), (?)", 20),
		writes("INSERT INTO items (id) VALUES (?)", nil),
	)
}

func (g *generator) savepoint() statement {
	return plain(pick(g, "SAVEPOINT ", "SAVEPOINT ", "ROLLBACK TO ", "RELEASE SAVEPOINT ") + pick(g, "a", "a", "b"))
}

func (g *generator) statementAndItsTraces() []statement {
	first, trace := g.write(), pick(g, "SELECT ROW_COUNT()", "SHOW WARNINGS", "SELECT @@warning_count")
	switch g.IntN(5) {
	case 0:
		first, trace = writes("INSERT INTO notes (body) VALUES (?)", "traced"), "SELECT LAST_INSERT_ID()"
	case 1:
		first, trace = reads("SELECT SQL_CALC_FOUND_ROWS id FROM items WHERE id > ? ORDER BY id LIMIT 1", 0), "SELECT FOUND_ROWS()"
	case 2:
		first = writes("INSERT IGNORE INTO items (id) VALUES (?)", g.id())
	}
	return []statement{first, {sql: trace, rows: true, textOnly: true, follows: true}}
}

// sessionChange ends each change that would make another borrower wait.
func (g *generator) sessionChange(schema int, inTx bool) []statement {
	choices := [][]statement{
		{changes("SET @a = ?", g.value()), readSession},
		{changes("SET time_zone = '+03:00', foreign_key_checks = 0"), readSession},
		{changes("SELECT COUNT(*) INTO @a FROM items"), shows("SELECT @a")},
		{changes("CREATE TEMPORARY TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(8))"), shows("SELECT * FROM notes")},
	}
	if inTx {
		return pick(g, append(choices, []statement{plain(pick(g, "COMMIT", "ROLLBACK"))})...)
	}
	use := func(schema int) statement {
		return statement{sql: fmt.Sprintf("USE {%d}", schema), changes: true, textOnly: true, mayRebind: true}
	}
	return pick(g, append(choices,
		[]statement{use(g.IntN(schemas)), readAll, readSession, use(schema)},
		[]statement{changes("BEGIN"), g.write(), g.savepoint(), g.write(), plain(pick(g, "COMMIT", "ROLLBACK"))},
		[]statement{changes("SET autocommit = 0"), g.write(), plain("ROLLBACK"), g.write(), changes("SET autocommit = 1")},
		[]statement{changes("LOCK TABLES items READ"), readAll, readFeed, plain("UNLOCK TABLES")},
	)...)
}
