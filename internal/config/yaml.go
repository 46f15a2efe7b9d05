package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// parseYAML returns the root of the file's one document. It stops at nodes,
// which keep their lines and their text, so that 007 and no stay names.
func parseYAML(text []byte) (*yaml.Node, error) {
	if bytes.Count(text, []byte("\n"))+bytes.Count(text, []byte(",")) > maxSeparators {
		return nil, &FileError{Err: errors.New("the file passes the limit of 2,500,000 lines and commas; write schemas as ranges or patterns")}
	}
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for {
		var doc yaml.Node
		switch err := loader.Load(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &FileError{Err: errors.New("the file is empty; it needs dsn and hosts, and caelus init writes one")}
		case errors.Is(err, io.EOF):
			_, err := expandedSize(root, map[*yaml.Node]int{})
			return root, err
		case err != nil:
			return nil, syntaxError(text, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, &FileError{Line: doc.Line, Err: errors.New("a second document starts here; remove the --- line, or split the file")}
		default:
			root = doc.Content[0]
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

var errTooLarge = errors.New("with its aliases and variables written out, the file passes the limit of 16 MB")

// expandedSize returns about how many bytes n would take with its aliases
// written out. It visits each node once, however often it is referred to.
func expandedSize(n *yaml.Node, anchors map[*yaml.Node]int) (int, error) {
	if n.Kind == yaml.AliasNode {
		size, complete := anchors[n.Alias]
		if !complete {
			return 0, &FileError{Line: n.Line, Err: fmt.Errorf("the alias *%s refers to what contains it; remove it", n.Value)}
		}
		return size, nil
	}
	size := 1 + len(n.Value)
	for _, child := range n.Content {
		more, err := expandedSize(child, anchors)
		if err != nil {
			return 0, err
		}
		if size += more; size > maxFileSize {
			return 0, &FileError{Line: child.Line, Err: errTooLarge}
		}
	}
	if n.Anchor != "" {
		anchors[n] = size
	}
	return size, nil
}

// A pair is one key of a mapping.
type pair struct {
	key   string
	line  int
	value *yaml.Node // may be an alias
}

// pairs returns a mapping's own keys, then those that it merges in and does not
// override.
func pairs(mapping *yaml.Node) ([]pair, error) {
	var all []pair
	taken := map[string]bool{}
	err := visitPairs(mapping, func(p pair) {
		if !taken[p.key] {
			taken[p.key] = true
			all = append(all, p)
		}
	})
	return all, err
}

func visitPairs(mapping *yaml.Node, visit func(pair)) error {
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := followAlias(mapping.Content[i]), mapping.Content[i+1]
		if key.Kind != yaml.ScalarNode {
			return &FileError{Line: key.Line, Err: errors.New("a key must be a name; if this is a value, put it in quotes")}
		}
		if earlier, twice := lines[key.Value]; twice {
			return &FileError{Line: key.Line, Key: keyShown(key.Value), Err: fmt.Errorf(
				"is already set on line %d; keep one, or add the dash that starts a new host", earlier)}
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() != "!!merge":
			visit(pair{key.Value, key.Line, value})
		case followAlias(value).Kind == yaml.SequenceNode:
			merged = followAlias(value).Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, n := range merged {
		if followAlias(n).Kind != yaml.MappingNode {
			return &FileError{Line: n.Line, Key: "<<", Err: errors.New("can merge only keys and their values; write <<: *anchor, with the anchor on a block of settings")}
		}
		if err := visitPairs(followAlias(n), visit); err != nil {
			return err
		}
	}
	return nil
}

var plainKey = regexp.MustCompile(`^[\pL\w <.-]{1,64}$`)

// keyShown hides a key that is not a name: a comma or a colon can make one out
// of the end of a password.
func keyShown(key string) string {
	if plainKey.MatchString(key) {
		return key
	}
	return ""
}

var (
	lineBreak     = regexp.MustCompile(`\r\n?|\n`)
	leadingKey    = regexp.MustCompile(`^[\s-]*"?([a-z_]+)"?:`)
	unquotedBrace = regexp.MustCompile(`(^|[\[,]|:\s)\s*[^\s"',\[]+\{`)
	unquotedStar  = regexp.MustCompile(`[\s\[,]\*`)
	unquotedIPv6  = regexp.MustCompile(`[\s\[,]\[[0-9a-fA-F]*:`)
	nonBreaking   = regexp.MustCompile(`(?m)^[ -]*([a-z_]+:)?\x{a0}`)
	missingSpace  = regexp.MustCompile(`^[\s-]*[a-z_]+:\S`)
)

// syntaxError adds the key and the likely fix to the parser's error. It never
// quotes the line, which may hold a password.
func syntaxError(text []byte, err error) error {
	var syntax *yaml.LoadError
	if !errors.As(err, &syntax) {
		return &FileError{Err: err}
	}
	switch syntax.Stage {
	case yaml.ReaderStage:
		return &FileError{Line: lineOf(text, syntax.Mark.Index), Err: fmt.Errorf("%s; save the file as UTF-8 text", syntax.Message)}
	case yaml.ResolverStage: // its message quotes the value
		return &FileError{Line: syntax.Mark.Line, Err: errors.New("a value does not fit its tag; remove the tag")}
	}
	number := syntax.Mark.Line
	if syntax.Stage == yaml.ScannerStage && syntax.ContextMark.Line > 0 && !strings.Contains(syntax.Message, "tab") {
		number = syntax.ContextMark.Line // where the unfinished key or quote began
	}
	// The parser takes a non-breaking space for text, and only stumbles further on.
	if at := nonBreaking.FindIndex(text); at != nil && lineOf(text, at[1]) <= syntax.Mark.Line {
		number = lineOf(text, at[1])
	}
	line, opening := lineAt(text, number), lineAt(text, syntax.ContextMark.Line)
	e := &FileError{Line: number, Err: fmt.Errorf("not valid YAML (%s); %s", syntax.Message, syntaxFix(line, syntax))}
	if match := leadingKey.FindStringSubmatch(line); match != nil {
		e.Key = match[1]
	} else if match := leadingKey.FindStringSubmatch(opening); match != nil && strings.Contains(syntax.ContextMsg, "flow") {
		e.Key = match[1]
	}
	return e
}

func syntaxFix(line string, syntax *yaml.LoadError) string {
	switch {
	case nonBreaking.MatchString(line):
		return "replace the non-breaking spaces on this line with plain ones"
	case strings.Contains(syntax.ContextMsg, "flow") && unquotedBrace.MatchString(line):
		return `inside [ ] or { }, a range or a variable needs quotes, as in ["orders_{0..7}"]`
	case strings.Contains(line[:len(line)-len(strings.TrimLeft(line, " \t-"))], "\t"):
		return "indent with spaces, not tabs"
	case unquotedStar.MatchString(line):
		return `a pattern that starts with a star needs quotes, as in "*_eu", and an alias needs its anchor above it`
	case unquotedIPv6.MatchString(line):
		return `an IPv6 address needs quotes, as in "[::1]:3306"`
	case missingSpace.MatchString(line):
		return "put a space after the key's colon"
	case strings.HasPrefix(line, "```"):
		return "remove the ``` lines, which belong to Markdown"
	}
	return "check the indentation here and on the line above, and quote a value that holds a colon and a space, or starts with a symbol"
}

// lineOf returns the number of the line that holds a byte.
func lineOf(text []byte, offset int) int {
	return len(lineBreak.FindAllIndex(text[:min(max(offset, 0), len(text))], -1)) + 1
}

// lineAt returns a line by its number, or "" if there is none.
func lineAt(text []byte, number int) string {
	if number < 1 {
		return ""
	}
	separator := []byte("\n")
	if !bytes.Contains(text, separator) {
		separator = []byte("\r")
	}
	for line := range bytes.SplitSeq(bytes.TrimPrefix(text, []byte("\uFEFF")), separator) {
		if number--; number == 0 {
			return string(line)
		}
	}
	return ""
}
