package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/roles"
)

// rights are what the account may do on a server under schema_role, by itself and in each role.
type rights struct {
	roles.Syntax
	account string // as SQL

	logsStatements bool // its binary log is not of rows alone

	own       []roles.Grant // with MariaDB's grants to PUBLIC
	atLogin   []roles.Grant // those of its default roles
	mandatory []roles.Grant // those of MySQL's mandatory roles
	admin     []roles.Grant

	held     map[roles.Role]bool
	tenants  map[string][]roles.Grant // of each schema whose role the account holds
	roleless []string                 // the other schemas
	denied   map[string]bool          // those that their roles were seen not to open
}

// A rightsReader reads them with no privilege but the roles themselves.
type rightsReader struct {
	rights
	c connection
	// ownLines are left out of a role's grants, among which MySQL repeats them.
	ownLines map[string]bool
}

// errNoRoles is from a server that does not know SET ROLE.
var errNoRoles = errors.New("the server has no roles")

// readRights takes the place of readSchemas under schema_role. It leaves s.rights nil where roles cannot be enforced.
func (s *Server) readRights(c connection, plan *config.Plan, wanted []string) error {
	if s.Proxied {
		return nil
	}
	r, host := &rightsReader{c: c, rights: rights{denied: map[string]bool{}}}, plan.Hosts[s.Host]
	err := r.readAccount()
	if errors.Is(err, errNoRoles) {
		return nil
	}
	if err != nil {
		return err
	}
	logging, err := dialect.Variables(c, "log_bin", "binlog_format")
	if err != nil {
		return err
	}
	r.logsStatements = logging["log_bin"] == "ON" && logging["binlog_format"] != "ROW"
	listsAll := r.holds(host.AdminRole)
	if listsAll {
		if r.admin, err = r.grantsOf(roles.Role{Name: host.AdminRole}); err != nil {
			return err
		}
		if err := c.exec(dialect.SetRole(host.AdminRole)); err != nil {
			return err
		}
	}
	visible, err := s.listSchemas(c)
	if err != nil {
		return err
	}
	if err := s.readFences(c, plan, wanted); err != nil {
		return err
	}
	isWanted := setOf(wanted)
	var withRole []string
	for _, schema := range r.candidates(plan, s.Host, wanted, visible) {
		role := host.RoleFor(schema)
		exists := visible[schema] || !listsAll // as far as anyone can tell
		if r.holds(role) && (!visible[schema] || r.MayIgnoreEscapes) {
			// Where escapes are ignored, the admin role's list proves nothing.
			if exists, err = r.exists(schema, role, exists || r.MayIgnoreEscapes); err != nil {
				return err
			}
		}
		if !exists {
			if isWanted[schema] {
				s.Missing = append(s.Missing, schema)
			}
			continue
		}
		visible[schema] = true
		if r.holds(role) {
			withRole = append(withRole, schema)
		} else {
			r.roleless = append(r.roleless, schema)
		}
	}
	if err := r.readTenants(host, withRole); err != nil {
		return err
	}
	s.Visible, s.rights = slices.Sorted(maps.Keys(visible)), &r.rights
	return nil
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// Holds reports whether a survey under schema_role found that the account can take a role.
func (s *Server) Holds(role string) bool { return s.rights != nil && s.rights.holds(role) }

func (r *rights) holds(role string) bool { return r.held[roles.Role{Name: role}] }

func (r *rightsReader) readAccount() (err error) {
	// These decide how SHOW GRANTS spells a name.
	if err := r.c.exec("SET NAMES utf8mb4, sql_mode = '', sql_quote_show_create = 1"); err != nil {
		return err
	}
	if r.Syntax, err = roles.Learn(r.c.column); err != nil {
		return err
	}
	atLogin, err := r.c.column("SHOW GRANTS")
	if err != nil {
		return err
	}
	err = r.c.exec("SET ROLE NONE")
	if err != nil && !r.c.Lost(err) {
		return errNoRoles
	}
	if err != nil {
		return err
	}
	// Only the first form has PUBLIC and the mandatory roles.
	all, errAll := r.c.column("SHOW GRANTS")
	granted, errGranted := r.c.column("SHOW GRANTS FOR CURRENT_USER")
	account, errAccount := roles.Account(r.c.column)
	if err := errors.Join(errAll, errGranted, errAccount); err != nil {
		return err
	}
	r.account, r.ownLines = account, setOf(slices.Concat(all, granted))
	if r.own, err = r.Parse(all); err != nil {
		return err
	}
	r.held = rolesIn(r.own, r.account)
	if r.atLogin, err = r.parseOthers(atLogin); err != nil {
		return err
	}
	return r.readMandatory(granted)
}

// rolesIn returns the roles that are granted to an account.
func rolesIn(grants []roles.Grant, account string) map[roles.Role]bool {
	held := map[roles.Role]bool{}
	for _, g := range grants {
		for _, role := range g.Roles {
			held[role] = held[role] || g.To == account
		}
	}
	return held
}

// readMandatory finds the roles that the account holds although these lines do not grant them.
func (r *rightsReader) readMandatory(lines []string) error {
	grants, err := r.Parse(lines)
	if err != nil {
		return err
	}
	granted := rolesIn(grants, r.account)
	for role, held := range r.held {
		if !held || granted[role] {
			continue
		}
		grants, err := r.grantsOf(role)
		if err != nil {
			return err
		}
		r.mandatory = append(r.mandatory, grants...)
	}
	return nil
}

// grantsOf returns the grants of a role that the account holds, and of the roles that are granted to it.
func (r *rightsReader) grantsOf(role roles.Role) ([]roles.Grant, error) {
	show := "SHOW GRANTS FOR CURRENT_USER USING " + role.String()
	if r.MariaDB {
		show = "SHOW GRANTS FOR CURRENT_ROLE"
		if err := r.c.exec(dialect.SetRole(role.Name)); err != nil {
			return nil, err
		}
	}
	lines, err := r.c.column(show)
	if err != nil {
		return nil, fmt.Errorf("reading the grants of role %s: %w", role, err)
	}
	return r.parseOthers(lines)
}

func (r *rightsReader) parseOthers(lines []string) ([]roles.Grant, error) {
	return r.Parse(slices.DeleteFunc(lines, func(line string) bool { return r.ownLines[line] }))
}

// candidates returns the names that may be a host's tenants, sorted. The account's roles
// name those that it cannot list, and those that only a resolver places.
func (r *rights) candidates(plan *config.Plan, host int, wanted []string, visible map[string]bool) []string {
	found := setOf(wanted)
	for schema := range visible {
		if plan.Places(host, schema) {
			found[schema] = true
		}
	}
	prefix, suffix, _ := strings.Cut(plan.Hosts[host].RoleFor("\x00"), "\x00")
	for role := range r.held {
		rest, hasPrefix := strings.CutPrefix(role.Name, prefix)
		schema, hasSuffix := strings.CutSuffix(rest, suffix)
		if hasPrefix && hasSuffix && r.holds(role.Name) && (plan.Places(host, schema) || visible[schema]) {
			found[schema] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// exists tries a schema under its role. A role with no right to it cannot tell, and then the answer is the guess.
func (r *rightsReader) exists(schema, role string, guess bool) (bool, error) {
	if err := r.c.exec(dialect.SetRole(role)); err != nil {
		return false, err
	}
	err := r.c.exec("USE " + roles.Quote(schema))
	if err != nil && r.c.Lost(err) {
		return false, err
	}
	r.denied[schema] = errorNumber(err) == erDBAccessDenied
	return err == nil || r.denied[schema] && guess, nil
}
