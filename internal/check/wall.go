package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/roles"
)

// A wall judges whether a server's grants keep the tenants of a plan apart.
type wall struct {
	*review
	*rights
	plan     *config.Plan
	patterns []string // of every host, since several may share the server
	known    []string // the tenants that the server has
}

func (r *review) wall(plan *config.Plan) {
	s := r.server
	switch {
	case r.host.SchemaRole == "":
		return
	case s.Proxied:
		r.add(Error, "schema_role", "roles cannot be enforced behind a proxy that may share sessions, so the pool will refuse to connect",
			"connect to the server itself, or remove schema_role")
		return
	case s.rights == nil:
		r.add(Error, "schema_role", fmt.Sprintf("%s %s has no roles, so the pool will refuse to connect", s.System(), s.Version),
			"use MariaDB or MySQL 8, or remove schema_role")
		return
	}
	w := wall{review: r, rights: s.rights, plan: plan, known: slices.Concat(slices.Sorted(maps.Keys(s.rights.tenants)), s.rights.roleless)}
	for _, h := range plan.Hosts {
		w.patterns = append(w.patterns, h.Patterns...)
	}
	w.ownRights()
	w.loginRights()
	w.adminRole()
	w.missingRoles()
	w.missingGrants()
	w.wideRoles()
	if w.logsStatements {
		r.add(Advice, "binlog_format", "a replica that replays statements runs the account's triggers and functions with no role, is denied, and stops replicating",
			"set binlog_format to ROW on the server before any tenant has a trigger or a stored function")
	}
}

func (w *wall) report(severity Severity, code, problem, fix string, schemas, statements []string) {
	w.findings = append(w.findings, Finding{Severity: severity, Code: code, Problem: problem, Fix: fix, Schemas: schemas, SQL: statements})
}

// crosses reports whether a grant reaches a tenant other than own, present or future, or the
// server's own schemas, which hold every account and every tenant's statements.
func (w *wall) crosses(g roles.Grant, own string) bool {
	if g.Global() {
		return len(g.Crossing()) > 0
	}
	if g.Schema == "" || g.Schema == "performance_schema" && strings.HasPrefix(g.Object, "replication_") {
		return false
	}
	scope := g.Scope()
	if name, exact := scope.Name(); exact {
		_, err := w.plan.Locate(name)
		_, hasRole := w.tenants[name]
		return name != own && (placement.IsSystemSchema(name) || hasRole || !errors.Is(err, placement.ErrUnknownSchema))
	}
	admitsOther := func(pattern string) bool {
		prefix, suffix, _ := strings.Cut(pattern, "*")
		return scope.HasOther(prefix, suffix, own)
	}
	return slices.ContainsFunc(w.patterns, admitsOther) || opensAny(scope, w.known, own) ||
		opensAny(scope, []string{"mysql", "sys", "performance_schema"}, own)
}

func opensAny(scope roles.Scope, schemas []string, besides string) bool {
	return slices.ContainsFunc(schemas, func(schema string) bool { return schema != besides && scope.Has(schema) })
}

// crossing returns the grants that cross, a global one with only the privileges that do.
func (w *wall) crossing(grants []roles.Grant) (found []roles.Grant) {
	for _, g := range grants {
		if !w.crosses(g, "") {
			continue
		}
		if g.Global() {
			g.Privileges = g.Crossing()
		}
		found = append(found, g)
	}
	return found
}

// fewOf joins the first few items, and counts the rest.
func fewOf[T any](items []T) string {
	const most = 5
	var texts []string
	for _, item := range items[:min(len(items), most)] {
		texts = append(texts, fmt.Sprint(item))
	}
	if len(items) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(texts, "; ")
}

func (w *wall) ownRights() {
	const code = "account_rights"
	crossing := w.crossing(w.own)
	var revokes []string
	for _, g := range crossing {
		revokes = append(revokes, fmt.Sprintf("REVOKE %s FROM %s", g, g.To))
	}
	if len(crossing) > 0 {
		w.report(Error, code, "whatever role is active, the account has rights that cross between tenants: "+fewOf(crossing),
			"revoke them, and leave each tenant's rights to its role", nil, revokes)
	}
	isRead := func(privilege string) bool {
		return strings.HasPrefix(privilege, "SELECT") || privilege == "SHOW VIEW" || privilege == "USAGE"
	}
	var shared []roles.Grant
	for _, g := range w.own {
		if g.Schema != "" && !w.crosses(g, "") && len(slices.DeleteFunc(slices.Clone(g.Privileges), isRead)) > 0 {
			shared = append(shared, g)
		}
	}
	if len(shared) > 0 {
		w.add(Advice, code, "every tenant can write to the same place: "+fewOf(shared), "revoke that, unless tenants are meant to share it")
	}
}

