package config

import (
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
)

func dropIn(t testing.TB, dsn string) DropIn {
	t.Helper()
	d, err := ParseDSN(dsn)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestParseDSNPartsThePoolsSettingsFromTheDrivers(t *testing.T) {
	d := dropIn(t, "app:pw@tcp(db1)/orders%2F7?z=1&pool_max_conns=8&parseTime=true&a=2&pool_heartbeat=SELECT+1"+
		"&rejectReadOnly=true&interpolateParams=true&timeout=2s&autocommit=1")
	h := d.Host
	if d.Schema != "orders/7" || h.Name != "db1:3306" || h.MaxConns != 8 || h.Heartbeat != "SELECT 1" ||
		!h.RetryReadOnly || !h.ClientPrepare || h.DialTimeout != 2*time.Second {
		t.Errorf("schema %s on %s with %+v", d.Schema, h.Name, h.Values)
	}
	const want = "app:pw@tcp(db1:3306)/?interpolateParams=true&parseTime=true&timeout=2s&z=1&a=2&autocommit=1"
	if got := driverFor(t, h, h.Addr).FormatDSN(); got != want {
		t.Errorf("the driver gets %s", got)
	}
}

func TestDSNsThatDifferOnlyInSchemaShareAPool(t *testing.T) {
	const base = "app:" + secret + "@tcp(db1:3306)/a?x=1&y=2&pool_max_conns=8&pool_min_conns=1"
	first := dropIn(t, base)
	for _, c := range []struct {
		old, new string
		same     bool
	}{
		{"/a", "/b", true}, {"/a", "/", true}, {":3306", "", true},
		{"pool_max_conns=8&pool_min_conns=1", "pool_min_conns=1&pool_max_conns=8", true},
		{"app", "other", false}, {secret, "other", false}, {"db1", "db2", false}, {"tcp", "tcp4", false},
		{"x=1&y=2", "y=2&x=1", false}, {"=8", "=9", false}, {"?", "?tls=true&", false}, {"?", "?timeout=1s&", false},
		{"?", "?rejectReadOnly=true&", false}, {"?", "?interpolateParams=true&", false}, {"?", "?charset=latin1&", false},
		{"?", "?pool_password_file=pw&", false},
	} {
		if same := dropIn(t, strings.Replace(base, c.old, c.new, 1)).SharesWith(first); same != c.same {
			t.Errorf("%s for %s: sharing is %v", c.new, c.old, same)
		}
	}
}

func TestAutocommitOffIsRefusedInAnySpelling(t *testing.T) {
	for _, param := range []string{
		"autocommit=0", "AUTOCOMMIT=OFF", "autocommit=false", "autocommit=%270%27", "autocommit=DEFAULT", "autocommit=1-1", "autocommit =0",
		"@@autocommit=0", "@@session.autocommit=0", "@@LOCAL.autocommit=0", "session autocommit=0", "`autocommit`=0", "autocommit:=0",
		"sql_mode=%27%27,autocommit%3D0", "autocommit=1,autocommit=0", "autocommit=1&Autocommit=0",
	} {
		if _, err := ParseDSN("app@tcp(db)/s?" + param); err == nil || !strings.Contains(err.Error(), "pool owns") {
			t.Errorf("%s: %v", param, err)
		}
	}
	for _, param := range []string{"autocommit=1", "autocommit=true", "@@autocommit=%27ON%27", "@autocommit=0", "wsrep_retry_autocommit=0"} {
		dropIn(t, "app@tcp(db)/s?"+param)
	}
}

func TestABadDSNGetsItsCauseAndKeepsItsPassword(t *testing.T) {
	for dsn, want := range map[string]string{
		"app@tcp(db)/s?Password=PW":                            "write the account first",
		"app:PW@tcp(db)/s?pool_max_con=8":                      "did you mean pool_max_conns?",
		"app:PW@tcp(db)/s?poolMaxIdle=8":                       "did you mean pool_max_idle?",
		"app:PW@tcp(db)/s?pool_max_conns":                      "whole number",
		"app:PW@tcp(db)/s?pool_idle_timeout=30":                "has no unit",
		"app:PW@tcp(db)/s?pool_min_conns=17&pool_max_conns=16": "above max_conns",
		"app:PW@tcp(db)/s?pool_max_conns=1&pool_max_conns=2":   "twice",
		"app:PW@tcp(db)/s?pool_heartbeat=%":                    "%25",
		"app:PW@tcp(db)/s?strict=true":                         "strict",
		"app:PW@tcp(db)/s?parseTime=maybe":                     "parseTime",
		"app:PW@tcp(db)/s?timeout=5":                           "a unit",
		"app:PW@tcp(db)/s?tls=nowhere":                         "RegisterTLSConfig",
		"app:PW@tcp(db)/s?loc=Europe/Paris":                    "%2F",
		"app:PW@tcp(db)/s?charset=gbk&interpolateParams=true":  "escaped safely",
		"app:PW@tcp(db)/s?charset=gbk&pool_prepare=client":     "escaped safely",
		"app:PW@tcp(db)/s%20":                                  "ends with a space",
		"app:PW@tcp(db)":                                       "no slash",
		"app:PW@db:3306/s":                                     "tcp(host:3306)",
		"mysql://app:PW@db:3306/s":                             "tcp(host:3306)",
		"app:PW(db)/s":                                         "tcp(host:3306)",
		"app:PW/x@tcp(db)":                                     "tcp(host:3306)",
		"app:x@PW/y@tcp(db)":                                   "tcp(host:3306)",
		"app:x@/%PW@tcp(db)":                                   "%25",
		"app:x@/?tls=PW@tcp(db)":                               "slash",
		"app:x@/?pool_PW@tcp(db)":                              "slash",
	} {
		_, err := ParseDSN(strings.Replace(dsn, "PW", secret, 1))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: got %v, want %q and no password", dsn, err, want)
		}
	}
}

