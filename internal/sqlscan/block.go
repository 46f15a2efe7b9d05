package sqlscan

// skipBody passes one statement of a stored program, with all that is nested
// in it. BEGIN and END are legal column names, and IF and REPEAT are functions
// too, so these words count only where a statement starts.
func (s *scanner) skipBody() {
	depth := 0
	for {
		switch {
		case s.tok.kind == endOfText:
			s.lex.ambiguous = s.lex.ambiguous || depth > 0
			return
		case s.tok.kind != semicolon && s.peek().kind == colon: // a label
			s.skip()
			s.skip()
		case opensBlock(s.tok):
			depth++
			s.skipBlockHeader()
		case s.tok.isOneOf("ELSE", "ELSEIF", "WHEN"):
			s.skipBlockHeader()
		case s.tok.is("DECLARE") && s.skipHandlerHeader():
		default:
			if s.tok.isOneOf("END", "UNTIL") {
				depth--
			}
			s.skipStatement()
			if depth <= 0 {
				return
			}
			s.step()
		}
	}
}

func opensBlock(t token) bool {
	return t.isOneOf("BEGIN", "IF", "CASE", "LOOP", "REPEAT", "WHILE", "FOR")
}

// skipBlockHeader moves from the first word of a block or a branch to its
// first statement.
func (s *scanner) skipBlockHeader() {
	switch {
	case s.tok.isOneOf("IF", "ELSEIF", "CASE", "WHEN"):
		s.skipCondition("THEN")
	case s.tok.isOneOf("WHILE", "FOR"):
		s.skipCondition("DO")
	default:
		s.skip()
		if s.tok.is("NOT") { // ATOMIC
			s.skip()
			s.skip()
		}
	}
}

// skipCondition moves past the keyword that ends a condition, which may have
// CASE expressions of its own.
func (s *scanner) skipCondition(keyword string) {
	parens, cases := 0, 0
	for s.skip(); !s.tok.ends(); s.skip() {
		switch {
		case s.tok.kind == openParen:
			parens++
		case s.tok.kind == closeParen:
			parens--
		case parens > 0 || s.prev.kind == dot:
		case s.tok.is("CASE"):
			cases++
		case s.tok.is("END") && cases > 0:
			cases--
		case s.tok.is(keyword) && cases == 0:
			s.skip()
			return
		}
	}
	s.lex.ambiguous = true
}

// skipHandlerHeader moves from a DECLARE to the statement of the handler that
// it declares, and reports whether it declares one.
func (s *scanner) skipHandlerHeader() bool {
	if !s.peek().isOneOf("CONTINUE", "EXIT") {
		return false
	}
	for !s.tok.ends() && !s.tok.is("FOR") {
		s.skip()
	}
	for more := true; more; more = s.tok.kind == comma {
		s.skip()
		for s.tok.isOneOf("NOT", "SQLSTATE") || s.prev.is("SQLSTATE") && s.tok.is("VALUE") {
			s.skip()
		}
		s.skip()
	}
	return true
}

// skipStatement moves to the end of a statement that does not run now.
func (s *scanner) skipStatement() {
	for !s.tok.ends() {
		s.skip()
	}
}
