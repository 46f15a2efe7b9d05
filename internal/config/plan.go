package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Plan is a validated Config with every name expanded and every setting at its
// final value. Nothing changes it, so any number of goroutines may read it.
type Plan struct {
	Hosts  []*HostPlan
	Shards []Place

	// These are the Config's, and nil where it left them out.
	Resolver       func(ctx context.Context, schema string) (host string, err error)
	IntKeyShard    func(key int64, shards int) (int, error)
	StringKeyShard func(key string, shards int) (int, error)
	Logger         *slog.Logger

	carry    carrier
	byName   map[string]int
	listed   claims[string]
	patterns claims[pattern]
	shapes   []shape
	limited  int // the names in every schema_limits
}

// Place is a schema on a host.
type Place struct {
	Host   int // an index into Plan.Hosts
	Schema string
}

// HostPlan is a resolved Host. Its addresses have their ports.
type HostPlan struct {
	Name, Addr string
	Replicas   []string
	Values
	OnConnect func(context.Context, NewConn) error

	// Schemas and Patterns are what the host lists, with ranges expanded.
	Schemas, Patterns []string

	login    *login
	carry    carrier
	limits   []*schemaLimits // its own, then the fleet's
	settings Settings        // only the table's fields, for Describe
}

// Values are a host's settings after inheritance and defaults. A zero
// MaxConnsPerSchema or duration means none.
type Values struct {
	// Under AutoMaxConns, MaxConns is the base from which the pool grows: 16, or
	// MinConns if that is more. MaxIdle may then be above it, and by default is
	// above any size that the pool can reach.
	MaxConns, MinConns, MaxIdle, MaxConnsPerSchema int
	AutoMaxConns                                   bool

	TotalConns int // over all processes, or 0 for none

	// SchemaRole is a template: see [HostPlan.RoleFor]. Either is "" for none.
	SchemaRole, AdminRole string

	StatementCache int // Auto, 0 for off, or a number of statements

	AcquireTimeout, QueryTimeout, IdleTimeout, MaxLifetime time.Duration
	Keepalive, LeakThreshold, MaxReplicaLag                time.Duration

	DialTimeout time.Duration // the DSN's timeout; never zero
	Heartbeat   string        // SQL, or "" for the protocol's ping

	ClientPrepare, StrictSessions, ReplicaFallback, FollowPrimary, AutocommitGroups bool

	BehindProxy   Switch // On, Off or Auto
	ResetSessions ResetMode

	RetryReadOnly bool // the DSN had rejectReadOnly
}

// Resolve validates cfg and returns its plan, which shares no mutable memory with it.
func Resolve(cfg Config) (*Plan, error) {
	switch {
	case len(cfg.Hosts) == 0:
		return nil, theFleet.wrong("hosts", errors.New("there are none; list at least one, with its addr and schemas"))
	case len(cfg.Hosts) > maxHosts:
		return nil, theFleet.wrong("hosts", fmt.Errorf("there are %d, and the limit is 10,000", len(cfg.Hosts)))
	}
	servers := 0
	for i, h := range cfg.Hosts {
		if servers += 1 + len(h.Replicas); servers > maxServers {
			return nil, owner{host: i}.wrong("replicas", errTooManyServers)
		}
	}
	p := &Plan{
		Resolver: cfg.Resolver, IntKeyShard: cfg.IntKeyShard, StringKeyShard: cfg.StringKeyShard, Logger: cfg.Logger,
		carry: carrierOf(cfg.Settings), byName: make(map[string]int, len(cfg.Hosts)),
	}
	shared, err := newLevel(theFleet, cfg.Settings, &p.limited)
	if err != nil {
		return nil, err
	}
	for _, h := range cfg.Hosts {
		if err := p.addHost(h, shared); err != nil {
			return nil, err
		}
	}
	if err := p.place(cfg.Hosts); err != nil {
		return nil, err
	}
	if err := p.number(cfg.Shards); err != nil {
		return nil, err
	}
	return p, nil
}

// HostIndex returns the index in p.Hosts of the host with this name.
func (p *Plan) HostIndex(name string) (host int, ok bool) {
	host, ok = p.byName[name]
	return host, ok
}

func (p *Plan) owner(host int) owner { return owner{host, p.Hosts[host].Name} }

func (p *Plan) addHost(h Host, shared level) error {
	o := owner{host: len(p.Hosts)}
	if err := checkHostName(h.Name); err != nil {
		return o.wrong("name", err)
	}
	o.name = h.Name
	own, err := newLevel(o, h.Settings, &p.limited)
	if err != nil {
		return err
	}
	plan, err := own.over(shared)
	if err != nil {
		return err
	}
	if plan.Addr, err = plan.login.address(h.Addr); err != nil {
		return o.wrong("addr", err)
	}
	for i, addr := range h.Replicas {
		if addr, err = plan.login.address(addr); err != nil {
			return o.wrongEntry("replicas", i, err)
		}
		plan.Replicas = append(plan.Replicas, addr)
	}
	plan.Name, plan.carry = cmp.Or(h.Name, plan.Addr), carrierOf(h.Settings)
	if _, twice := p.byName[plan.Name]; twice {
		key := "name"
		if h.Name == "" {
			key = "addr"
		}
		return o.wrong(key, fmt.Errorf("host %s is listed twice; merge the two, or give each a name of its own", plan.Name))
	}
	p.byName[plan.Name] = o.host
	p.Hosts = append(p.Hosts, plan)
	return nil
}

func checkHostName(name string) error {
	if len(name) > maxHostName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%s is not allowed; write one line of at most %d bytes", shown(name), maxHostName)
	}
	return nil
}
