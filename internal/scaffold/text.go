package scaffold

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Text returns the file, with its comments.
func (d *Draft) Text() string {
	f := new(file)
	f.line("# A Caelus fleet. Compare it with the servers: caelus check --instances %d FILE", d.instances)
	for _, warning := range d.Warnings {
		f.line("# Look over: %s", warning)
	}
	f.line("\n# A go-sql-driver/mysql DSN without an address or a schema.")
	f.line("dsn: %s", quoted(d.dsn))
	if d.passwordFile != "" {
		f.line("password_file: %s  # read again at each dial", quoted(literal(d.passwordFile)))
	}
	f.settings("", d.roles)

	f.line("\n# Limits hold for each server, over all its schemas, and a host may override them.")
	f.line("# max_conns is left at auto, unless --instances %d, twice over for a rollout, would take more than %d%% of a server's limit.", d.instances, serviceShare)
	shared := d.sharedSettings()
	f.settings("", shared)
	f.line("# query_timeout: 30s  # stops a statement that runs for longer")

	if d.tenants {
		f.line("\n# Where each tenant lives. A name wins over a pattern, and a new tenant goes to the host whose pattern admits it.")
	} else {
		f.line("\n# Which schema is shard 0, 1, and so on. Keys are mapped by this list, so changing it moves them.")
		f.line("# Remove it if no call is routed by shard or by key.")
		f.list("", "shards", d.shards)
		example := "tenant_*"
		if len(d.patterns) > 0 {
			example = d.patterns[0]
		}
		f.line("\n# Where each schema lives today. A pattern such as %s would admit schemas that are added later.", quoted(example))
	}
	f.line("hosts:")
	for _, h := range d.hosts {
		f.line("  - name: %s", h.name)
		f.line("    addr: %s", quoted(literal(h.servers[0].Addr)))
		var replicas []string
		for _, s := range h.servers[1:] {
			replicas = append(replicas, s.Addr)
		}
		if len(replicas) > 0 {
			f.line("    # Taken for replicas because they are read-only and have this host's schemas.")
			f.list("    ", "replicas", replicas)
		}
		if schemas := slices.Concat(h.patterns, entries(h.schemas)); len(schemas) > 0 {
			f.list("    ", "schemas", schemas)
		}
		f.settings("    ", slices.DeleteFunc(slices.Clone(h.settings), func(s fitted) bool { return s.in(shared) }))
	}
	return f.String()
}

// sharedSettings returns those on which all hosts agree.
func (d *Draft) sharedSettings() []fitted {
	return slices.DeleteFunc(slices.Clone(d.hosts[0].settings), func(s fitted) bool {
		return slices.ContainsFunc(d.hosts, func(h *host) bool { return !s.in(h.settings) })
	})
}

func (s fitted) in(settings []fitted) bool {
	return slices.ContainsFunc(settings, func(other fitted) bool { return other.name == s.name && other.value == s.value })
}

type file struct{ strings.Builder }

func (f *file) line(format string, args ...any) { f.WriteString(fmt.Sprintf(format, args...) + "\n") }

func (f *file) settings(indent string, settings []fitted) {
	for _, s := range settings {
		f.line("%s%s: %s  # %s", indent, s.name, s.value, s.why)
	}
}

func (f *file) list(indent, key string, items []string) {
	if len(items) == 1 {
		f.line("%s%s: %s", indent, key, quoted(literal(items[0])))
		return
	}
	f.line("%s%s:", indent, key)
	for _, item := range items {
		f.line("%s  - %s", indent, quoted(literal(item)))
	}
}

// literal keeps text from being read as a variable.
func literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }

var plainText = regexp.MustCompile(`^[\w/][\w./{}:@$?&=*-]*[\w/}*]$`)

// quoted writes a YAML scalar. YAML's double quotes read every escape that Go's write.
func quoted(text string) string {
	if plainText.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
