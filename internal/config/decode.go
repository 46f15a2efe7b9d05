package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/caelus/caelus/internal/login"
)

var (
	fleetKeys = []string{"dsn", "shards", "hosts"}
	hostKeys  = []string{"dsn", "name", "addr", "replicas", "schemas"}
)

// A decoder turns a file's fields into a Config, and remembers their lines.
type decoder struct {
	dir        string // where relative paths start
	unexpanded bool   // variables have no values: see [LoadUnexpanded]

	size     int            // of the values read so far, after expansion
	replicas int            // read so far
	lines    map[spot][]int // of a key and then of its list's entries, and under the key "" of a host
}

// line returns the line to look at for a spot, which the file may have left out.
func (d *decoder) line(at spot) int {
	if lines := d.lines[spot{at.host, at.key, whole}]; at.entry+1 < len(lines) {
		return lines[at.entry+1]
	}
	if lines := d.lines[spot{at.host, "dsn", whole}]; lines != nil && isSetting(at.key) {
		return lines[0]
	}
	if lines := d.lines[spot{at.host, "", whole}]; lines != nil {
		return lines[0]
	}
	return 0
}

func (d *decoder) eachField(mapping *yaml.Node, host int, decode func(field) error) error {
	all, err := fields(mapping)
	for _, f := range all {
		d.lines[spot{host, f.key, whole}] = []int{f.Line}
		if err := decode(f); err != nil {
			return err
		}
	}
	return err
}

func (d *decoder) config(root *yaml.Node) (cfg Config, err error) {
	if root.Kind != yaml.MappingNode {
		return cfg, &FileError{Line: root.Line, Err: errors.New("the file must hold keys such as dsn and hosts, each followed by a colon and a space")}
	}
	d.lines = map[spot][]int{}
	err = d.eachField(root, fleet, func(f field) (err error) {
		switch {
		case f.key == "shards":
			cfg.Shards, err = d.list(fleet, f)
		case f.key == "hosts":
			cfg.Hosts, err = d.hosts(f)
		case f.key != "dsn" && slices.Contains(hostKeys, f.key):
			err = f.wrong(errors.New("belongs to a host; indent it under an entry of hosts"))
		case !isIgnored(f.key):
			err = d.setting(&cfg.Settings, f, fleetKeys)
		}
		return err
	})
	return cfg, err
}

