package config

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/login"
	"github.com/caelus/caelus/internal/placement"
)

// DropIn is the DSN or the driver's configuration of a drop-in handle, taken apart.
type DropIn struct {
	// Key is equal for handles that may share a pool, and seldom for others. It does not show the password.
	Key    string
	Schema string    // may be empty
	Host   *HostPlan // named after its address
}

// SharesWith reports whether two handles are certain to differ only in their schemas.
func (d DropIn) SharesWith(other DropIn) bool {
	return d.Key == other.Key && d.Host.login.Same(other.Host.login)
}

// ParseDSN parses a stock DSN, which may have pool_ parameters.
func ParseDSN(text string) (DropIn, error) {
	dsn, err := login.Split(text)
	if err != nil {
		return DropIn{}, fmt.Errorf("dsn: %w", err)
	}
	schema, err := url.PathUnescape(dsn.Schema)
	if err != nil {
		return DropIn{}, errors.New("dsn: the schema's name has a stray %; write %25")
	}
	d, err := newDropIn(dsn.Network, dsn.Addr, schema, dsn.Login)
	if err != nil {
		return DropIn{}, fmt.Errorf("dsn: %w", err)
	}
	return d, nil
}

// FromDriver is [ParseDSN] for a driver's configuration, which it copies.
func FromDriver(cfg *mysql.Config) (DropIn, error) {
	if cfg == nil {
		return DropIn{}, errors.New("mysql.Config: is nil")
	}
	d, err := newDropIn(cfg.Net, cfg.Addr, cfg.DBName, func(set login.SetParam) (*login.Login, error) { return login.Copy(cfg, set) })
	if err != nil {
		return DropIn{}, fmt.Errorf("mysql.Config: %w", err)
	}
	return d, nil
}

func newDropIn(network, addr, schema string, parse func(login.SetParam) (*login.Login, error)) (DropIn, error) {
	addr, err := login.StockAddress(network, addr)
	if err != nil {
		return DropIn{}, err
	}
	if fault := placement.NameFault(schema); schema != "" && fault != "" {
		return DropIn{}, errors.New("the schema's name " + fault)
	}
	l := &level{owner: theFleet}
	if err := l.setLogin(parse(l.setParam)); err != nil {
		return DropIn{}, err
	}
	if err := l.expandLimits(nil, new(int)); err != nil {
		return DropIn{}, fmt.Errorf("%s%s: %w", paramPrefix, limitsKey, err)
	}
	h, err := l.over(new(level))
	if err != nil {
		return DropIn{}, errors.Unwrap(err) // a DSN has no keys to point at
	}
	h.Name, h.Addr = addr, addr
	key := fmt.Sprintf("%x %q %#v %q", l.login.Hash(), addr, h.Values, l.text(limitsKey))
	return DropIn{Key: key, Schema: schema, Host: h}, nil
}
