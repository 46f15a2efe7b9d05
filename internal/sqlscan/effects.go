// Package sqlscan tells what a SQL text does to the connection that runs it,
// and hides a text's literals for display.
//
// It reads tokens, not grammar, and errs in a known direction: an effect that
// says "may" is set when in doubt, and one that says "certainly" is left out.
// What routines, triggers and views do inside is beyond its sight.
package sqlscan

import "strings"

// Effects is the set of things that a SQL text does.
type Effects uint32

const (
	// Changes means that the text may leave something on the connection: a
	// variable, a temporary table, a lock, a transaction begun by hand. It
	// implies Writes.
	Changes Effects = 1 << iota
	// SetsUp means that the text is certainly of no use without later calls in
	// its session: it only prepares that, or it leaves its work uncommitted. It
	// implies Changes.
	SetsUp
	// SwitchesSchema means that the text has a USE, or may run one. It implies
	// Changes.
	SwitchesSchema
	// SetsAutocommit means that a SET assigns the session's autocommit. It
	// implies Changes.
	SetsAutocommit
	// ReadsPrevious means that the first statement reads what an earlier one
	// left, as LAST_INSERT_ID() does.
	ReadsPrevious
	// ReadsDiagnostics means that the first statement reads something that a
	// USE would wipe. It implies ReadsPrevious.
	ReadsDiagnostics
	// NeedsSchema means that the text may name a table or a routine, or ask
	// for the current schema.
	NeedsSchema
	// Calls means that the text runs code unseen: a CALL, an EXECUTE or a
	// compound statement.
	Calls
	// Several means that the text may hold more than one statement.
	Several
	// Commits means that once all of the text has succeeded, the transaction
	// that was open has certainly ended, and the text began no other by hand.
	Commits
	// Streams means that the server may ask the client for a file.
	Streams
	// Writes means that the text may be more than a plain read.
	Writes
	// HidesKill means that a statement may answer a KILL QUERY by ending early
	// with no error, as SLEEP and CHECK TABLE do.
	HidesKill
	// Rebuilds means that a statement repairs or optimizes a table. A kill would
	// leave a MyISAM one corrupt. It implies HidesKill.
	Rebuilds

	// Assigns means that the text may set a user variable that it names. It implies Changes.
	Assigns
	// GetsLock means that the text may take a named lock. It implies Changes.
	GetsLock
	// Alters means that the text may leave something other than those two. It implies Changes.
	Alters
	// OutlastsReset means that a reset may not undo what the text leaves. It implies Alters.
	OutlastsReset
	// ReadsVariable means that the text may read a user variable.
	ReadsVariable
	// LocksRows means that a query may lock the rows that it reads.
	LocksRows
	// CallsFunction means that a query may call a stored function, which may write.
	CallsFunction
	// NotDML means that the text may be other than a SELECT, INSERT, UPDATE, DELETE or REPLACE.
	NotDML
	// Prepares means that the text may leave a prepared statement on the connection.
	Prepares
	// MayCommit means that the text may end a transaction of its own accord.
	MayCommit
	// Escalates means that the text may change the active role, or what an account or a role may do.
	Escalates
	// ReadsHistory means that the text may read the profiles or the optimizer's traces of earlier statements.
	ReadsHistory
	// CountsMore means that a query may leave FOUND_ROWS() above the number of rows that it returns.
	CountsMore
)

const (
	// certain holds the effects that must be left out when in doubt.
	certain = SetsUp | Commits
	// ordinary is what a statement does that is neither a read nor special.
	ordinary = Writes | NeedsSchema
	// unknown is the verdict on a statement that is not recognised.
	unknown = ordinary | Changes
	// unreadable is the verdict on a text in which servers may find other
	// statements than the lexer does.
	unreadable = unknown | SwitchesSchema | Calls | Several | NotDML | Prepares | MayCommit | Escalates

	setsUp           = SetsUp | Changes
	readsDiagnostics = ReadsDiagnostics | ReadsPrevious
)

// Has reports whether any of the given effects is in e.
func (e Effects) Has(some Effects) bool { return e&some != 0 }

var effectNames = [...]string{
	"Changes", "SetsUp", "SwitchesSchema", "SetsAutocommit", "ReadsPrevious", "ReadsDiagnostics",
	"NeedsSchema", "Calls", "Several", "Commits", "Streams", "Writes", "HidesKill", "Rebuilds",
	"Assigns", "GetsLock", "Alters", "OutlastsReset", "ReadsVariable", "LocksRows", "CallsFunction",
	"NotDML", "Prepares", "MayCommit", "Escalates", "ReadsHistory", "CountsMore",
}

// String lists the effects by name.
func (e Effects) String() string {
	var names []string
	for i, name := range effectNames {
		if e.Has(1 << i) {
			names = append(names, name)
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, "|")
}
