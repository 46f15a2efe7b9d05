package borrow

import "database/sql/driver"

// A Statement is one call's SQL and arguments.
type Statement struct {
	SQL   string
	Named []driver.NamedValue // from database/sql, or
	Args  []any               // from the native API
	Kept  bool                // it comes from a *sql.Stmt, so the server prepares it
	Alone bool                // the lease certainly ends with it
	// Strays counts the lease's statements that may have left its schema before this one was prepared.
	Strays int

	hash uint64
}

// Hash is that of its text.
func (st *Statement) Hash() uint64 {
	if st.hash == 0 {
		st.hash = Hash(st.SQL)
	}
	return st.hash
}

// Intent is that of a lease that begins with this statement.
func (st *Statement) Intent() Intent {
	if st.Kept || len(st.Named)+len(st.Args) > 0 {
		return statementIntent(st.Hash(), st.Kept)
	}
	return textIntent()
}