// loginRights finds rights that SET ROLE turns off, but that hold before it, and on MySQL in
// the views and routines that run as the account.
func (w *wall) loginRights() {
	const code = "account_rights"
	mandatory := w.crossing(w.mandatory)
	if len(mandatory) > 0 {
		w.add(Error, code, "the server's mandatory roles cross between tenants: "+fewOf(mandatory), "take those roles out of mandatory_roles, or revoke those rights")
	}
	byDefault := slices.DeleteFunc(w.crossing(w.atLogin), func(g roles.Grant) bool {
		return slices.ContainsFunc(mandatory, func(other roles.Grant) bool { return other.String() == g.String() })
	})
	if len(byDefault) == 0 {
		return
	}
	fix, statement := "give the account no default role, and keep activate_all_roles_on_login off", "SET DEFAULT ROLE NONE TO "+w.account
	if w.MariaDB {
		fix, statement = "give the account no default role", "SET DEFAULT ROLE NONE FOR "+w.account
	}
	w.report(Error, code, "the roles that are active at login cross between tenants: "+fewOf(byDefault), fix, nil, []string{statement})
}

func (w *wall) createAndHold(role string) []string {
	return []string{"CREATE ROLE IF NOT EXISTS " + roles.Quote(role), fmt.Sprintf("GRANT %s TO %s", roles.Quote(role), w.account)}
}

func (w *wall) runThese() string {
	if w.server.Replica {
		return "let the replica catch up, or else run these there as an administrator"
	}
	return "run these as an administrator"
}

// longestMySQLRole is in characters.
const longestMySQLRole = 32

func (w *wall) missingRoles() {
	const code = "missing_role"
	var schemas, tooLong, statements []string
	for _, schema := range w.roleless {
		role := w.host.RoleFor(schema)
		if !w.MariaDB && utf8.RuneCountInString(role) > longestMySQLRole {
			tooLong = append(tooLong, schema)
			continue
		}
		schemas = append(schemas, schema)
		statements = append(append(statements, w.createAndHold(role)...), w.GrantSchema("ALL", schema, role))
	}
	if len(schemas) > 0 {
		w.report(Error, code, "the account holds no role for "+schemaList(schemas), w.runThese(), schemas, statements)
	}
	if len(tooLong) > 0 {
		w.report(Error, code, "a role's name has at most 32 characters on MySQL, which is too few for "+schemaList(tooLong),
			"shorten schema_role, or the names", tooLong, nil)
	}
}

func (w *wall) missingGrants() {
	var schemas, ignored, statements []string
	for _, schema := range w.known {
		grants, held := w.tenants[schema]
		opens := func(g roles.Grant) bool { return g.Schema != "" && g.Scope().Has(schema) }
		if held && !slices.ContainsFunc(grants, opens) {
			schemas, statements = append(schemas, schema), append(statements, w.GrantSchema("ALL", schema, w.host.RoleFor(schema)))
		} else if w.denied[schema] && w.MayIgnoreEscapes {
			ignored = append(ignored, schema)
		}
	}
	if len(ignored) > 0 {
		problem, fix, _ := strings.Cut(roles.ErrEscapesIgnored.Error(), "; ")
		w.report(Error, "schema_role", problem+": "+schemaList(ignored), fix+", and then check again", ignored, nil)
	}
	if len(schemas) > 0 {
		w.report(Error, "missing_role", "the tenant's role has no right on "+schemaList(schemas), w.runThese(), schemas, statements)
	}
}

// wideGrants are grants that open more than their roles' schemas.
type wideGrants struct{ schemas, descriptions, statements []string }

func (w *wall) wideRoles() {
	const code = "role_rights"
	var foreign, leaking, loose wideGrants
	for _, schema := range w.known {
		role := w.host.RoleFor(schema)
		for _, g := range w.tenants[schema] {
			name, exact := g.Scope().Name()
			if exact && (name == schema || name == "") || g.Global() && len(g.Crossing()) == 0 {
				continue
			}
			kind := &foreign
			if g.Schema == schema { // with its wildcards not escaped
				kind = &loose
				if w.crosses(g, schema) || opensAny(g.Scope(), w.server.Visible, schema) {
					kind = &leaking
				}
				kind.statements = append(kind.statements, w.GrantSchema(strings.Join(g.Privileges, ", "), schema, role),
					fmt.Sprintf("REVOKE %s FROM %s", g, roles.Quote(role)))
			}
			kind.schemas, kind.descriptions = append(kind.schemas, schema), append(kind.descriptions, fmt.Sprintf("%s has %s", roles.Quote(role), g))
		}
	}
	report := func(severity Severity, found wideGrants, problem, fix string) {
		if len(found.schemas) > 0 {
			w.report(severity, code, problem+": "+fewOf(found.descriptions), fix, slices.Compact(found.schemas), found.statements)
		}
	}
	report(Error, foreign, "a tenant's role opens more than its schema",
		"revoke that from the role, or the role that brings it; grant the account itself what all tenants share")
	report(Error, leaking, "_ and % are wildcards in a GRANT, so a tenant's role opens other schemas too", w.runThese())
	report(Advice, loose, "_ and % are wildcards in a GRANT, so a tenant's role would open a schema with a similar name", w.runThese())
}
