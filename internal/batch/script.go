package batch

import (
	"database/sql/driver"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
)

// A Spelling is how a connection reads a prepared statement's arguments.
type Spelling struct {
	Charset, Collation string
	Zone               *time.Location
	TimeTruncate       time.Duration
}

// A Script is a batch as one text. Each statement is prepared by the server, which finds its
// placeholders. Texts and strings are hex, or quoted where no byte of theirs has a meaning in SQL's
// quotes or is a semicolon, so neither can end a statement or hide the COMMIT.
type Script struct {
	Text string
	// Steps has an entry for each statement of the text.
	Steps []Step
}

// A Step is one statement of a script.
type Step struct {
	Kind  Kind
	Index int // of the batch's statement; -1 for none
}

// A Kind is the purpose of a Step.
type Kind uint8

// The kinds, in the order in which they go.
const (
	Opening Kind = iota
	Prepare
	Execute
	Condition
	Closing
	Commit
)

// Write reports false if the text would be longer than limit, or if it cannot be sure
// to give an argument the meaning that it has in a prepared statement.
func Write(b *Batch, how Spelling, commit string, limit int) (Script, bool) {
	values := append(make([]byte, 0, 1024), "SET "...)
	work := append(make([]byte, 0, 1024), ";START TRANSACTION"...)
	steps := append(make([]Step, 0, 4+3*len(b.Statements)), Step{Opening, -1}, Step{Opening, -1})
	variables := 0
	// declare begins an assignment, and names its variable in the work.
	declare := func() {
		variables++
		if variables > 1 {
			values = append(values, ',')
		}
		start := len(work)
		work = strconv.AppendInt(append(work, "@caelus_"...), int64(variables), 10)
		values = append(append(values, work[start:]...), '=')
	}
	for i, st := range b.Statements {
		if len(values)+2*len(st.SQL) > limit || !st.countsAreIntegers() {
			return Script{}, false
		}
		work = append(work, ";PREPARE "+flight.StatementName+" FROM "...)
		declare()
		values = flight.AppendHex(values, st.SQL)
		work = append(work, ";EXECUTE "+flight.StatementName...)
		separator := " USING "
		for _, value := range st.Values {
			work, separator = append(work, separator...), ","
			declare()
			if isNull(value) { // NULL keeps the last value's type, and an unset variable is binary
				values = append(strconv.AppendInt(append(values, "_binary X'',@caelus_"...), int64(variables), 10), "=NULL"...)
				continue
			}
			var ok bool
			values, ok = how.appendValue(values, value, limit)
			if !ok {
				return Script{}, false
			}
		}
		steps = append(steps, Step{Prepare, i}, Step{Execute, i})
		if st.Conditional {
			condition := dialect.Assert("ROW_COUNT()=" + strconv.FormatInt(st.Affects, 10))
			work, steps = append(append(work, ';'), condition...), append(steps, Step{Condition, i})
		}
	}
	// No reply shows the last statement's id, so it must not stay alive: a later prediction could name it.
	text := string(values) + string(work) + ";DEALLOCATE PREPARE " + flight.StatementName + ";" + commit
	return Script{text, append(steps, Step{Closing, -1}, Step{Commit, -1})}, how.Charset != "" && len(text) < limit
}

// RanAfterFirst returns how many statements besides the first have reached the server, once so many steps are answered.
func (s *Script) RanAfterFirst(answered int) (n uint64) {
	for _, step := range s.Steps[:answered] {
		if step.Kind == Prepare && step.Index > 0 {
			n++
		}
	}
	return n
}

// countsAreIntegers reports whether each number of rows is one. MySQL's EXECUTE converts no other type.
func (st *Statement) countsAreIntegers() bool {
	return !slices.ContainsFunc(st.Clauses.Counts, func(i int) bool {
		if i >= len(st.Values) {
			return true
		}
		_, signed := st.Values[i].(int64)
		_, unsigned := st.Values[i].(uint64)
		return !signed && !unsigned
	})
}

func isNull(value driver.Value) bool {
	switch v := value.(type) {
	case []byte:
		return v == nil
	case json.RawMessage:
		return v == nil
	}
	return value == nil
}

func (how Spelling) appendValue(b []byte, value driver.Value, limit int) ([]byte, bool) {
	switch v := value.(type) {
	case bool:
		if v {
			return append(b, '1'), true
		}
		return append(b, '0'), true
	case int64:
		return strconv.AppendInt(b, v, 10), true
	case uint64:
		return append(strconv.AppendUint(append(b, "CAST("...), v, 10), " AS UNSIGNED)"...), true
	case float64:
		return strconv.AppendFloat(b, v, 'e', -1, 64), !math.IsNaN(v) && !math.IsInf(v, 0) && (v != 0 || !math.Signbit(v))
	case string:
		return how.appendText(b, v, limit)
	case []byte:
		return how.appendText(b, string(v[:min(len(v), limit)]), limit) // as the driver sends them
	case json.RawMessage:
		return how.appendValue(b, []byte(v), limit)
	case time.Time:
		text, ok := how.timeText(v)
		b, _ = how.appendText(b, text, limit)
		return b, ok
	}
	return b, false
}

func (how Spelling) appendText(b []byte, s string, limit int) ([]byte, bool) {
	switch {
	case len(b)+2*len(s) > limit:
		return b, false
	case s == "": // which EMPTY_STRING_IS_NULL applies to, unlike hex
		return append(b, "''"...), true
	case how.Charset == "utf8mb4" && !utf8.ValidString(s):
		return how.appendMalformed(b, s), true
	}
	known := how.Charset == "utf8mb4" || how.Charset == "latin1" || how.Charset == "binary" || flight.IsASCII(s)
	b = flight.AppendHex(append(append(append(b, '_'), how.Charset...), ' '), s)
	return append(append(append(b, " COLLATE '"...), how.Collation...), '\''), known
}

// appendMalformed writes bytes that are no UTF-8 as a string of that character set, which is what
// a prepared statement takes them for. The servers allow that in quotes, and never in hex.
func (how Spelling) appendMalformed(b []byte, s string) []byte {
	const unquotable = "'\\;\x00"
	b = append(b, "CONCAT("...)
	for s != "" {
		end := strings.IndexAny(s, unquotable)
		if end < 0 {
			end = len(s)
		}
		if end > 0 {
			b = append(append(append(b, '\''), s[:end]...), "',"...)
		}
		rest := strings.TrimLeft(s[end:], unquotable)
		b = append(flight.AppendHex(append(b, "_utf8mb4 "...), s[end:len(s)-len(rest)]), ',')
		s = rest
	}
	return append(append(append(b[:len(b)-1], ") COLLATE '"...), how.Collation...), '\'')
}

// timeText is what the driver sends for a time.
func (how Spelling) timeText(t time.Time) (string, bool) {
	if t.IsZero() {
		return "0000-00-00", true
	}
	t = t.In(how.Zone).Truncate(how.TimeTruncate)
	text := strings.TrimSuffix(t.Format("2006-01-02 15:04:05.999999999"), " 00:00:00")
	return text, 1 <= t.Year() && t.Year() <= 9999
}