// Whatever both accept, the pool must dial just as the stock driver would.
func FuzzParseDSNAgreesWithTheDriver(f *testing.F) {
	for _, seed := range []string{
		"", "/", "app@unix/s", "app:p@ss:/w@unix(/run/a.sock)/s", "u@tcp([::1])/a%2Fb?b=1&a=%27x%27&charset=a,b", "u@cloudsql(p:r:i)/",
		"u@tcp(:3307)/?tls=preferred&loc=Local", "u@tcp6([::1]:1)/s?pool_max_conns=2", "@(h)/?strict", ":pw@/",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, dsn string) {
		d, err := ParseDSN(dsn)
		if err != nil || strings.Contains(strings.ToLower(dsn), "pool") {
			return
		}
		want, err := mysql.ParseDSN(dsn)
		if err != nil {
			t.Fatalf("accepted what the driver refuses: %v", err)
		}
		got := driverFor(t, d.Host, d.Host.Addr)
		got.DBName, got.Timeout, got.RejectReadOnly = d.Schema, want.Timeout, d.Host.RetryReadOnly
		if strings.HasPrefix(want.Net, "tcp") && (got.Net == "unix" || strings.Contains(dsn, "([")) {
			return // a path or [ipv6] without a port, which the driver could not dial
		}
		if got.FormatDSN() != want.FormatDSN() || got.Passwd != want.Passwd {
			t.Fatalf("got %s, want %s", got.FormatDSN(), want.FormatDSN())
		}
	})
}

func FuzzNoErrorShowsThePassword(f *testing.F) {
	f.Add("a/", "?tls=", "tcp(db)", "")
	f.Add("@/?pool_", "", "tcp(db)", "/s?x=%")
	f.Fuzz(func(t *testing.T, before, after, server, rest string) {
		if strings.Contains(before+after+server+rest, secret) {
			return
		}
		dsn := "app:" + before + secret + after + "@" + server + rest
		_, dropInErr := ParseDSN(dsn)
		_, fleetErr := newLevel(theFleet, Settings{DSN: dsn}, new(int))
		for _, err := range []error{dropInErr, fleetErr} {
			if err != nil && strings.Contains(err.Error(), secret) {
				t.Fatalf("%q: %v", dsn, err)
			}
		}
	})
}
