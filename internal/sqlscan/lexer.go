package sqlscan

import (
	"strings"
	"unicode/utf8"
)

// lexer splits a text into tokens as the servers do, skipping spaces and comments.
type lexer struct {
	src  string
	pos  int
	mode Mode

	nameEnd int // where the last bare name ended

	inCode     bool // inside an executable comment
	versioned  bool // that comment names a version
	conditions conditions

	unclosed  bool // a quote or a comment runs to the end of the text
	ambiguous bool // servers may split the text in another way
}

// nameBytes marks the ASCII bytes of a bare name.
var nameBytes = func() (table [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$" {
		table[c] = true
	}
	return table
}()

func (l *lexer) next() token {
	for l.pos < len(l.src) {
		start := l.pos
		c := l.src[start]
		var k kind
		switch {
		case c == ' ' || within(c, '\t', '\r'):
			l.pos++
			continue
		case isDigit(c):
			k = l.numberOrName()
		case nameBytes[c] || c >= utf8.RuneSelf:
			k = l.name()
		case (c == '/' || c == '-' || c == '#' || c == '*') && l.comment():
			continue
		default:
			k = l.punctuation(c)
		}
		return token{l.src[start:l.pos], k}
	}
	l.unclosed = l.unclosed || l.inCode
	return token{}
}

// at returns the byte at i, or zero outside the text.
func (l *lexer) at(i int) byte {
	if uint(i) < uint(len(l.src)) {
		return l.src[i]
	}
	return 0
}

func (l *lexer) punctuation(c byte) kind {
	l.pos++
	switch c {
	case ',':
		return comma
	case '(':
		return openParen
	case ')':
		return closeParen
	case ';':
		return semicolon
	case '\'', '"', '`':
		return l.quote(c)
	case '[':
		if l.mode&bracketQuotes != 0 {
			return l.quote(']')
		}
	case '@':
		return l.variable()
	case '.':
		return l.dotOrFraction()
	case ':':
		if l.at(l.pos) != '=' {
			return colon
		}
		l.pos++
		return assign
	case '\\':
		if l.at(l.pos) == 'N' { // NULL, which a keyword may follow with no space
			l.pos++
		}
	case 0: // some servers stop reading here
		l.ambiguous = true
	}
	return symbol
}

func (l *lexer) name() kind {
	src, i := l.src, l.pos
	for {
		for i < len(src) && nameBytes[src[i]] {
			i++
		}
		if i == len(src) || src[i] < utf8.RuneSelf {
			l.pos, l.nameEnd = i, i
			return word
		}
		if l.mode.pairAt(src, i) {
			i++
		} else if l.mode&charsetBits != 0 {
			l.ambiguous = true // it may be a space, as 0xa0 is in latin1
		}
		i++
	}
}

// variable reads what follows an @.
func (l *lexer) variable() kind {
	switch c := l.at(l.pos); c {
	case '@':
		l.pos++
		return sysVar
	case '\'', '"', '`':
		l.pos++
		l.quote(c)
		return userVar
	}
	for c := l.at(l.pos); nameBytes[c] || c == '.' || c >= utf8.RuneSelf; c = l.at(l.pos) {
		// Servers read these names byte by byte, whatever the character set.
		l.ambiguous = l.ambiguous || c >= utf8.RuneSelf && l.mode&charsetBits != 0
		l.pos++
	}
	return userVar
}

// quote reads up to and including the closing quote.
func (l *lexer) quote(closer byte) kind {
	k := quotedName
	if closer == '\'' || closer == '"' && l.mode&ansiQuotes == 0 {
		k = text
	}
	escapes := k == text && l.mode&noBackslashEscapes == 0
	start := l.pos
	for {
		end := l.closingQuote(closer, escapes)
		if end < 0 {
			l.pos, l.unclosed = len(l.src), true
			return text
		}
		if l.pos = end + 1; l.at(l.pos) != closer {
			break
		}
		l.pos++ // a doubled quote stands for itself
	}
	l.checkNoCommentEnd(l.src[start:l.pos])
	return k
}

// closingQuote returns where the next unescaped closer is, or -1.
func (l *lexer) closingQuote(closer byte, escapes bool) int {
	if l.mode.doubleByte() {
		return l.closingQuoteAmongPairs(closer, escapes)
	}
	for from := l.pos; ; {
		n := strings.IndexByte(l.src[from:], closer)
		if n < 0 {
			return -1
		}
		end := from + n
		backslashes := 0
		for escapes && backslashes < n && l.src[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
		from = end + 1
	}
}

func (l *lexer) closingQuoteAmongPairs(closer byte, escapes bool) int {
	for i := l.pos; i < len(l.src); i++ {
		switch c := l.src[i]; {
		case c == closer:
			return i
		case c == '\\' && escapes, l.mode.pairAt(l.src, i):
			i++
		}
	}
	return -1
}
