package roles

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
)

// Rights are what a role may do in its schema.
type Rights struct {
	Schema  []string // the privileges on all of it
	Objects []Grant  // those on single tables, columns and routines
}

var everything = Rights{Schema: []string{"ALL"}}

// RightsOf returns the rights of a schema's role. Where the account holds no such role, they are a new tenant's.
func RightsOf(q Query, host *config.HostPlan, schema string) (Rights, error) {
	role := host.RoleFor(schema)
	if role == "" {
		return everything, nil
	}
	syntax, err := Learn(q)
	if err != nil {
		return Rights{}, err
	}
	held, err := syntax.isHeld(q, role)
	if err != nil || !held {
		return everything, err
	}
	return syntax.rights(q, host, schema)
}

// MakeWith is [Make] for a role that must have just these rights, whatever it had before.
func MakeWith(q Query, host *config.HostPlan, schema string, rights Rights) error {
	return establish(q, host, schema, func(s Syntax, existed bool) error {
		if existed {
			if err := s.revoke(q, host, schema); err != nil {
				return err
			}
		}
		return s.give(q, host, schema, rights)
	})
}

func (s Syntax) rights(q Query, host *config.HostPlan, schema string) (r Rights, err error) {
	grants, err := s.grantsOf(q, host.RoleFor(schema), host.AdminRole)
	if err != nil {
		return r, err
	}
	// A server that ignores the case of names keeps its grants in lower case.
	ignoresCase, err := q("SELECT @@lower_case_table_names LIMIT 1")
	if err != nil {
		return r, err
	}
	if !slices.Contains(ignoresCase, "0") {
		schema = strings.ToLower(schema)
	}
	for _, g := range grants {
		if g.Schema == "" || !g.Scope().Has(schema) {
			continue
		}
		if g.Object != "" {
			r.Objects = append(r.Objects, g)
		} else {
			r.Schema = append(r.Schema, g.Privileges...)
		}
	}
	r.Schema = slices.DeleteFunc(r.Schema, func(privilege string) bool { return !s.Holds(grants, privilege, schema) })
	if slices.Contains(r.Schema, "ALL PRIVILEGES") { // which cannot be in a list
		r.Schema = everything.Schema
	}
	return r, nil
}

// grantsOf returns the grants of a role that the account holds, and leaves admin active.
func (s Syntax) grantsOf(q Query, role, admin string) ([]Grant, error) {
	if !s.MariaDB {
		return s.Show(q, "SHOW GRANTS FOR CURRENT_USER USING "+Quote(role))
	}
	if _, err := q(dialect.SetRole(role)); err != nil {
		return nil, err
	}
	grants, err := s.Show(q, "SHOW GRANTS FOR CURRENT_ROLE")
	_, restoreErr := q(dialect.SetRole(admin))
	return grants, errors.Join(err, restoreErr)
}

func (s Syntax) give(q Query, host *config.HostPlan, schema string, r Rights) error {
	role := host.RoleFor(schema)
	for _, g := range r.Objects {
		_, err := q(fmt.Sprintf("GRANT %s TO %s", g, Quote(role)))
		if err != nil && !isError(err, erNoSuchTable) { // a grant outlives its table
			return err
		}
	}
	if len(r.Schema) == 0 {
		return nil
	}
	_, err := q(s.GrantSchema(strings.Join(r.Schema, ", "), schema, role))
	if err != nil || !s.MayIgnoreEscapes {
		return err
	}
	return try(q, role, schema, host.AdminRole)
}

// revoke takes away a role's own grants in its schema.
func (s Syntax) revoke(q Query, host *config.HostPlan, schema string) error {
	r, err := s.rights(q, host, schema)
	if err != nil {
		return err
	}
	whole := Grant{Privileges: everything.Schema, On: Quote(s.Escape(schema)) + ".*"}
	for _, g := range append(r.Objects, whole) {
		_, err := q(fmt.Sprintf("REVOKE %s FROM %s", g, Quote(host.RoleFor(schema))))
		if err != nil && !isError(err, erNonexistingGrant, erNonexistingTableGrant, erNonexistingProcGrant) {
			return err
		}
	}
	return nil
}
