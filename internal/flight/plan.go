package flight

import (
	"strings"

	"github.com/caelus/caelus/internal/dialect"
)

// Due is what a session needs before a statement may run. An empty field is not needed.
type Due struct {
	Reset    bool
	Rollback string
	// ClearFoundRows goes with Restore, and ahead of it, so that both are done once that is.
	ClearFoundRows string
	// These are assignments: the login's after a reset, the lease's variables, and the commit mode.
	Restore, Variables, Autocommit string
	ClearLeftovers                 []string
	Role, Schema                   string
	Isolation, Begin               string
	// InSchema names the schema that must still be current, or else the statement must not be prepared. A cached one needs none.
	InSchema string
	// InTransaction means that the statement must not run unless the transaction is still open.
	InTransaction bool
	// Last is a statement that only ends the guard.
	Last string

	// Precaution means that Rollback and Schema are due only because a procedure has run.
	Precaution bool
	// ChangesEscaping means that the driver would escape an argument for the wrong sql_mode.
	ChangesEscaping bool
}

// AllowsCached reports whether a statement that is already prepared may be run now. It
// would run even if its guard failed, which is harmless only if that is a precaution.
func (d *Due) AllowsCached() bool {
	return !d.Reset && d.Restore == "" && d.Variables == "" && d.Autocommit == "" && d.ClearLeftovers == nil && d.Role == "" &&
		d.Isolation == "" && d.Begin == "" && !d.InTransaction && d.Last == "" && (d.Precaution || d.Rollback == "" && d.Schema == "")
}

// OnlyRestores reports whether a step of that kind only brings back what the login had, so that a new
// connection would not need it. With schemaRoles, a Role that goes with a Schema is that schema's.
func (d *Due) OnlyRestores(kind Kind, schemaRoles bool) bool {
	return kind == ClearLeftovers || kind == Set && d.Restore != "" && d.Variables == "" || kind == Role && (!schemaRoles || d.Schema == "")
}

// A Statement is what Plan needs to know of the caller's. The zero Statement is none.
type Statement struct {
	SQL string
	// Binary means that the server prepares it.
	Binary bool
	// WantsRows means that the caller will read its result.
	WantsRows bool
	// Joinable means that it can end the guard's query: see Link.
	Joinable bool
	// Escaped means that the driver puts arguments into it.
	Escaped bool
	// Cached means that it is prepared already, with ID. Otherwise ID is the predicted one, or zero for none.
	Cached bool
	ID     uint32
	// ArgumentBytes bounds the size of its arguments.
	ArgumentBytes int
	// OneCharset means that the session does not convert what is in quotes.
	OneCharset bool
	// OnlyReads means that it neither prepares nor is seen to write. Such a statement seldom fails, and cannot
	// close itself, so whether its id exists need only be asked after an error.
	OnlyReads bool
	// ReadsDiagnostics means that a command just ahead of it would wipe what it reads.
	ReadsDiagnostics bool
}

// A Link is what a connection has been shown to do.
type Link struct {
	// Flies means that it takes several commands in one write.
	Flies bool
	// Forgets means that the server can restart behind the open socket.
	Forgets bool
	// Proxied means that a SET of autocommit must stand alone.
	Proxied bool
	// Untried means that it has yet to show that it runs what follows a USE, which some proxies drop.
	Untried bool
	// CachesResults means that its query cache has answered a Named statement, and left out the columns.
	CachesResults bool
	// UTF8 means that it reads a name as it is written.
	UTF8 bool
	// MaxQuery is the most bytes that one query may have.
	MaxQuery int
}

// maxBehindPrepare is what may be written while the server sends the reply to a prepare. With
// more, each side could wait for the other to read.
const maxBehindPrepare = 16 << 10

