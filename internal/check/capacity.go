package check

import (
	"fmt"

	"github.com/caelus/caelus/internal/config"
)

// ControlConns is what a pool may hold on a server beyond max_conns: the
// connection over which it stops cancelled statements.
const ControlConns = 1

// Capacity says whether so many instances of the service fit the fleet.
type Capacity struct {
	Instances int              `json:"instances"`
	Servers   []ServerCapacity `json:"servers"`
	*Fit                       // of the whole fleet; nil unless every server answered
}

// ServerCapacity is one server's part of a Capacity.
type ServerCapacity struct {
	Host        string `json:"host"`
	Addr        string `json:"addr"`
	PerInstance int    `json:"per_instance"`
	Needed      int    `json:"needed"`
	Limit       int    `json:"limit,omitempty"`
	LimitedBy   string `json:"limited_by,omitempty"`
	// GrowsTo is, under max_conns: auto, the count of connections at which the pools stop
	// growing. Needed leaves out what they add, since they give it back when the server fills.
	GrowsTo int `json:"grows_to,omitempty"`
	*Fit        // nil unless the server answered
}

// Fit compares the connections needed with those allowed.
type Fit struct {
	Fits        bool `json:"fits"`
	FitsRollout bool `json:"fits_rollout"` // with old and new instances all running at once

	MaxInstances int `json:"max_instances"`
	// With one pool of max_conns for each schema, and no control connection.
	MaxInstancesPoolPerSchema int `json:"max_instances_pool_per_schema"`
}

// A load is what the service may hold on a server: shared for each instance,
// and budget for all together, on the hosts that have total_conns.
type load struct{ shared, budget, poolPerSchema, hosts, schemas int }

func loadOf(h *config.HostPlan, schemas int) load {
	l := load{poolPerSchema: h.MaxConns * max(schemas, 1), hosts: 1, schemas: schemas, budget: h.TotalConns}
	if h.TotalConns == 0 {
		l.shared = h.MaxConns + ControlConns
	}
	return l
}

func (l load) plus(more load) load {
	return load{l.shared + more.shared, l.budget + more.budget, l.poolPerSchema + more.poolPerSchema, l.hosts + more.hosts, l.schemas + more.schemas}
}

func (l load) needs(instances int) int { return instances*l.shared + l.budget }

// room is how many instances fit under a limit. Under a budget each needs a connection and its control connection.
func (l load) room(limit int) int {
	switch {
	case l.budget > limit:
		return 0
	case l.shared == 0:
		return l.budget / l.hosts / (1 + ControlConns)
	}
	return (limit - l.budget) / l.shared
}

// A demand is the load on a server and the limit that it comes nearest to.
type demand struct {
	load
	limit, poolPerSchemaFits int
	variable                 string
	rollout                  bool // whether to advise on one
}

// demands adds up the hosts that share a server: all count against
// max_connections, and those with one account against max_user_connections.
func demands(plan *config.Plan, servers []*Server, schemas []int) []demand {
	type account struct{ server, user string }
	serverOf := func(s *Server) string {
		if s.Err != nil || s.Identity == "" {
			return s.Addr
		}
		return s.Identity
	}
	onServer, onAccount := map[string]load{}, map[account]load{}
	budgeted := map[string]bool{} // the hosts at one address share one budget
	for i, s := range servers {
		own, key := loadOf(plan.Hosts[s.Host], schemas[i]), account{serverOf(s), s.User}
		onAccount[key] = onAccount[key].plus(own)
		if budgeted[s.Addr] {
			own.budget = 0
		}
		onServer[key.server], budgeted[s.Addr] = onServer[key.server].plus(own), true
	}
	all := make([]demand, len(servers))
	for i, s := range servers {
		d := demand{load: onServer[serverOf(s)], limit: s.MaxConnections, variable: "max_connections"}
		d.poolPerSchemaFits = d.limit / d.poolPerSchema
		if own, limit := onAccount[account{serverOf(s), s.User}], s.MaxUserConnections; limit > 0 {
			d.poolPerSchemaFits = min(d.poolPerSchemaFits, limit/own.poolPerSchema)
			if limit*d.needs(1) < d.limit*own.needs(1) {
				d.load, d.limit, d.variable = own, limit, "max_user_connections"
			}
		}
		all[i] = d
	}
	return all
}

func (d demand) fit(instances int) *Fit {
	most := d.room(d.limit)
	return &Fit{Fits: instances <= most, FitsRollout: 2*instances <= most, MaxInstances: most, MaxInstancesPoolPerSchema: d.poolPerSchemaFits}
}

