package sqlscan

import (
	"strings"
	"testing"
)

func TestAMemoAgreesWithAScanWhateverSharesItsSlot(t *testing.T) {
	texts := []string{`SELECT 'a\', ?; USE b -- '`, "UPDATE t SET v=? -- " + strings.Repeat("x", maxMemoText)}
	for _, byEffects := range verdicts {
		for _, some := range byEffects {
			texts = append(texts, some...)
		}
	}
	memo := new(Memo)
	for _, sql := range texts {
		for _, mode := range []Mode{0, 0, noBackslashEscapes} {
			hash := uint64(memoSlots - int(mode)) // always the same slot
			if got, want := memo.Scan(sql, hash, mode), Scan(sql, mode); got != want {
				t.Errorf("in mode %v, %q has %v; want %v", mode, sql, got, want)
			}
			if got, want := memo.FindPlaceholders(sql, hash, mode), FindPlaceholders(sql, mode); got != want {
				t.Errorf("in mode %v, %q has %+v; want %+v", mode, sql, got, want)
			}
		}
	}
}
