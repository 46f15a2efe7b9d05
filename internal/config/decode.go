package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/caelus/caelus/internal/login"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/suggest"
)

var (
	fleetKeys = []string{"dsn", "shards", "hosts"}
	hostKeys  = []string{"dsn", "name", "addr", "replicas", "schemas"}
)

// A decoder turns a file's sections into a Config, which [Resolve] then validates.
// It keeps its first error, after which its results mean nothing.
type decoder struct {
	dir        string // where relative paths start
	unexpanded bool   // variables have no values: see [LoadUnexpanded]

	size, entries int       // read so far, with aliases and variables written out
	levels        []section // the fleet's, and then each host's
	err           error
}

func (d *decoder) check(f field, err error) {
	if d.err == nil && err != nil {
		d.err = f.wrong(err)
	}
}

func (d *decoder) fail(f field, problem string) { d.check(f, errors.New(problem)) }

// line returns the line to look at for a mistake, whose key the file may have left out.
func (d *decoder) line(m *mistake) int {
	s := d.levels[m.host+1]
	f := s.field(m.key)
	if m.entry >= 0 {
		return appendEntries(nil, f.Node)[m.entry].Line
	}
	if f.IsZero() && isSetting(m.key) {
		f = s.field("dsn")
	}
	return cmp.Or(f.Line, s.line)
}

func (d *decoder) config(root *yaml.Node) Config {
	s := d.section(field{"", root}, "the file must hold keys such as dsn and hosts, each followed by a colon and a space")
	maps.DeleteFunc(s.values, func(key string, _ yaml.Node) bool { return isIgnored(key) })
	d.levels = []section{{values: s.values}}
	return Config{Settings: d.settings(s, fleetKeys), Shards: d.list(s.field("shards")), Hosts: d.hosts(s.field("hosts"))}
}

func (d *decoder) hosts(list field) (hosts []Host) {
	const form = `must be a list of hosts; write each as "- name: db1", with its addr and schemas below the name`
	if list.Kind != yaml.SequenceNode && !isNull(list.Node) {
		d.fail(list, form)
	}
	// One host past the limit is enough for Resolve to refuse.
	for _, item := range list.Content[:min(len(list.Content), maxHosts+1)] {
		s := d.section(field{list.key, item}, form)
		d.levels = append(d.levels, s)
		hosts = append(hosts, Host{
			Settings: d.settings(s, hostKeys), Name: d.text(s.field("name")), Addr: d.text(s.field("addr")),
			Replicas: d.list(s.field("replicas")), Schemas: d.list(s.field("schemas")),
		})
	}
	return hosts
}

// settings decodes what both the fleet and a host may have, and refuses all other keys but their own.
func (d *decoder) settings(s section, ownKeys []string) Settings {
	// The DSN comes first, since a comma can cut it short and make keys of its password.
	out := Settings{DSN: d.dsn(s.field("dsn"))}
	for _, f := range s.fields() {
		if d.err == nil && !slices.Contains(ownKeys, f.key) {
			d.setting(&out, f, ownKeys)
		}
	}
	return out
}

func (d *decoder) setting(s *Settings, f field, ownKeys []string) {
	var err error
	switch {
	case !isSetting(f.key):
		d.fail(f, unknownKey(f.key, ownKeys))
	case f.key == limitsKey && (f.Kind != yaml.ScalarNode || isNull(f.Node)):
		s.SchemaLimits = d.schemaLimits(f)
	case f.key == "password_file":
		err = s.parse(f.key, d.passwordFile(f))
	default:
		err = s.parse(f.key, d.text(f))
	}
	if err != nil {
		d.check(f, fmt.Errorf("%s %w", shown(f.Value), err)) // as the file has it: a variable's value may be a secret
	}
}

// usualWords are what other programs call a host's keys.
var usualWords = map[string]string{"host": "addr", "port": "addr", "database": "schemas", "databases": "schemas", "db": "schemas"}

func unknownKey(key string, ownKeys []string) string {
	switch {
	case slices.Contains(hostKeys, key):
		return "belongs to a host; indent it under an entry of hosts"
	case slices.Contains(fleetKeys, key):
		return "belongs to the fleet; move it to the top level, or write schemas for what lives on this host"
	case slices.Contains([]string{"user", "username", "password"}, strings.ToLower(key)) || login.IsDriverParam(key):
		return "unknown key; it goes in dsn, as in app:${DB_PASSWORD}@/?parseTime=true"
	case slices.Contains(ownKeys, usualWords[key]):
		key = usualWords[key]
	}
	return "unknown key; did you mean " + suggest.Nearest(key, slices.Concat(ownKeys, settingNames(""))) + "?"
}

