package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/caelus/caelus/internal/login"
)

const paramPrefix = "pool_"

// A source is a DSN or a *mysql.Config, parted into the driver's login and the pool's settings.
type source struct {
	*login.Login
	params Settings // its pool_ parameters, and interpolateParams
}

func newSource(parse func(login.SetParam) (*login.Login, error)) (src *source, err error) {
	src = new(source)
	if src.Login, err = parse(src.setParam); err != nil {
		return nil, err
	}
	if src.InterpolateParams {
		if src.params.Keys["prepare"] == "server" {
			return nil, errors.New("interpolateParams=true contradicts pool_prepare=server; keep one")
		}
		src.params.Set("prepare", "client")
	}
	return src, nil
}

func (src *source) setParam(param, value string) error {
	key, prefixed := strings.CutPrefix(param, paramPrefix)
	if !prefixed || !isSetting(key) {
		return fmt.Errorf("unknown parameter %s; did you mean %s?", shown(param), nearest(param, settingNames(paramPrefix)))
	}
	earlier := src.params.text(key)
	if err := src.params.parse(key, strings.TrimSpace(value)); err != nil {
		return fmt.Errorf("%s: %s %w", param, shown(value), err)
	}
	if earlier != "" && earlier != src.params.text(key) {
		return fmt.Errorf("%s is given twice; keep one", param)
	}
	return nil
}

// fleetSource returns the source of a level, which serves many addresses and schemas.
func fleetSource(s Settings) (*source, error) {
	if s.MySQL != nil {
		switch {
		case s.DSN != "":
			return nil, errors.New("both DSN and MySQL are set; keep one")
		case !login.IsUnset(s.MySQL.Addr):
			return nil, errors.New("MySQL.Addr is set; clear it and give the address as a host's Addr")
		case s.MySQL.DBName != "":
			return nil, errors.New("MySQL.DBName is set; clear it and list the schema in a host's Schemas")
		}
		return newSource(func(set login.SetParam) (*login.Login, error) { return login.Copy(s.MySQL, set) })
	}
	dsn, err := login.Split(s.DSN)
	switch {
	case err != nil:
		return nil, err
	case strings.Contains(dsn.Schema, "@"):
		return nil, login.ErrNoSlash
	case dsn.Addr != "":
		return nil, errors.New("has an address; write it as user:password@/ and give the address as a host's addr")
	case dsn.Schema != "":
		return nil, errors.New("has a schema; write it as user:password@/ and list the schema in a host's schemas")
	}
	return newSource(dsn.Login)
}
