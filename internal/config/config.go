// Package config reads, validates and resolves the description of a fleet:
// a YAML file, a Config built in code, or the DSN of a drop-in handle.
//
// All three end in [HostPlan] values, in which every setting has its final
// value. Nothing here connects to a server, and no error holds a password.
package config

import (
	"context"
	"log/slog"
	"time"

	"github.com/go-sql-driver/mysql"
)

// What follows mirrors the root package's types, which document each field.

// Off is an explicit none, 0 or false, and Auto leaves a setting to the pool.
const (
	Off  = -1
	Auto = -2
)

// Switch is a setting that is [On], [Off], or zero to inherit.
type Switch int8

// On turns a [Switch] on.
const On Switch = 1

// PrepareMode says who binds a statement's arguments.
type PrepareMode string

// The server binds arguments, or the driver escapes them.
const (
	PrepareServer PrepareMode = "server"
	PrepareClient PrepareMode = "client"
)

// ResetMode says after which leases a connection's session is reset.
type ResetMode string

// ResetSeen cleans what a lease was seen to change. ResetChanged also distrusts
// procedures, and ResetAlways every lease.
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

// Settings are what the fleet or one host sets. A zero field inherits.
type Settings struct {
	DSN, PasswordFile string
	MySQL             *mysql.Config
	Credentials       func(ctx context.Context, addr string) (user, password string, err error)
	OnConnect         func(ctx context.Context, conn NewConn) error

	MaxConns, MinConns, MaxIdle, MaxConnsPerSchema, StatementCache int
	TotalConns                                                     int
	SchemaLimits                                                   map[string]int

	AcquireTimeout, QueryTimeout, IdleTimeout, MaxLifetime time.Duration
	Keepalive, LeakThreshold, MaxReplicaLag                time.Duration

	Heartbeat, SchemaRole, AdminRole string
	Prepare                          PrepareMode
	ResetSessions                    ResetMode

	StrictSessions, ReplicaFallback, FollowPrimary, BehindProxy, AutocommitGroups Switch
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
