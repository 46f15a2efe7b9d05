package config

import (
	"errors"
	"fmt"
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
func (d *decoder) expanded(key, raw string) (text string, err error) {
	hasVariable := false
	d.size += len(raw)
	if !strings.Contains(raw, "${") {
		return raw, nil
	}
	text = reference.ReplaceAllStringFunc(raw, func(match string) string {
		value := match
		switch {
		case err != nil:
			return ""
		case match == "$${":
			value = "${"
		case match == "${":
			err = errors.New("has a ${ that does not start a variable; write ${NAME}, or $${ for the two characters themselves")
		case d.unexpanded:
			hasVariable = true
		default:
			value, err = variable(match[len("${") : len(match)-len("}")])
		}
		d.size += len(value) - len(match)
		if d.size > maxFileSize {
			err = errTooLarge
		}
		return value
	})
	if hasVariable {
		text = standIn(key, text)
	}
	return text, err
}

func variable(name string) (string, error) {
	value, set := os.LookupEnv(name)
	if !set {
		return "", fmt.Errorf("the environment variable %s is not set; set it, or write the value here", name)
	}
	return value, nil
}
