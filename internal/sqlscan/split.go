package sqlscan

// Split returns a text's statements, each from its first token to its semicolon.
func Split(sql string, mode Mode) (statements []string) {
	lex := lexer{src: sql, mode: mode}
	for t := lex.next(); t.kind != endOfText; t = lex.next() {
		start, end := lex.pos-len(t.src), 0
		for ; !t.ends(); t = lex.next() {
			end = lex.pos
		}
		if end > start {
			statements = append(statements, sql[start:end])
		}
	}
	return statements
}
