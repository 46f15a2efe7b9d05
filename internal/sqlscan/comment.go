package sqlscan

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// MariaDB skips comments marked for MySQL 5.7 or later. Those marked for an
// earlier version run on every server.
const firstConditionalVersion = "50700"

// conditions lists the distinct markers (!80000, M!100400) of the comments
// that run on some servers only, and says which to skip in this reading.
type conditions struct {
	markers [4]string
	count   int
	skipped uint // a bit for each marker
}

// comment skips a comment, or the start or end of an executable one, and
// reports whether there was one.
func (l *lexer) comment() bool {
	rest := l.src[l.pos:]
	switch {
	case strings.HasPrefix(rest, "/*"):
		l.pos += 2
		l.blockComment()
	case l.inCode && strings.HasPrefix(rest, "*/"):
		l.pos += 2
		l.inCode, l.versioned = false, false
	case rest[0] == '#', strings.HasPrefix(rest, "--") && l.spaceOrControl(l.at(l.pos+2)):
		line, _, _ := strings.Cut(rest, "\n")
		l.pos += len(line)
		l.checkNoCommentEnd(line)
		l.ambiguous = l.ambiguous || strings.IndexByte(line, 0) >= 0
	default:
		return false
	}
	return true
}

func (l *lexer) spaceOrControl(c byte) bool {
	if c >= 0x7f && l.mode&charsetBits != 0 {
		l.ambiguous = true // it depends on the character set
	}
	return c <= ' ' || c == utf8.RuneSelf-1
}

// blockComment reads on from just after a /*.
func (l *lexer) blockComment() {
	// Whether comments nest depends on the server and on the outer one's version.
	l.ambiguous = l.ambiguous || l.inCode
	marker, version := l.marker()
	l.pos += len(marker)
	if marker != "" && !l.skips(marker, version) {
		l.inCode, l.versioned = true, version != ""
		return
	}
	body, _, closed := strings.Cut(l.src[l.pos:], "*/")
	if !closed {
		l.pos, l.unclosed = len(l.src), true
		return
	}
	if marker != "" && strings.Contains(l.src[l.pos:l.pos+len(body)+1], "/*") {
		l.ambiguous = true
	}
	l.pos += len(body) + 2
}

// marker returns the ! or M! that makes a comment executable, with the five or
// six digits of its version, and those digits alone.
func (l *lexer) marker() (marker, version string) {
	start := l.pos
	if l.at(start) == 'M' {
		start++
	}
	if l.at(start) != '!' {
		return "", ""
	}
	start++
	end := start
	for end < start+6 && isDigit(l.at(end)) {
		end++
	}
	if end < start+5 {
		end = start
	}
	return l.src[l.pos:end], l.src[start:end]
}

// skips reports whether this reading takes an executable comment for a plain one.
func (l *lexer) skips(marker, version string) bool {
	if marker[0] == '!' && len(version) <= 5 && version < firstConditionalVersion {
		return false
	}
	c := &l.conditions
	i := slices.Index(c.markers[:c.count], marker)
	if i < 0 {
		if c.count == len(c.markers) {
			l.ambiguous = true
			return false
		}
		i = c.count
		c.markers[i] = marker
		c.count++
	}
	return c.skipped&(1<<i) != 0
}

// checkNoCommentEnd notes a */ that is quoted inside an executable comment: a
// server that skips the comment ends it there.
func (l *lexer) checkNoCommentEnd(quoted string) {
	if l.inCode && strings.Contains(quoted, "*/") {
		l.ambiguous = true
	}
}
