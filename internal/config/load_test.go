package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/caelus/caelus/internal/placement"
)

const cleanFile = `dsn: app:${CAELUS_TEST_PASSWORD}@/?parseTime=true
max_conns: 8
shards: orders_{0..7}
hosts:
  - name: db1
    addr: 10.0.0.1:3306
    replicas: [10.0.1.1:3306]
    schemas: orders_{0..3}
  - name: db2
    addr: 10.0.0.2:3306
    strict_sessions: false
    schemas:
      - orders_{4..7}
      - tenant_*
`

// secret stands in every test for a password that no error may show.
const secret = "hunter2"

func writeFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "caelus.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadText(t testing.TB, text string) *Plan {
	t.Helper()
	plan, err := LoadPlan(writeFile(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// summary holds all that a plan means, in a form that can be compared.
func summary(t testing.TB, p *Plan) string {
	t.Helper()
	text := fmt.Sprintln(p.Shards)
	for _, h := range p.Hosts {
		text += fmt.Sprintln(h.Name, h.Replicas, h.Schemas, h.Patterns, h.Values, driverFor(t, h, h.Addr).FormatDSN())
	}
	return text
}

func TestLoadReadsAFleet(t *testing.T) {
	t.Setenv("CAELUS_TEST_PASSWORD", secret)
	got, err := Load(writeFile(t, cleanFile))
	if err != nil {
		t.Fatal(err)
	}
	want := Config{
		Settings: Settings{DSN: "app:" + secret + "@/?parseTime=true", Keys: Keys{"max_conns": "8"}},
		Shards:   []string{"orders_{0..7}"},
		Hosts: []Host{
			{Name: "db1", Addr: "10.0.0.1:3306", Replicas: []string{"10.0.1.1:3306"}, Schemas: []string{"orders_{0..3}"}},
			{Name: "db2", Addr: "10.0.0.2:3306", Schemas: []string{"orders_{4..7}", "tenant_*"}, Settings: Settings{Keys: Keys{"strict_sessions": "false"}}},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func utf16File(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestAFileAsPeopleSaveItMeansTheSame(t *testing.T) {
	t.Setenv("CAELUS_TEST_PASSWORD", secret)
	t.Setenv("CAELUS_TEST_CONNS", "8\n")
	edit := func(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(cleanFile) }
	want := summary(t, loadText(t, cleanFile))
	for name, text := range map[string]string{
		"CRLF":                edit("\n", "\r\n"),
		"CR":                  edit("\n", "\r"),
		"byte-order mark":     "\uFEFF" + cleanFile,
		"UTF-16":              utf16File(edit("\n", "\r\n")),
		"comments":            "# fleet\n" + edit("\n", "  # why\n\n"),
		"document markers":    "---\n" + cleanFile + "---\n",
		"no final newline":    strings.TrimSpace(cleanFile),
		"quoted number":       edit("max_conns: 8", `max_conns: "8"`),
		"leading zero":        edit("max_conns: 8", "max_conns: 008"),
		"number from env":     edit("max_conns: 8", "max_conns: ${CAELUS_TEST_CONNS}"),
		"setting in the dsn":  edit("max_conns: 8\n", "", "parseTime=true", "pool_max_conns=8&parseTime=true"),
		"no ports":            edit(":3306", ""),
		"No for false":        edit("false", "No"),
		"folded dsn":          edit("dsn: ", "dsn: >\n  "),
		"one replica, bare":   edit("[10.0.1.1:3306]", "10.0.1.1"),
		"empty replicas":      edit("    strict", "    replicas:\n    strict"),
		"no replicas":         edit("    strict", "    replicas: none\n    strict"),
		"quoted flow list":    edit("schemas: orders_{0..3}", `schemas: ["orders_{0..2}", orders_3]`),
		"merge key":           "x-lax: &lax {strict_sessions: false, name: lost}\n" + edit("strict_sessions: false", "<<: *lax"),
		"first merge wins":    "x-a: &a {strict_sessions: no}\nx-b: &b {strict_sessions: yes}\n" + edit("strict_sessions: false", "<<: [*a, *b]"),
		"top-level merge":     "x-all: &all {max_conns: 8}\n" + edit("max_conns: 8", "<<: *all"),
		"lists joined":        "x-a: &a [\"orders_{0..3}\"]\n" + edit("schemas: orders_{0..3}", "schemas: *a", "orders_{0..7}", `[*a, "orders_{4..7}"]`),
		"defaults spelled in": cleanFile + "    query_timeout: none\n    max_idle: 8\n    min_conns: 0\n    heartbeat: PING\n    keepalive: 60s\n",
	} {
		t.Run(name, func(t *testing.T) {
			if got := summary(t, loadText(t, text)); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
		})
	}
}

func TestNamesThatLookLikeOtherTypesStayNames(t *testing.T) {
	want := []string{"007", "no", "1e3", "0x1F", "true", "2024-01-01", "1_000", "null", "1.50"}
	plan := loadText(t, "dsn: app@/\nhosts:\n  - name: 01\n    addr: a\n    schemas: ["+strings.Join(want, ", ")+"]\n")
	if h := plan.Hosts[0]; !reflect.DeepEqual(h.Schemas, want) || h.Name != "01" {
		t.Errorf("host %q has schemas %q", h.Name, h.Schemas)
	}
}

func TestAVariableStaysThePasswordWhateverItHolds(t *testing.T) {
	t.Setenv("OTHER", "expanded")
	for _, password := range []string{
		"a#b", "a #b", "a:b", "a@b", "a/b", "a?b=c&d", "a(b)", "a$b", "${OTHER}", "$$", "%zz", ` '"\ `, "é\n",
		"x@tcp(elsewhere:1)/other?pool_max_conns=1&autocommit=0", "#:@/?&()$", "",
	} {
		t.Setenv("CAELUS_TEST_PASSWORD", password)
		h := loadText(t, cleanFile).Hosts[0]
		if cfg := driverFor(t, h, h.Addr); cfg.User != "app" || cfg.Passwd != password || cfg.Addr != "10.0.0.1:3306" || !cfg.ParseTime || h.MaxConns != 8 {
			t.Errorf("password %q gave %s", password, cfg.FormatDSN())
		}
	}
}

func TestADollarSignIsTextUnlessItStartsAVariable(t *testing.T) {
	for written, want := range map[string]string{"pa$$word": "pa$$word", "$HOME": "$HOME", "a$${b}": "a${b}", "end$": "end$"} {
		h := loadText(t, "dsn: app:"+written+"@/\nhosts: [{addr: a}]").Hosts[0]
		if got := driverFor(t, h, h.Addr).Passwd; got != want {
			t.Errorf("%s gave %s, want %s", written, got, want)
		}
	}
}

func TestARelativePasswordFileIsBesideTheConfiguration(t *testing.T) {
	for _, top := range []string{"dsn: app@/\npassword_file: pw.txt\n", "dsn: app@/?pool_password_file=pw.txt\n"} {
		path := writeFile(t, top+"hosts: [{addr: a}]")
		if err := os.WriteFile(filepath.Join(filepath.Dir(path), "pw.txt"), []byte(secret), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		if got := driverFor(t, resolve(t, cfg).Hosts[0], "a:1").Passwd; got != secret {
			t.Errorf("%q gave the password %q", top, got)
		}
	}
}

func TestAMistakeGivesItsLineItsKeyAndAFix(t *testing.T) {
	t.Setenv("CAELUS_TEST_PASSWORD", "a/"+secret)
	for _, c := range []struct {
		old, new string
		line     int
		key, fix string
	}{
		{"max_conns: 8", "max_con: 8", 2, "max_con", "did you mean max_conns?"},
		{"max_conns: 8", "maxConns: 8", 2, "maxConns", "did you mean max_conns?"},
		{"addr: 10.0.0.2", "address: 10.0.0.2", 10, "address", "did you mean addr?"},
		{"addr: 10.0.0.2", "host: 10.0.0.2", 10, "host", "did you mean addr?"},
		{"schemas: orders", "schema: orders", 8, "schema", "did you mean schemas?"},
		{"max_conns: 8", "password: " + secret, 2, "password", "in dsn"},
		{"max_conns: 8", "addr: a", 2, "addr", "under an entry of hosts"},
		{"schemas: orders", "shards: orders", 8, "shards", "top level"},
		{"max_conns: 8", "idle_timeout: 30", 2, "idle_timeout", "has no unit"},
		{"max_conns: 8", "max_lifetime: 1d", 2, "max_lifetime", "units ms, s, m and h"},
		{"max_conns: 8", "keepalive: -1ns", 2, "keepalive", "from 1ms"},
		{"max_conns: 8", "max_conns: 0", 2, "max_conns", "from 1 to"},
		{"max_conns: 8", "min_conns: -1", 2, "min_conns", "from 0 to"},
		{"max_conns: 8", "max_conns: 8.5", 2, "max_conns", "whole number"},
		{"max_conns: 8", "max_conns: none", 2, "max_conns", "whole number"},
		{"max_conns: 8", "max_conns:", 2, "max_conns", "has no value"},
		{"max_conns: 8", "max_conns: [8]", 2, "max_conns", "single value"},
		{"max_conns: 8", "max_conns: ${CAELUS_TEST_PASSWORD}", 2, "max_conns", "${CAELUS_TEST_PASSWORD}"},
		{"max_conns: 8", "max_conns: !env N", 2, "max_conns", "${NAME}"},
		{"max_conns: 8", "max_conns:8", 2, "max_conns", "space after"},
		{"dsn: ", "dsn:\u00a0", 1, "dsn", "non-breaking"},
		{"max_conns: ", "max_conns:\u00a0", 2, "max_conns", "plain spaces"},
		{"dsn: ", "```yaml\ndsn: ", 1, "", "not valid YAML"},
		{"10.0.0.2:3306", "3306", 10, "addr", "not an address"},
		{"10.0.0.2:3306", "10.0.0.2.3306", 10, "addr", "not an address"},
		{"max_conns: 8", "heartbeat: 30s", 2, "heartbeat", "SELECT 1"},
		{"max_conns: 8", "heartbeat: USE mysql", 2, "heartbeat", "leaves its session as it was"},
		{"max_conns: 8", "heartbeat: SELECT 1; SET autocommit=0", 2, "heartbeat", "leaves its session as it was"},
		{"max_conns: 8", "heartbeat: CALL ops.beat()", 2, "heartbeat", "leaves its session as it was"},
		{"max_conns: 8", "parseTime: true", 2, "parseTime", "goes in dsn"},
		{"max_conns: 8", "tls: true", 2, "tls", "goes in dsn"},
		{"max_conns: 8", "strict: true", 2, "strict", "did you mean strict_sessions?"},
		{"max_conns: 8", "password_file: ${CAELUS_TEST_PASSWORD}", 2, "password_file", "names no file"},
		{"schemas: orders", "databases: orders", 8, "databases", "did you mean schemas?"},
		{"orders_{0..7}", "8", 3, "shards", "not a count"},
		{"max_conns: 8", "prepare: both", 2, "prepare", "client or server"},
		{"max_conns: 8", "max_conns: 8\nmax_conns: 9", 3, "max_conns", "line 2"},
		{"max_conns: 8", "max_conns: 8\nmin_conns: 9", 3, "min_conns", "above max_conns 8"},
		{"max_conns: 8", "max_idle: 1\nmin_conns: 2", 3, "min_conns", "above max_idle 1"},
		{"strict_sessions: false", "min_conns: 9", 11, "min_conns", "above max_conns 8"},
		{"strict_sessions: false", "strict_sessions: maybe", 11, "strict_sessions", "true or false"},
		{"name: db2", "name: db1", 9, "name", "listed twice"},
		{"10.0.0.2:3306", "10.0.0.1", 10, "addr", "listed twice"},
		{"10.0.1.1:3306", "10.0.0.1", 7, "replicas", "listed twice"},
		{"10.0.0.2:3306", "10.0.0.2:66000", 10, "addr", "1 to 65535"},
		{"10.0.0.2:3306", "tcp(10.0.0.2:3306)", 10, "addr", "not an address"},
		{"10.0.0.2:3306", "app:" + secret + "@db2", 10, "addr", "port"},
		{"10.0.0.2:3306", "app:" + secret + "@tcp(db2:3306)/", 10, "addr", "not an address"},
		{"10.0.0.2:3306", "[::1]:3306", 10, "addr", "needs quotes"},
		{"    addr: 10.0.0.2:3306\n", "", 9, "addr", "is missing"},
		{"  - name: db2", "    name: db2", 9, "name", "add the dash"},
		{"tenant_*", "orders_5", 14, "schemas", `"orders_5" is listed twice`},
		{"orders_{4..7}", "orders_{3..7}", 3, "shards", `"db1/orders_3"`},
		{"schemas: orders_{0..3}\n  - name: db2", "schemas: orders_{0..3}\n  - {addr: a, schemas: x}\n  - {addr: b, schemas: x}\n  - name: db2", 10, "schemas", "listed twice"},
		{"orders_{0..7}", "orders_{0..8}", 3, "shards", `no host places "orders_8"`},
		{"orders_{0..7}", "orders_*", 3, "shards", "orders_{0..7}"},
		{"orders_{0..7}", "[orders_1, orders_1]", 3, "shards", "shards 0 and 1"},
		{"orders_{0..7}", "dB1/orders_0", 3, "shards", "did you mean db1?"},
		{"orders_{0..7}", "db2/orders_0", 3, "shards", "db2 does not place"},
		{"orders_{0..3}", "db1/orders_{0..3}", 8, "schemas", "only shards"},
		{"orders_{4..7}", "orders_{7..4}", 13, "schemas", "write {4..7}"},
		{"orders_{4..7}", "orders_{4-7}", 13, "schemas", "{0..7}"},
		{"orders_{4..7}", "orders_{4 .. 7}", 13, "schemas", "{0..7}"},
		{"orders_{0..3}", "[orders_{0..3}]", 8, "schemas", `["orders_{0..7}"]`},
		{"orders_{0..3}", "[a,\n      orders_{0..3}]", 9, "schemas", "needs quotes"},
		{"orders_{0..3}", "{0..3}", 8, "schemas", "needs quotes"},
		{"orders_{0..3}", "orders_0, orders_1", 8, "schemas", "own line"},
		{"tenant_*", "*_eu", 14, "", "needs quotes"},
		{"    addr: 10.0.0.2", "\taddr: 10.0.0.2", 10, "addr", "plain spaces"},
		{"CAELUS_TEST_PASSWORD", "CAELUS_TEST_UNSET", 1, "dsn", "CAELUS_TEST_UNSET is not set"},
		{"${CAELUS_TEST_PASSWORD}", "${" + secret, 1, "dsn", "${NAME}"},
		{"@/?parseTime=true", "@", 1, "dsn", "no slash"},
		{"@/", "@tcp(db:3306)/", 1, "dsn", "host's addr"},
		{"@/", "@/orders", 1, "dsn", "host's schemas"},
		{"parseTime=true", "pool_max_conns=9", 2, "max_conns", "keep one"},
		{"parseTime=true", "pool_min_conns=9", 1, "min_conns", "above max_conns"},
		{"parseTime=true", "autocommit=0", 1, "dsn", "pool owns"},
		{"dsn: app", "dsn: !" + secret + " app", 1, "dsn", "tag"},
		{"dsn: app:${CAELUS_TEST_PASSWORD}", "dsn: app:" + secret + " #x", 1, "dsn", "no slash"},
		{"dsn: app:${CAELUS_TEST_PASSWORD}@/?parseTime=true\n", "", 0, "dsn", "is missing"},
		{"strict_sessions: false", "<<: 3", 11, "<<", "can merge only"},
		{"max_conns: 8", "shard:\n  - a", 2, "shard", "did you mean shards?"},
		{"hosts:", "---\nhosts:", 4, "", "second document"},
		{"db2", "caf\xe9", 9, "", "UTF-8"},
		{cleanFile, "# nothing\n", 0, "", "empty"},
		{cleanFile, "dsn: app@/\n", 0, "hosts", "at least one"},
		{cleanFile, "dsn: app@/\nhosts:\n  db1: {addr: a}", 2, "hosts", "must be a list"},
		{cleanFile, "dsn: app@/\nhosts:\n  - 10.0.0.1", 3, "hosts", "addr and schemas"},
		{cleanFile, "{dsn: 'app@/', x," + secret + "@/: 1}", 1, "x", "unknown key"},
		{cleanFile, "{dsn: 'app@/', " + secret + "@/: 1}", 1, "", "unknown key"},
		{cleanFile, "x-a: &a [*a]", 1, "", "refers to what contains it"},
	} {
		t.Run(c.new, func(t *testing.T) {
			path := writeFile(t, strings.Replace(cleanFile, c.old, c.new, 1))
			_, err := Load(path)
			var got *FileError
			if !errors.As(err, &got) {
				t.Fatalf("got %v, want a FileError", err)
			}
			if got.Path != path || got.Line != c.line || got.Key != c.key || !strings.Contains(got.Err.Error(), c.fix) {
				t.Errorf("got line %d, key %q: %v\nwant line %d, key %q and %q", got.Line, got.Key, got.Err, c.line, c.key, c.fix)
			}
			if strings.Contains(got.Key+got.Err.Error(), secret) {
				t.Errorf("the password is in %v", got.Err)
			}
		})
	}
}

func TestInputPastALimitIsRefused(t *testing.T) {
	t.Setenv("CAELUS_TEST_BIG", strings.Repeat("x", 100_000))
	bomb := func(first, format string) string {
		text := "x-0: &a0 " + first + "\n"
		for i := 1; i < 60; i++ {
			text += fmt.Sprintf("x-%d: &a%[1]d "+format+"\n", i, i-1)
		}
		return text
	}
	const top = "dsn: app@/\nhosts:\n"
	for name, c := range map[string]struct{ text, want string }{
		"file":             {strings.Repeat("# padding\n", maxFileSize/10+1), "16 MB"},
		"values":           {top + "  - schemas: [" + strings.Repeat("a,", maxSeparators), "lines and commas"},
		"list bomb":        {bomb("[a, b]", "[*a%[2]d, *a%[2]d]"), "aliases"},
		"merge bomb":       {bomb("{a: b}", "{<<: [*a%[2]d, *a%[2]d]}") + "<<: *a59\n", "aliases"},
		"variables":        {top + "  - addr: " + strings.Repeat("${CAELUS_TEST_BIG}", 200), "variables"},
		"nesting":          {strings.Repeat("[", 100_000), "depth"},
		"block nesting":    {strings.Repeat("- ", 100_000), "depth"},
		"many nests":       {strings.Repeat("- "+strings.Repeat("[", 50)+strings.Repeat("]", 50)+"\n", 3000), "lists and mappings"},
		"keys":             {"x-a:\n" + strings.Repeat("  a: b\n", maxKeys), "500,000 keys"},
		"aliased replicas": {"x-r: &r [" + strings.Repeat("r,", 1000) + "]\n" + top + strings.Repeat("  - {addr: a, replicas: *r}\n", 1000), "20,000 servers"},
		"one range":        {top + "  - {addr: a, schemas: 's{0..999999999999999999}'}", "1,000,000"},
		"two ranges":       {top + "  - {addr: a, schemas: 's{0..999999999}_{0..999999999}_{0..999999999}'}", "1,000,000"},
		"two hosts":        {top + "  - {addr: a, schemas: 'a{1..500000}'}\n  - {addr: b, schemas: 'b{0..500000}'}", "1,000,000"},
		"shards":           {"shards: s{0..1000000}\n" + top + "  - {addr: a, schemas: s*}", "1,000,000"},
		"hosts":            {top + strings.Repeat("  - addr: a\n", maxHosts+1), "10,000"},
		"dsn":              {"dsn: app:${CAELUS_TEST_BIG}@/\nhosts: [{addr: a}]", "64 KB"},
		"schema name":      {top + "  - addr: a\n    schemas: ${CAELUS_TEST_BIG}", "64 characters"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Load(writeFile(t, c.text)); err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 500 {
				t.Errorf("got %.500v, want a short error with %q", err, c.want)
			}
		})
	}
}

func TestAMillionSchemasLoad(t *testing.T) {
	plan := loadText(t, "dsn: app@/\nshards: s{0..999999}\nhosts:\n  - {addr: a, schemas: 's{0..499999}'}\n  - {addr: b, schemas: 's{500000..999999}'}")
	if len(plan.Shards) != placement.MaxSchemas || plan.Shards[999_999] != (placement.Place{Host: 1, Schema: "s999999"}) {
		t.Errorf("%d shards, the last %v", len(plan.Shards), plan.Shards[len(plan.Shards)-1])
	}
}

// Loading is linear if the time for each schema stays level as the file grows.
func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{10_000, 100_000, placement.MaxSchemas} {
		var listed strings.Builder
		for i := range n {
			fmt.Fprintf(&listed, "\n  - s%d", i)
		}
		for _, form := range [][2]string{{"range", fmt.Sprintf("s{0..%d}", n-1)}, {"listed", listed.String()}} {
			path := writeFile(b, fmt.Sprintf("dsn: app@/\nshards: s{0..%d}\nhosts:\n- addr: a\n  schemas: %s\n", n-1, form[1]))
			b.Run(fmt.Sprint(form[0], "/", n), func(b *testing.B) {
				for b.Loop() {
					if _, err := Load(path); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed()/time.Duration(b.N*n)), "ns/schema")
			})
		}
	}
}

var longNumber = regexp.MustCompile(`\.\.[0-9]{4}`)

func FuzzLoad(f *testing.F) {
	f.Setenv("CAELUS_TEST_PASSWORD", secret)
	f.Add(cleanFile)
	f.Add("x-a: &a {min_conns: 1, schemas: [a, 'b*']}\ndsn: a@/?pool_keepalive=1s\nhosts:\n- {<<: [*a], addr: /s, name: h}\nshards: [h/a, b1]")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Count(text, "..") > 0 && longNumber.MatchString(text) {
			t.Skip("a large range is only slow")
		}
		cfg, err := LoadText("fuzz", []byte(text))
		if err != nil {
			if !errors.As(err, new(*FileError)) {
				t.Fatalf("not a FileError: %v", err)
			}
			return
		}
		plan := resolve(t, cfg)
		for i, shard := range plan.Shards {
			if !plan.Places(shard.Host, shard.Schema) {
				t.Fatalf("shard %d is %v, which that host does not place", i, shard)
			}
		}
	})
}

func TestALongListOfLimitsLoads(t *testing.T) {
	var text strings.Builder
	text.WriteString("dsn: app@/\nhosts: [{addr: a}]\nschema_limits:\n")
	for i := range 50_000 {
		fmt.Fprintf(&text, "  s%d: %d\n", i, i%9+1)
	}
	wantLimits(t, loadText(t, text.String()).Hosts[0], map[string]int{"s0": 1, "s49999": 49999%9 + 1})
}

func TestABlockThatNothingUsesMayHoldAnything(t *testing.T) {
	const text = "x-old: &old {max_conns: 1, max_conns: 2, [a]: b}\ndsn: app@/\nhosts: [{addr: a}]\n"
	loadText(t, text)
	if _, err := LoadText("f", []byte(text+"<<: *old")); err == nil || !strings.HasPrefix(err.Error(), "f:1: max_conns: is already set") {
		t.Errorf("once it is used: %v", err)
	}
}
