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
	ok = true
	for t := lex.next(); t.kind != endOfText; t = lex.next() {
		if t.kind != userVar {
			continue
		}
		name, plain := variableName(t)
		ok = ok && plain
		if len(names) == 0 || names[len(names)-1] != name {
			names = append(names, name)
		}
	}
	return names, ok && !lex.ambiguous && !lex.unclosed && lex.conditions.count == 0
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

// Inputs returns the user variables that a text reads, and gives no value that is free of the old one.
func Inputs(sql string, mode Mode) (names []string) {
	lex := lexer{src: sql, mode: mode}
	assigned := map[string]bool{}
	for first := lex.next(); first.kind != endOfText; first = lex.next() {
		if first.kind != semicolon {
			names = appendInputs(names, &lex, first, assigned)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return assigned[name] })
}

// appendInputs reads the rest of one statement.
func appendInputs(names []string, lex *lexer, first token, assigned map[string]bool) []string {
	depth, into := 0, false
	target, targetDepth := "", 0 // the variable whose new value is being read, unless that names it
	for prev, t := first, lex.next(); !t.ends(); prev, t = t, lex.next() {
		into = prev.is("INTO") || into && (t.kind == comma || prev.kind == comma)
		if depth == targetDepth && (t.kind == comma || t.kind == closeParen || t.is("FROM")) {
			assigned[target], target = true, ""
		}
		switch t.kind {
		case openParen:
			depth++
		case closeParen:
			depth--
		case userVar:
			name, _ := variableName(t)
			ahead := *lex
			switch {
			case into, first.isOneOf("LOAD", "GET"): // these only assign theirs
				assigned[name] = true
			case ahead.next().kind == assign, first.is("SET") && depth == 0 && (prev == first || prev.kind == comma):
				assigned[target], target, targetDepth = true, name, depth
			default:
				names = append(names, name)
				if name == target {
					target = ""
				}
			}
		default:
		}
	}
	assigned[target] = true
	return names
}
