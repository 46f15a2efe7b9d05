package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const (
	paramPrefix = "pool_"

	// What the driver fills in for a DSN that has no address.
	stockTCPAddr  = "127.0.0.1:3306"
	stockUnixAddr = "/tmp/mysql.sock"
)

var (
	errUnsafeCharset = errors.New("arguments cannot be escaped safely in the DSN's character set; use prepare: server without interpolateParams, or utf8mb4")
	errAutocommit    = errors.New("sets autocommit, which the pool owns; remove the parameter, and use transactions to group statements")
)

// A source is a DSN or a *mysql.Config, parted into what is the driver's and
// what is the pool's. Hosts share it, and nothing changes it once it is built.
type source struct {
	driver         *mysql.Config // without address, schema, or the options below
	params         Settings      // its pool_ parameters and interpolateParams
	rejectReadOnly bool
	unsafeCharset  bool
}

func emptySource() *source {
	cfg := mysql.NewConfig()
	cfg.Net = "tcp"
	return &source{driver: cfg}
}

// parseQuery has the driver parse parameters. The stand-in address has no host
// in it, so the driver leaves the TLS ServerName as the user set it.
func parseQuery(query string) (*mysql.Config, error) { return mysql.ParseDSN("unix(-)/?" + query) }

func (p dsnParts) source() (*source, error) {
	src, err := p.parseParams()
	if err != nil && strings.Contains(p.schema+p.query, "@") && !errors.Is(err, errAutocommit) {
		// If the DSN lacks its slash, these "parameters" are the end of a password.
		return nil, errors.New("has a parameter that is not valid, or lacks the slash after its address (nothing is shown, as it may be part of the password)")
	}
	return src, err
}

func (p dsnParts) parseParams() (*source, error) {
	src := new(source)
	var stock []string
	for param := range strings.SplitSeq(p.query, "&") {
		key, value, hasValue := strings.Cut(param, "=")
		switch {
		case isPoolParam(key):
			value, err := url.QueryUnescape(value)
			if err != nil {
				return nil, fmt.Errorf("parameter %s has a stray %%; write %%25", shown(key))
			}
			if err := src.setParam(key, value); err != nil {
				return nil, err
			}
		case hasValue && slices.Contains([]string{"password", "passwd", "pwd"}, strings.ToLower(key)):
			// The driver would send it in a SET, which the server quotes in its error.
			return nil, fmt.Errorf("the driver has no parameter %s; write the account first, as in user:password@", key)
		case key == "strict" && hasValue:
			return nil, errors.New("the driver no longer has the parameter strict; remove it, or set sql_mode")
		default:
			stock = append(stock, param)
		}
	}
	cfg, err := parseQuery(strings.Join(stock, "&"))
	if err != nil {
		return nil, refusedParam(stock)
	}
	cfg.User, cfg.Passwd, cfg.Net = p.user, p.password, p.network
	return src, src.adopt(cfg)
}

// isDriverParam reports whether the driver reads a parameter itself, and does not
// pass it on as a variable.
func isDriverParam(key string) bool {
	if key == "strict" { // on which the driver panics
		return false
	}
	cfg, err := parseQuery(url.QueryEscape(key) + "=1")
	return err != nil || len(cfg.Params) == 0
}

// refusedParam names the parameter that the driver refused.
func refusedParam(params []string) error {
	for _, param := range params {
		_, err := parseQuery(param)
		if err == nil {
			continue
		}
		key, value, _ := strings.Cut(param, "=")
		switch key {
		case "tls":
			return fmt.Errorf("tls=%s is not true, false, skip-verify, preferred, or a name that this program has given to mysql.RegisterTLSConfig", shown(value))
		case "timeout", "readTimeout", "writeTimeout", "timeTruncate":
			return fmt.Errorf("parameter %s: %s is not a duration; write a number and a unit, as in 5s", key, shown(value))
		}
		return fmt.Errorf("the driver refuses parameter %s: %w", shown(key), err)
	}
	return errUnsafeCharset // the only refusal that takes two parameters
}

