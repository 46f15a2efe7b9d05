package sqlscan

import (
	"strings"
	"testing"
)

func TestLiteralsAndCommentsAreHidden(t *testing.T) {
	for _, c := range []struct {
		mode              Mode
		sql, mask, redact string // no redact means the same as mask
	}{
		{0, "SELECT a1, `b 2` FROM t3 WHERE id = ?", "SELECT a1, `b 2` FROM t3 WHERE id = ?", ""},
		{0, `SELECT 'a''b', "c\"d", N'e', _utf8'f'`, "SELECT ?, ?, ?, _utf8?", ""},
		{0, "SELECT 1, -2.5, .5e+3, 6., 1st, t.2nd", "SELECT ?, -?, ?, ?, 1st, t.2nd", "SELECT 1, -2.5, .5e+3, 6., 1st, t.2nd"},
		{0, "SELECT 0xfF, x'ff', 0b01, B'01', 0xyz", "SELECT ?, ?, ?, ?, 0xyz", ""},
		{0, " SELECT/* a */b -- c\n\tFROM t # d", "SELECT b FROM t", ""},
		{0, "SELECT /*+ a */ /*!80000 'b', c */ d", "SELECT d", ""},
		{0, "CREATE USER 'u'@'h' IDENTIFIED BY 'pw'", "CREATE USER ?@? IDENTIFIED BY ?", ""},
		{0, "SELECT @a, @`b`, @@c", "SELECT @a, @`b`, @@c", ""},
		{0, "AS $js$ return 'a $js$; SELECT a$b$", "AS ?; SELECT a$b$", ""},
		{0, "SELECT 'open, a", "SELECT ?", ""},
		{0, "SELECT `open, 'a'", "SELECT ?", ""},
		{0, "SELECT @`open, 'a'", "SELECT @?", ""},
		{0, "SELECT a /* open", "SELECT a", ""},
		{0, "SELECT /*!99999 it's */ 'a */ secret'", "SELECT…", ""},
		{0, "SELECT `a\nb\x1b\xff`", "SELECT `a\ufffdb\ufffd\ufffd`", ""},
		{ansiQuotes, `SELECT "a", 'b'`, `SELECT "a", ?`, ""},
		{noBackslashEscapes, `SELECT 'a\', 'b'`, "SELECT ?, ?", ""},
		{gbk, "SELECT '\xb0\\', 'b'", "SELECT ?, ?", ""},
	} {
		if got := Mask(c.sql, c.mode); got != c.mask {
			t.Errorf("Mask(%q) = %q, want %q", c.sql, got, c.mask)
		}
		if c.redact == "" {
			c.redact = c.mask
		}
		if got := Redact(c.sql, c.mode); got != c.redact {
			t.Errorf("Redact(%q) = %q, want %q", c.sql, got, c.redact)
		}
	}
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	sql := "SELECT " + strings.Repeat("é", 1000)
	if got, want := Mask(sql, 0), "SELECT "+strings.Repeat("é", 508)+"…"; got != want {
		t.Errorf("Mask gave %q", got)
	}
	if got, want := Redact(sql, 0), "SELECT "+strings.Repeat("é", 96)+"…"; got != want {
		t.Errorf("Redact gave %q", got)
	}
}

func TestMaskStopsReadingAHugeText(t *testing.T) {
	sql := "SELECT '" + strings.Repeat("x", readLimit) + "', a"
	if got := Mask(sql, 0); got != "SELECT ?…" {
		t.Errorf("got %q", got)
	}
}

func TestALiteralCutByTheReadLimitStaysHidden(t *testing.T) {
	const literals = "777e+7 0x77 '77' 7.7e7 $$77$$"
	for n := range len(literals) {
		sql := strings.Repeat(" ", readLimit-n) + literals
		if got := Mask(sql, 0); strings.Contains(got, "7") {
			t.Errorf("cut after %q: got %q", literals[:n], got)
		}
	}
}

func BenchmarkMask(b *testing.B) {
	for name, sql := range map[string]string{
		"point read":  pointRead,
		"16MB insert": "INSERT INTO t VALUES " + strings.Repeat("(12345, 'text'),", 1<<20),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Mask(sql, 0)
			}
		})
	}
}

func TestASessionThatMayHaveChangedItsModeShowsNoLiteral(t *testing.T) {
	for sql, want := range map[string]string{
		`SELECT 'C:\', 'secret'`:       "SELECT ?…",
		`SELECT "secret", a FROM t`:    "SELECT ?, a FROM t",
		`SELECT a, [b'c], 'secret' `:   "SELECT a…",
		"SELECT `a` FROM t WHERE b=12": "SELECT `a` FROM t WHERE b=?",
	} {
		if got := Mask(sql, ansiQuotes.After(Alters)); got != want {
			t.Errorf("%s is shown as %s; want %s", sql, got, want)
		}
	}
}
