// Package roles makes, drops and inspects the roles that keep tenants apart. It holds
// what MariaDB and MySQL spell differently about them.
package roles

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
)

// A Query runs one statement, and returns the first column of its rows.
type Query func(statement string) ([]string, error)

// Quote returns a name as an SQL identifier.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// SchemaPrivileges are what ALL means on a schema, for a global grant that must give no more.
const SchemaPrivileges = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, REFERENCES, TRIGGER, EVENT, " +
	"CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, EXECUTE, CREATE TEMPORARY TABLES, LOCK TABLES"

// Syntax is how one server writes and reads grants.
type Syntax struct {
	MariaDB bool
	// Literal is set under MySQL's partial_revokes, where a grant's schema has no wildcards and no escapes.
	Literal bool
	// MayIgnoreEscapes is set where [ErrEscapesIgnored] is possible: MySQL 8.0.33 has the fault, and 8.4.2 does not.
	MayIgnoreEscapes bool
}

// ErrEscapesIgnored is for a server on which a role's grant opens a schema only if it also opens those with similar names.
var ErrEscapesIgnored = errors.New("this MySQL denies a schema to a role whose grant escapes the _ in its name; set partial_revokes=ON, or upgrade to 8.4")

// The servers' error numbers, under their own names.
const (
	erDBAccessDenied        = 1044
	erBadDB                 = 1049
	erNonexistingGrant      = 1141
	erNoSuchTable           = 1146
	erNonexistingTableGrant = 1147
	erUnknownSystemVariable = 1193
	erCannotUser            = 1396
	erNonexistingProcGrant  = 1403
)

func isError(err error, numbers ...uint16) bool {
	return slices.ContainsFunc(numbers, func(n uint16) bool { return errors.Is(err, &mysql.MySQLError{Number: n}) })
}

// Learn asks a server for its syntax.
func Learn(q Query) (Syntax, error) {
	version, err := q("SELECT VERSION() LIMIT 1")
	if err != nil {
		return Syntax{}, err
	}
	if strings.Contains(strings.Join(version, ""), "MariaDB") {
		return Syntax{MariaDB: true}, nil
	}
	early := slices.ContainsFunc(version, earlyMySQL8.MatchString)
	partial, err := q("SELECT @@partial_revokes LIMIT 1")
	if isError(err, erUnknownSystemVariable) { // before MySQL 8.0.16
		return Syntax{MayIgnoreEscapes: early}, nil
	}
	literal := slices.Contains(partial, "1")
	return Syntax{Literal: literal, MayIgnoreEscapes: early && !literal}, err
}

var earlyMySQL8 = regexp.MustCompile(`^8\.[0-3]\.`)

// Denied reports whether the active role may not use a schema, which need not exist.
func Denied(q Query, schema string) (bool, error) {
	_, err := q("SHOW CREATE DATABASE " + Quote(schema))
	if isError(err, erDBAccessDenied) || isError(err, erBadDB) {
		return isError(err, erDBAccessDenied), nil
	}
	return false, err
}

