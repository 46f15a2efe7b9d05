package vars

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// maxNamed bounds the user variables that a session gathers. The server keeps one that is set to NULL.
const maxNamed = 2 * maxVariables

const collation = "collation_connection"

// A Ledger records how one session's variables differ from a new session's.
type Ledger struct {
	have     *Set
	doubted  bool     // any of have's values may have been changed since
	assigned []string // user variables that this lease's own statements may have set
	leftOver []string // those of earlier leases, until they are unset
	named    []string // all user variables that the session has had
	lasting  bool     // there is a change that only a reset can undo

	login Login
	asked map[string]string // a new session's values, where the login does not tell; "" if they cannot be set again
}

// A Login is what is known of a new session's variables.
type Login struct {
	// Values are SQL literals, by name.
	Values map[string]string
	// Complete means that any other user variable is unset, and any other system variable has its global value.
	Complete bool
}

// Open starts the record of a session that is as new.
func (l *Ledger) Open(login Login) { *l = Ledger{login: login} }

// Differs reports whether the session needs a Change to have just these variables.
func (l *Ledger) Differs(want *Set) bool {
	return l.doubted || len(l.leftOver) > 0 || !l.have.equal(want)
}

// Tag is that of the Set that the session has, and no Set's if that is in doubt.
func (l *Ledger) Tag() uint16 {
	if l.doubted || len(l.leftOver) > 0 {
		return 2
	}
	return l.have.Tag()
}

// Unknown lists the variables whose present values must go to Answer before a Change to want.
func (l *Ledger) Unknown(want *Set) (names []string) {
	for _, v := range want.list() {
		names = l.appendUnknown(names, v.name)
		if isUsers(v.name) && v.kind >= text {
			names = l.appendUnknown(names, collation)
		}
	}
	return names
}

// UnknownOf is Unknown for user variables that a statement may assign.
func (l *Ledger) UnknownOf(assigns []string) (names []string) {
	for _, name := range assigns {
		names = l.appendUnknown(names, name)
	}
	return names
}

func (l *Ledger) appendUnknown(names []string, name string) []string {
	_, asked := l.asked[name]
	known := asked || l.login.Complete || l.login.Values[name] != ""
	if known || slices.Contains(names, name) || !isUsers(name) && name != collation && !isRestorable(name) {
		return names
	}
	return append(names, name)
}

// Question returns the query whose one row Answer takes.
func Question(names []string) string {
	columns := make([]string, len(names))
	for i, name := range names {
		columns[i] = "@@SESSION." + name
		if isUsers(name) {
			columns[i] = "IF(" + name + " IS NULL, 'unset', 'set')"
		}
		columns[i] += " AS v" + strconv.Itoa(i)
	}
	return "SELECT " + strings.Join(columns, ", ") + " LIMIT 1"
}

// Answer records variables of a new session.
func (l *Ledger) Answer(names []string, row map[string]string) {
	if l.asked == nil {
		l.asked = map[string]string{}
	}
	for i, name := range names {
		switch answer := row["v"+strconv.Itoa(i)]; {
		case !isUsers(name):
			l.asked[name] = string(reported(answer).appendSetting(nil))
		case answer == "unset":
			l.asked[name] = unset
		default:
			l.asked[name] = ""
		}
	}
}

const unset = "NULL"

// defaultOf returns the SQL for the value that undoes a change to a variable, or "" if there is none.
func (l *Ledger) defaultOf(name string) string {
	known := cmp.Or(l.login.Values[name], l.asked[name])
	switch {
	case !isUsers(name) && !isRestorable(name):
		return ""
	case known != "" || !l.login.Complete:
		return known
	case isUsers(name):
		return unset
	}
	return "@@GLOBAL." + name
}

// Stuck returns a variable that the session has, that want lacks, and that no Change can take back.
func (l *Ledger) Stuck(want *Set) (name string, found bool) {
	for _, v := range l.have.list() {
		if !isUsers(v.name) && !want.Has(v.name) && l.defaultOf(v.name) == "" {
			return v.name, true
		}
	}
	return "", false
}

// Change returns the assignments that give the session just these variables, or "" if it needs
// none. It also reports whether they change sql_mode, and with it the way to escape an argument.
func (l *Ledger) Change(want *Set, how Spelling) (assignments string, changesMode bool) {
	b := make([]byte, 0, 128)
	begin := func(name string, unsets bool) {
		changesMode = changesMode || name == sqlMode
		if !isUsers(name) {
			b = append(b, "@@SESSION."...)
		} else if unsets { // NULL keeps the last value's type and collation, and an unset variable is binary
			b = append(append(b, name...), "=_binary X'',"...)
		}
		b = append(append(b, name...), '=')
	}
	undo := func(name string) {
		before := l.defaultOf(name)
		if isUsers(name) {
			before = cmp.Or(before, unset)
		}
		if !want.Has(name) && before != "" {
			begin(name, before == unset)
			b = append(append(b, before...), ',')
		}
	}
	for _, name := range l.leftOver {
		undo(name)
	}
	for _, v := range l.have.list() {
		undo(v.name)
	}
	for _, v := range want.list() {
		if isUsers(v.name) {
			begin(v.name, v.kind == null)
			b = append(v.appendUsers(b, how, strings.Trim(cmp.Or(l.login.Values[collation], l.asked[collation]), "'")), ',')
		} else if had, ok := l.have.get(v.name); !ok || had != v.value || l.doubted {
			begin(v.name, false)
			b = append(v.appendSetting(b), ',')
		}
	}
	return strings.TrimSuffix(string(b), ","), changesMode
}

// Changed records that the server has run the Change to want.
func (l *Ledger) Changed(want *Set) {
	l.have, l.doubted, l.leftOver = want, false, l.leftOver[:0]
	for _, v := range want.list() {
		l.note(v.name)
	}
}

// Assigned records user variables that one of the lease's statements may set.
func (l *Ledger) Assigned(names []string) {
	for _, name := range names {
		l.note(name)
		if len(l.assigned) <= maxNamed && !l.Assigns(name) {
			l.assigned = append(l.assigned, name)
		}
	}
}

func (l *Ledger) note(name string) {
	if l.defaultOf(name) == "" || len(l.named) > maxNamed {
		l.lasting = true
	} else if isUsers(name) && !slices.Contains(l.named, name) {
		l.named = append(l.named, name)
	}
}

// Assigns reports whether one of the lease's statements may have set that user variable.
func (l *Ledger) Assigns(name string) bool { return slices.Contains(l.assigned, name) }

// Doubt records that code which the pool cannot see may have changed any variable.
func (l *Ledger) Doubt() { l.doubted = l.have != nil }

// Lasting reports whether only a reset can make the session's variables as new.
func (l *Ledger) Lasting() bool { return l.lasting }

// EndLease leaves what the lease assigned to the next Change.
func (l *Ledger) EndLease() {
	for _, name := range l.assigned {
		if !slices.Contains(l.leftOver, name) {
			l.leftOver = append(l.leftOver, name)
		}
	}
	l.assigned = l.assigned[:0]
}