// driverSource copies a Settings.MySQL.
func driverSource(user *mysql.Config) (*source, error) {
	switch {
	case user.Addr != "" && user.Addr != stockTCPAddr && user.Addr != stockUnixAddr:
		return nil, errors.New("MySQL.Addr is set; clear it and give the address as a host's Addr")
	case user.DBName != "":
		return nil, errors.New("MySQL.DBName is set; clear it and list the schema in a host's Schemas")
	}
	src, cfg := new(source), user.Clone()
	if cfg.TLS != nil && cfg.TLSConfig != "" && cfg.Addr == stockTCPAddr && cfg.TLS.ServerName == "127.0.0.1" {
		// mysql.ParseDSN took that name from its default address, unless it was registered so.
		if named, err := parseQuery("tls=" + url.QueryEscape(cfg.TLSConfig)); err == nil && named.TLS != nil {
			cfg.TLS.ServerName = named.TLS.ServerName
		}
	}
	for _, key := range slices.Sorted(maps.Keys(cfg.Params)) {
		if isPoolParam(key) {
			if err := src.setParam(key, cfg.Params[key]); err != nil {
				return nil, err
			}
			delete(cfg.Params, key)
		}
	}
	return src, src.adopt(cfg)
}

// isPoolParam is generous, so that poolMaxConns gets an error here and is not
// sent to the server as a variable.
func isPoolParam(key string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(key)), "pool")
}

func (src *source) setParam(key, value string) error {
	name, prefixed := strings.CutPrefix(key, paramPrefix)
	row, known := findSetting(name)
	if !prefixed || !known {
		return fmt.Errorf("unknown parameter %s; did you mean %s?", shown(key), nearest(key, settingNames(paramPrefix)))
	}
	earlier := row.field.text(&src.params)
	if err := row.field.parse(&src.params, strings.TrimSpace(value)); err != nil {
		return fmt.Errorf("%s: %s %w", key, shown(value), err)
	}
	if earlier != "" && earlier != row.field.text(&src.params) {
		return fmt.Errorf("%s is given twice; keep one", key)
	}
	return nil
}

// adopt takes cfg over, and moves the options that the pool implements out of it.
func (src *source) adopt(cfg *mysql.Config) error {
	if cfg.InterpolateParams {
		if src.params.Prepare == PrepareServer {
			return errors.New("interpolateParams=true contradicts pool_prepare=server; keep one")
		}
		src.params.Prepare = PrepareClient
	}
	src.driver, src.rejectReadOnly = cfg, cfg.RejectReadOnly
	cfg.Net, cfg.Addr = cmp.Or(cfg.Net, "tcp"), ""
	cfg.InterpolateParams, cfg.RejectReadOnly = false, false

	trial := cfg.Clone()
	trial.Addr = "-"
	if _, err := mysql.NewConnector(trial); err != nil {
		return fmt.Errorf("the driver refuses it: %w", err)
	}
	trial.InterpolateParams = true
	_, err := mysql.NewConnector(trial)
	src.unsafeCharset = err != nil
	return src.checkVariables()
}

// assignment finds the variables that matter in the SET that the driver builds
// from a parameter, whose name and value it pastes in as they are.
var assignment = regexp.MustCompile(`(?i)(?:^|@@|[^\w@])(autocommit|character_set_client)\W*?=\s*([^,;]*)`)

func (src *source) checkVariables() error {
	for key, value := range src.driver.Params {
		for _, match := range assignment.FindAllStringSubmatch(key+"="+value, -1) {
			variable, to := strings.ToLower(match[1]), strings.ToLower(strings.Trim(match[2], "'\"` \t\r\n"))
			if variable == "character_set_client" {
				_, err := parseQuery("interpolateParams=true&charset=" + url.QueryEscape(to))
				src.unsafeCharset = src.unsafeCharset || err != nil
			} else if to != "1" && to != "on" && to != "true" {
				return errAutocommit
			}
		}
	}
	return nil
}
