package sqlscan

import "slices"

type kind uint8

const (
	endOfText  kind = iota
	semicolon       // ;
	word            // a keyword or a bare name
	quotedName      // `name`, and "name" or [name] in some modes
	text            // 'string', and "string" by default
	number          // 1, 1.5, 1e3
	binary          // 0x1f, 0b01
	userVar         // @name, @'name', and the host of user@host
	sysVar          // the @@ before a system variable
	assign          // :=
	openParen
	closeParen
	comma
	dot
	colon
	symbol // any other byte
)

type token struct {
	src  string
	kind kind
}

// ends reports whether the token ends a statement.
func (t token) ends() bool { return t.kind <= semicolon }

// is reports whether the token is the keyword, which is given in upper case.
func (t token) is(keyword string) bool {
	return len(t.src) == len(keyword) && t.kind == word && equalUpper(t.src, keyword)
}

func (t token) isOneOf(keywords ...string) bool {
	return slices.ContainsFunc(keywords, t.is)
}

// unquoted returns the token as a bare word, since the names of variables and
// built-in functions may be quoted.
func (t token) unquoted() token {
	if (t.kind == quotedName || t.kind == text) && len(t.src) > 2 {
		return token{t.src[1 : len(t.src)-1], word}
	}
	return t
}

// keywordBuffer has room for the longest word that the scanner knows.
type keywordBuffer [32]byte

// upper returns a word in upper case, to switch on without allocating, and
// nothing for any other token.
func (t token) upper(buf *keywordBuffer) []byte {
	if t.kind != word || len(t.src) > len(buf) {
		return nil
	}
	for i := range len(t.src) {
		buf[i] = toUpper(t.src[i])
	}
	return buf[:len(t.src)]
}

func equalUpper(s, upper string) bool {
	for i := range len(s) {
		if toUpper(s[i]) != upper[i] {
			return false
		}
	}
	return true
}

func toUpper(c byte) byte {
	if within(c, 'a', 'z') {
		return c - 'a' + 'A'
	}
	return c
}