// Plan fills in the flight for a statement. It reuses the flight's memory.
func (f *Flight) Plan(due *Due, st *Statement, link Link) {
	*f = Flight{Text: st.SQL, Resets: due.Reset, Guard: f.Guard[:0], ID: st.ID}
	f.listGuard(due, link)
	untried := link.Untried && due.Schema != ""
	if untried && f.Guard[len(f.Guard)-1].Kind == Use {
		f.add(Plain, "DO 0")
	}
	together := f.CanGoTogether(link)
	room := link.MaxQuery - f.guardBytes()
	predictable := together && !untried && st.ID != 0 && !st.ReadsDiagnostics

	switch {
	case !st.Binary:
		joins := together && !untried && st.Joinable && len(st.SQL)+2*st.ArgumentBytes < room && (!st.Escaped || !due.ChangesEscaping)
		f.Form, f.Apart = Text, !joins
	case st.Cached:
		f.Form, f.Apart, f.Checks = Cached, !together || untried, link.Flies && link.Forgets && !st.ReadsDiagnostics
	case predictable && len(f.Guard) == 0 && len(st.SQL) < room && st.ArgumentBytes <= maxBehindPrepare:
		f.Form, f.Prepare.Text = Predicted, st.SQL
	case predictable && st.SQL != "" && 2*len(st.SQL) < room && (!st.WantsRows || !link.CachesResults):
		f.Form, f.Checks = Named, link.Forgets || !st.OnlyReads
		f.name(st.SQL, link.UTF8 && st.OneCharset)
	default:
		f.Form, f.Apart = Awaited, !together
	}
}

func (f *Flight) listGuard(due *Due, link Link) {
	f.add(Rollback, due.Rollback)
	f.add(ClearFoundRows, due.ClearFoundRows)
	if link.Proxied {
		f.add(Set, due.Variables)
		f.add(Autocommit, prefixed("SET ", due.Autocommit))
	} else { // one SET is less work for the server than several
		f.add(Set, joined(joined(due.Restore, due.Variables), due.Autocommit))
	}
	for _, statement := range due.ClearLeftovers {
		f.add(ClearLeftovers, statement)
	}
	f.add(Role, due.Role)
	f.add(Use, due.Schema)
	f.add(Isolation, due.Isolation)
	f.add(Begin, due.Begin)
	if due.InSchema != "" {
		name := string(AppendHex(nil, due.InSchema))
		f.add(InSchema, dialect.Assert("DATABASE()=_utf8mb4 "+name+" AND (@@lower_case_table_names OR CAST(DATABASE() AS BINARY)="+name+")"))
	}
	if due.InTransaction {
		f.add(InTransaction, dialect.Assert("@@in_transaction"))
	}
	f.add(Plain, due.Last)
}

func (f *Flight) add(kind Kind, text string) {
	if text != "" {
		f.Guard = append(f.Guard, Step{Kind: kind, Text: text})
	}
}

// name has the guard prepare a text. Quotes spare the server a variable, and often a SET. Any text that
// a mode or a character set could change in them, as MySQL does an emoji, travels as hex.
func (f *Flight) name(sql string, mayQuote bool) {
	if mayQuote && isQuotable(sql) {
		f.Guard = append(f.Guard, Step{Kind: Name, Text: "PREPARE " + StatementName + " FROM ", Statement: sql})
		return
	}
	at := 0
	for at < len(f.Guard) && f.Guard[at].Kind < Set {
		at++
	}
	if at == len(f.Guard) || f.Guard[at].Kind != Set {
		f.Guard = append(f.Guard, Step{})
		copy(f.Guard[at+1:], f.Guard[at:])
		f.Guard[at] = Step{Kind: Set}
	}
	f.Guard[at].Statement = sql
	f.add(Name, "PREPARE "+StatementName+" FROM "+TextVariable)
}

// CanGoTogether reports whether the guard can be one query. Multi-statements are on for that, so it
// may hold no semicolon but its own: then no mistake in quoting can admit another statement.
func (f *Flight) CanGoTogether(link Link) bool {
	for i := range f.Guard {
		s := &f.Guard[i]
		if strings.Contains(s.Text, ";") || !link.UTF8 && !IsASCII(s.Text) {
			return false
		}
	}
	return link.Flies
}

// guardBytes is an upper bound, with room for the statements that name adds.
func (f *Flight) guardBytes() int {
	size := 128
	for i := range f.Guard {
		size += 2*len(f.Guard[i].Text) + len("USE ``;")
	}
	return size
}

func joined(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "," + b
}

func prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}
