package sqlscan

import (
	"strings"
	"testing"
)

func TestVerdicts(t *testing.T) {
	for behaviour, cases := range verdicts {
		t.Run(behaviour, func(t *testing.T) {
			for want, texts := range cases {
				for _, sql := range texts {
					if got := Scan(sql, 0) &^ details; got != want&^details {
						t.Errorf("Scan(%q) = %v, want %v", sql, got, want)
					}
				}
			}
		})
	}
}

func TestModeDecidesWhereQuotesEnd(t *testing.T) {
	for _, c := range modeCases {
		if got := Scan(c.sql, ModeOf(c.sqlMode, c.charset)); got.Has(Changes) != c.changes {
			t.Errorf("Scan(%q) under %q and %s = %v, want Changes to be %t", c.sql, c.sqlMode, c.charset, got, c.changes)
		}
	}
}

// modeCases are also put to the servers.
var modeCases = []struct {
	sqlMode, charset, sql string
	changes               bool
}{
	{"", "utf8mb4", `SELECT '\', @x := 1 -- '`, false},
	{"STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES", "utf8mb4", `SELECT '\', @x := 1 -- '`, true},
	{"", "utf8mb4", `SELECT 1 "\", @x := 1 -- "`, false},
	{"ANSI_QUOTES", "utf8mb4", `SELECT 1 "\", @x := 1 -- "`, true},
	{"ANSI", "utf8mb4", `SELECT "GET_LOCK"('l', 0)`, true},
	{"MSSQL", "utf8mb4", `SELECT 1 ['], @x := 1 -- ']`, true},
	{"MSSQL", "utf8mb4", `SELECT 1 [a]], @x := 1]`, false},
	{"ORACLE", "utf8mb4", `BEGIN SELECT 1 INTO @x; END`, true},
	{"ORACLE", "utf8mb4", `SELECT 1 FROM DUAL`, false},
	{"", "latin1", "SELECT '\xb0\\', @x := 1 -- '", false},
	{"", "latin1", "SELECT 1 INTO\xa0@x", true},
	{"", "latin1", "SELECT 1 --\xa0'\n, @x := 1 -- '", true},
	{"", "gbk", "SELECT '\xb0\\', @x := 1 -- '", true},
	{"", "gb18030", "SELECT '\xb0\\', @x := 1 -- '", true},
	{"", "big5", "SELECT '\xb0\\', @x := 1 -- '", true},
	{"", "sjis", "SELECT '\x95\\', @x := 1 -- '", true},
	{"", "cp932", "SELECT '\x95\\', @x := 1 -- '", true},
	{"", "sjis", "SELECT '\xb0\\', @x := 1 -- '", false},
	{"", "gbk", "SELECT '\xb0\xb0\\', @x := 1 -- '", false},
	{"", "gbk", "SELECT '\\\xb0\\', @x := 1 -- '", false},
	{"", "gbk", "SELECT 1 `\xb0``, @x := 1 -- `", true},
	{"", "gbk", "SELECT 1 \xb0`, @x := 1 -- `", true},
	{"", "gbk", "SELECT 1 `\xb0\xb0`, 2 \xb0\xb0", false},
}

func TestOracleModeHasItsOwnBlocksAndSequences(t *testing.T) {
	for sql, want := range map[string]Effects{
		"BEGIN NULL; END":                       block,
		"SELECT s.currval":                      ReadsPrevious | NeedsSchema,
		"SELECT s.nextval":                      ordinary,
		"CREATE PROCEDURE p AS BEGIN NULL; END": unknown | Several,
	} {
		if got := Scan(sql, ModeOf("ORACLE", "utf8mb4")) &^ details; got != want {
			t.Errorf("Scan(%q) = %v, want %v", sql, got, want)
		}
	}
}

func TestTheServersDefaultsAreTheZeroMode(t *testing.T) {
	if got := ModeOf("ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ENGINE_SUBSTITUTION", "utf8mb4"); got != 0 {
		t.Errorf("got mode %b", got)
	}
}

func TestEffectsPrintByName(t *testing.T) {
	if got := (Changes | Commits | Writes).String(); got != "Changes|Commits|Writes" {
		t.Errorf("got %q", got)
	}
}

func TestScanDoesNotAllocate(t *testing.T) {
	texts := allTexts()
	allocs := testing.AllocsPerRun(5, func() {
		for _, sql := range texts {
			Scan(sql, 0)
			Scan(sql, gbk|ansiQuotes|oracleSyntax)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func allTexts() []string {
	var all []string
	for _, cases := range verdicts {
		for _, texts := range cases {
			all = append(all, texts...)
		}
	}
	for _, c := range modeCases {
		all = append(all, c.sql)
	}
	return all
}

const pointRead = "SELECT id, customer_id, total, created_at FROM orders WHERE id = ? AND status = 'open'"

func BenchmarkScan(b *testing.B) {
	for _, c := range []struct{ name, sql string }{
		{"point read", pointRead},
		{"update", "UPDATE `orders` SET `total` = ?, `updated_at` = NOW() WHERE `id` = ?"},
		{"bulk insert", "INSERT INTO t VALUES " + strings.Repeat("(12345, 'some ordinary text', 1.5), ", 1000) + "(0, '', 0)"},
		{"large string", "INSERT INTO t VALUES ('" + strings.Repeat("x", 1<<20) + "')"},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(c.sql)))
			for b.Loop() {
				Scan(c.sql, 0)
			}
		})
	}
}

// BenchmarkScanRepetitive shows linear time: a piece's MB/s is the same at both sizes.
func BenchmarkScanRepetitive(b *testing.B) {
	for _, piece := range []string{"(", `'\\`, "/*!80000 1*/", "SET NAMES x;", "BEGIN ", "SET STATEMENT a=1 FOR ", "REPLACE /**/"} {
		for size, bytes := range map[string]int{"16KB": 16 << 10, "1MB": 1 << 20} {
			sql := strings.Repeat(piece, bytes/len(piece))
			b.Run(piece+size, func(b *testing.B) {
				b.SetBytes(int64(len(sql)))
				for b.Loop() {
					Scan(sql, 0)
				}
			})
		}
	}
}
