package roles

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Grant is one line of SHOW GRANTS. It gives either privileges or roles. The fields that hold
// SQL have it as the server wrote it, and none has the password hash that MariaDB appends.
type Grant struct {
	Privileges []string // SQL, each with any list of columns
	On         string   // SQL
	Schema     string   // empty for a global grant
	Object     string   // a table or a routine; empty for a whole schema
	Grantable  bool

	Roles []Role

	To string // SQL

	wildcards bool // Schema is a pattern, as for LIKE
}

// A Role is a role's name. Only MySQL's have a host, which is empty here for the usual %.
type Role struct{ Name, Host string }

// String returns the role as SQL.
func (r Role) String() string {
	if r.Host == "" {
		return Quote(r.Name)
	}
	return Quote(r.Name) + "@" + Quote(r.Host)
}

// String returns a grant's privileges and what they are on, as SQL.
func (g Grant) String() string { return strings.Join(g.Privileges, ", ") + " ON " + g.On }

// Global reports whether the grant gives privileges on the whole server.
func (g Grant) Global() bool { return g.On == "*.*" }

// Gives reports whether the grant has a privilege, by name or among ALL.
func (g Grant) Gives(privilege string) bool {
	return slices.Contains(g.Privileges, privilege) || slices.Contains(g.Privileges, "ALL PRIVILEGES")
}

// harmless are the global privileges that reach no tenant's data. BINLOG MONITOR, which is
// MariaDB's name for REPLICATION CLIENT, is not among them: it shows every tenant's writes.
var harmless = []string{"USAGE", "SHOW DATABASES", "REPLICATION CLIENT", "REPLICA MONITOR", "SLAVE MONITOR"}

// Crossing returns those of a global grant's privileges with which one tenant could reach another.
func (g Grant) Crossing() []string {
	return slices.DeleteFunc(slices.Clone(g.Privileges), func(p string) bool { return slices.Contains(harmless, p) })
}

// Show runs a form of SHOW GRANTS.
func (s Syntax) Show(q Query, statement string) ([]Grant, error) {
	lines, err := q(statement)
	if err != nil {
		return nil, err
	}
	return s.Parse(lines)
}

// How a name is quoted depends on sql_mode, sql_quote_show_create and the server's version.
const (
	quoted = "`(?:[^`]|``)*`" + `|"(?:[^"]|"")*"|'(?:[^']|'')*'`
	name   = `(?:` + quoted + `|[\w$\x{80}-\x{10FFFF}]+)`
	// A list of columns may hold any word, so it is matched whole.
	privilege = `[A-Z_][A-Z0-9_ ]*?(?: \((?:` + name + `(?:, ?)?)+\))?`
	account   = `(` + name + `)(?:@(` + name + `))?`
)

var (
	privilegeGrant = regexp.MustCompile(`(?s)^GRANT (` + privilege + `(?:, ?` + privilege + `)*) ON ` +
		`((?:PROCEDURE |FUNCTION |PACKAGE BODY |PACKAGE |LIBRARY )?(\*|` + name + `)\.(\*|` + name + `)) TO (` + account + `)(.*)$`)
	nextPrivilege = regexp.MustCompile(`(` + privilege + `)(?:, ?|$)`)
	nextAccount   = regexp.MustCompile(`^` + account + `(,| TO )`)
)

// ErrUnreadable is for a grant of a form that [Syntax.Parse] does not know.
var ErrUnreadable = errors.New("cannot read a grant")

// Parse reads lines of SHOW GRANTS. It leaves out those that open nothing: proxies,
// default roles and partial revokes. A line that it cannot read is an error.
func (s Syntax) Parse(lines []string) (grants []Grant, err error) {
	for _, line := range lines {
		rest, isGrant := strings.CutPrefix(line, "GRANT ")
		if !isGrant || strings.HasPrefix(rest, "PROXY ON ") {
			continue
		}
		g, ok := s.parsePrivileges(line)
		if !ok {
			g, ok = parseRoles(rest)
		}
		if !ok {
			what, _, _ := strings.Cut(line, " TO ") // a password hash may follow
			return nil, fmt.Errorf("%w: %.100q", ErrUnreadable, what)
		}
		grants = append(grants, g)
	}
	return grants, nil
}

func (s Syntax) parsePrivileges(line string) (Grant, bool) {
	match := privilegeGrant.FindStringSubmatch(line)
	if match == nil {
		return Grant{}, false
	}
	privileges, on, schema, object, to, options := match[1], match[2], match[3], match[4], match[5], match[8]
	g := Grant{On: on, To: to, Grantable: strings.Contains(options, " WITH GRANT OPTION")}
	for _, p := range nextPrivilege.FindAllStringSubmatch(privileges, -1) {
		g.Privileges = append(g.Privileges, p[1])
	}
	if schema != "*" {
		g.Schema = unquote(schema)
	}
	if object != "*" {
		g.Object = unquote(object)
	}
	g.wildcards = object == "*" && !s.Literal
	return g, true
}

func parseRoles(list string) (g Grant, ok bool) {
	for {
		match := nextAccount.FindStringSubmatch(list)
		if match == nil {
			return Grant{}, false
		}
		role := Role{Name: unquote(match[1]), Host: unquote(match[2])}
		if role.Host == "%" {
			role.Host = ""
		}
		g.Roles, list = append(g.Roles, role), list[len(match[0]):]
		if match[3] != "," {
			g.To = strings.TrimSuffix(list, " WITH ADMIN OPTION")
			return g, true
		}
	}
}

func unquote(name string) string {
	if name == "" || !strings.ContainsAny(name[:1], "`\"'") {
		return name
	}
	quote := name[:1]
	return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
}
