package sqlscan

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maskLimit   = 1024
	redactLimit = 200
	// readLimit bounds the time spent on a text, whatever its size.
	readLimit = 64 << 10
	ellipsis  = "…"
)

// Mask returns a text's shape, for pages and spans. Every string, number, hex
// and bit literal becomes ?, and comments and runs of space become one space.
// The result is one line of valid UTF-8, cut with an ellipsis at 1 KB.
func Mask(sql string, mode Mode) string { return hide(sql, mode, maskLimit, false) }

// Redact is Mask for logs and errors: numbers stay, and the cut is at 200 bytes.
func Redact(sql string, mode Mode) string { return hide(sql, mode, redactLimit, true) }

func hide(sql string, mode Mode, limit int, keepNumbers bool) string {
	l := lexer{src: readable(sql, mode), mode: mode}
	partial := len(l.src) < len(sql)
	out := line{limit: limit}
	out.Grow(min(len(sql), limit+len(ellipsis)))
	for end := 0; !out.full; {
		t := l.next()
		// Past an ambiguity, what looks like a name may be inside a string.
		if t.kind == endOfText || l.ambiguous {
			break
		}
		// A number that lost its end, as in 12e+, looks like a name too.
		if partial && t.kind != text && l.pos >= len(l.src)-1 {
			break
		}
		if l.inCode {
			continue
		}
		if l.pos-len(t.src) > end && out.Len() > 0 {
			out.write(" ")
		}
		out.write(l.shown(t, keepNumbers))
		end = l.pos
	}
	if out.full || partial || l.ambiguous {
		out.WriteString(ellipsis)
	}
	return out.String()
}

// readable returns the start of a text that can be masked.
func readable(sql string, mode Mode) string {
	sql = sql[:min(len(sql), readLimit)]
	if mode&unsure != 0 {
		return sql[:sameInEveryMode(sql)]
	}
	return sql
}

// shown returns what stands for the token just read.
func (l *lexer) shown(t token, keepNumbers bool) string {
	switch {
	case t.kind == text, t.kind == binary, t.kind == number && !keepNumbers:
		return "?"
	case t.kind == userVar && len(t.src) > 1 && (l.unclosed || t.src[1] == '\'' || t.src[1] == '"'):
		return "@?"
	case l.at(l.pos) == '\'' && t.isOneOf("X", "B", "N"):
		return "" // part of the literal that follows
	case t.kind == word && t.src[0] == '$' && l.skipDollarQuote(t):
		return "?"
	}
	return t.src
}

// skipDollarQuote passes one of MySQL's $tag$strings$tag$, if the word just
// read opens one.
func (l *lexer) skipDollarQuote(t token) bool {
	n := strings.IndexByte(t.src[1:], '$')
	if n < 0 {
		return false
	}
	tag := t.src[:n+2]
	_, rest, _ := strings.Cut(l.src[l.pos-len(t.src)+len(tag):], tag)
	l.pos = len(l.src) - len(rest)
	return true
}

// line collects printable text up to a limit.
type line struct {
	strings.Builder
	limit int
	full  bool
}

func (b *line) write(s string) {
	for _, r := range s {
		if r != ' ' && !unicode.IsGraphic(r) {
			r = utf8.RuneError
		}
		if b.full = b.full || b.Len()+utf8.RuneLen(r) > b.limit; b.full {
			return
		}
		b.WriteRune(r)
	}
}
