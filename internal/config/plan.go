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
	"github.com/caelus/caelus/internal/placement"
)

const (
	maxHosts    = 10_000
	maxServers  = 20_000 // primaries and replicas
	maxHostName = 255    // bytes
)

var errTooManyServers = errors.New("the hosts and their replicas pass the limit of 20,000 servers; check for a long list that several hosts share")

// Plan is a validated Config with every name expanded and every setting at its
// final value. Nothing changes it, so any number of goroutines may read it.
type Plan struct {
	Hosts []*HostPlan
	placement.Map

	// These are the Config's, and nil where it left them out.
	Resolver       func(ctx context.Context, schema string) (host string, err error)
	IntKeyShard    func(key int64, shards int) (int, error)
	StringKeyShard func(key string, shards int) (int, error)
	Logger         *slog.Logger

	carry carrier
}

// HostPlan is a resolved Host. Its addresses have their ports.
type HostPlan struct {
	Name, Addr string
	Replicas   []string
	Values
	placement.Listing
	OnConnect func(context.Context, NewConn) error

	login       *login.Login
	credentials func(ctx context.Context, addr string) (user, password string, err error)
	carry       carrier
	keys        Keys // for Describe

	// Its own schema_limits and then the fleet's, as written and expanded.
	limitEntries []map[string]int
	limits       []*placement.Limits
}

// Resolve validates cfg and returns its plan, which shares no mutable memory with it.
// Every fleet passes through it, from a file or from code.
func Resolve(cfg Config) (*Plan, error) {
	switch {
	case len(cfg.Hosts) == 0:
		return nil, theFleet.wrong("hosts", errors.New("there are none; list at least one, with its addr and schemas"))
	case len(cfg.Hosts) > maxHosts:
		return nil, theFleet.wrong("hosts", errors.New("there are more than the limit of 10,000"))
	}
	servers := 0
	for i, h := range cfg.Hosts {
		servers += 1 + len(h.Replicas)
		if servers > maxServers {
			return nil, owner{host: i}.wrong("replicas", errTooManyServers)
		}
	}
	p := &Plan{
		Resolver: cfg.Resolver, IntKeyShard: cfg.IntKeyShard, StringKeyShard: cfg.StringKeyShard, Logger: cfg.Logger,
		carry: carrierOf(cfg.Settings),
	}
	limited := 0
	shared, err := newFleetLevel(cfg.Settings, &limited)
	if err != nil {
		return nil, err
	}
	for i, h := range cfg.Hosts {
		host, err := resolveHost(i, h, shared, &limited)
		if err != nil {
			return nil, err
		}
		p.Hosts = append(p.Hosts, host)
	}
	if err := p.checkRepeatedHosts(cfg); err != nil {
		return nil, err
	}
	if err := p.place(cfg); err != nil {
		return nil, err
	}
	return p, nil
}

func resolveHost(index int, h Host, shared *level, limited *int) (*HostPlan, error) {
	if len(h.Name) > maxHostName || !utf8.ValidString(h.Name) || strings.ContainsFunc(h.Name, unicode.IsControl) {
		return nil, owner{host: index}.wrong("name", fmt.Errorf("%s is not allowed; write one line of at most %d bytes", shown(h.Name), maxHostName))
	}
	own, err := newLevel(owner{index, h.Name}, h.Settings, limited)
	if err != nil {
		return nil, err
	}
	plan, err := own.over(shared)
	if err != nil {
		return nil, err
	}
	if plan.Addr, err = plan.login.Address(h.Addr); err != nil {
		return nil, own.wrong("addr", err)
	}
	plan.Name, plan.carry = cmp.Or(h.Name, plan.Addr), carrierOf(h.Settings)
	seen := map[string]bool{strings.ToLower(plan.Addr): true}
	for i, addr := range h.Replicas {
		addr, err := plan.login.Address(addr)
		if seen[strings.ToLower(addr)] {
			err = fmt.Errorf("%s is listed twice in host %s; remove one", addr, plan.Name)
		}
		if err != nil {
			return nil, &mistake{own.owner, "replicas", i, err}
		}
		plan.Replicas, seen[strings.ToLower(addr)] = append(plan.Replicas, addr), true
	}
	return plan, nil
}

// checkRepeatedHosts refuses what is almost surely a block that was copied and not fully edited.
func (p *Plan) checkRepeatedHosts(cfg Config) error {
	// One server may be listed once for each of its accounts.
	type account struct{ addr, dsn string }
	names, accounts, totals := map[string]bool{}, map[account]string{}, map[string]int{}
	for i, h := range p.Hosts {
		given := cfg.Hosts[i]
		o, key := owner{i, given.Name}, account{strings.ToLower(h.Addr), cmp.Or(given.DSN, cfg.DSN)}
		if given.MySQL != nil || given.Credentials != nil {
			key.dsn = "\x00" + h.Name // its account is known only at each dial
		}
		if names[h.Name] {
			return o.wrong("name", fmt.Errorf("host %s is listed twice; merge the two, or give each a name of its own", h.Name))
		}
		if other, twice := accounts[key]; twice {
			return o.wrong("addr", fmt.Errorf("%s is listed twice, as hosts %s and %s; merge the two so that they share one budget", h.Addr, other, h.Name))
		}
		if total, shared := totals[key.addr]; shared && total != h.TotalConns {
			return o.wrong("total_conns", fmt.Errorf("differs from that of another host at %s, whose budget it shares; give both the same", h.Addr))
		}
		names[h.Name], accounts[key], totals[key.addr] = true, h.Name, h.TotalConns
	}
	return nil
}

func (p *Plan) place(cfg Config) error {
	hosts := make([]placement.Host, len(p.Hosts))
	for i, h := range p.Hosts {
		hosts[i] = placement.Host{Name: h.Name, Entries: cfg.Hosts[i].Schemas}
	}
	places, listings, err := placement.Build(hosts, cfg.Shards)
	var bad *placement.EntryError
	if errors.As(err, &bad) {
		if bad.Host < 0 {
			return &mistake{theFleet, "shards", bad.Entry, bad.Err}
		}
		return &mistake{owner{bad.Host, hosts[bad.Host].Name}, "schemas", bad.Entry, bad.Err}
	}
	p.Map = places
	for i, h := range p.Hosts {
		h.Listing = listings[i]
	}
	return err
}

// WithMoves returns the plan with each of some schemas on the named host, whatever its
// configuration says. With none, it returns p itself.
func (p *Plan) WithMoves(homes map[string]string) (*Plan, error) {
	if len(homes) == 0 {
		return p, nil
	}
	moved, err := p.Map.WithMoves(homes)
	if err != nil {
		return nil, err
	}
	next := *p
	next.Map = moved
	return &next, nil
}

// HostNamed returns the host that a user has named.
func (p *Plan) HostNamed(name string) (*HostPlan, error) {
	host, err := p.FindHost(name)
	if err != nil {
		return nil, fmt.Errorf("caelus: %w", err)
	}
	return p.Hosts[host], nil
}
