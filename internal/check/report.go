package check

import (
	"errors"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/config"
)

// Report is the result of a check. Its JSON form is the command's --json.
type Report struct {
	OK       bool            `json:"ok"` // no finding is an error
	Findings []Finding       `json:"findings"`
	Hosts    []Host          `json:"hosts,omitempty"`
	Shards   []Shard         `json:"shards,omitempty"`
	Servers  []ServerSummary `json:"servers,omitempty"`
	Capacity *Capacity       `json:"capacity,omitempty"`
}

// Host is a host as the pool would see it. It holds no password.
type Host struct {
	Name     string            `json:"name"`
	Addr     string            `json:"addr"`
	Replicas []string          `json:"replicas"`
	Schemas  []string          `json:"schemas"`
	Patterns []string          `json:"patterns"`
	Settings map[string]string `json:"settings"`

	order []config.Setting
}

// Shard is where one shard lives.
type Shard struct {
	Shard  int    `json:"shard"`
	Host   string `json:"host"`
	Schema string `json:"schema"`
}

// ServerSummary is what a server said, in brief.
type ServerSummary struct {
	Host   string `json:"host"`
	Addr   string `json:"addr"`
	Role   string `json:"role"` // primary or replica
	*Facts        // nil if it did not answer
}

// Facts are the values on a server that the findings rest on.
type Facts struct {
	System             string `json:"system"` // what was found, in words
	Proxy              string `json:"proxy,omitempty"`
	Version            string `json:"version"`
	ReadOnly           bool   `json:"read_only"`
	Schemas            int    `json:"schemas"` // the host's that are there
	MaxConnections     int    `json:"max_connections"`
	MaxUserConnections int    `json:"max_user_connections"`
	MaxStatements      int    `json:"max_prepared_stmt_count"`
	WaitTimeout        int    `json:"wait_timeout"` // in seconds
}

// Invalid reports a file that did not load.
func Invalid(err error) *Report {
	f := Finding{Severity: Error, Code: "config", Problem: err.Error()}
	if inFile := (*config.FileError)(nil); errors.As(err, &inFile) {
		f.Line, f.Key, f.Problem = inFile.Line, inFile.Key, inFile.Err.Error()
	}
	// A configuration's errors end in their fix.
	if i := strings.LastIndex(f.Problem, "; "); i >= 0 {
		f.Problem, f.Fix = f.Problem[:i], f.Problem[i+2:]
	}
	return &Report{Findings: []Finding{f}}
}

// Offline reports the resolved settings and the shard map, and with instances
// above 0, the connections that so many need.
func Offline(plan *config.Plan, instances int) *Report {
	r := &Report{OK: true, Findings: []Finding{}}
	for _, h := range plan.Hosts {
		host := Host{
			Name: h.Name, Addr: h.Addr, Replicas: nonNil(h.Replicas), Schemas: nonNil(h.Schemas), Patterns: nonNil(h.Patterns),
			Settings: map[string]string{}, order: h.Describe(),
		}
		for _, s := range host.order {
			host.Settings[s.Name] = s.Value
		}
		r.Hosts = append(r.Hosts, host)
		if len(h.Schemas)+len(h.Patterns) == 0 {
			r.Findings = append(r.Findings, Finding{Severity: Advice, Code: "no_schemas", Host: h.Name, Addr: h.Addr,
				Problem: "the host lists no schemas, so only a resolver can send anything to it", Fix: "add schemas, or remove the host"})
		}
	}
	r.Shards = make([]Shard, len(plan.Shards))
	for i, place := range plan.Shards {
		r.Shards[i] = Shard{i, plan.Hosts[place.Host].Name, place.Schema}
	}
	if instances > 0 {
		servers := Servers(plan)
		r.Capacity = capacity(plan, servers, demands(plan, servers, make([]int, len(servers))), instances)
	}
	return r
}

// nonNil keeps an empty list a list in JSON.
func nonNil(list []string) []string {
	if list == nil {
		return []string{}
	}
	return list
}

// Compare judges surveyed servers against the plan. With instances above 0 it
// adds the capacity plan; otherwise it judges for one instance.
func Compare(plan *config.Plan, servers []*Server, instances int) *Report {
	r := Offline(plan, 0)
	wanted := wantedSchemas(plan)
	schemas := make([]int, len(servers))
	for i, s := range servers {
		schemas[i] = countSchemas(plan, s, wanted[s.Host])
	}
	all := demands(plan, servers, schemas)
	for i, s := range servers {
		host := plan.Hosts[s.Host]
		all[i].rollout = instances > 0
		r.Findings = append(r.Findings, (&review{server: s, host: host, instances: max(instances, 1)}).run(plan, all[i], schemas[i])...)
		r.Servers = append(r.Servers, summarize(host, s, schemas[i]))
	}
	if instances > 0 {
		r.Capacity = capacity(plan, servers, all, instances)
	}
	// Errors come first: "error" sorts after "advice".
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return strings.Compare(string(b.Severity), string(a.Severity)) })
	r.OK = len(r.Findings) == 0 || r.Findings[0].Severity != Error
	return r
}

// countSchemas returns how many schemas a server should have: the wanted ones,
// and the others there that its host's patterns admit.
func countSchemas(plan *config.Plan, s *Server, wanted []string) int {
	n := len(wanted)
	for _, schema := range s.Visible {
		if plan.Places(s.Host, schema) {
			n++
		}
	}
	for _, schema := range wanted {
		if _, counted := slices.BinarySearch(s.Visible, schema); counted {
			n--
		}
	}
	return n
}

func summarize(host *config.HostPlan, s *Server, schemas int) ServerSummary {
	summary := ServerSummary{Host: host.Name, Addr: s.Addr, Role: "primary"}
	if s.Replica {
		summary.Role = "replica"
	}
	if s.Err == nil {
		summary.Facts = &Facts{
			System: s.System(), Proxy: s.Proxy, Version: s.Version, ReadOnly: s.ReadOnly, Schemas: schemas - len(s.Missing) - len(s.Denied),
			MaxConnections: s.MaxConnections, MaxUserConnections: s.MaxUserConnections,
			MaxStatements: s.MaxStatements, WaitTimeout: int(s.WaitTimeout.Seconds()),
		}
	}
	return summary
}
