package caelus

import (
	"context"

	"github.com/caelus/caelus/internal/config"
)

// The configuration's types are declared in this package, where go doc shows their fields, and
// config cannot import it. The settings that config.Values lists are converted by their names.

func (c Config) internal() config.Config {
	out := config.Config{
		Settings: c.Settings.internal(), Shards: c.Shards,
		Resolver: c.Resolver, IntKeyShard: c.IntKeyShard, StringKeyShard: c.StringKeyShard, Logger: c.Logger,
	}
	for _, h := range c.Hosts {
		out.Hosts = append(out.Hosts, h.internal())
	}
	return out
}

func (h Host) internal() config.Host {
	return config.Host{Name: h.Name, Addr: h.Addr, Replicas: h.Replicas, Schemas: h.Schemas, Settings: h.Settings.internal()}
}

func (s Settings) internal() config.Settings {
	out := config.Settings{DSN: s.DSN, MySQL: s.MySQL, Credentials: s.Credentials, SchemaLimits: s.SchemaLimits, Keys: config.KeysOf(&s)}
	if hook := s.OnConnect; hook != nil {
		out.OnConnect = func(ctx context.Context, conn config.NewConn) error { return hook(ctx, conn) }
	}
	return out
}

// publicConfig converts what a file can say.
func publicConfig(c config.Config) Config {
	out := Config{Settings: publicSettings(c.Settings), Shards: c.Shards}
	for _, h := range c.Hosts {
		out.Hosts = append(out.Hosts, Host{Name: h.Name, Addr: h.Addr, Replicas: h.Replicas, Schemas: h.Schemas, Settings: publicSettings(h.Settings)})
	}
	return out
}

func publicSettings(s config.Settings) Settings {
	out := Settings{DSN: s.DSN, SchemaLimits: s.SchemaLimits}
	s.Keys.CopyTo(&out)
	return out
}
