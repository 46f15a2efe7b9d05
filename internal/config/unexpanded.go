package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/caelus/caelus/internal/login"
	"github.com/caelus/caelus/internal/placement"
)

// LoadUnexpanded is [LoadText] for a file whose variables are set on other machines. It checks all
// that does not depend on their values, and returns a Config with stand-ins, which cannot be dialled.
func LoadUnexpanded(name string, text []byte) (Config, error) {
	cfg, _, err := parse(name, text, decoder{unexpanded: true}, new(Plan))
	return cfg, err
}

// standIn returns a valid value for a key whose own has variables. Where values
// are compared, those that the file spells differently stay different.
func standIn(key, text string) string {
	switch key {
	case "name", "password_file":
		return text
	case "addr", "replicas":
		return "/" + text // as a socket's path, which may be any text
	case "schemas", "shards":
		return reference.ReplaceAllStringFunc(text, placement.Escape)
	case "dsn":
		dsn, err := login.Split(text)
		if err != nil || dsn.Schema != "" { // a variable holds more than a value
			return strings.ReplaceAll(text, "/", "") + "@/"
		}
		params := slices.DeleteFunc(strings.Split(dsn.Query, "&"), reference.MatchString)
		return strings.TrimSuffix(text, dsn.Query) + strings.Join(params, "&")
	case "schema_role":
		return "$" + placeholder
	}
	row, _ := findSetting(key)
	return cmp.Or(row.fallback, none)
}

// CheckNoPassword returns a [*FileError] if any dsn in a file spells out a password, even one that nothing uses.
func CheckNoPassword(name string, text []byte) error {
	root, err := parseYAML(text)
	if err == nil {
		err = findPassword(root)
	}
	return inFile(name, err)
}

func findPassword(n *yaml.Node) error {
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 1 && n.Content[i-1].Value == "dsn" && hasPassword(child.Value) {
			return field{"dsn", child}.wrong(errors.New("holds a password, which anyone who can read the file would see; write app:${DB_PASSWORD}@/, or use password_file"))
		}
		if err := findPassword(child); err != nil {
			return err
		}
	}
	return nil
}

// hasPassword does not count on the DSN being whole, as a variable may hold the rest.
func hasPassword(dsn string) bool {
	literal := reference.ReplaceAllStringFunc(strings.TrimSpace(dsn), func(match string) string {
		if isVariable(match) {
			return ""
		}
		return match
	})
	parts, err := login.Split(literal)
	if err != nil || strings.Contains(parts.Schema, "@") {
		_, rest, _ := strings.Cut(literal, ":")
		return rest != "" && rest != "@"
	}
	return parts.Password != ""
}
