package sqlscan

// A purpose is what a text's statements are there for, taken together.
type purpose struct {
	prepares, works bool
	open            bool // the text has begun a transaction, and certainly not ended it
	pending         bool // ... and has worked in it
}

func (p *purpose) note(st *statement) {
	prepares := st.effects.Has(SetsUp)
	switch {
	case prepares:
		p.prepares = true
	case st.tidies: // it makes room for a set-up after it, and may undo one before
		p.prepares = false
	default:
		p.works = true
	}
	goesOn := p.open && st.plain
	p.open, p.pending = st.begins || goesOn, goesOn && (p.pending || !prepares)
}

func (p purpose) setsUp() bool { return p.prepares && !p.works || p.pending }

// ofKind gives the effects that follow from the first token of a statement that has been read.
func (st *statement) ofKind(first token) Effects {
	var buf keywordBuffer
	switch string(first.upper(&buf)) {
	case "SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE":
		return 0
	case "SHOW", "SAVEPOINT", "RELEASE", "COMMIT", "ROLLBACK", "USE":
		return NotDML
	case "SET", "DO": // some servers let a function that these call run dynamic SQL
		if !st.effects.Has(CallsFunction) {
			return NotDML
		}
	case "GRANT", "REVOKE", "PREPARE", "EXECUTE":
		return NotDML | Prepares | Escalates
	}
	if first.kind == openParen {
		return 0
	}
	return NotDML | Prepares
}

// mayCommit takes the first token of a statement that has been read.
func (st *statement) mayCommit(first token) bool {
	if st.effects.Has(SetsAutocommit | Commits | Calls) {
		return true
	}
	passes := first.isOneOf("USE", "EXPLAIN", "DESCRIBE", "DESC", "GET", "PREPARE", "DEALLOCATE") || first.is("SET") && !st.effects.Has(Escalates)
	return !st.plain && !passes && !st.effects.Has(Streams)
}

// onlyLocks reports whether a statement that has been read is there for its GET_LOCK.
func (st *statement) onlyLocks() bool {
	return st.selects && st.getsLock && !st.callsMore && !st.hasTable
}

// hidesKill reports whether a statement that has been read may answer a kill with OK.
// A write does not. MariaDB's DO drops any error of a function or a subquery.
func (st *statement) hidesKill() bool {
	return st.waits && st.query || st.isDo && st.effects.Has(NeedsSchema)
}
