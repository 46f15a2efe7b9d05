package sqlscan

import (
	"hash/maphash"
	"strings"
	"unicode/utf8"
)

// Placeholders describe the question marks of a text.
type Placeholders struct {
	Count int
	// Certain means that every server finds that many, in every mode.
	Certain bool
	// Bare means that each is all of a value that is stored, compared or counted by LIMIT, in a
	// single query block. No expression then takes a type from one, or remembers its value.
	Bare bool
	// Hash is the text's, without the comments before and after it in which a tracer puts its ids.
	Hash uint64
}

var hashSeed = maphash.MakeSeed()

// FindPlaceholders reads a text as a session in that mode would.
func FindPlaceholders(sql string, mode Mode) Placeholders {
	lex := lexer{src: sql, mode: mode}
	p := Placeholders{Certain: !dependsOnMode(sql), Bare: true}
	var prev token
	var lists uint64 // a bit for each open parenthesis, the innermost lowest: whether it holds values
	inValues, inLimit, started := false, false, false
	start, end := 0, 0 // of the tokens
	for t := lex.next(); t.kind != endOfText; prev, t = t, lex.next() {
		if end == 0 {
			start = lex.pos - len(t.src)
		}
		if end == 0 || t.kind != semicolon {
			end = lex.pos
		}
		if prev.src == "?" && !endsValue(t) {
			p.Bare = false
		}
		switch {
		case t.src == "?":
			p.Count++
			inList := (prev.kind == comma || prev.kind == openParen) && (lists&1 != 0 || inLimit)
			p.Bare = p.Bare && (inList || startsValue(prev))
		case t.kind == openParen:
			lists <<= 1
			if prev.isOneOf("IN", "VALUES", "VALUE") || inValues && prev.kind == comma && lists == 0 {
				lists |= 1
			}
		case t.kind == closeParen:
			lists >>= 1
		case t.kind == colon: // which begins a placeholder in MariaDB's ORACLE mode
			p.Certain = false
		case t.kind == word:
			inValues, inLimit = inValues || t.isOneOf("VALUES", "VALUE"), t.is("LIMIT")
			p.Bare = p.Bare && !keepsPattern(t) && (!started || !t.is("SELECT"))
			started = true
		}
	}
	readsAlike := !lex.ambiguous && !lex.unclosed && lex.conditions.count == 0
	if readsAlike && !strings.Contains(sql[end:], "?") { // which another mode could find outside the comment
		sql = sql[start:end]
	}
	p.Certain = p.Certain && readsAlike
	p.Bare, p.Hash = p.Bare && p.Certain, maphash.String(hashSeed, sql)
	return p
}

func startsValue(t token) bool {
	return t.src == "=" || t.src == "<" || t.src == ">" || t.isOneOf("LIMIT", "OFFSET", "BETWEEN", "AND")
}

func endsValue(t token) bool {
	return t.ends() || t.kind == comma || t.kind == closeParen ||
		t.isOneOf("AND", "OR", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET", "FOR", "LOCK")
}

// keepsPattern reports whether a word may stand for a regular expression, which MariaDB
// compiles once for a prepared statement.
func keepsPattern(t token) bool {
	const prefix = "REGEXP"
	return t.is("RLIKE") || len(t.src) >= len(prefix) && equalUpper(t.src[:len(prefix)], prefix)
}

// MayEscalateInSomeMode is for a session whose mode is not known. It reports whether another
// sql_mode or character set could show an assignment in a SET that this one hides.
func MayEscalateInSomeMode(sql string, mode Mode) bool {
	if !strings.ContainsFunc(sql, func(r rune) bool { return r == '\\' || r == '[' || r >= utf8.RuneSelf }) {
		return false
	}
	for _, m := range []Mode{mode, otherCharset} { // in which a byte past ASCII may be a space
		lex := lexer{src: sql, mode: m}
		if first := lex.next(); first.is("SET") || lex.ambiguous {
			return true
		}
	}
	return false
}
