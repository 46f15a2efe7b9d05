package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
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

// registeredName matches the parameters whose values may be names that only the members' program registers.
var registeredName = regexp.MustCompile(`([?&])(?:tls|serverPubKey)=[^&]*`)

// standIn returns a valid value for a key whose own has variables. Where values
// are compared, those that the file spells differently stay different.
func standIn(key, text string) string {
	switch key {
	case "name", "password_file":
		return text
	case "addr", "replicas":
		if login.MayBeDSN(text) { // and so is refused
			return text
		}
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

// CheckNoPassword returns a [*FileError] if any DSN in a file spells out a password, even one in a comment or that nothing uses.
func CheckNoPassword(name string, text []byte) error {
	root, err := parseYAML(text)
	if err == nil {
		err = cmp.Or(findPassword(root), findPasswordInComments(strings.ReplaceAll(string(text), "\x00", "")))
	}
	return inFile(name, err)
}

var errPassword = errors.New("holds a password, which anyone who can read the file would see; write app:${DB_PASSWORD}@/, or use password_file")

func findPassword(n *yaml.Node) error {
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 1 && n.Content[i-1].Value == "dsn" && hasPassword(child.Value) {
			return field{"dsn", child}.wrong(errPassword)
		}
		if mentionsPassword(child.Value) {
			return &FileError{Line: child.Line, Err: errPassword}
		}
		if err := findPassword(child); err != nil {
			return err
		}
	}
	return nil
}

// findPasswordInComments reads the text itself, since the parser does not keep every comment. UTF-16 comes without its zeros.
func findPasswordInComments(text string) error {
	for i, line := range strings.Split(text, "\n") {
		_, comment, _ := strings.Cut(line, "#")
		if mentionsPassword(comment) {
			return &FileError{Line: i + 1, Err: fmt.Errorf("a comment %w", errPassword)}
		}
	}
	return nil
}

var (
	urlScheme       = regexp.MustCompile(`\w://`)
	urlWithPassword = regexp.MustCompile(`\w://[^\s:@/]*:[^\s@/]+@`)
	// A login is known by the word dsn before it, or by the slash or the address after it.
	loginWithPassword = regexp.MustCompile(`dsn["']?: +[^\s:@]*:[^@]+@|(?:^|[^"']):[^\s@]\S*@[\w.:-]*[(/]`)
)

// mentionsPassword reports whether free text has a DSN with a password.
func mentionsPassword(text string) bool {
	if !strings.Contains(text, "@") {
		return false
	}
	text = withoutVariables(text)
	return urlWithPassword.MatchString(text) || loginWithPassword.MatchString(urlScheme.ReplaceAllString(text, ""))
}

func withoutVariables(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if isVariable(match) {
			return ""
		}
		return match
	})
}

// hasPassword does not count on the DSN being whole, as a variable may hold the rest.
func hasPassword(dsn string) bool {
	literal := withoutVariables(strings.TrimSpace(dsn))
	parts, err := login.Split(literal)
	if err != nil || strings.Contains(parts.Schema, "@") {
		_, rest, _ := strings.Cut(literal, ":")
		return rest != "" && rest != "@"
	}
	return parts.Password != ""
}
