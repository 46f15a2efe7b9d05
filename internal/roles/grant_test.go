package roles

import (
	"reflect"
	"strings"
	"testing"
)

func TestGrantsAreReadAsBothServersWriteThem(t *testing.T) {
	for line, want := range map[string]Grant{
		"GRANT USAGE ON *.* TO `app`@`%` IDENTIFIED BY PASSWORD '*01AB'": {
			Privileges: []string{"USAGE"}, On: "*.*", To: "`app`@`%`", wildcards: true},
		"GRANT ROLE_ADMIN,XA_RECOVER_ADMIN ON *.* TO 'app'@'%' WITH GRANT OPTION": {
			Privileges: []string{"ROLE_ADMIN", "XA_RECOVER_ADMIN"}, On: "*.*", To: "'app'@'%'", Grantable: true, wildcards: true},
		"GRANT ALL PRIVILEGES ON `a``b\\_ TO é\n`.* TO PUBLIC": {
			Privileges: []string{"ALL PRIVILEGES"}, On: "`a``b\\_ TO é\n`.*", Schema: "a`b\\_ TO é\n", To: "PUBLIC", wildcards: true},
		"GRANT SELECT, UPDATE (`a, B`, `) ON *.* TO x`), SHOW VIEW ON `t_1`.`*` TO `r`": {
			Privileges: []string{"SELECT", "UPDATE (`a, B`, `) ON *.* TO x`)", "SHOW VIEW"}, On: "`t_1`.`*`", Schema: "t_1", Object: "*", To: "`r`"},
		`GRANT EXECUTE ON PROCEDURE "t""1".p TO app@"%"`: {
			Privileges: []string{"EXECUTE"}, On: `PROCEDURE "t""1".p`, Schema: `t"1`, Object: "p", To: `app@"%"`},
		"GRANT `a,b`@`%`,`SELECT ON *.* TO c`@`h` TO `app`@`%` WITH ADMIN OPTION": {
			Roles: []Role{{Name: "a,b"}, {"SELECT ON *.* TO c", "h"}}, To: "`app`@`%`"},
		"GRANT R TO app@localhost": {Roles: []Role{{Name: "R"}}, To: "app@localhost"},
	} {
		got, err := Syntax{}.Parse([]string{line, "GRANT PROXY ON `a`@`%` TO `app`@`%`", "SET DEFAULT ROLE `r` FOR `app`@`%`"})
		if err != nil || !reflect.DeepEqual(got, []Grant{want}) {
			t.Errorf("%s\ngave %#v, %v", line, got, err)
		}
	}
	_, err := Syntax{}.Parse([]string{"GRANT SELECT ON CATALOG c TO `app`@`%` IDENTIFIED BY PASSWORD '*01AB'"})
	if err == nil || strings.Contains(err.Error(), "01AB") {
		t.Errorf("an unknown form gave %v", err)
	}
}

func FuzzAnEscapedNameOpensOnlyItself(f *testing.F) {
	f.Add("shop_1_2", "shop_112")
	f.Add("a`%\\", "a`b\\")
	f.Add("* TO `x", "GRANT a,b")
	f.Fuzz(func(t *testing.T, schema, other string) {
		schema, other = string([]rune(schema)), string([]rune(other)) // names are valid UTF-8
		for _, syntax := range []Syntax{{}, {Literal: true}} {
			_, _ = syntax.Parse([]string{other, "GRANT " + other}) // any text may be refused, but must not panic
			grants, err := syntax.Parse([]string{syntax.GrantSchema("ALL", schema, other)})
			if err != nil {
				t.Fatal(err)
			}
			scope := grants[0].Scope()
			if name, _ := scope.Name(); name != schema || !scope.Has(schema) || scope.Has(other) != (other == schema) {
				t.Errorf("%q has the scope %q", schema, scope)
			}
		}
	})
}

func TestWildcardsAreFollowedToTenantsThatDoNotExistYet(t *testing.T) {
	for _, c := range []struct {
		grant, prefix, suffix, besides string
		want                           bool
	}{
		{`shop_1_2`, "shop_", "", "shop_1_2", true},
		{`shop_1_x`, "shop_", "", "shop_1xx", true},
		{`shop_12`, "shop_", "", "shop_12", false},
		{`shop\_1\_2`, "shop_", "", "shop_1_2", false},
		{`shop\_2`, "shop_", "", "shop_1", true},
		{`%`, "shop_", "_db", "", true},
		{`s%9%b`, "shop_", "_db", "", true},
		{`s%x`, "shop_", "_db", "", false},
		{`test\_%`, "shop_", "", "", false},
		{`___`, "shop_", "", "", false},
	} {
		scope := Grant{Schema: c.grant, wildcards: true}.Scope()
		if got := scope.HasOther(c.prefix, c.suffix, c.besides); got != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
