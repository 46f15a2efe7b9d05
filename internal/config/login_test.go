package config

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

func driverFor(t testing.TB, h *HostPlan, addr string) *mysql.Config {
	t.Helper()
	cfg, err := h.Driver(t.Context(), addr)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func stockConfig(t *testing.T, dsn string) *mysql.Config {
	t.Helper()
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestAddressesAndTheirNetworks(t *testing.T) {
	for _, c := range []struct{ dsn, addr, want string }{
		{"a@/", "db1", "tcp db1:3306"},
		{"a@/", "db-1.example:03307", "tcp db-1.example:3307"},
		{"a@/", "::1", "tcp [::1]:3306"},
		{"a@/", "[::1]", "tcp [::1]:3306"},
		{"a@tcp6/", "[fe80::1%eth0]:1", "tcp6 [fe80::1%eth0]:1"},
		{"a@tcp/", "/run/my db.sock", "unix /run/my db.sock"},
		{"a@cloudsql/", "project:region:instance", "cloudsql project:region:instance"},
		{"a@tunnel()/", "/run/db.sock", "tunnel /run/db.sock"},
	} {
		h := resolve(t, Config{Settings: Settings{DSN: c.dsn}, Hosts: []Host{{Addr: c.addr}}}).Hosts[0]
		if cfg := driverFor(t, h, h.Addr); cfg.Net+" "+cfg.Addr != c.want {
			t.Errorf("%s with %s dials %s %s", c.dsn, c.addr, cfg.Net, cfg.Addr)
		}
	}
}

func TestEachServerIsVerifiedByItsOwnNameUnlessOneWasSet(t *testing.T) {
	for name, serverName := range map[string]string{"caelus-unnamed": "", "caelus-named": "proxy", "caelus-loopback": "127.0.0.1"} {
		if err := mysql.RegisterTLSConfig(name, &tls.Config{ServerName: serverName}); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { mysql.DeregisterTLSConfig(name) })
	}
	withTLS := func(serverName string) *mysql.Config {
		cfg := stockConfig(t, "a@/")
		cfg.TLS = &tls.Config{ServerName: serverName}
		return cfg
	}
	for i, c := range []struct {
		Settings
		want string // "" for the address's
	}{
		{Settings{DSN: "a@/?tls=true"}, ""},
		{Settings{DSN: "a@/?tls=caelus-unnamed"}, ""},
		{Settings{DSN: "a@/?tls=caelus-named"}, "proxy"},
		{Settings{MySQL: stockConfig(t, "a@/?tls=true")}, ""},
		{Settings{MySQL: stockConfig(t, "a@/?tls=caelus-unnamed")}, ""},
		{Settings{MySQL: stockConfig(t, "a@/?tls=caelus-loopback")}, "127.0.0.1"},
		{Settings{MySQL: withTLS("")}, ""},
		{Settings{MySQL: withTLS("127.0.0.1")}, "127.0.0.1"},
	} {
		h := oneHost(t, c.Settings, Settings{})
		for _, host := range []string{"db1", "replica1"} {
			want := c.want
			if want == "" {
				want = host
			}
			if got := driverFor(t, h, host+":3306").TLS.ServerName; got != want {
				t.Errorf("case %d: %s is verified as %q, want %q", i, host, got, want)
			}
		}
	}
}

func TestThePasswordFileIsReadAtEachDial(t *testing.T) {
	path := writeFile(t, "")
	h := oneHost(t, Settings{DSN: "app:old@/", Keys: Keys{"password_file": path}}, Settings{})
	for text, want := range map[string]string{"a": "a", "b\n": "b", "\uFEFFc\r\n": "c", "\td \n\n": "\td "} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := driverFor(t, h, h.Addr).Passwd; got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if _, err := h.Driver(t.Context(), h.Addr); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with no file: %v", err)
	}
}

