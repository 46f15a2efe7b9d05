package sqlscan

// definition reads a CREATE, an ALTER or a DROP.
func (s *scanner) definition() {
	s.add(ordinary)
	creates := s.tok.is("CREATE")
	drops := s.tok.is("DROP")
	s.advance()
	replaces := s.accept("OR") && s.accept("REPLACE")
	s.skipModifiers()

	var buf keywordBuffer
	switch string(s.tok.upper(&buf)) {
	case "TEMPORARY":
		if s.stmt.plain, s.stmt.tidies = true, drops; !drops {
			s.add(setsUp)
		}
	case "PREPARE":
	case "DATABASE", "SCHEMA":
		// If it is the current one, the session loses it or its character set.
		s.add(Commits)
		if !creates || replaces {
			s.add(Changes)
		}
	case "TABLE", "TABLES":
		s.add(Commits)
		for creates && s.find("TRANSACTION") {
			if s.prev.is("START") { // MySQL leaves this one open
				s.giveUp()
			}
			s.advance()
		}
		for !creates && !drops && s.find("PARTITION") {
			s.add(upkeep(s.prev))
			s.advance()
		}
	case "INDEX", "SEQUENCE":
		s.add(Commits)
	case "USER", "ROLE":
		s.add(Commits | Escalates)
	case "VIEW":
		s.add(Commits)
		s.skipStatement()
	case "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT":
		s.add(Commits)
		if creates || !drops && s.tok.is("EVENT") {
			s.storedProgram()
		}
	default:
		s.giveUp()
	}
}

// skipModifiers passes what may stand before the kind of object.
func (s *scanner) skipModifiers() {
	for {
		switch {
		case s.accept("DEFINER"):
			s.advance() // =
			s.advance() // the user
			for k := s.tok.kind; k == userVar || k == openParen || k == closeParen; k = s.tok.kind {
				s.advance()
			}
		case s.accept("ALGORITHM"), s.accept("SQL"): // = MERGE, SECURITY INVOKER
			s.advance()
			s.advance()
		case s.tok.isOneOf("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR", "AGGREGATE", "ONLINE", "IGNORE"):
			s.advance()
		default:
			return
		}
	}
}

// storedProgram reads the definition of a routine, a trigger or an event. Its
// body does not run now, and may hold semicolons.
func (s *scanner) storedProgram() {
	if s.lex.mode&oracleSyntax != 0 {
		s.giveUp()
		return
	}
	switch {
	case s.tok.is("TRIGGER"):
		s.find("EACH")
		s.advance()
		s.accept("ROW")
		if s.accept("FOLLOWS") || s.accept("PRECEDES") {
			s.advance()
		}
	case s.tok.is("EVENT"):
		s.advance()
		s.advance() // the name, which may be "do"
		s.find("DO")
		s.advance()
	default:
		s.routineHeader()
	}
	if s.tok.isOneOf("AS", "USING") { // another language, in quotes that only MySQL knows
		s.lex.ambiguous = true
	}
	s.skipBody()
}

// routineHeader advances to the body of a procedure or a function.
func (s *scanner) routineHeader() {
	for !s.tok.ends() && s.tok.kind != openParen {
		s.skip()
	}
	s.stmt.depth = 1
	s.passParens()
	if s.accept("RETURNS") {
		// Types take many forms, but a function's body is a RETURN or a block.
		for !s.tok.ends() && !opensBlock(s.tok) && !s.tok.isOneOf("RETURN", "AS") {
			s.skip()
		}
		return
	}
	for s.tok.kind == text || s.tok.kind == word && s.prev.is("LANGUAGE") || s.tok.isOneOf(
		"COMMENT", "LANGUAGE", "SQL", "NOT", "DETERMINISTIC", "CONTAINS", "NO", "READS", "MODIFIES", "DATA", "SECURITY", "DEFINER", "INVOKER") {
		s.skip()
	}
}
