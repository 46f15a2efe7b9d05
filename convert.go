package caelus

import (
	"context"

	"github.com/caelus/caelus/internal/config"
)

// The configuration's types are declared in this package, where go doc shows
// their fields, and again in config, which cannot import it. This file converts
// between the two, and its test fails if a field is left out.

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
	out := config.Settings{
		DSN:               s.DSN,
		MySQL:             s.MySQL,
		PasswordFile:      s.PasswordFile,
		Credentials:       s.Credentials,
		MaxConns:          s.MaxConns,
		MinConns:          s.MinConns,
		MaxIdle:           s.MaxIdle,
		MaxConnsPerSchema: s.MaxConnsPerSchema,
		SchemaLimits:      s.SchemaLimits,
		StatementCache:    s.StatementCache,
		AcquireTimeout:    s.AcquireTimeout,
		QueryTimeout:      s.QueryTimeout,
		IdleTimeout:       s.IdleTimeout,
		MaxLifetime:       s.MaxLifetime,
		Keepalive:         s.Keepalive,
		LeakThreshold:     s.LeakThreshold,
		MaxReplicaLag:     s.MaxReplicaLag,
		Heartbeat:         s.Heartbeat,
		TotalConns:        s.TotalConns,
		SchemaRole:        s.SchemaRole,
		AdminRole:         s.AdminRole,
		Prepare:           config.PrepareMode(s.Prepare),
		StrictSessions:    config.Switch(s.StrictSessions),
		ReplicaFallback:   config.Switch(s.ReplicaFallback),
		FollowPrimary:     config.Switch(s.FollowPrimary),
		BehindProxy:       config.Switch(s.BehindProxy),
		AutocommitGroups:  config.Switch(s.AutocommitGroups),
		ResetSessions:     config.ResetMode(s.ResetSessions),
	}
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
	return Settings{
		DSN:               s.DSN,
		PasswordFile:      s.PasswordFile,
		MaxConns:          s.MaxConns,
		MinConns:          s.MinConns,
		MaxIdle:           s.MaxIdle,
		MaxConnsPerSchema: s.MaxConnsPerSchema,
		SchemaLimits:      s.SchemaLimits,
		StatementCache:    s.StatementCache,
		AcquireTimeout:    s.AcquireTimeout,
		QueryTimeout:      s.QueryTimeout,
		IdleTimeout:       s.IdleTimeout,
		MaxLifetime:       s.MaxLifetime,
		Keepalive:         s.Keepalive,
		LeakThreshold:     s.LeakThreshold,
		MaxReplicaLag:     s.MaxReplicaLag,
		Heartbeat:         s.Heartbeat,
		TotalConns:        s.TotalConns,
		SchemaRole:        s.SchemaRole,
		AdminRole:         s.AdminRole,
		Prepare:           PrepareMode(s.Prepare),
		StrictSessions:    Switch(s.StrictSessions),
		ReplicaFallback:   Switch(s.ReplicaFallback),
		FollowPrimary:     Switch(s.FollowPrimary),
		BehindProxy:       Switch(s.BehindProxy),
		AutocommitGroups:  Switch(s.AutocommitGroups),
		ResetSessions:     ResetMode(s.ResetSessions),
	}
}
