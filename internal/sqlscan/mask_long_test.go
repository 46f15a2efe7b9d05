package sqlscan

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMaskLongKeepsTheTablesAndTheCondition(t *testing.T) {
	columns := strings.Repeat("o.größe, ", 500) + "o.id"
	for sql, want := range map[string]string{
		"SELECT " + columns + " FROM o WHERE a IN (1, 2, 3, 'secret')":                       "SELECT " + columns + " FROM o WHERE a IN (?, ?, ?, ?)",
		"SELECT a FROM o WHERE id IN (" + strings.Repeat("12, ", 9000) + "1) AND b = 2":      "SELECT a FROM o WHERE id IN (?, …) AND b = ?",
		"INSERT o VALUES " + strings.Repeat("(1,'x'),", 5000) + "(2,'y') RETURNING id":       "INSERT o VALUES (?,?), … RETURNING id",
		"UPDATE o SET a = '" + strings.Repeat("secret", readLimit) + "' WHERE b = 'private'": "UPDATE o SET a = ?…",
	} {
		if got := MaskLong(sql, 0); got != want {
			t.Errorf("%.40s gave %.200q; want %.200q", sql, got, want)
		}
	}
	for pad := range 3 {
		got := MaskLong("SELECT "+strings.Repeat("a", pad)+strings.Repeat("名", 15000)+" FROM o WHERE id = 1", 0)
		if len(got) > longMaskLimit || !utf8.ValidString(got) || !strings.Contains(got, "名 … 名") || !strings.HasSuffix(got, " FROM o WHERE id = ?") {
			t.Errorf("got %d bytes that end in %q", len(got), got[len(got)-40:])
		}
	}
}
