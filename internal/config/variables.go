package config

import (
	"os"
	"regexp"
	"strings"
)

// reference matches $${, ${NAME}, or a ${ that is neither.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

func isVariable(text string) bool {
	return len(text) > len("$${") && reference.FindString(text) == text
}

// expanded replaces each ${NAME} in a key's value with its value in the environment, and $${ with ${.
// Any other dollar sign is text, and so is all of a variable's value, since passwords hold them.
func (d *decoder) expanded(at field, key, raw string) string {
	d.size += len(raw)
	if d.unexpanded && key == "dsn" {
		raw = registeredName.ReplaceAllString(raw, "${1}tls=true")
	}
	if !strings.Contains(raw, "${") {
		return raw
	}
	needsStandIn := false
	text := reference.ReplaceAllStringFunc(raw, func(match string) string {
		name := strings.Trim(match, "${}")
		value, set := os.LookupEnv(name)
		d.size += len(value) - len(match)
		switch {
		case match == "$${" || d.err != nil:
			return "${"
		case match == "${":
			d.fail(at, "has a ${ that does not start a variable; write ${NAME}, or $${ for the two characters themselves")
		case d.unexpanded:
			value, needsStandIn = match, true
		case !set:
			d.fail(at, "the environment variable "+name+" is not set; set it, or write the value here")
		case d.size > maxFileSize:
			d.check(at, errTooLarge)
		}
		return value
	})
	if needsStandIn {
		return standIn(key, text)
	}
	return text
}
