package config

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
)

func fromDriver(t *testing.T, cfg *mysql.Config) DropIn {
	t.Helper()
	d, err := FromDriver(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

type logFunc func(...any)

func (f logFunc) Print(v ...any) { f(v...) }

// Each call of one of these makes a value of the same code that behaves differently.
var unlikeEachTime = map[string]func(cfg *mysql.Config, n int){
	"User":     func(cfg *mysql.Config, n int) { cfg.User = strings.Repeat("u", n) },
	"Passwd":   func(cfg *mysql.Config, n int) { cfg.User, cfg.Passwd = "", strings.Repeat("p", n) },
	"Addr":     func(cfg *mysql.Config, n int) { cfg.Addr = strings.Repeat("a", n) },
	"variable": func(cfg *mysql.Config, n int) { cfg.Params = map[string]string{"@a": strings.Repeat("1", n)} },
	"setting": func(cfg *mysql.Config, n int) {
		cfg.Params = map[string]string{"pool_max_conns": strings.Repeat("1", n)}
	},
	"Loc":     func(cfg *mysql.Config, n int) { cfg.Loc = time.FixedZone("here", n) },
	"Logger":  func(cfg *mysql.Config, _ int) { cfg.Logger = log.New(io.Discard, "", 0) },
	"logFunc": func(cfg *mysql.Config, n int) { cfg.Logger = logFunc(func(...any) { panic(n) }) },
	"OIDC":    func(cfg *mysql.Config, n int) { _ = cfg.Apply(mysql.OIDCToken(strings.Repeat("t", n))) },
	"DialFunc": func(cfg *mysql.Config, n int) {
		cfg.DialFunc = func(context.Context, string, string) (net.Conn, error) { panic(n) }
	},
	"BeforeConnect": func(cfg *mysql.Config, n int) {
		_ = cfg.Apply(mysql.BeforeConnect(func(context.Context, *mysql.Config) error { panic(n) }))
	},
	"TLS name": func(cfg *mysql.Config, n int) { cfg.TLS = &tls.Config{ServerName: strings.Repeat("a", n)} },
	"TLS roots": func(cfg *mysql.Config, n int) {
		cfg.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		cfg.TLS.RootCAs.AddCert(&x509.Certificate{Raw: []byte{byte(n)}})
	},
	"TLS certificate": func(cfg *mysql.Config, n int) {
		cfg.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{{byte(n)}}}}}
	},
	"TLS callback": func(cfg *mysql.Config, n int) {
		cfg.TLS = &tls.Config{GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { panic(n) }}
	},
}

func TestConfigsShareAPoolOnlyIfTheyDifferInNothingButTheSchema(t *testing.T) {
	for name, set := range unlikeEachTime {
		plain, one, two := mysql.NewConfig(), mysql.NewConfig(), mysql.NewConfig()
		set(one, 1)
		set(two, 2)
		clone := one.Clone()
		clone.DBName = "another"
		first := fromDriver(t, one)
		if !first.SharesWith(fromDriver(t, clone)) {
			t.Errorf("%s: a clone has a pool of its own", name)
		}
		if first.SharesWith(fromDriver(t, two)) || first.SharesWith(fromDriver(t, plain)) {
			t.Errorf("%s: configurations that differ share a pool", name)
		}
	}
}

func TestEqualValuesNeedNotBeClonesToShareAPool(t *testing.T) {
	for _, name := range []string{"Loc", "TLS name", "TLS roots", "TLS certificate", "setting", "OIDC"} {
		one, two := mysql.NewConfig(), mysql.NewConfig()
		unlikeEachTime[name](one, 1)
		unlikeEachTime[name](two, 1)
		if !fromDriver(t, one).SharesWith(fromDriver(t, two)) {
			t.Errorf("%s: they do not share", name)
		}
	}
	for _, dsn := range []string{"app:pw@tcp(db1)/a?z=1&pool_max_conns=2&a=2&charset=latin1&loc=Local&compress=true", "app@unix/a?tls=preferred", "/"} {
		if !dropIn(t, dsn).SharesWith(fromDriver(t, stockConfig(t, dsn))) {
			t.Errorf("%s does not share with its own parsed form", dsn)
		}
	}
}

func TestATLSNameThatIsRegisteredAgainIsAnotherLogin(t *testing.T) {
	t.Cleanup(func() { mysql.DeregisterTLSConfig("caelus-reused") })
	var byDSN, byConfig []DropIn
	for _, serverName := range []string{"one", "two"} {
		if err := mysql.RegisterTLSConfig("caelus-reused", &tls.Config{ServerName: serverName}); err != nil {
			t.Fatal(err)
		}
		byDSN, byConfig = append(byDSN, dropIn(t, "/?tls=caelus-reused")), append(byConfig, fromDriver(t, &mysql.Config{TLSConfig: "caelus-reused"}))
	}
	for _, d := range [][]DropIn{byDSN, byConfig} {
		if d[0].SharesWith(d[1]) || driverFor(t, d[0].Host, "db:1").TLS.ServerName != "one" {
			t.Error("the first handle follows the second registration")
		}
	}
}

func TestABadDriverConfigIsRefused(t *testing.T) {
	for want, cfg := range map[string]*mysql.Config{
		"is nil":                       nil,
		"no address":                   {Net: "tunnel"},
		"ends with a space":            {DBName: "a "},
		"did you mean pool_max_conns?": {Params: map[string]string{"pool_max_con": "1"}},
		"pool owns":                    {Params: map[string]string{"autocommit": "0"}},
		"unknown config name":          {TLSConfig: "nowhere"},
		"multiStatements":              {MultiStatements: true, Params: map[string]string{"pool_schema_role": "rw_{schema}"}},
	} {
		if _, err := FromDriver(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
