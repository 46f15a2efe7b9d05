package config

import (
	"strings"
	"testing"
)

func TestEachSchemaHasItsOwnRole(t *testing.T) {
	plan := loadText(t, `dsn: app@/
schema_role: rw_{schema}
admin_role: tenant_admin
hosts: [{addr: a}, {addr: b, schema_role: "{schema}_rw"}, {addr: c, schema_role: none}]`)
	for i, want := range [][2]string{{"rw_t{schema}", "tenant_admin"}, {"t{schema}_rw", "tenant_admin"}, {"", ""}} {
		h := plan.Hosts[i]
		if got := [2]string{h.RoleFor("t{schema}"), h.AdminRole}; got != want || h.RoleFor("") != "" {
			t.Errorf("host %d has %q, want %q", i, got, want)
		}
	}
	if plan.Hosts[0].SameSessions(plan.Hosts[2]) {
		t.Error("a session without roles may serve a host with them")
	}
}

func TestRolesThatLeaveAGapAreRefused(t *testing.T) {
	for params, want := range map[string]string{
		"pool_schema_role=rw":                                   "as in rw_{schema}",
		"pool_schema_role={schema}":                             "prefix or suffix",
		"pool_schema_role=pub{schema}":                          "prefix or suffix",
		"pool_schema_role={schema}_{schema}":                    "as in rw_{schema}",
		"pool_schema_role=rw%40{schema}":                        "as in rw_{schema}",
		"pool_admin_role=boss":                                  "needs schema_role",
		"pool_schema_role=none&pool_admin_role=boss":            "needs schema_role",
		"pool_schema_role=rw_{schema}&pool_admin_role=PUBLIC":   "a role's name",
		"pool_schema_role=rw_{schema}&pool_admin_role=rw_admin": "to a tenant of that name",
		"pool_schema_role=rw_{schema}&pool_behind_proxy=true":   "behind_proxy",
		"pool_schema_role=rw_{schema}&multiStatements=true":     "multiStatements",
	} {
		if _, err := ParseDSN("app@/a?" + params); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", params, err, want)
		}
	}
}

func TestSchemasThatDifferInOuterSpaceHaveRolesThatMySQLTellsApart(t *testing.T) {
	for _, template := range []string{"rw_{schema}", "{schema}_rw"} {
		h, schemaOf := dropIn(t, "app@/?pool_schema_role="+template).Host, map[string]string{}
		for _, schema := range []string{"a", " a", "\ta", "a\t", "a\n", "# a", "a\t#"} {
			stored := strings.TrimSpace(h.RoleFor(schema))
			if other, taken := schemaOf[stored]; taken {
				t.Errorf("%s gives %q and %q one role", template, other, schema)
			}
			schemaOf[stored] = schema
		}
	}
}
