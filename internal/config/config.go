// Package config reads, validates and resolves the description of a fleet:
// a YAML file, a Config built in code, or the DSN of a drop-in handle.
//
// All three end in [HostPlan] values, in which every setting has its final
// value. Nothing here connects to a server, and no error holds a password.
package config

import (
	"context"
	"log/slog"

	"github.com/go-sql-driver/mysql"
)

// The root package documents these types for users.

// Off is an explicit none, 0 or false, and Auto leaves a setting to the pool.
const (
	Off  = -1
	Auto = -2
)

// Switch is a setting that is [On], [Off], or zero to inherit.
type Switch int8

// On turns a [Switch] on.
const On Switch = 1

// ResetMode says after which leases a connection's session is reset.
type ResetMode string

// ResetSeen cleans what a lease was seen to change. ResetChanged also resets
// between schemas, and ResetAlways after every lease.
const (
	ResetChanged ResetMode = "changed"
	ResetAlways  ResetMode = "always"
	ResetSeen    ResetMode = "seen"
)

// NewConn is a connection that has just been dialled.
type NewConn interface {
	Addr() string
	Exec(ctx context.Context, query string, args ...any) error
}

// Settings are what the fleet or one host sets. What is left out is inherited.
type Settings struct {
	DSN          string
	MySQL        *mysql.Config
	Credentials  func(ctx context.Context, addr string) (user, password string, err error)
	OnConnect    func(ctx context.Context, conn NewConn) error
	SchemaLimits map[string]int
	Keys         Keys // all that [Values] lists
}

// Set gives a key a value, as the file would spell it.
func (s *Settings) Set(key, value string) {
	if s.Keys == nil {
		s.Keys = Keys{}
	}
	s.Keys[key] = value
}

// Host is one primary server, its replicas, and the schemas that live there.
type Host struct {
	Name, Addr        string
	Replicas, Schemas []string
	Settings
}

// Config describes a fleet.
type Config struct {
	Settings
	Shards []string
	Hosts  []Host

	Resolver       func(ctx context.Context, schema string) (host string, err error)
	IntKeyShard    func(key int64, shards int) (int, error)
	StringKeyShard func(key string, shards int) (int, error)
	Logger         *slog.Logger
}
