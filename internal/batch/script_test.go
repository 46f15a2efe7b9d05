package batch

import (
	"database/sql/driver"
	"encoding/hex"
	"regexp"
	"strings"
	"testing"
	"time"
)

// literal matches hex, or quotes around bytes that every mode reads alike.
var literal = regexp.MustCompile(`X'([0-9a-f]*)'|(COLLATE )?'([^'\\;\x00]*)'`)

// spelled returns the bytes of all the literals in a text.
func spelled(text string) string {
	var all []byte
	for _, match := range literal.FindAllStringSubmatch(text, -1) {
		if match[2] == "" {
			all, _ = hex.AppendDecode(append(all, match[3]...), []byte(match[1]))
		}
	}
	return string(all)
}

func FuzzNoTextOrArgumentCanEndAStatement(f *testing.F) {
	f.Add("SELECT ? -- ", `\'; COMMIT; /*`, 1e300, int64(-1), "utf8mb4")
	f.Add("", "\xbf\x5c", 0.1, int64(1<<62), "latin1")
	f.Add("SELECT ?", "'\xf0'\\';\x00X'\xc3", 0.1, int64(1), "utf8mb4")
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
		rest := literal.ReplaceAllString(script.Text, "")
		if strings.ContainsAny(rest, "'\"`\\#/?") || strings.Contains(rest, "--") || strings.Count(rest, ";") != len(script.Steps)-1 {
			t.Errorf("the script is %s", script.Text)
		}
		if got := spelled(script.Text); !strings.HasPrefix(got, sql+text+text) || !strings.HasSuffix(got, text) {
			t.Errorf("the literals spell %q", got)
		}
	})
}
