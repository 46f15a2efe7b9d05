package sqlscan

import "unicode/utf8"

// Scan returns the effects of a text in a session with the given mode. It
// takes linear time and does not allocate.
//
// It reads the text once, unless that has comments which only some servers
// run. Then each way of reading it has a say, and there are at most 16.
func Scan(sql string, mode Mode) Effects {
	s := scanner{lex: lexer{src: sql, mode: mode}}
	effects := s.statements()
	for skipped := uint(1); skipped < 1<<s.lex.conditions.count && !s.lex.ambiguous; skipped++ {
		conditions := s.lex.conditions
		conditions.skipped = skipped
		s = scanner{lex: lexer{src: sql, mode: mode, conditions: conditions}}
		other := s.statements()
		effects = (effects|other)&^certain | effects&other
	}
	return effects
}

// scanner walks the statements of one reading of a text.
type scanner struct {
	lex       lexer
	tok, prev token
	stmt      statement
}

// statement is what is known so far of the statement being read.
type statement struct {
	effects     Effects
	depth       int  // of parentheses
	mayBegin    bool // it may leave a new transaction open
	mayChain    bool // it may make a later COMMIT begin one
	changesMode bool // it may change how later statements are read
	begins      bool // it certainly begins a transaction, or turns autocommit off
	plain       bool // it certainly ends none
	tidies      bool // it only removes a temporary table

	selects   bool // it is a SELECT or a DO
	isDo      bool
	hasTable  bool
	waits     bool // it calls a function that a kill ends early
	getsLock  bool
	lockDepth int  // that of GET_LOCK's arguments, while they are read
	callsMore bool // outside them, it calls what may write or release a lock

	query       bool    // it is a read unless a keyword says otherwise
	assignsVars bool    // it may assign any user variable that it names
	ifEmptyCall Effects // what the call just opened does if it has no argument
	inSysVar    bool    // the next name is a system variable's, or its scope
	qualified   bool    // the last name came after a dot
}

func (s *scanner) statements() Effects {
	var all Effects
	var purpose purpose
	first, modeChecked, mayChain := true, false, false
	for s.step(); s.tok.kind != endOfText; s.step() {
		if s.tok.kind == semicolon {
			continue
		}
		if s.stmt.changesMode && !modeChecked {
			modeChecked = true
			s.lex.ambiguous = s.lex.ambiguous || dependsOnMode(s.lex.src[s.lex.pos-len(s.tok.src):])
		}
		s.readStatement()
		purpose.note(&s.stmt)
		mayChain = mayChain || s.stmt.mayChain
		if first {
			all, first = s.stmt.effects, false
		} else {
			all = all.followedBy(&s.stmt)
		}
	}
	if mayChain {
		all &^= Commits
	}
	if all &^= SetsUp; purpose.setsUp() {
		all |= SetsUp
	}
	return s.conclude(all)
}

// dependsOnMode reports whether the mode could decide where a text's quotes end.
func dependsOnMode(sql string) bool { return sameInEveryMode(sql) < len(sql) }

// sameInEveryMode returns the length of the start of a text in which it could not.
func sameInEveryMode(sql string) int {
	for i := range len(sql) {
		if c := sql[i]; c == '\\' || c == '[' || c == '`' && i > 0 && sql[i-1] >= utf8.RuneSelf {
			return i
		}
	}
	return len(sql)
}

func (e Effects) followedBy(next *statement) Effects {
	if next.mayBegin {
		e &^= Commits
	}
	return e | next.effects&^readsDiagnostics | Several
}

func (s *scanner) conclude(e Effects) Effects {
	switch {
	case s.lex.ambiguous:
		e = e&^certain | unreadable
	case s.lex.unclosed:
		e = e&^certain | unknown | NotDML | Prepares
	case e.Has(SetsAutocommit):
		e &^= Commits
	}
	// Until here, Changes has stood for all but the two kinds that can be undone.
	if e.Has(Changes) {
		e |= Alters
	}
	if e.Has(Changes) && e.Has(ReadsHistory) { // it may turn on profiles or traces, which a view could read later
		e |= OutlastsReset
	}
	if e.Has(Alters | Assigns | GetsLock) {
		e |= Changes | Writes
	}
	return e
}

// readStatement reads from a statement's first token to its end.
func (s *scanner) readStatement() {
	s.stmt = statement{}
	versioned := s.lex.versioned
	for s.tok.is("SET") && s.peek().is("STATEMENT") {
		s.add(NotDML | Prepares)
		s.statementVariables()
	}
	first := s.tok
	s.classify()
	s.finish()
	s.add(s.stmt.ofKind(first))
	if s.stmt.mayCommit(first) {
		s.add(MayCommit)
	}
	if s.stmt.onlyLocks() {
		s.add(SetsUp)
	}
	if s.stmt.hidesKill() {
		s.add(HidesKill)
	}
	if versioned || s.stmt.mayBegin {
		s.stmt.effects &^= Commits
	}
}

func (s *scanner) add(e Effects) { s.stmt.effects |= e }

// giveUp marks the statement as one that could do anything.
func (s *scanner) giveUp() {
	s.add(unknown)
	s.stmt.mayBegin = true
}

// step moves to the next token. It is the only way past a semicolon.
func (s *scanner) step() {
	s.prev = s.tok
	s.tok = s.lex.next()
}

// skip moves to the statement's next token, if any, without looking at it.
func (s *scanner) skip() {
	if !s.tok.ends() {
		s.step()
	}
}

// advance moves to the statement's next token, if any, and notes what it does.
func (s *scanner) advance() {
	if !s.tok.ends() {
		s.step()
		s.observe()
	}
}

// accept advances past the keyword if it is the current token.
func (s *scanner) accept(keyword string) bool {
	if !s.tok.is(keyword) {
		return false
	}
	s.advance()
	return true
}

func (s *scanner) peek() token {
	ahead := s.lex
	return ahead.next()
}

// finish advances to the end of the statement.
func (s *scanner) finish() {
	for !s.tok.ends() {
		s.step()
		s.observe()
	}
}

// find advances to the first of the keywords outside parentheses, and reports
// whether the statement has one.
func (s *scanner) find(keywords ...string) bool {
	for ; !s.tok.ends(); s.advance() {
		if s.stmt.depth == 0 && s.prev.kind != dot && s.tok.isOneOf(keywords...) {
			return true
		}
	}
	return false
}

// passParens advances from an opening parenthesis to just past its partner.
func (s *scanner) passParens() {
	for s.stmt.depth > 0 && !s.tok.ends() {
		s.advance()
	}
	s.advance()
}