func TestTheNearestPasswordWins(t *testing.T) {
	file := writeFile(t, "file")
	callback := func(user string) func(context.Context, string) (string, string, error) {
		return func(_ context.Context, addr string) (string, string, error) { return user, "for " + addr, nil }
	}
	for i, c := range []struct {
		shared, own Settings
		want        string
	}{
		{Settings{DSN: "app:dsn@/", Credentials: callback("")}, Settings{}, "app:for db1:3306"},
		{Settings{Credentials: callback("iam")}, Settings{}, "iam:for db1:3306"},
		{Settings{DSN: "app@/", Credentials: callback("iam")}, Settings{Keys: Keys{"password_file": file}}, "app:file"},
		{Settings{DSN: "app@/", Keys: Keys{"password_file": file}}, Settings{Credentials: callback("")}, "app:for db1:3306"},
		{Settings{DSN: "app@/", Keys: Keys{"password_file": file}}, Settings{DSN: "own:dsn@/"}, "own:dsn"},
		{Settings{DSN: "app@/", Keys: Keys{"password_file": file}}, Settings{DSN: "own@/"}, "own:file"},
	} {
		h := oneHost(t, c.shared, c.own)
		if cfg := driverFor(t, h, h.Addr); cfg.User+":"+cfg.Passwd != c.want {
			t.Errorf("case %d logs in as %s:%s, want %s", i, cfg.User, cfg.Passwd, c.want)
		}
	}
}

func TestACallbacksErrorFailsTheDial(t *testing.T) {
	sealed := errors.New("sealed")
	h := oneHost(t, Settings{Credentials: func(context.Context, string) (string, string, error) { return "", "", sealed }}, Settings{})
	if _, err := h.Driver(t.Context(), h.Addr); !errors.Is(err, sealed) {
		t.Errorf("got %v", err)
	}
}

func TestSameSessions(t *testing.T) {
	const dsn = "app:pw@/?a=1&b=2"
	withTLS := func(cfg *tls.Config) Settings {
		driver := stockConfig(t, dsn)
		driver.TLS = cfg
		return Settings{MySQL: driver}
	}
	for i, c := range []struct {
		old, new Settings
		same     bool
	}{
		{Settings{DSN: dsn}, Settings{DSN: "app:rotated@/?a=1&b=2&timeout=1s&pool_max_conns=1&rejectReadOnly=1", Keys: Keys{"keepalive": none}}, true},
		{Settings{DSN: dsn}, Settings{MySQL: stockConfig(t, dsn)}, true},
		{withTLS(&tls.Config{}), withTLS(&tls.Config{}), true},
		{Settings{DSN: dsn}, Settings{DSN: "other:pw@/?a=1&b=2"}, false},
		{Settings{DSN: dsn}, Settings{DSN: "app:pw@/?b=2&a=1"}, false},
		{Settings{DSN: dsn}, Settings{DSN: dsn + "&parseTime=true"}, false},
		{Settings{DSN: dsn}, Settings{DSN: dsn, Keys: Keys{"prepare": "client"}}, false},
		{Settings{DSN: dsn}, Settings{DSN: dsn, OnConnect: func(context.Context, NewConn) error { return nil }}, false},
		{Settings{DSN: dsn}, withTLS(&tls.Config{}), false},
		{withTLS(&tls.Config{}), withTLS(&tls.Config{RootCAs: x509.NewCertPool()}), false},
	} {
		if same := oneHost(t, c.new, Settings{}).SameSessions(oneHost(t, c.old, Settings{})); same != c.same {
			t.Errorf("case %d: SameSessions is %v", i, same)
		}
	}
}

func TestPrintingAndLoggingNeverShowAPassword(t *testing.T) {
	cfg := Config{
		Settings: Settings{DSN: "app:" + secret + "@/?@key=" + secret, Keys: Keys{"max_conns": "8"}},
		Hosts:    []Host{{Name: "db1", Addr: "a", Settings: Settings{MySQL: stockConfig(t, "own:"+secret+"@/")}}},
	}
	plan := resolve(t, cfg)
	var out bytes.Buffer
	for _, value := range []any{
		cfg.LogValue().String(), Settings{DSN: "app:" + secret}.LogValue().String(),
		plan, *plan.Hosts[0], plan.Hosts[0].Describe(),
	} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			fmt.Fprintf(&out, verb+"\n", value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	}
	for line := range strings.Lines(out.String()) {
		if strings.Contains(line, secret) {
			t.Errorf("the password is in %s", line)
		}
	}
	if got, want := cfg.LogValue().String(), "[dsn=app:***@/?@key=*** max_conns=8 hosts=[0=[name=db1 addr=a schemas=[] mysql=own:***@tcp(127.0.0.1:3306)/]]]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
