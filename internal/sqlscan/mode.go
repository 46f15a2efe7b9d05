package sqlscan

import "strings"

// Mode is how a session reads quotes. The zero Mode is the servers' default,
// with a UTF-8 client.
type Mode uint8

const (
	noBackslashEscapes Mode = 1 << iota
	ansiQuotes
	bracketQuotes // MariaDB's MSSQL mode: [name]
	oracleSyntax  // MariaDB's ORACLE mode: another grammar for blocks
)

// The upper bits hold the client's character set. In the first three, the
// second byte of a character can look like \, `, @ or a bracket.
const (
	gbk Mode = (iota + 1) << 4
	big5
	sjis
	otherCharset // bytes past ASCII are never quotes, but some are spaces

	charsetBits Mode = 7 << 4
)

const unsure Mode = 1 << 7

// After returns the mode for masking the texts of a session that has had those effects. If they
// may have changed it, the masks hide all that is a literal in any mode.
func (m Mode) After(did Effects) Mode {
	if did.Has(Alters) {
		return m&^(ansiQuotes|bracketQuotes) | unsure
	}
	return m
}

// ModeOf returns the Mode of a session from its @@sql_mode and
// @@character_set_client.
func ModeOf(sqlMode, clientCharset string) Mode {
	mode := charsetOf(clientCharset)
	for name := range strings.SplitSeq(strings.ToUpper(sqlMode), ",") {
		switch strings.TrimSpace(name) {
		case "NO_BACKSLASH_ESCAPES":
			mode |= noBackslashEscapes
		case "ANSI_QUOTES", "ANSI", "DB2", "MAXDB", "POSTGRESQL":
			mode |= ansiQuotes
		case "MSSQL":
			mode |= ansiQuotes | bracketQuotes
		case "ORACLE":
			mode |= ansiQuotes | oracleSyntax
		}
	}
	return mode
}

func charsetOf(name string) Mode {
	switch strings.ToLower(name) {
	case "", "utf8", "utf8mb3", "utf8mb4":
		return 0
	case "gbk", "gb18030":
		return gbk
	case "big5":
		return big5
	case "sjis", "cp932":
		return sjis
	}
	return otherCharset
}

// doubleByte reports whether a character's second byte can look like ASCII.
func (m Mode) doubleByte() bool {
	charset := m & charsetBits
	return charset == gbk || charset == big5 || charset == sjis
}

// pairAt reports whether s[i] starts a two-byte character of a double-byte
// set. GB18030's four-byte characters need no care: their ASCII bytes are digits.
func (m Mode) pairAt(s string, i int) bool {
	if i+1 >= len(s) {
		return false
	}
	lead, trail := s[i], s[i+1]
	low := within(trail, 0x40, 0x7e)
	switch m & charsetBits {
	case gbk:
		return within(lead, 0x81, 0xfe) && (low || within(trail, 0x80, 0xfe))
	case big5:
		return within(lead, 0xa1, 0xf9) && (low || within(trail, 0xa1, 0xfe))
	case sjis:
		return (within(lead, 0x81, 0x9f) || within(lead, 0xe0, 0xfc)) && (low || within(trail, 0x80, 0xfc))
	}
	return false
}

func within(c, lo, hi byte) bool { return lo <= c && c <= hi }
