package login

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const maxDSNSize = 64 << 10

var (
	// ErrNoSlash is the error of a DSN that ends with its address or its account.
	ErrNoSlash = errors.New("has no slash after the address; write user:password@tcp(host:3306)/schema, or user:password@/ for a fleet")

	errForm = errors.New("is not of the form user:password@tcp(host:3306)/schema?name=value, or user:password@/?name=value for a fleet; " +
		"a slash in a parameter is written %2F")
)

// A DSN is user:password@network(addr)/schema?query, cut where the driver cuts
// it. The driver's own errors quote pieces of a malformed DSN, any of which may
// be part of the password, so it is given nothing but the query.
type DSN struct{ User, Password, Network, Addr, Schema, Query string }

// Split cuts a DSN into its parts, which stay escaped.
func Split(text string) (DSN, error) {
	slash := strings.LastIndexByte(text, '/')
	switch {
	case len(text) > maxDSNSize:
		return DSN{}, errors.New("is longer than the limit of 64 KB")
	case text == "":
		return DSN{}, nil // all defaults, as under the stock driver
	case slash < 0:
		return DSN{}, ErrNoSlash
	}
	var d DSN
	d.Schema, d.Query, _ = strings.Cut(text[slash+1:], "?")
	server := text[:slash]
	if at := strings.LastIndexByte(server, '@'); at >= 0 {
		d.User, d.Password, _ = strings.Cut(server[:at], ":")
		server = server[at+1:]
	}
	network, addr, hasAddr := strings.Cut(server, "(")
	addr, closed := strings.CutSuffix(addr, ")")
	// A network that holds these is a URL, a bare address, or a password that lacks its @.
	if hasAddr != closed || strings.ContainsAny(network, ":/?=&) ") || !hasAddr && strings.Contains(network, ".") {
		return DSN{}, errForm
	}
	d.Network, d.Addr = network, addr
	return d, nil
}

// Login parses the DSN's parameters, and hands the pool's own to set.
func (d DSN) Login(set SetParam) (*Login, error) {
	l, err := d.parse(set)
	if err != nil && strings.Contains(d.Schema+d.Query, "@") && !errors.Is(err, errAutocommit) {
		// If the DSN lacks its slash, these "parameters" are the end of a password.
		return nil, errors.New("has a parameter that is not valid, or lacks the slash after its address (nothing is shown, as it may be part of the password)")
	}
	return l, err
}

func (d DSN) parse(set SetParam) (*Login, error) {
	var stock []string
	for param := range strings.SplitSeq(d.Query, "&") {
		key, value, hasValue := strings.Cut(param, "=")
		if key == "strict" && hasValue { // on which the driver panics
			return nil, errors.New("the driver no longer has the parameter strict; remove it, or set sql_mode")
		}
		if !isPoolParam(key) {
			stock = append(stock, param)
			continue
		}
		value, err := url.QueryUnescape(value)
		if err != nil {
			return nil, fmt.Errorf("parameter %s has a stray %%; write %%25", Quote(key))
		}
		if err := set(key, value); err != nil {
			return nil, err
		}
	}
	cfg, err := parseQuery(strings.Join(stock, "&"))
	if err != nil {
		return nil, refusedParam(stock)
	}
	cfg.User, cfg.Passwd, cfg.Net = d.User, d.Password, d.Network
	return adopt(cfg)
}

// parseQuery has the driver parse parameters. The stand-in address has no host
// in it, so the driver leaves the TLS ServerName as the user set it.
func parseQuery(query string) (*mysql.Config, error) { return mysql.ParseDSN("unix(-)/?" + query) }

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
			return fmt.Errorf("tls=%s is not true, false, skip-verify, preferred, or a name that this program has given to mysql.RegisterTLSConfig", Quote(value))
		case "timeout", "readTimeout", "writeTimeout", "timeTruncate":
			return fmt.Errorf("parameter %s: %s is not a duration; write a number and a unit, as in 5s", key, Quote(value))
		}
		return fmt.Errorf("the driver refuses parameter %s: %w", Quote(key), err)
	}
	return ErrUnsafeCharset // the only refusal that takes two parameters
}

// IsDriverParam reports whether the driver reads a parameter itself, and does not
// pass it on as a variable.
func IsDriverParam(key string) bool {
	if key == "strict" {
		return false
	}
	cfg, err := parseQuery(url.QueryEscape(key) + "=1")
	return err != nil || len(cfg.Params) == 0
}

// isPoolParam is generous, so that poolMaxConns gets an error from the pool and
// is not sent to the server as a variable.
func isPoolParam(key string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(key)), "pool")
}

// StockAddress returns the address that the stock driver would dial.
func StockAddress(network, addr string) (string, error) {
	network = cmp.Or(network, "tcp")
	switch {
	case addr != "" && network == "tcp" && addr[0] != '/':
		return WithPort(addr), nil
	case addr != "":
		return addr, nil
	case network == "tcp":
		return stockTCPAddr, nil
	case network == "unix":
		return stockUnixAddr, nil
	}
	return "", fmt.Errorf("has a network but no address, so it %w", errForm)
}
