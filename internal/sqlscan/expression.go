package sqlscan

// observe notes what the current token does wherever in a statement it stands.
func (s *scanner) observe() {
	st := &s.stmt
	if st.inSysVar {
		s.observeSysVar()
	}
	switch s.tok.kind {
	case quotedName:
		st.qualified = s.prev.kind == dot
		s.observeHistory()
	case word:
		s.observeHistory()
		if st.qualified = s.prev.kind == dot; st.query {
			s.observeQueryWord()
		}
		s.observeSequence()
	case openParen:
		st.depth++
		s.observeCall()
	case closeParen:
		if st.depth--; st.depth < st.lockDepth {
			st.lockDepth = 0
		}
		if s.prev.kind == openParen {
			s.add(st.ifEmptyCall)
		}
	case userVar:
		if s.add(ReadsVariable); st.assignsVars || s.prev.is("INTO") {
			s.add(Assigns)
		}
	case assign:
		if s.prev.kind == userVar {
			s.add(Assigns)
		}
	case sysVar:
		st.inSysVar = true
	case dot:
		if !st.inSysVar {
			s.add(NeedsSchema)
		}
	default:
	}
}

// observeHistory looks for the names of the tables, and of the variables that fill them.
func (s *scanner) observeHistory() {
	if name := s.tok.unquoted(); name.is("PROFILING") || name.is("OPTIMIZER_TRACE") {
		s.add(ReadsHistory)
	}
}

// observeSysVar follows @@name and @@scope.name.
func (s *scanner) observeSysVar() {
	name := s.tok.unquoted()
	if s.tok.kind == dot || s.prev.kind == sysVar && name.isOneOf("SESSION", "LOCAL", "GLOBAL") {
		return
	}
	s.stmt.inSysVar = false
	switch {
	case name.isOneOf("WARNING_COUNT", "ERROR_COUNT"):
		s.add(readsDiagnostics)
	case name.isOneOf("LAST_INSERT_ID", "IDENTITY", "LAST_GTID", "TIDB_LAST_TXN_INFO", "TIDB_LAST_QUERY_INFO"):
		s.add(ReadsPrevious)
	}
}

// observeQueryWord looks for the tables and the writes in what began as a read.
func (s *scanner) observeQueryWord() {
	switch t := s.tok; {
	case t.is("FROM"):
		if !s.stmt.hasTable && !s.peek().is("DUAL") {
			s.stmt.hasTable = true
			s.add(NeedsSchema)
		}
	case t.is("TABLE"), s.prev.is("INTO"): // OUTFILE's path starts at the schema
		s.add(NeedsSchema)
	case s.prev.kind == dot:
	case t.is("INTO"):
		s.add(Writes)
	case t.isOneOf("LIMIT", "OFFSET", "FETCH", "PROCEDURE"),
		t.isOneOf("SQL_CALC_FOUND_ROWS", "ROLLUP", "UNION", "EXCEPT", "INTERSECT", "MINUS"): // which count past sql_select_limit
		s.add(CountsMore)
	case t.isOneOf("UPDATE", "SHARE") && s.prev.isOneOf("FOR", "IN"):
		s.add(LocksRows)
	case t.is("DELETE"), t.is("UPDATE"), t.isOneOf("INSERT", "REPLACE") && s.peek().kind != openParen:
		s.stmt.query = false
		s.add(ordinary)
	}
}

// observeCall looks at the name, if any, before an opening parenthesis.
func (s *scanner) observeCall() {
	s.stmt.ifEmptyCall = 0
	if s.prev.kind != word && s.prev.kind != quotedName {
		return
	}
	var buf keywordBuffer
	name := s.prev.unquoted().upper(&buf)
	if s.stmt.query && (s.stmt.qualified || s.prev.kind == quotedName) {
		s.add(CallsFunction)
	}
	switch string(name) {
	case "GET_LOCK", "SERVICE_GET_READ_LOCKS", "SERVICE_GET_WRITE_LOCKS",
		"VERSION_TOKENS_LOCK_SHARED", "VERSION_TOKENS_LOCK_EXCLUSIVE":
		s.stmt.getsLock, s.stmt.waits, s.stmt.lockDepth = true, true, s.stmt.depth
		if string(name) == "GET_LOCK" {
			s.add(GetsLock)
		} else {
			s.add(Changes)
		}
	case "SLEEP", "BENCHMARK":
		s.stmt.waits = true
	case "MASTER_POS_WAIT", "SOURCE_POS_WAIT", "MASTER_GTID_WAIT", "WAIT_FOR_EXECUTED_GTID_SET":
		s.stmt.waits = true
		s.add(NeedsSchema) // where it is not built in, it may be a routine
	case "ROW_COUNT":
		s.stmt.ifEmptyCall = readsDiagnostics
	case "LAST_INSERT_ID", "FOUND_ROWS":
		s.stmt.ifEmptyCall = ReadsPrevious
	case "LASTVAL", "WSREP_LAST_WRITTEN_GTID":
		s.add(ReadsPrevious | NeedsSchema)
	case "NEXTVAL", "SETVAL":
		s.add(ordinary)
	case "COALESCE", "CONCAT", "CONNECTION_ID", "GREATEST", "IFNULL", "LEAST", "NULLIF", "VERSION":
	case "AND", "ELSE", "IF", "IN", "NOT", "OR", "SELECT", "THEN", "UNION", "WHEN":
		// Reserved words, so a routine of that name has to be quoted.
		if s.prev.kind == quotedName {
			s.add(NeedsSchema)
		}
	default:
		s.stmt.callsMore = s.stmt.callsMore || s.stmt.lockDepth == 0
		if s.add(NeedsSchema); s.stmt.query && !inert[string(name)] {
			s.add(CallsFunction)
		}
	}
}

// observeSequence looks for the ways to use a sequence that are not calls.
func (s *scanner) observeSequence() {
	oracleMember := s.prev.kind == dot && s.lex.mode&oracleSyntax != 0
	valueFor := s.tok.is("VALUE") && s.peek().is("FOR")
	switch {
	case valueFor && s.prev.is("PREVIOUS"), oracleMember && s.tok.is("CURRVAL"):
		s.add(ReadsPrevious | NeedsSchema)
	case valueFor && s.prev.is("NEXT"), oracleMember && s.tok.is("NEXTVAL"):
		s.add(ordinary)
	}
}
