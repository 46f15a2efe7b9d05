package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var reference = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_]*)\}`)

// expandVariables replaces each ${NAME} with its value in the environment, and
// $${ with ${. Any other dollar sign is text, and so is all of a variable's
// value, since passwords hold them. It stops if the result would pass limit bytes.
func expandVariables(text string, limit int) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if !found && out.Len() == 0 {
			return text, nil
		}
		out.WriteString(before)
		switch {
		case out.Len() > limit:
			return "", errTooLarge
		case !found:
			return out.String(), nil
		case strings.HasSuffix(before, "$"):
			out.WriteByte('{')
			text = after
			continue
		}
		match := reference.FindStringSubmatch(after)
		if match == nil {
			return "", errors.New("has a ${ that does not start a variable; write ${NAME}, or $${ for the two characters themselves")
		}
		value, set := os.LookupEnv(match[1])
		if !set {
			return "", fmt.Errorf("the environment variable %s is not set; set it, or write the value here", match[1])
		}
		out.WriteString(value)
		text = after[len(match[0]):]
	}
}
