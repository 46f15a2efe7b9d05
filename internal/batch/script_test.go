package batch

import (
	"database/sql/driver"
	"encoding/hex"
	"regexp"
	"strings"
	"testing"
	"time"
)

var hexLiteral = regexp.MustCompile(`X'([0-9a-f]*)'`)

func FuzzNoTextOrArgumentCanEndAStatement(f *testing.F) {
	f.Add("SELECT ? -- ", `\'; COMMIT; /*`, 1e300, int64(-1), "utf8mb4")
	f.Add("", "\xbf\x5c", 0.1, int64(1<<62), "latin1")
	f.Fuzz(func(t *testing.T, sql, text string, number float64, n int64, charset string) {
		if charset != "latin1" && charset != "gbk" {
			charset = "utf8mb4"
		}
		values := []driver.Value{text, []byte(text), number, n, uint64(n), time.Unix(n, 0), nil, true}
		b := &Batch{Statements: []*Statement{{SQL: sql, Values: values, Conditional: true}, {SQL: text}}}
		script, ok := Write(b, Spelling{Charset: charset, Collation: charset + "_bin", Zone: time.UTC}, "COMMIT", 1<<20)
		if !ok {
			return
		}
		rest := strings.ReplaceAll(hexLiteral.ReplaceAllString(script.Text, ""), "'"+charset+"_bin'", "")
		if strings.ContainsAny(rest, "'\"`\\#/?") || strings.Contains(rest, "--") || strings.Count(rest, ";") != len(script.Steps)-1 {
			t.Errorf("the script is %s", script.Text)
		}
		literals := hexLiteral.FindAllStringSubmatch(script.Text, 3)
		for i, want := range []string{sql, text, text} {
			if literals[i][1] != hex.EncodeToString([]byte(want)) {
				t.Errorf("literal %d is %s; want %q", i, literals[i][0], want)
			}
		}
	})
}