var wildcards = strings.NewReplacer(`\`, `\\`, `_`, `\_`, `%`, `\%`)

// Escape returns how a grant names exactly this schema. Unescaped, shop_1_2 would also open shop_112.
func (s Syntax) Escape(schema string) string {
	if s.Literal {
		return schema
	}
	return wildcards.Replace(schema)
}

// GrantSchema returns the statement that gives a role privileges on one schema.
func (s Syntax) GrantSchema(privileges, schema, role string) string {
	return fmt.Sprintf("GRANT %s ON %s.* TO %s", privileges, Quote(s.Escape(schema)), Quote(role))
}

// longestGrantSchema is in characters, of which an escape is one.
const longestGrantSchema = 64

// Make gives a schema a role with every privilege on it, which the connection's account holds.
// If both exist, the role keeps the privileges that it has. The host's admin_role must be
// active. It is safe to repeat, and does nothing on a host without roles.
func Make(q Query, host *config.HostPlan, schema string) error {
	return establish(q, host, schema, func(s Syntax, existed bool) error {
		if existed {
			_, err := q("SHOW CREATE DATABASE " + Quote(schema))
			if !isError(err, erBadDB) {
				return err
			}
		}
		return s.give(q, host, schema, everything)
	})
}

// establish sees to it that the account holds a schema's role, and then calls grant.
func establish(q Query, host *config.HostPlan, schema string, grant func(s Syntax, existed bool) error) error {
	role := host.RoleFor(schema)
	if role == "" {
		return nil
	}
	syntax, err := Learn(q)
	if err != nil {
		return err
	}
	if length := utf8.RuneCountInString(syntax.Escape(schema)); length > longestGrantSchema {
		return fmt.Errorf("caelus: the name %q is too long for schema_role: a grant takes %d characters, and this has %d since each _, %% and \\ counts twice",
			schema, longestGrantSchema, length)
	}
	// Under the name CURRENT_USER, a grant of a role stops MariaDB's replicas.
	account, err := Account(q)
	if err != nil {
		return err
	}
	create := "CREATE ROLE " + Quote(role)
	if syntax.MariaDB {
		// An administrator holds the role. Were that admin_role, the tenant's grant would hide its wider one.
		create += " WITH ADMIN " + account
	}
	_, err = q(create)
	existed := isError(err, erCannotUser)
	if existed {
		err = syntax.adopt(q, role, schema, account)
	} else if err == nil && !syntax.MariaDB {
		err = hold(q, role, account)
	}
	if err == nil {
		err = grant(syntax, existed)
	}
	if err != nil {
		return fmt.Errorf("caelus: making role %q: %w", role, err)
	}
	return nil
}

// try checks that a role opens its schema, and makes admin active again.
func try(q Query, role, schema, admin string) error {
	if _, err := q(dialect.SetRole(role)); err != nil {
		return err
	}
	denied, err := Denied(q, schema)
	if denied {
		err = ErrEscapesIgnored
	}
	_, restoreErr := q(dialect.SetRole(admin))
	return errors.Join(err, restoreErr)
}

// Account returns the connection's account, as SQL.
func Account(q Query) (string, error) {
	column, err := q("SELECT CURRENT_USER() LIMIT 1")
	if err != nil {
		return "", err
	}
	userAtHost := strings.Join(column, "")
	at := strings.LastIndexByte(userAtHost, '@')
	return Quote(userAtHost[:max(at, 0)]) + "@" + Quote(userAtHost[at+1:]), nil
}

func hold(q Query, role, account string) error {
	_, err := q("GRANT " + Quote(role) + " TO " + account)
	return err
}

func (s Syntax) isHeld(q Query, role string) (bool, error) {
	own, err := s.Show(q, "SHOW GRANTS FOR CURRENT_USER")
	return slices.ContainsFunc(own, func(g Grant) bool { return slices.Contains(g.Roles, Role{Name: role}) }), err
}

// adopt takes a role that exists. An earlier attempt may have left it, but it may also be
// someone else's, whose rights a tenant must not gain by its choice of name.
func (s Syntax) adopt(q Query, role, schema, account string) error {
	held, err := s.isHeld(q, role)
	if held || err != nil {
		return err
	}
	if s.MariaDB {
		return errors.New("it exists, and the account does not hold it; drop it, or grant it to the account")
	}
	if err := hold(q, role, account); err != nil {
		return err
	}
	// MySQL shows an account only the rights of the roles that it holds.
	rights, err := s.Show(q, "SHOW GRANTS FOR CURRENT_USER USING "+Quote(role))
	isForeign := func(g Grant) bool {
		if g.Global() {
			return len(g.Crossing()) > 0
		}
		return g.Schema != "" && !slices.Equal(g.Scope(), Scope(schema))
	}
	if i := slices.IndexFunc(rights, isForeign); i >= 0 {
		err = fmt.Errorf("it exists and has other rights (%s); drop it, or give the tenant another name", rights[i])
	}
	if err != nil {
		_, revokeErr := q("REVOKE " + Quote(role) + " FROM " + account)
		return errors.Join(err, revokeErr)
	}
	return nil
}

// Drop drops a schema's role if there is one, and reports whether the account held it. The host's admin_role must be active.
func Drop(q Query, host *config.HostPlan, schema string) (held bool, err error) {
	role := host.RoleFor(schema)
	if role == "" {
		return false, nil
	}
	held, err = Syntax{}.isHeld(q, role)
	if err == nil {
		_, err = q("DROP ROLE IF EXISTS " + Quote(role))
	}
	if err != nil {
		return false, fmt.Errorf("caelus: dropping role %q: %w", role, err)
	}
	return held, nil
}