func (d *decoder) passwordFile(f field) string {
	path := d.text(f)
	if filepath.IsAbs(path) {
		return path
	}
	path = filepath.Join(d.dir, path)
	// A variable may well hold the password itself, which a dial's error would print as a path.
	_, err := os.Stat(path)
	if err != nil && !d.unexpanded && isVariable(f.Value) {
		d.fail(f, f.Value+" names no file; give an absolute path, or if it is the password itself, write it in dsn")
	}
	return path
}

func (d *decoder) schemaLimits(f field) map[string]int {
	if isNull(f.Node) {
		return nil
	}
	s := d.section(f, `is a list; remove the dashes, and write each limit on its own line, as in "tenant_*: 2"`)
	limits := make(map[string]int, len(s.values))
	for _, e := range s.fields() {
		value := field{f.key, e.Node}
		entry := d.expanded(value, "schemas", e.key)
		d.check(value, placement.CheckEntry(entry))
		if err := addLimit(limits, entry, d.text(value)); err != nil {
			d.check(value, fmt.Errorf("%s: %s %w", shown(e.key), shown(e.Value), err))
		}
	}
	return limits
}

func (d *decoder) dsn(f field) string {
	text := d.text(f)
	// Without a slash of the file's own, one in the password would be taken for it.
	_, rest, hasVariable := strings.Cut(f.Value, "}@")
	if hasVariable && !strings.ContainsAny(rest, "/$") {
		d.check(f, login.ErrNoSlash)
	}
	if strings.IndexAny(text, `"'“‘`) == 0 { // it would become part of the user's name
		d.fail(f, "starts with a quotation mark; remove the marks")
	}
	dsn, err := login.Split(text)
	d.check(f, err)
	const key = paramPrefix + "password_file="
	params := strings.Split(dsn.Query, "&")
	for i, param := range params {
		escaped, found := strings.CutPrefix(param, key)
		path, _ := url.QueryUnescape(escaped)
		if found && path != "" && !filepath.IsAbs(path) {
			params[i] = key + url.QueryEscape(filepath.Join(d.dir, path))
		}
	}
	return strings.TrimSuffix(text, dsn.Query) + strings.Join(params, "&")
}

// list decodes one name or a list of them.
func (d *decoder) list(f field) (texts []string) {
	if isBlank(f) || f.key == "shards" && isNull(f.Node) || f.key == "replicas" && strings.EqualFold(f.Value, none) {
		return nil
	}
	entries := appendEntries(nil, f.Node)
	d.entries += len(entries)
	if d.entries > 2*placement.MaxSchemas+maxServers {
		d.fail(f, "passes the limit of 1,000,000 schemas, as many shards and 20,000 servers; admit tenants with a pattern such as tenant_*")
	}
	for i := 0; i < len(entries) && d.err == nil; i++ {
		texts = append(texts, d.listEntry(field{f.key, followAlias(entries[i])}))
	}
	return texts
}

// appendEntries appends a list's entries. An alias of a list adds its own, so that lists can be joined.
func appendEntries(entries []*yaml.Node, n *yaml.Node) []*yaml.Node {
	if followAlias(n).Kind != yaml.SequenceNode {
		return append(entries, n)
	}
	for _, item := range followAlias(n).Content {
		if item.Kind == yaml.AliasNode {
			entries = appendEntries(entries, item)
		} else {
			entries = append(entries, item)
		}
	}
	return entries
}

func (d *decoder) listEntry(f field) string {
	text := d.scalar(f)
	if f.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		return text
	}
	text = strings.TrimSpace(text)
	// With a space in a range, the range's own error says more.
	if strings.ContainsAny(text, " ,;\t\n“”‘’") && !strings.Contains(f.Value, "{ ") && !strings.Contains(f.Value, " ..") {
		d.fail(f, shown(f.Value)+" is not one plain name; write each entry on its own line after a dash, or put it in straight quotes if it is one")
	}
	return text
}

// text is scalar without the space that a block scalar or a variable leaves around it, or "" if the key is absent.
func (d *decoder) text(f field) string {
	if f.IsZero() {
		return ""
	}
	text := strings.TrimSpace(d.scalar(f))
	if text == "" {
		d.fail(f, "is empty; give it a value, or remove the line")
	}
	return text
}

// scalar returns a value's text with its variables expanded.
func (d *decoder) scalar(f field) string {
	switch {
	case f.Kind != yaml.ScalarNode:
		d.fail(f, `must be a single value; check the indentation. One that starts with a brace or a bracket, or holds a colon and a space, needs quotes: "{0..7}"`)
	case f.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!bool"}, f.ShortTag()):
		d.fail(f, "has a YAML tag, which means nothing here; write ${NAME} for a variable, and quote a value that starts with an exclamation mark")
	case isBlank(f):
		d.fail(f, "has no value; give it one, or remove the line")
	}
	return d.expanded(f, f.key, f.Value)
}

// isBlank is isNull, but for a schema that is named null.
func isBlank(f field) bool {
	return isNull(f.Node) && (f.Value == "" || f.Value == "~" || f.key != "schemas" && f.key != "shards")
}