func (r *review) connections(d demand) {
	if r.host.TotalConns > 0 {
		r.budget(d)
		return
	}
	each := fmt.Sprintf("max_conns %d + %d control connection", r.host.MaxConns, ControlConns)
	if r.host.AutoMaxConns {
		each = fmt.Sprintf("%d under max_conns auto, before it grows, + %d control connection", r.host.MaxConns, ControlConns)
	}
	if d.hosts > 1 {
		each = fmt.Sprintf("%d over the %d hosts that share this server", d.shared, d.hosts)
	}
	need := func(instances int) string {
		sum := fmt.Sprintf("%s × (%s)", counted(instances, "instance"), each)
		if d.budget > 0 {
			sum += fmt.Sprint(" + total_conns ", d.budget)
		}
		return fmt.Sprintf("%s = %d connections, but %s is %d", sum, d.needs(instances), d.variable, d.limit)
	}
	fix := func(instances int) string {
		raise := fmt.Sprintf("raise %s to at least %d", d.variable, d.needs(instances))
		if conns := (d.limit-d.budget)/instances/d.hosts - ControlConns; conns >= 1 {
			return fmt.Sprintf("lower max_conns to %d, or %s", conns, raise)
		}
		return raise
	}
	switch fit := d.fit(r.instances); {
	case !fit.Fits && r.server.Proxy != "":
		r.add(Advice, "connections", need(r.instances)+" behind the proxy", "see that the proxy's own limits keep within it")
	case !fit.Fits:
		r.add(Error, "connections", need(r.instances), fix(r.instances))
	case !fit.FitsRollout && d.rollout:
		r.add(Advice, "rollout", "while old and new overlap in a rollout, "+need(2*r.instances),
			fmt.Sprintf("keep to %s at once, or %s", counted(fit.MaxInstances, "instance"), fix(2*r.instances)))
	}
}

// budget judges a host whose instances share total_conns, however many they are.
func (r *review) budget(d demand) {
	switch most := r.host.TotalConns / (1 + ControlConns); {
	case d.budget > d.limit:
		severity := Error
		if r.server.Proxy != "" {
			severity = Advice
		}
		r.add(severity, "connections", fmt.Sprintf("total_conns allows %d connections to this server, but %s is %d", d.budget, d.variable, d.limit),
			fmt.Sprintf("lower total_conns, or raise %s to at least %d", d.variable, d.budget))
	case r.instances > most:
		r.add(Advice, "connections", fmt.Sprintf("total_conns %d leaves %s less than a connection and a control connection each", r.host.TotalConns, counted(r.instances, "instance")),
			fmt.Sprintf("keep to %s, or raise total_conns", counted(most, "instance")))
	}
}

func capacity(plan *config.Plan, servers []*Server, demands []demand, instances int) *Capacity {
	c := &Capacity{Instances: instances}
	answered := 0
	for i, s := range servers {
		d, h := demands[i], plan.Hosts[s.Host]
		row := ServerCapacity{Host: h.Name, Addr: s.Addr, PerInstance: d.shared + d.budget/instances, Needed: d.needs(instances)}
		if s.Err == nil && d.limit > 0 {
			row.Limit, row.LimitedBy, row.Fit = d.limit, d.variable, d.fit(instances)
			if h.AutoMaxConns && h.TotalConns == 0 && !s.Proxied {
				limit, _ := s.Limit()
				row.GrowsTo = limit / 2
			}
			c.Fit = tighter(c.Fit, row.Fit)
			answered++
		}
		c.Servers = append(c.Servers, row)
	}
	if answered < len(servers) {
		c.Fit = nil
	}
	return c
}

// growth returns a sentence for each server on which max_conns is auto.
func (c *Capacity) growth() (sentences []string) {
	for _, s := range c.Servers {
		if s.GrowsTo > s.Needed {
			sentences = append(sentences, fmt.Sprintf("Under max_conns auto, busy instances may together grow until %s has %d connections.", s.Addr, s.GrowsTo))
		} else if s.GrowsTo > 0 {
			sentences = append(sentences, fmt.Sprintf("Under max_conns auto, growth stops when %s has %d connections, so these instances may find no room for it.", s.Addr, s.GrowsTo))
		}
	}
	return sentences
}

func tighter(a, b *Fit) *Fit {
	if a == nil {
		return b
	}
	return &Fit{
		Fits: a.Fits && b.Fits, FitsRollout: a.FitsRollout && b.FitsRollout,
		MaxInstances:              min(a.MaxInstances, b.MaxInstances),
		MaxInstancesPoolPerSchema: min(a.MaxInstancesPoolPerSchema, b.MaxInstancesPoolPerSchema),
	}
}
