package sqlscan

// set reads a SET statement, one assignment at a time.
func (s *scanner) set() {
	s.add(Writes)
	s.stmt.query = true
	s.skip()
	if s.tok.isOneOf("DEFAULT", "RESOURCE") {
		// DEFAULT ROLE and RESOURCE GROUP have lists that are not assignments.
		s.giveUp()
		if s.tok.is("RESOURCE") {
			s.add(OutlastsReset)
		} else {
			s.add(Escalates)
		}
		return
	}
	global := false // a scope keyword holds until the next one
	password := false
	for {
		password = password || s.tok.is("PASSWORD") // which commits
		if isScope(s.tok) {
			global = isGlobalScope(s.tok)
			s.skip()
		}
		s.assignment(global)
		for !s.tok.ends() && (s.tok.kind != comma || s.stmt.depth > 0) {
			s.advance()
		}
		if s.tok.ends() {
			s.stmt.plain = s.stmt.effects.Has(SetsUp) && !s.stmt.effects.Has(SetsAutocommit) && !password
			return
		}
		s.skip()
	}
}

// assignment reads the target of one assignment.
func (s *scanner) assignment(global bool) {
	if s.tok.isOneOf("ROLE", "PASSWORD", "DEFAULT", "AUTHORIZATION") {
		s.add(Escalates)
	}
	switch {
	case s.tok.kind == sysVar:
		s.skip()
		global = false
		if isScope(s.tok) && s.peek().kind == dot {
			global = isGlobalScope(s.tok)
			s.skip()
			s.skip()
		}
	case s.tok.is("PASSWORD"):
		return
	case s.tok.kind == userVar, s.tok.is("ROLE"):
		global = false
	case s.tok.isOneOf("NAMES", "CHARSET", "CHARACTER", "CHAR"):
		global, s.stmt.changesMode = false, true
	}
	s.observeHistory()
	switch name := s.tok.unquoted(); {
	case name.kind != word && name.kind != userVar, name.is("DEFAULT"):
		s.giveUp()
	case name.kind == userVar:
		s.add(SetsUp | Assigns)
	case global:
	case name.is("AUTOCOMMIT"):
		s.add(setsUp | SetsAutocommit)
		s.stmt.begins = s.assignsOff()
	case name.is("COMPLETION_TYPE"): // a later COMMIT may chain
		s.add(setsUp)
		s.stmt.mayChain = true
	default:
		s.add(setsUp)
		s.stmt.changesMode = s.stmt.changesMode || name.isOneOf("SQL_MODE", "CHARACTER_SET_CLIENT")
	}
}

// assignsOff reports whether the variable just read is given a plain 0, OFF or FALSE.
func (s *scanner) assignsOff() bool {
	ahead := s.lex
	ahead.next() // =
	value, after := ahead.next(), ahead.next()
	return (value.src == "0" || value.isOneOf("OFF", "FALSE")) && (after.ends() || after.kind == comma)
}

// statementVariables reads MariaDB's "SET STATEMENT ... FOR", whose variables
// last for the statement that follows.
func (s *scanner) statementVariables() {
	for !s.tok.ends() && (s.stmt.depth > 0 || !s.tok.is("FOR")) {
		if s.tok.unquoted().is("COMPLETION_TYPE") {
			s.giveUp()
		}
		s.advance()
	}
	s.skip()
}

func isScope(t token) bool { return isGlobalScope(t) || t.isOneOf("SESSION", "LOCAL") }

func isGlobalScope(t token) bool { return t.isOneOf("GLOBAL", "PERSIST", "PERSIST_ONLY") }