func (d *decoder) hosts(list field) ([]Host, error) {
	const form = `write each host as "- name: db1", with its addr and schemas below the name`
	if list.Kind != yaml.SequenceNode && !isNull(list.Node) {
		return nil, list.wrong(errors.New("must be a list; " + form))
	}
	if len(list.Content) > maxHosts {
		return nil, list.wrong(fmt.Errorf("there are %d, and the limit is 10,000", len(list.Content)))
	}
	hosts := make([]Host, len(list.Content))
	for i, item := range list.Content {
		if followAlias(item).Kind != yaml.MappingNode {
			return nil, field{list.key, item}.wrong(errors.New("this entry has no keys; " + form))
		}
		d.lines[spot{i, "", whole}] = []int{item.Line}
		if err := d.eachField(item, i, func(f field) error { return d.hostField(&hosts[i], i, f) }); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

func (d *decoder) hostField(h *Host, index int, f field) (err error) {
	switch f.key {
	case "name":
		h.Name, err = d.trimmed(f)
	case "addr":
		h.Addr, err = d.trimmed(f)
	case "replicas":
		h.Replicas, err = d.list(index, f)
		d.replicas += len(h.Replicas)
		if d.replicas > maxServers { // before aliases make millions of them
			return f.wrong(errTooManyServers)
		}
	case "schemas":
		h.Schemas, err = d.list(index, f)
	case "shards", "hosts":
		err = f.wrong(errors.New("belongs to the fleet; move it to the top level, or write schemas for what lives on this host"))
	default:
		err = d.setting(&h.Settings, f, hostKeys)
	}
	return err
}

// setting decodes a key that both the fleet and a host may have.
func (d *decoder) setting(s *Settings, f field, otherKeys []string) (err error) {
	switch {
	case f.key == "dsn":
		s.DSN, err = d.dsn(f)
		return err
	case !isSetting(f.key):
		return f.wrong(unknownKey(f.key, otherKeys))
	case f.key == limitsKey && (f.Kind != yaml.ScalarNode || isNull(f.Node)):
		s.SchemaLimits, err = d.schemaLimits(f)
		return err
	case f.key == "max_conns_per_schema" && f.Kind == yaml.MappingNode:
		return f.wrong(errors.New("must be a single value; write limits for names and patterns under schema_limits"))
	}
	text, err := d.trimmed(f)
	if err != nil {
		return err
	}
	if f.key == "password_file" && !filepath.IsAbs(text) {
		text = filepath.Join(d.dir, text)
		// A variable may well hold the password itself, which a dial's error would print as a path.
		if _, err := os.Stat(text); err != nil && !d.unexpanded && isVariable(f.Value) {
			return f.wrong(fmt.Errorf("%s names no file; give an absolute path, or if it is the password itself, write it in dsn", f.Value))
		}
	}
	if err := s.parse(f.key, text); err != nil {
		return f.wrong(fmt.Errorf("%s %w", shown(f.Value), err)) // as the file has it: a variable's value may be a secret
	}
	return nil
}

// usualWords are what other programs call our keys.
var usualWords = map[string]string{
	"user": "dsn", "username": "dsn", "password": "dsn", "host": "addr", "port": "addr",
	"database": "schemas", "databases": "schemas", "db": "schemas", "dbs": "schemas",
}

func unknownKey(key string, otherKeys []string) error {
	guess := nearest(key, slices.Concat(otherKeys, settingNames("")))
	usual := usualWords[strings.ToLower(key)]
	switch {
	case usual == "dsn":
		return errors.New("unknown key; write the account in dsn, as in app:${DB_PASSWORD}@/, or use password_file")
	case slices.Contains(otherKeys, usual):
		guess = usual
	case !plainKey.MatchString(key):
		return errors.New("unknown key; check the line for invisible characters, put a space after a key's colon, and quote a value that holds a comma or a colon")
	case login.IsDriverParam(key):
		return fmt.Errorf("unknown key; did you mean %s? The driver's own %s goes in dsn, after its question mark", guess, key)
	}
	return fmt.Errorf("unknown key; did you mean %s?", guess)
}

func (d *decoder) schemaLimits(f field) (map[string]int, error) {
	if isNull(f.Node) {
		return nil, nil
	}
	if f.Kind != yaml.MappingNode {
		return nil, f.wrong(errors.New(`is a list; remove the dashes, and write each limit on its own line, as in "tenant_*: 2"`))
	}
	entries, err := fields(f.Node)
	limits := make(map[string]int, len(entries))
	for _, e := range entries {
		value := field{f.key, e.Node}
		entry, err := d.expanded("schemas", e.key)
		if err == nil {
			_, err = parseEntry(entry)
		}
		if err != nil {
			return nil, value.wrong(err)
		}
		text, err := d.trimmed(value)
		if err != nil {
			return nil, err
		}
		if err := addLimit(limits, entry, text); err != nil {
			return nil, value.wrong(fmt.Errorf("%s: %s %w", shown(e.key), shown(e.Value), err))
		}
	}
	return limits, err
}

func (d *decoder) dsn(f field) (string, error) {
	text, err := d.trimmed(f)
	if err != nil {
		return "", err
	}
	// Without a slash of the file's own, one in the password would be taken for it.
	if _, rest, ok := strings.Cut(f.Value, "}@"); ok && !strings.ContainsAny(rest, "/$") {
		return "", f.wrong(login.ErrNoSlash)
	}
	if strings.IndexAny(text, `"'“‘`) == 0 {
		return "", f.wrong(errors.New("starts with a quotation mark that YAML did not take as one; remove the marks, or use plain ones"))
	}
	dsn, err := login.Split(text)
	if err != nil {
		return "", f.wrong(err)
	}
	const key = paramPrefix + "password_file="
	params := strings.Split(dsn.Query, "&")
	for i, param := range params {
		escaped, found := strings.CutPrefix(param, key)
		if path, err := url.QueryUnescape(escaped); found && err == nil && path != "" && !filepath.IsAbs(path) {
			params[i] = key + url.QueryEscape(filepath.Join(d.dir, path))
		}
	}
	return strings.TrimSuffix(text, dsn.Query) + strings.Join(params, "&"), nil
}

// list decodes one name or a list of them.
func (d *decoder) list(host int, f field) (texts []string, err error) {
	if isBlank(f) || f.key == "shards" && isNull(f.Node) || f.key == "replicas" && strings.EqualFold(f.Value, none) {
		return nil, nil
	}
	lines := []int{f.Line}
	var add func(n *yaml.Node, mayBeList bool) error
	add = func(n *yaml.Node, mayBeList bool) error {
		if value := followAlias(n); mayBeList && value.Kind == yaml.SequenceNode {
			for _, item := range value.Content {
				// An alias of a list adds its entries, so that lists can be joined.
				if err := add(item, item.Kind == yaml.AliasNode); err != nil {
					return err
				}
			}
			return nil
		}
		if len(texts) == MaxSchemas {
			return field{f.key, n}.wrong(errors.New("passes the limit of 1,000,000 entries; admit tenants with a pattern such as tenant_*"))
		}
		text, err := d.listEntry(field{f.key, followAlias(n)})
		texts, lines = append(texts, text), append(lines, n.Line)
		return err
	}
	err = add(f.Node, true)
	d.lines[spot{host, f.key, whole}] = lines
	return texts, err
}

func (d *decoder) listEntry(f field) (string, error) {
	text, err := d.scalar(f)
	if err != nil || f.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		return text, err
	}
	text = strings.TrimSpace(text)
	if strings.ContainsAny(text, " ,;\t\n“”‘’") && !strings.Contains(f.Value, "{ ") && !strings.Contains(f.Value, " ..") {
		return "", f.wrong(fmt.Errorf("%s is not one plain name; write each entry on its own line after a dash, or put it in straight quotes if it is one", shown(f.Value)))
	}
	return text, nil
}

// trimmed is scalar without the space that a block scalar or a variable leaves around it.
func (d *decoder) trimmed(f field) (string, error) {
	text, err := d.scalar(f)
	text = strings.TrimSpace(text)
	if err == nil && text == "" {
		err = f.wrong(errors.New("is empty; give it a value, or remove the line"))
	}
	return text, err
}

// scalar returns a value's text with its variables expanded.
func (d *decoder) scalar(f field) (string, error) {
	switch {
	case f.Kind == yaml.MappingNode && f.Style&yaml.FlowStyle != 0:
		return "", f.wrong(errors.New(`a value that starts with a brace needs quotes, as in "{0..7}"`))
	case f.Kind != yaml.ScalarNode:
		return "", f.wrong(errors.New("must be a single value; check the indentation, and quote a value that starts with a bracket or holds a colon and a space"))
	case f.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!bool"}, f.ShortTag()):
		return "", f.wrong(errors.New("has a YAML tag, which means nothing here; write ${NAME} for a variable, and quote a value that starts with an exclamation mark"))
	case isBlank(f):
		return "", f.wrong(errors.New("has no value; give it one, or remove the line"))
	}
	text, err := d.expanded(f.key, f.Value)
	if err != nil {
		return "", f.wrong(err)
	}
	return text, nil
}

// isBlank is isNull, but for a schema that is named null.
func isBlank(f field) bool {
	return isNull(f.Node) && (f.Value == "" || f.Value == "~" || f.key != "schemas" && f.key != "shards")
}
