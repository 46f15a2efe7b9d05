// Package login turns a DSN or a *mysql.Config into what the driver needs for
// each dial, apart from what is the pool's. No error of it holds a password.
package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// ErrUnsafeCharset refuses client-side arguments in a character set that defeats escaping.
var ErrUnsafeCharset = errors.New("arguments cannot be escaped safely in the DSN's character set; use prepare: server without interpolateParams, or utf8mb4")

var errAutocommit = errors.New("sets autocommit, which the pool owns; remove the parameter, and use transactions to group statements")

// A Login is an account and the driver's options, for any address and no schema.
// Nothing changes it once it is built.
type Login struct {
	driver *mysql.Config // without the two options below, which the pool implements

	InterpolateParams, RejectReadOnly bool

	MultiStatements, HasPassword, UnsafeCharset bool
	Timeout                                     time.Duration
}

// SetParam takes one of the pool's own parameters, such as pool_max_conns.
type SetParam func(key, value string) error

// Copy returns the login of a driver's configuration, whatever its address and schema.
func Copy(user *mysql.Config, set SetParam) (*Login, error) {
	cfg := user.Clone()
	for _, key := range slices.Sorted(maps.Keys(cfg.Params)) {
		if !isPoolParam(key) {
			continue
		}
		if err := set(key, cfg.Params[key]); err != nil {
			return nil, err
		}
		delete(cfg.Params, key)
	}
	resolveTLS(cfg)
	return adopt(cfg)
}

// resolveTLS looks up a named TLS configuration now, as mysql.NewConnector does.
func resolveTLS(cfg *mysql.Config) {
	named, err := parseQuery("tls=" + url.QueryEscape(cfg.TLSConfig))
	if err != nil || named.TLS == nil {
		return // adopt reports an unknown name
	}
	if cfg.TLS == nil {
		cfg.TLS = named.TLS
		cfg.AllowFallbackToPlaintext = cfg.AllowFallbackToPlaintext || named.AllowFallbackToPlaintext
	} else if cfg.Addr == stockTCPAddr && cfg.TLS.ServerName == "127.0.0.1" {
		// mysql.ParseDSN took that name from its default address, unless it was registered so.
		cfg.TLS.ServerName = named.TLS.ServerName
	}
}

func adopt(cfg *mysql.Config) (*Login, error) {
	l := &Login{
		driver: cfg, InterpolateParams: cfg.InterpolateParams, RejectReadOnly: cfg.RejectReadOnly,
		MultiStatements: cfg.MultiStatements, HasPassword: cfg.Passwd != "", Timeout: cfg.Timeout,
	}
	cfg.Net, cfg.Addr, cfg.DBName = cmp.Or(cfg.Net, "tcp"), "", ""
	cfg.InterpolateParams, cfg.RejectReadOnly = false, false

	trial := cfg.Clone()
	trial.Addr = "-"
	if _, err := mysql.NewConnector(trial); err != nil {
		return nil, fmt.Errorf("the driver refuses it: %w", err)
	}
	trial.InterpolateParams = true
	_, err := mysql.NewConnector(trial)
	l.UnsafeCharset = err != nil
	return l, l.checkVariables()
}

// assignment finds the variables that matter in the SET that the driver builds
// from a parameter, whose name and value it pastes in as they are.
var assignment = regexp.MustCompile(`(?i)(?:^|@@|[^\w@])(autocommit|character_set_client)\W*?=\s*([^,;]*)`)

func (l *Login) checkVariables() error {
	for key, value := range l.driver.Params {
		if slices.Contains([]string{"password", "passwd", "pwd"}, strings.ToLower(key)) {
			// The driver would send it in a SET, which the server quotes in its error.
			return fmt.Errorf("the driver has no parameter %s; write the account first, as in user:password@", key)
		}
		for _, match := range assignment.FindAllStringSubmatch(key+"="+value, -1) {
			variable, to := strings.ToLower(match[1]), strings.ToLower(strings.Trim(match[2], "'\"` \t\r\n"))
			if variable == "character_set_client" {
				_, err := parseQuery("interpolateParams=true&charset=" + url.QueryEscape(to))
				l.UnsafeCharset = l.UnsafeCharset || err != nil
			} else if to != "1" && to != "on" && to != "true" {
				return errAutocommit
			}
		}
	}
	return nil
}

// At returns a fresh driver configuration for one dial to addr.
func (l *Login) At(addr string) *mysql.Config {
	cfg := l.driver.Clone()
	cfg.Addr = addr
	if isTCP(cfg.Net) && strings.HasPrefix(addr, "/") {
		cfg.Net = "unix"
	}
	if cfg.TLS != nil && cfg.TLS.ServerName == "" && !cfg.TLS.InsecureSkipVerify {
		cfg.TLS.ServerName, _, _ = net.SplitHostPort(addr) // a socket has no name
	}
	if hook := beforeConnect(cfg); hook != nil {
		_ = cfg.Apply(mysql.BeforeConnect(confined(hook))) // that option has no error
	}
	return cfg
}

type connectHook = func(context.Context, *mysql.Config) error

// confined keeps a BeforeConnect hook from changing what the pool counts on.
func confined(hook connectHook) connectHook {
	return func(ctx context.Context, cfg *mysql.Config) error {
		before := *cfg
		if err := hook(WithoutValues(ctx), cfg); err != nil {
			return err
		}
		if cfg.DBName != "" || cfg.MultiStatements != before.MultiStatements ||
			cfg.InterpolateParams != before.InterpolateParams || cfg.RejectReadOnly != before.RejectReadOnly {
			return errors.New("BeforeConnect may not change DBName, MultiStatements, InterpolateParams or RejectReadOnly; set them in the configuration itself")
		}
		return nil
	}
}

// WithoutValues returns a context that ends with ctx but has none of its values. A connection
// serves every caller, so a hook that sets one up must not learn which of them asked for it.
func WithoutValues(ctx context.Context) context.Context { return valueless{ctx} }

type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
