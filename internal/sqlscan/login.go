package sqlscan

import "strings"

// A SetUp is what the statements of a login do: the DSN's SET, init_connect or a hook's.
type SetUp struct {
	// Variables are those that its SETs assign, in order and in lower case. A user variable's
	// name begins with @. Character sets, the isolation level and roles are not listed.
	Variables []string
	// Rest are the effects of all else.
	Rest Effects
}

// Add reads a text of any number of statements.
func (u *SetUp) Add(sql string, mode Mode) {
	lex := lexer{src: sql, mode: mode}
	for start := 0; start < len(sql); start = lex.pos {
		t := lex.next()
		for !t.ends() {
			t = lex.next()
		}
		u.addStatement(sql[start:lex.pos], mode)
	}
	if lex.ambiguous || lex.unclosed || lex.conditions.count > 0 {
		u.Rest |= unreadable | Alters
	}
}

func (u *SetUp) addStatement(sql string, mode Mode) {
	lex := lexer{src: sql, mode: mode}
	first := lex.next()
	if first.ends() {
		return
	}
	effects := Scan(sql, mode)
	users, listed := Variables(sql, mode)
	if first.is("SET") && listed && !effects.Has(GetsLock|OutlastsReset) {
		if settings, ok := settingsIn(&lex); ok {
			u.Variables = append(append(u.Variables, settings...), users...)
			return
		}
	}
	u.Rest |= effects | Writes
}

// settingsIn lists the system variables of the session that the rest of a SET assigns.
func settingsIn(lex *lexer) (names []string, ok bool) {
	global := false
	for {
		t := lex.next()
		if isScope(t) {
			global, t = isGlobalScope(t), lex.next()
		}
		onlyGlobal := global
		if t.kind == sysVar {
			onlyGlobal, t = false, lex.next()
			if isScope(t) {
				onlyGlobal = isGlobalScope(t)
				lex.next() // the dot
				t = lex.next()
			}
		}
		switch name := strings.ToLower(t.unquoted().src); {
		case t.is("TRANSACTION"):
			return names, true
		case t.isOneOf("STATEMENT", "PASSWORD", "DEFAULT"):
			return nil, false
		case onlyGlobal || t.kind == userVar || t.isOneOf("NAMES", "CHARSET", "CHARACTER", "CHAR", "ROLE"):
		case name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
			return nil, false
		default:
			names = append(names, name)
		}
		if !passAssignment(lex) {
			return names, true
		}
	}
}

// passAssignment moves past the comma that ends an assignment, and reports whether there is one.
func passAssignment(lex *lexer) bool {
	depth := 0
	for t := lex.next(); !t.ends(); t = lex.next() {
		switch {
		case t.kind == openParen:
			depth++
		case t.kind == closeParen:
			depth--
		case t.kind == comma && depth == 0:
			return true
		}
	}
	return false
}
