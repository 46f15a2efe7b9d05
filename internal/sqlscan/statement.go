package sqlscan

// classify judges a statement by its first words. It may stop anywhere in it.
func (s *scanner) classify() {
	if s.tok.kind == openParen {
		s.stmt.query, s.stmt.plain, s.stmt.selects, s.stmt.depth = true, true, true, 1
		return
	}
	var buf keywordBuffer
	switch string(s.tok.upper(&buf)) {
	case "DO":
		s.stmt.isDo = true
		s.add(Writes)
		fallthrough
	case "SELECT":
		s.stmt.query, s.stmt.plain, s.stmt.selects = true, true, true
	case "WITH", "VALUES":
		s.stmt.query, s.stmt.plain = true, true
	case "TABLE":
		s.stmt.query, s.stmt.plain = true, true
		s.add(NeedsSchema)
	case "INSERT", "UPDATE", "DELETE", "REPLACE":
		s.stmt.plain = true
		s.add(ordinary)
	case "CACHE", "CHANGE", "CHECKSUM", "DEALLOCATE", "INSTALL", "KILL", "PURGE",
		"RESET", "RESIGNAL", "SIGNAL", "STOP", "UNINSTALL", "UNLOCK":
		s.add(ordinary)
	case "SAVEPOINT", "RELEASE":
		s.stmt.plain = true
		s.add(Writes)
	case "SHOW":
		s.show()
	case "EXPLAIN", "DESCRIBE", "DESC", "HELP":
		s.advance()
		s.stmt.query = s.tok.is("ANALYZE") // which runs the statement
		s.add(NeedsSchema)
	case "GET":
		s.stmt.assignsVars = true
		s.add(readsDiagnostics | Writes)
	case "CALL":
		s.stmt.assignsVars, s.stmt.mayBegin = true, true
		s.add(ordinary | Calls)
	case "LOAD":
		s.load()
	case "SET":
		s.set()
	case "USE":
		s.add(setsUp | SwitchesSchema)
	case "EXECUTE":
		s.giveUp()
		s.add(SwitchesSchema | Calls)
	case "PREPARE", "HANDLER":
		s.add(unknown)
	case "BEGIN":
		s.begin()
	case "START":
		s.start()
	case "XA":
		s.xa()
	case "COMMIT", "ROLLBACK":
		s.endTransaction()
	case "LOCK":
		s.lock()
	case "FLUSH":
		s.flush()
	case "CREATE", "ALTER", "DROP":
		s.definition()
	case "TRUNCATE", "RENAME", "GRANT", "REVOKE":
		s.add(ordinary | Commits)
		if s.peek().is("USER") {
			s.add(Escalates)
		}
	case "ANALYZE", "CHECK", "OPTIMIZE", "REPAIR":
		s.maintenance()
	case "IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR", "DECLARE":
		s.compound()
	default:
		if s.peek().kind == colon || s.tok.src == "<" { // label: or <<label>>
			s.compound()
		}
		s.giveUp()
		s.add(Escalates)
	}
}

func (s *scanner) show() {
	s.stmt.plain = true
	s.advance()
	if s.tok.is("COUNT") {
		for !s.tok.ends() && s.prev.kind != closeParen {
			s.skip()
		}
	}
	if s.tok.isOneOf("WARNINGS", "ERRORS") {
		s.add(readsDiagnostics)
	} else {
		s.add(NeedsSchema)
	}
	if s.tok.isOneOf("PROFILE", "PROFILES") {
		s.add(ReadsHistory)
	}
}

func (s *scanner) load() {
	s.add(ordinary)
	s.advance()
	if !s.tok.is("INDEX") {
		s.stmt.assignsVars = true
		s.add(Streams)
	}
}

func (s *scanner) begin() {
	next := s.peek()
	if s.lex.mode&oracleSyntax != 0 || !next.ends() && !next.is("WORK") {
		s.compound()
		return
	}
	s.beginTransaction()
}

func (s *scanner) start() {
	s.advance()
	if s.tok.is("TRANSACTION") {
		s.beginTransaction()
	} else {
		s.giveUp()
	}
}

func (s *scanner) xa() {
	s.advance()
	if s.tok.isOneOf("START", "BEGIN") {
		s.beginTransaction()
	} else {
		s.giveUp()
	}
}

func (s *scanner) beginTransaction() {
	s.add(setsUp)
	s.stmt.mayBegin, s.stmt.begins = true, true
}

// endTransaction reads a COMMIT or a ROLLBACK.
func (s *scanner) endTransaction() {
	s.add(Writes)
	s.advance()
	s.accept("WORK")
	if s.tok.is("TO") {
		s.stmt.plain = true
		return
	}
	for ; !s.tok.ends(); s.advance() {
		negated := s.prev.is("NO") && s.tok.isOneOf("CHAIN", "RELEASE")
		if !negated && !s.tok.isOneOf("AND", "NO") {
			s.add(Changes)
			s.stmt.mayBegin = true
		}
	}
	s.add(Commits)
}

func (s *scanner) lock() {
	s.add(unknown | setsUp)
	s.advance()
	if s.tok.isOneOf("TABLE", "TABLES") {
		s.add(Commits)
	}
}

func (s *scanner) flush() {
	s.add(ordinary | Commits)
	for ; !s.tok.ends(); s.advance() {
		switch {
		case s.tok.is("LOCK") && s.prev.is("READ"), s.tok.is("EXPORT") && s.prev.is("FOR"):
			s.add(setsUp)
		case s.tok.isOneOf("LOCK", "EXPORT"):
			s.add(Changes)
		}
	}
}

// maintenance tells ANALYZE TABLE and its kin from MariaDB's ANALYZE SELECT.
func (s *scanner) maintenance() {
	verb := s.tok
	s.add(ordinary)
	s.advance()
	if s.tok.isOneOf("LOCAL", "NO_WRITE_TO_BINLOG") {
		s.advance()
	}
	if s.tok.isOneOf("TABLE", "TABLES") {
		s.add(Commits | upkeep(verb))
	}
}

// upkeep gives the effects of a word before TABLE or PARTITION. These statements
// report their failures as rows.
func upkeep(verb token) Effects {
	switch {
	case verb.isOneOf("OPTIMIZE", "REPAIR"):
		return HidesKill | Rebuilds
	case verb.isOneOf("ANALYZE", "CHECK"):
		return HidesKill
	}
	return 0
}

// compound reads a block that runs at once. The server undoes little of what
// it does, so it always counts as a change.
func (s *scanner) compound() {
	s.giveUp()
	s.add(Calls | Escalates)
	s.skipBody()
}
