package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const placeholder = "{schema}"

// RoleFor returns the name of a schema's role, which the caller must quote. It
// is "" without schema_role, and for no schema.
func (h *HostPlan) RoleFor(schema string) string {
	if schema == "" {
		return ""
	}
	role := strings.Replace(h.SchemaRole, placeholder, schema, 1)
	if strings.TrimSpace(role) != role {
		// MySQL would trim it to another schema's role. No template has this sign at its ends.
		return "#" + role + "#"
	}
	return role
}

// couldName reports whether a template gives some schema this role, in any case.
func couldName(template, role string) bool {
	prefix, suffix, _ := strings.Cut(strings.ToLower(template), placeholder)
	rest, hasPrefix := strings.CutPrefix(strings.ToLower(role), prefix)
	return hasPrefix && len(rest) > len(suffix) && strings.HasSuffix(rest, suffix)
}

// checkRoles refuses what would leave a gap in the wall, and names the key to blame.
func (v *Values) checkRoles(multiStatements bool) (key string, err error) {
	switch {
	case v.SchemaRole == "" && v.AdminRole != "":
		return "admin_role", errors.New("admin_role needs schema_role; add one such as rw_{schema}, or remove admin_role")
	case v.SchemaRole == "":
		return "", nil
	case v.BehindProxy == On:
		return "schema_role", errors.New("schema_role cannot be enforced with behind_proxy, as a proxy shares sessions; connect to the server itself")
	case multiStatements:
		return "schema_role", errors.New("schema_role cannot go with multiStatements=true, under which a text could change its role; remove the parameter")
	case couldName(v.SchemaRole, v.AdminRole):
		return "admin_role", fmt.Errorf("schema_role %s would give admin_role %s to a tenant of that name; rename the role", v.SchemaRole, v.AdminRole)
	}
	return "", nil
}

// The placeholder comes once, between fixed texts, so no two schemas share a role.
var (
	roleSyntax     = regexp.MustCompile(`^[\pL\pN_$.-]{1,128}$`)
	templateSyntax = regexp.MustCompile(`^[\pL\pN_$.-]{0,32}\{schema\}[\pL\pN_$.-]{0,32}$`)
)

func normalRole(text string, isTemplate bool) (string, error) {
	// Every MariaDB account has the role PUBLIC, and NONE is its word for no role.
	switch {
	case meansOff(text):
		return none, nil
	case isTemplate && (!templateSyntax.MatchString(text) || couldName(text, "public") || couldName(text, none)):
		return "", notAllowed("{schema} with a prefix or suffix, as in rw_{schema}, or none")
	case !isTemplate && (!roleSyntax.MatchString(text) || strings.EqualFold(text, "public")):
		return "", notAllowed("a role's name, or none")
	}
	return text, nil
}
