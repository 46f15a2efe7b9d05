package config

import (
	"slices"
	"strings"
	"testing"
)

func wantLimits(t *testing.T, h *HostPlan, want map[string]int) {
	t.Helper()
	for schema, limit := range want {
		if got := h.SchemaLimit(schema); got != limit {
			t.Errorf("on %s the limit of %s is %d, want %d", h.Name, schema, got, limit)
		}
	}
}

func TestTheClosestEntryGivesASchemaItsLimit(t *testing.T) {
	plan := loadText(t, `dsn: app@/
max_conns_per_schema: 3
schema_limits:
  tenant_*: 2
  tenant_eu_*: 4
  "*_old": 1
  "*_free": none
  tenant_big: 8
  orders_{0..3}: "5"
  007: none
hosts:
  - addr: a
  - addr: b
    schema_limits: {"tenant_*": 6, orders_1: 7}`)
	wantLimits(t, plan.Hosts[0], map[string]int{
		"other": 3, "tenant_a": 2, "tenant_eu_a": 4, "tenant_big": 8, "orders_1": 5, "orders_4": 3, "007": 0,
		"tenant_a_old": 1, "tenant_a_free": 2, "a_free": 0,
	})
	wantLimits(t, plan.Hosts[1], map[string]int{"other": 3, "tenant_a": 6, "tenant_big": 8, "orders_1": 7, "orders_2": 5, "a_old": 1})
	if want := (Setting{"schema_limits", "*_free:none,*_old:1,007:none,orders_1:7,orders_{0..3}:5,tenant_*:6,tenant_big:8,tenant_eu_*:4"}); !slices.Contains(plan.Hosts[1].Describe(), want) {
		t.Errorf("described as %v", plan.Hosts[1].Describe())
	}
	if allocs := testing.AllocsPerRun(10, func() { plan.Hosts[1].SchemaLimit("a_old") }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestSchemaLimitsInADSN(t *testing.T) {
	const dsn = "app@tcp(db1)/a?pool_schema_limits="
	limited, err := ParseDSN(dsn + "big:8,tenant_*:2,a,b:c:1")
	if err != nil {
		t.Fatal(err)
	}
	wantLimits(t, limited.Host, map[string]int{"big": 8, "tenant_a": 2, "a,b:c": 1, "other": 0})
	free, err := ParseDSN(dsn + "none")
	if err != nil || free.Key == limited.Key || free.Host.LimitsSchemas() || !limited.Host.LimitsSchemas() {
		t.Errorf("a handle without limits is not told from one with them: %v", err)
	}
	replaced := oneHost(t, Settings{DSN: "app@/?pool_schema_limits=big:8"}, Settings{DSN: "other@/"})
	wantLimits(t, replaced, map[string]int{"big": 0})
}

func TestMistakesInSchemaLimitsNameTheirLineAndFix(t *testing.T) {
	for text, want := range map[string]string{
		"schema_limits: 4":                      ":3: schema_limits: \"4\" is not a list of names and limits; write big:8,tenant_*:2, or max_conns_per_schema",
		"schema_limits:\n  - a: 1":              ":3: schema_limits: is a list; remove the dashes",
		"schema_limits:\n  a: 1\n  b: -1":       `:5: schema_limits: "b": "-1" is not allowed`,
		"schema_limits:\n  a: auto":             `:4: schema_limits: "a": "auto" is not allowed`,
		"schema_limits:\n  a: 1\n  a*b*: 1":     `:5: schema_limits: "a*b*" has more than one star`,
		"schema_limits:\n  a: 1\n  a: 2":        ":5: a: is already set on line 4",
		"schema_limits:\n  a{0..9999999999}: 1": "passes the limit of 1,000,000",
		"max_conns_per_schema:\n  a: 1":         ":3: max_conns_per_schema: must be a single value",
	} {
		if _, err := Load(writeFile(t, "dsn: app@/\nhosts: [{addr: a}]\n"+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestBehindProxyTakesBooleansAndWords(t *testing.T) {
	for text, want := range map[string]Switch{"true": On, `"true"`: On, "False": Off, "no": Off, "auto": Auto} {
		if got := loadText(t, "dsn: app@/\nhosts: [{addr: a}]\nbehind_proxy: "+text).Hosts[0].BehindProxy; got != want {
			t.Errorf("%s is %d, want %d", text, got, want)
		}
	}
}
