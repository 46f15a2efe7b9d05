package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/roles"
)

// adminRole judges whether Create, Drop and Schemas would work.
func (w *wall) adminRole() {
	const code = "admin_role"
	role := w.host.AdminRole
	if role == "" {
		if len(w.host.Patterns) > 0 {
			w.add(Advice, code, "without admin_role, tenants cannot be listed, so one that has no role goes unnoticed",
				"set admin_role, which Create, Drop and Schemas need too")
		}
		return
	}
	statements, blind := w.adminSchemaGrants(role)
	statements = append(statements, w.adminGlobalGrants(role)...)
	switch {
	case !w.holds(role):
		w.report(Error, code, fmt.Sprintf("the account does not hold admin_role %q", role), w.runThese(), nil, append(w.createAndHold(role), statements...))
	case blind:
		w.report(Error, code, fmt.Sprintf("admin_role %q cannot see all of the host's schemas, so Schemas would leave some out", role), w.runThese(), nil, statements)
	case len(statements) > 0:
		w.report(Advice, code, fmt.Sprintf("admin_role %q lacks rights that Create and Drop need", role), w.runThese(), nil, statements)
	}
}

// adminGlobalGrants returns the grant that the admin role lacks for making roles, if any.
func (w *wall) adminGlobalGrants(role string) []string {
	needs := []string{"CREATE ROLE", "DROP ROLE", "ROLE_ADMIN"}
	if w.MariaDB {
		needs = []string{"CREATE USER"}
	}
	for _, g := range w.admin {
		if g.Global() {
			needs = slices.DeleteFunc(needs, g.Gives)
		}
	}
	if len(needs) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("GRANT %s ON *.* TO %s", strings.Join(needs, ", "), roles.Quote(role))}
}

// adminSchemaGrants returns the grants on the host's schemas that the admin role lacks, and whether it cannot even see some.
func (w *wall) adminSchemaGrants(role string) (statements []string, blind bool) {
	// There may be a grant for each tenant, so those on one schema are found by its name.
	bySchema := map[string][]roles.Grant{}
	var wide []roles.Grant
	for _, g := range w.admin {
		if name, exact := g.Scope().Name(); exact {
			bySchema[name] = append(bySchema[name], g)
		} else {
			wide = append(wide, g)
		}
	}
	need := func(example, pattern string) {
		var sees, grants bool
		for _, g := range slices.Concat(bySchema[example], wide) {
			if g.Scope().Has(example) {
				sees = sees || !g.Global() || g.Gives("SELECT") || g.Gives("SHOW DATABASES")
				grants = grants || g.Object == "" && g.Grantable && g.Gives("CREATE") && g.Gives("DROP")
			}
		}
		blind = blind || !sees
		if grants {
			return
		}
		what := "ALL ON " + roles.Quote(pattern) + ".*"
		if w.Literal { // with no wildcards, only a global grant covers the tenants to come
			what = roles.SchemaPrivileges + " ON *.*"
		}
		statements = append(statements, fmt.Sprintf("GRANT %s TO %s WITH GRANT OPTION", what, roles.Quote(role)))
	}
	for _, pattern := range w.host.Patterns {
		prefix, suffix, _ := strings.Cut(pattern, "*")
		need(prefix+"any tenant"+suffix, w.Escape(prefix)+"%"+w.Escape(suffix))
	}
	for _, schema := range w.host.Schemas {
		need(schema, w.Escape(schema))
	}
	return slices.Compact(statements), blind
}
