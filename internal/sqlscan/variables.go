package sqlscan

import (
	"slices"
	"strings"
)

// maxVariable is the length of the longest name of a user variable, with its @.
const maxVariable = 65

// Variables returns the user variables that a text names, each with its @ and in lower
// case. It reports false unless that is certainly all of them, and none needs quotes.
func Variables(sql string, mode Mode) (names []string, ok bool) {
	lex := lexer{src: sql, mode: mode}
	for t := lex.next(); t.kind != endOfText; t = lex.next() {
		if t.kind != userVar {
			continue
		}
		name, ok := variableName(t)
		if !ok {
			return nil, false
		}
		if len(names) == 0 || names[len(names)-1] != name {
			names = append(names, name)
		}
	}
	return names, !lex.ambiguous && !lex.unclosed && lex.conditions.count == 0
}

// variableName reports false for a name that needs quotes.
func variableName(t token) (string, bool) {
	name := t.src[1:]
	if len(name) > 2 && strings.ContainsAny(name[:1], "'\"`") {
		name = name[1 : len(name)-1]
	}
	odd := strings.ContainsFunc(name, func(r rune) bool { return r != '.' && (r > 0xff || !nameBytes[r]) })
	return "@" + strings.ToLower(name), name != "" && len(name) < maxVariable && !odd
}

// Inputs returns the user variables that a text reads, and does not first give a value of its own.
// Unlike Variables, it leaves out what it is not sure of.
func Inputs(sql string, mode Mode) (names []string) {
	lex := lexer{src: sql, mode: mode}
	first := lex.next()
	if first.isOneOf("LOAD", "GET") { // these only assign theirs
		return nil
	}
	assigned := map[string]bool{}
	depth, into := 0, false
	for prev, t := first, lex.next(); t.kind != endOfText; prev, t = t, lex.next() {
		into = prev.is("INTO") || into && (t.kind == comma || prev.kind == comma)
		switch t.kind {
		case openParen:
			depth++
		case closeParen:
			depth--
		case userVar:
			name, ok := variableName(t)
			ahead := lex
			target := into || ahead.next().kind == assign || first.is("SET") && depth == 0 && (prev == first || prev.kind == comma)
			if target && !strings.EqualFold(ahead.next().src, t.src) {
				assigned[name] = true
			} else if ok && !target {
				names = append(names, name)
			}
		default:
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return assigned[name] })
}
