package scaffold

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/placement"
)

// Draft is a configuration file that has not been written yet.
type Draft struct {
	// Warnings are guesses that a person should look over.
	Warnings []string

	dsn, passwordFile string
	instances         int
	hosts             []*host
	shards            []string // entries
	count             int      // of shards or tenants
	tenants           bool
	patterns          []string // those that were asked for
	roles             []fitted
}

type host struct {
	name     string
	servers  []*check.Server // the primary first
	schemas  []string        // that it lists
	patterns []string
	settings []fitted
}

// A fitted setting has a value that the servers call for.
type fitted struct{ name, value, why string }

// Summary says in a few words what the draft has.
func (d *Draft) Summary() string {
	if d.tenants {
		return fmt.Sprintf("hosts: %d, tenants: %d", len(d.hosts), d.count)
	}
	return fmt.Sprintf("hosts: %d, shards: %d", len(d.hosts), d.count)
}

// Offer names the other way to lay out schemas that a pattern found. It is empty if there is none.
func (d *Draft) Offer() string {
	if d.tenants {
		return "The schemas were taken for tenants, so any name that fits a pattern is admitted. If calls are routed by shard or by key, run init with --as shards."
	}
	if len(d.patterns) > 0 {
		return fmt.Sprintf("The schemas were taken for shards, so a new one is refused. If they are tenants, run init with --as tenants, which writes the pattern %q.", d.patterns[0])
	}
	return ""
}

func (d *Draft) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// group makes each writable server a host. An ordinary account cannot ask a
// server whom it replicates, so a read-only one joins the host with its schemas.
func (d *Draft) group(servers []*check.Server, schemasOn func(*check.Server) []string, mayBeEmpty bool) error {
	for _, s := range servers {
		schemas := schemasOn(s)
		switch {
		case len(schemas) == 0 && !mayBeEmpty:
			return fmt.Errorf("%s has no schema that matches --schemas and that %q may see; correct the pattern or the grants, or leave the address out", s.Addr, s.User)
		case !s.ReadOnly:
			d.hosts = append(d.hosts, &host{name: fmt.Sprint("db", len(d.hosts)+1), servers: []*check.Server{s}, schemas: schemas})
		}
	}
	for _, s := range servers {
		if !s.ReadOnly {
			continue
		}
		schemas := schemasOn(s)
		primaries := slices.DeleteFunc(slices.Clone(d.hosts), func(h *host) bool { return !slices.Equal(h.schemas, schemas) })
		if len(primaries) != 1 {
			return fmt.Errorf("%s is read-only, and %d of the writable servers have the same schemas, so it is not clear whose replica it is; "+
				"leave it out, and add it to its host's replicas afterwards", s.Addr, len(primaries))
		}
		primaries[0].servers = append(primaries[0].servers, s)
	}
	return nil
}

// number orders every host's schemas into one list of shards.
func (d *Draft) number(asked []string) error {
	owners := map[string][]string{}
	var names []string
	for _, h := range d.hosts {
		d.count += len(h.schemas)
		for _, schema := range h.schemas {
			owners[schema] = append(owners[schema], h.name)
			if len(owners[schema]) == 1 {
				names = append(names, schema)
			}
		}
	}
	if d.count > placement.MaxSchemas {
		return errors.New("more than 1,000,000 schemas match; narrow --schemas, or write the file by hand with patterns")
	}
	slices.SortFunc(names, numericOrder)
	d.warnOfAbsent(asked, names)
	d.warnOfMisfits(names)

	var plain []string
	for _, schema := range names {
		if len(owners[schema]) == 1 {
			plain = append(plain, schema)
			continue
		}
		d.shards, plain = append(d.shards, entries(plain)...), nil
		for _, owner := range owners[schema] {
			d.shards = append(d.shards, owner+"/"+placement.Escape(schema))
		}
	}
	d.shards = append(d.shards, entries(plain)...)
	if i := slices.IndexFunc(names, func(schema string) bool { return len(owners[schema]) > 1 }); i >= 0 {
		d.warn("Several writable servers have a schema named %q. Each copy is a shard of its own, in the order of the addresses; "+
			"if one is a replica or a leftover, correct shards and hosts.", names[i])
	}
	return nil
}

func entries(schemas []string) []string {
	var all []string
	for entry := range placement.Compact(schemas) {
		all = append(all, entry)
	}
	return all
}

const (
	// autoConns is what max_conns: auto takes however full the server is.
	autoConns = 16
	// The service takes at most this much of a server's connections, in percent.
	serviceShare = 80
)

func (d *Draft) fit(clientPrepare bool) error {
	for _, h := range d.hosts {
		if err := d.fitConnections(h); err != nil {
			return err
		}
		h.fitKeepalive()
		if !clientPrepare && slices.ContainsFunc(h.servers, func(s *check.Server) bool { return s.MaxStatements == 0 }) {
			h.settings = append(h.settings, fitted{"prepare", "client", "max_prepared_stmt_count is 0"})
		}
	}
	return nil
}

// fitConnections leaves max_conns at auto, unless the server has no room for that.
func (d *Draft) fitConnections(h *host) error {
	tightest := slices.MinFunc(h.servers, func(a, b *check.Server) int {
		limitA, _ := a.Limit()
		limitB, _ := b.Limit()
		return limitA - limitB
	})
	limit, variable := tightest.Limit()
	if least := d.instances * (1 + check.ControlConns); least > limit {
		return fmt.Errorf("%s: %s is %d, but --instances %d needs at least %d connections; raise the one or lower the other",
			tightest.Addr, variable, limit, d.instances, least)
	}
	conns := limit*serviceShare/100/(2*d.instances) - check.ControlConns
	if conns >= autoConns {
		return nil
	}
	if conns < 1 {
		conns = 1
		d.warn("%s has little or no room for a rollout, even at max_conns 1: %s is %d.", tightest.Addr, variable, limit)
	}
	h.settings = append(h.settings, fitted{"max_conns", strconv.Itoa(conns), fmt.Sprintf("%s is %d", variable, limit)})
	return nil
}

func (h *host) fitKeepalive() {
	wait := slices.MinFunc(h.servers, func(a, b *check.Server) int { return int((a.WaitTimeout - b.WaitTimeout) / time.Second) }).WaitTimeout
	h.settings = append(h.settings, fitted{"keepalive", config.FormatDuration(check.Keepalive(wait)), "wait_timeout is " + config.FormatDuration(wait)})
}
