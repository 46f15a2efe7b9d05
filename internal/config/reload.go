package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caelus/caelus/internal/login"
)

// A carrier puts into a file's settings what one level was given in code, which
// wins over what it stands in place of. Being a function, it cannot print a password.
type carrier func(file Settings) Settings

func carrierOf(code Settings) carrier {
	driver, credentials, onConnect := code.MySQL, code.Credentials, code.OnConnect
	if driver != nil {
		driver = driver.Clone()
	}
	return func(file Settings) Settings {
		file.MySQL, file.Credentials, file.OnConnect = driver, credentials, onConnect
		if driver != nil {
			file.DSN = ""
		}
		if credentials != nil {
			file.Keys = maps.Clone(file.Keys)
			delete(file.Keys, "password_file")
		}
		return file
	}
}

// carryInto returns a file's configuration with all that p was given in code.
func (p *Plan) carryInto(cfg Config) Config {
	if p.carry == nil {
		return cfg
	}
	cfg.Resolver, cfg.IntKeyShard, cfg.StringKeyShard, cfg.Logger = p.Resolver, p.IntKeyShard, p.StringKeyShard, p.Logger
	cfg.Settings = p.carry(cfg.Settings)
	cfg.Hosts = slices.Clone(cfg.Hosts)
	for i, h := range cfg.Hosts {
		if old := p.hostLike(h.Name, h.Addr); old != nil {
			cfg.Hosts[i].Settings = old.carry(h.Settings)
		}
	}
	return cfg
}

// hostLike finds the host with this name, which is its address if it has none.
func (p *Plan) hostLike(name, addr string) *HostPlan {
	for _, key := range []string{cmp.Or(name, addr), cmp.Or(name, login.WithPort(addr))} {
		if i, ok := p.HostIndex(key); ok {
			return p.Hosts[i]
		}
	}
	return nil
}

// Dropped names the callbacks that old has and p lacks.
func (p *Plan) Dropped(old *Plan) (names []string) {
	before, now := old.carry(Settings{}), p.carry(Settings{})
	credentials := before.Credentials != nil && now.Credentials == nil
	onConnect := before.OnConnect != nil && now.OnConnect == nil
	for _, h := range p.Hosts {
		if was := old.hostLike(h.Name, h.Addr); was != nil {
			credentials = credentials || was.credentials != nil && h.credentials == nil
			onConnect = onConnect || was.OnConnect != nil && h.OnConnect == nil
		}
	}
	if old.Resolver != nil && p.Resolver == nil {
		names = append(names, "Resolver")
	}
	if credentials {
		names = append(names, "Credentials")
	}
	if onConnect {
		names = append(names, "OnConnect")
	}
	return names
}
