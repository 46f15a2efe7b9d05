package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/placement"
)

func resolve(t testing.TB, cfg Config) *Plan {
	t.Helper()
	plan, err := Resolve(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// oneHost resolves a fleet of one host, with settings at both levels.
func oneHost(t testing.TB, shared, own Settings) *HostPlan {
	t.Helper()
	return resolve(t, Config{Settings: shared, Hosts: []Host{{Addr: "db1", Settings: own}}}).Hosts[0]
}

// placing resolves a fleet with one host for each list of schemas.
func placing(t testing.TB, schemas ...[]string) *Plan {
	t.Helper()
	cfg := Config{Settings: Settings{DSN: "app@/"}}
	for i, list := range schemas {
		cfg.Hosts = append(cfg.Hosts, Host{Addr: string(rune('a' + i)), Schemas: list})
	}
	return resolve(t, cfg)
}

func TestDefaults(t *testing.T) {
	h := oneHost(t, Settings{DSN: "app@/"}, Settings{})
	want := Values{
		MaxConns: 16, MaxIdle: maxCount, StatementCache: Auto, AutoMaxConns: true, StrictSessions: true, ReplicaFallback: true,
		AcquireTimeout: 10 * time.Second, IdleTimeout: 10 * time.Minute, MaxLifetime: 30 * time.Minute,
		Keepalive: time.Minute, DialTimeout: 10 * time.Second, BehindProxy: Auto, ResetSessions: ResetChanged,
	}
	if h.Values != want || h.Name != "db1:3306" || h.Addr != "db1:3306" {
		t.Errorf("host %s at %s has\n%+v, want\n%+v", h.Name, h.Addr, h.Values, want)
	}
}

func TestAHostInheritsEverySettingAndCanOverrideEach(t *testing.T) {
	shared := Settings{DSN: "app@/?timeout=3s&rejectReadOnly=true", Keys: Keys{
		"max_conns": "9", "total_conns": "20", "min_conns": "2", "max_idle": "3", "max_conns_per_schema": "4", "statement_cache": "5",
		"acquire_timeout": "1s", "query_timeout": "2s", "idle_timeout": "3s", "max_lifetime": "4s", "keepalive": "5s",
		"leak_threshold": "6s", "max_replica_lag": "7s", "heartbeat": "DO 1", "prepare": "client", "strict_sessions": "true",
		"replica_fallback": "true", "follow_primary": "true", "behind_proxy": "true", "reset_sessions": "always", "autocommit_groups": "true",
	}}
	want := Values{
		MaxConns: 9, MinConns: 2, MaxIdle: 3, MaxConnsPerSchema: 4, StatementCache: 5,
		AcquireTimeout: 1e9, QueryTimeout: 2e9, IdleTimeout: 3e9, MaxLifetime: 4e9, Keepalive: 5e9, LeakThreshold: 6e9, MaxReplicaLag: 7e9,
		Heartbeat: "DO 1", ClientPrepare: true, StrictSessions: true, ReplicaFallback: true, FollowPrimary: true,
		DialTimeout: 3e9, RetryReadOnly: true, BehindProxy: On, TotalConns: 20, AutocommitGroups: true, ResetSessions: ResetAlways,
	}
	if got := oneHost(t, shared, Settings{}).Values; got != want {
		t.Errorf("inherited %+v", got)
	}
	own := Settings{Keys: Keys{"max_conns": "1", "heartbeat": "ping", "prepare": "server", "behind_proxy": "auto", "reset_sessions": "seen"}}
	for key := range shared.Keys {
		own.Set(key, cmp.Or(own.Keys[key], "0"))
	}
	if got := oneHost(t, shared, own).Values; got != (Values{MaxConns: 1, DialTimeout: 3e9, RetryReadOnly: true, BehindProxy: Auto, ResetSessions: ResetSeen}) {
		t.Errorf("overrode to %+v", got)
	}
}

func TestAHostInAFileCanOverrideBackToZero(t *testing.T) {
	h := loadText(t, `dsn: app@/
min_conns: 2
statement_cache: 9
query_timeout: 1s
hosts: [{addr: a, min_conns: 0, max_idle: 0, statement_cache: 0, query_timeout: 0, keepalive: 0s, idle_timeout: none}]`).Hosts[0]
	if h.MinConns+h.MaxIdle+h.StatementCache != 0 || h.QueryTimeout+h.Keepalive+h.IdleTimeout != 0 {
		t.Errorf("got %+v", h.Values)
	}
}

func TestMaxIdleNeverPassesMaxConns(t *testing.T) {
	if h := oneHost(t, Settings{DSN: "app@/", Keys: Keys{"max_idle": "8"}}, Settings{Keys: Keys{"max_conns": "4"}}); h.MaxIdle != 4 {
		t.Errorf("max_idle is %d", h.MaxIdle)
	}
}

func TestAHostsDSNReplacesTheFleetsWithItsParameters(t *testing.T) {
	h := oneHost(t, Settings{DSN: "app@/?pool_max_conns=3&interpolateParams=true", Keys: Keys{"min_conns": "1"}}, Settings{DSN: "other@/?pool_keepalive=2s"})
	if h.MaxConns != 16 || h.ClientPrepare || h.MinConns != 1 || h.Keepalive != 2*time.Second {
		t.Errorf("got %+v", h.Values)
	}
}

func TestResolveRefuses(t *testing.T) {
	callback := func(context.Context, string) (string, string, error) { return "", "", nil }
	for want, s := range map[string]Settings{
		"above total_conns 2":      {Keys: Keys{"min_conns": "3", "total_conns": "2"}},
		"write the account first":  {MySQL: &mysql.Config{Params: map[string]string{"password": "x"}}},
		`schema_limits: "a": 0 is`: {SchemaLimits: map[string]int{"a": 0}},
		`"a1" is listed twice`:     {SchemaLimits: map[string]int{"a1": 1, "a{0..3}": 2}},
		"both DSN and MySQL":       {DSN: "a@/", MySQL: mysql.NewConfig()},
		"MySQL.Addr":               {MySQL: &mysql.Config{Addr: "db:1"}},
		"MySQL.DBName":             {MySQL: &mysql.Config{DBName: "a"}},
		"pool owns":                {MySQL: &mysql.Config{Params: map[string]string{"autocommit": "0"}}},
		"pool_max_conns?":          {MySQL: &mysql.Config{Params: map[string]string{"pool_max_con": "1"}}},
		"unknown config name":      {MySQL: &mysql.Config{TLSConfig: "nowhere"}},
		"Credentials is set":       {Keys: Keys{"password_file": "pw"}, Credentials: callback},
		"makes it \"client\"":      {DSN: "a@/?interpolateParams=true", Keys: Keys{"prepare": "server"}},
		"escaped safely":           {DSN: "a@/?charset=utf8mb4,gbk", Keys: Keys{"prepare": "client"}},
		"character set":            {DSN: "a@/?character_set_client=%27SJIS%27", Keys: Keys{"prepare": "client"}},
	} {
		_, err := Resolve(Config{Settings: Settings{DSN: "app@/"}, Hosts: []Host{{Name: "db1", Addr: "db1", Settings: s}}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestServersHaveALimit(t *testing.T) {
	cfg := Config{Settings: Settings{DSN: "app@/"}, Hosts: []Host{{Addr: "a"}}}
	for i := range maxServers - 1 {
		cfg.Hosts[0].Replicas = append(cfg.Hosts[0].Replicas, fmt.Sprint("/r", i))
	}
	resolve(t, cfg)
	cfg.Hosts = append(cfg.Hosts, Host{Addr: "b"})
	if _, err := Resolve(cfg); !errors.Is(err, errTooManyServers) {
		t.Errorf("got %v", err)
	}
}

func TestAPlanSharesNothingWithItsConfig(t *testing.T) {
	driver := mysql.NewConfig()
	driver.User, driver.Params = "app", map[string]string{"a": "1", "pool_max_conns": "2"}
	cfg := Config{Settings: Settings{MySQL: driver}, Shards: []string{"s"}, Hosts: []Host{{Addr: "a", Replicas: []string{"b:1"}, Schemas: []string{"s"}}}}
	plan := resolve(t, cfg)
	before := summary(t, plan)
	if len(driver.Params) != 2 {
		t.Errorf("Resolve changed its argument's Params to %v", driver.Params)
	}
	driver.User, driver.Params["a"], cfg.Shards[0], cfg.Hosts[0].Replicas[0], cfg.Hosts[0].Schemas[0] = "x", "x", "x", "x", "x"
	driverFor(t, plan.Hosts[0], "a:1").Params["a"] = "x"
	if after := summary(t, plan); after != before {
		t.Errorf("the plan went from\n%sto\n%s", before, after)
	}
}

func TestShardsKeepTheirNumbersWhereverTheyLive(t *testing.T) {
	plan := loadText(t, `dsn: app@/
shards: [b, a, "db{1..2}/orders", db2/t_1, /run/db.sock/orders]
hosts:
  - {name: db2, addr: b, schemas: [a, orders, t_*]}
  - {name: db1, addr: a, schemas: [b, orders, t_*]}
  - {addr: /run/db.sock, schemas: orders}`)
	if want := "[{1 b} {0 a} {1 orders} {0 orders} {0 t_1} {2 orders}]"; fmt.Sprint(plan.Shards) != want {
		t.Errorf("got %v, want %v", plan.Shards, want)
	}
}

func TestLocate(t *testing.T) {
	plan := placing(t,
		[]string{"tenant_*", "both_*", "tenant_eu_home"},
		[]string{"tenant_eu_*", "both_*", "*_archive", "tenant_old*_archive"},
		[]string{"*", "sys"})
	const unknown, ambiguous = -1, -2
	for schema, want := range map[string]int{
		"tenant_a": 0, "tenant_eu_a": 1, "tenant_eu_home": 0, "x_archive": 1, "other": 2, "Tenant_a": 2, "sys": 2,
		"tenant_eu_a_archive": 1, "tenant_old1_archive": 1,
		"both_a": ambiguous, "tenant_a_archive": ambiguous,
		"mysql": unknown, "MySQL": unknown, "SYS": unknown, "Information_Schema": unknown, "performance_schema": unknown,
		"": unknown, "mysql\x20": unknown, "a\x00": unknown, "a\xff": unknown, strings.Repeat("a", 65): unknown, strings.Repeat("é", 64): 2,
	} {
		got, err := plan.Locate(schema)
		switch {
		case errors.Is(err, placement.ErrUnknownSchema):
			got = unknown
		case errors.Is(err, placement.ErrAmbiguousSchema):
			got = ambiguous
		}
		if got != want {
			t.Errorf("Locate(%q) = %d, %v; want %d", schema, got, err, want)
		}
		for host := range plan.Hosts {
			if places := host == want || want == ambiguous && host < 2; plan.Places(host, schema) != places {
				t.Errorf("Places(%d, %q) is not %v", host, schema, places)
			}
		}
	}
}

func TestLocateAllocatesNothing(t *testing.T) {
	plan := placing(t, []string{"orders", "tenant_*", "*_x"})
	allocs := testing.AllocsPerRun(100, func() {
		for _, schema := range [...]string{"orders", "tenant_a_x"} {
			if _, err := plan.Locate(schema); err != nil || !plan.Places(0, schema) {
				t.Fatal(schema, err)
			}
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

// The index of shapes must agree with comparing every pair of patterns.
func TestPatternsPlaceAsTheRuleSays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(most int) string {
		letters := make([]byte, random.IntN(most+1))
		for i := range letters {
			letters[i] = "ab"[random.IntN(2)]
		}
		return string(letters)
	}
	for range 500 {
		lists := make([][]string, 3)
		for host := range lists {
			for range 3 {
				if p := word(2) + "*" + word(2); !slices.Contains(lists[host], p) {
					lists[host] = append(lists[host], p)
				}
			}
		}
		plan := placing(t, lists...)
		for range 20 {
			schema := "a" + word(4)
			want := claimantsByRule(lists, schema)
			for host := range lists {
				if plan.Places(host, schema) != slices.Contains(want, host) {
					t.Fatalf("%v: Places(%d, %s) disagrees with %v", lists, host, schema, want)
				}
			}
			if host, err := plan.Locate(schema); (err == nil) != (len(want) == 1) || err == nil && host != want[0] {
				t.Fatalf("%v: Locate(%s) = %d, %v; claimed by %v", lists, schema, host, err, want)
			}
		}
	}
}

func claimantsByRule(lists [][]string, schema string) (hosts []int) {
	admits := func(pattern, text string) bool {
		prefix, suffix, _ := strings.Cut(pattern, "*")
		rest, ok := strings.CutPrefix(text, prefix)
		return ok && strings.HasSuffix(rest, suffix)
	}
	for host, list := range lists {
		if slices.ContainsFunc(list, func(p string) bool {
			return admits(p, schema) && !slices.ContainsFunc(slices.Concat(lists...), func(tighter string) bool {
				return tighter != p && admits(tighter, schema) && admits(p, tighter)
			})
		}) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func TestAutoLeavesRoomToGrow(t *testing.T) {
	type limits struct {
		auto           bool
		most, mostIdle int
	}
	for params, want := range map[string]limits{
		"":                    {true, 16, maxCount},
		"pool_max_conns=auto": {true, 16, maxCount},
		"pool_max_conns=16":   {false, 16, 16},
		"pool_min_conns=40":   {true, 40, maxCount},
		"pool_max_idle=40":    {true, 16, 40},
		"pool_max_idle=0":     {true, 16, 0},
	} {
		h := oneHost(t, Settings{DSN: "app@/?" + params}, Settings{})
		if got := (limits{h.AutoMaxConns, h.MaxConns, h.MaxIdle}); got != want {
			t.Errorf("%q gave %+v, want %+v", params, got, want)
		}
	}
}

func TestANameOnTwoHostsCanBeReachedOnlyByShard(t *testing.T) {
	plan := loadText(t, "dsn: app@/\nshards: db{1..2}/orders\nhosts: [{name: db1, addr: a, schemas: orders}, {name: db2, addr: b, schemas: orders}]")
	if _, err := plan.Locate("orders"); !errors.Is(err, placement.ErrAmbiguousSchema) || !plan.Places(0, "orders") || !plan.Places(1, "orders") {
		t.Errorf("got %v", err)
	}
}

func TestOneServerMayBeListedOnceForEachAccount(t *testing.T) {
	resolve(t, Config{Settings: Settings{DSN: "app@/"}, Hosts: []Host{
		{Name: "shared", Addr: "a"},
		{Name: "dsn", Addr: "a", Settings: Settings{DSN: "other@/"}},
		{Name: "driver", Addr: "a", Settings: Settings{MySQL: stockConfig(t, "third@/")}},
		{Name: "callback", Addr: "a", Settings: Settings{Credentials: account("fourth")}},
	}})
}
