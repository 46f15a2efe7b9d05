package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caelus/caelus/internal/login"
)

const (
	// MaxSchemas is the most names and patterns that the hosts may list between
	// them once their ranges are expanded, and also the most shards.
	MaxSchemas = 1_000_000

	maxHosts    = 10_000
	maxServers  = 20_000 // primaries and replicas
	maxHostName = 255    // bytes
)

var errTooManyServers = errors.New("the hosts and their replicas pass the limit of 20,000 servers; check for a long list that several hosts share")

// Plan is a validated Config with every name expanded and every setting at its
// final value. Nothing changes it, so any number of goroutines may read it.
type Plan struct {
	Hosts  []*HostPlan
	Shards []Place
	Moved  map[string]string // the hosts of the schemas that WithMoves placed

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

	login       *login.Login
	credentials func(ctx context.Context, addr string) (user, password string, err error)
	carry       carrier
	limits      []*schemaLimits // its own, then the fleet's
	keys        Keys            // for Describe
}

// Resolve validates cfg and returns its plan, which shares no mutable memory with it.
// Every fleet passes through it, from a file or from code.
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
	if err := cmp.Or(p.checkRepeatedAddresses(cfg), p.checkRepeatedSchemas(cfg)); err != nil {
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
	plan, err := own.resolve(shared)
	if err != nil {
		return err
	}
	if plan.Addr, err = plan.login.Address(h.Addr); err != nil {
		return o.wrong("addr", err)
	}
	for i, addr := range h.Replicas {
		if addr, err = plan.login.Address(addr); err != nil {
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
