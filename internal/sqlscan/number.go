package sqlscan

import (
	"strings"
	"unicode/utf8"
)

// numberOrName reads a token that starts with a digit. A name may too (1st),
// but a fraction or an exponent ends a number even with no space after it.
func (l *lexer) numberOrName() kind {
	start := l.pos
	if l.at(start-1) == '.' && l.endsName(start-2) {
		return l.name()
	}
	l.digits()
	if l.at(l.pos) == '.' {
		l.pos++
		return l.fraction()
	}
	if l.exponent() || !continuesName(l.at(l.pos)) {
		return number
	}
	l.name()
	if isBinary(l.src[start:l.pos]) {
		return binary
	}
	return word
}

// dotOrFraction reads what follows a dot: t.1st is a column, and .5 a number.
func (l *lexer) dotOrFraction() kind {
	if isDigit(l.at(l.pos)) && !l.endsName(l.pos-2) {
		return l.fraction()
	}
	return dot
}

// endsName reports whether the token before the dot at i+1 is a bare name.
func (l *lexer) endsName(i int) bool { return l.nameEnd == i+1 && i >= 0 }

func (l *lexer) fraction() kind {
	l.digits()
	if !l.exponent() && toUpper(l.at(l.pos)) == 'E' {
		l.ambiguous = true // some servers drop the e of 1.e, and others refuse it
	}
	return number
}

func (l *lexer) exponent() bool {
	if toUpper(l.at(l.pos)) != 'E' {
		return false
	}
	i := l.pos + 1
	if c := l.at(i); c == '+' || c == '-' {
		i++
	}
	if !isDigit(l.at(i)) {
		return false
	}
	l.pos = i
	l.digits()
	return true
}

func (l *lexer) digits() {
	for isDigit(l.at(l.pos)) {
		l.pos++
	}
}

func isDigit(c byte) bool { return within(c, '0', '9') }

func continuesName(c byte) bool { return nameBytes[c] || c >= utf8.RuneSelf }

func isBinary(s string) bool {
	if len(s) < 3 || s[0] != '0' {
		return false
	}
	switch toUpper(s[1]) {
	case 'X':
		return strings.TrimLeft(s[2:], "0123456789abcdefABCDEF") == ""
	case 'B':
		return strings.TrimLeft(s[2:], "01") == ""
	}
	return false
}
