package dbtest

import (
	"fmt"
	"strings"
)

// SchemaRole is the schema_role of a rig that has called [Rig.UseRoles].
const SchemaRole = "rw_{schema}"

// AdminRole is the admin_role of a rig that has called [Rig.UseRoles].
func (r *Rig) AdminRole() string { return "admin_" + r.User }

// UseRoles takes all rights from the rig's user. It gives it a role for each schema, and an admin
// role for the schemas that are named like them. Where those cannot work, it skips the test.
func (r *Rig) UseRoles() {
	r.t.Helper()
	if r.Server.IsMySQL57() {
		r.t.Skip("MySQL 5.7 has no roles")
	}
	if r.IgnoresEscapes() {
		r.t.Skip("this MySQL needs partial_revokes for roles")
	}
	r.GrantRoles()
}

// IgnoresEscapes reports whether the server denies a schema to a role whose grant escapes its name.
func (r *Rig) IgnoresEscapes() bool {
	return r.Int("SELECT VERSION() LIKE '8.0.33%'") == 1 && r.Int("SELECT @@partial_revokes") == 0
}

// GrantRoles is [Rig.UseRoles] on any server.
func (r *Rig) GrantRoles() {
	r.t.Helper()
	makesRoles := "CREATE USER"
	if r.Server.IsMySQL() {
		makesRoles = "CREATE ROLE, DROP ROLE, ROLE_ADMIN"
	}
	r.Exec(fmt.Sprintf("REVOKE ALL PRIVILEGES, GRANT OPTION FROM %[1]s; CREATE ROLE %[2]s; GRANT %[2]s TO %[1]s; "+
		"GRANT ALL ON `%[1]s\\_%%`.* TO %[2]s WITH GRANT OPTION; GRANT %[3]s ON *.* TO %[2]s", r.User, r.AdminRole(), makesRoles))
	for _, schema := range r.Schemas {
		r.AddRole(schema)
	}
}

// AddRole gives the rig's user a role that opens one schema.
func (r *Rig) AddRole(schema string) {
	r.t.Helper()
	escaped := strings.NewReplacer(`\`, `\\`, "_", `\_`, "%", `\%`).Replace(schema)
	r.Exec(fmt.Sprintf("CREATE ROLE %[1]s; GRANT ALL ON %[2]s.* TO %[1]s; GRANT %[1]s TO %[3]s", Quote("rw_"+schema), Quote(escaped), r.User))
}

// RoleParams are the DSN's parameters for a rig that has called [Rig.UseRoles].
func (r *Rig) RoleParams() []string {
	return []string{"pool_schema_role=" + SchemaRole, "pool_admin_role=" + r.AdminRole()}
}
