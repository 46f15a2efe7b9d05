package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

const (
	maxFileSize = 16 << 20 // as saved, and again with aliases and variables written out

	// The YAML parser spends some 200 bytes on each value before it can be
	// counted. These bound that, and leave room for the most schemas, shards
	// and hosts, each written out.
	maxSeparators  = 2_500_000
	maxKeys        = 500_000
	maxCollections = 100_000 // lists and mappings
	maxDepth       = 100
)

var errTooLarge = errors.New("with its aliases and variables written out, the file passes the limit of 16 MB")

// parseYAML returns the root of the file's one document. It stops at nodes,
// which keep their lines and their text, so that 007 and no stay names.
func parseYAML(text []byte) (root *yaml.Node, err error) {
	if err := checkRawSize(text); err != nil {
		return nil, &FileError{Err: err}
	}
	opened := 0
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthFunc(
		func(depth int, _ *yaml.DepthContext) error {
			opened++
			if depth > maxDepth || opened > maxCollections {
				return errors.New("past the limit of 100,000 lists and mappings, or their depth limit of 100")
			}
			return nil
		}))))
	if err != nil {
		return nil, err
	}
	for {
		var doc yaml.Node
		err := loader.Load(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &FileError{Err: errors.New("the file is empty; it needs dsn and hosts, and caelus init writes one")}
		case errors.Is(err, io.EOF):
			whole, err := survey(root, map[*yaml.Node]extent{})
			return root, cmp.Or(err, whole.badKey)
		case err != nil:
			return nil, syntaxError(text, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
			continue
		case root != nil:
			return nil, &FileError{Line: doc.Line, Err: errors.New("a second document starts here; remove the --- line, or split the file")}
		}
		root = doc.Content[0]
	}
}

// checkRawSize counts values by their punctuation, before the parser builds any.
func checkRawSize(text []byte) error {
	count := func(marks ...string) (n int) {
		for _, mark := range marks {
			n += bytes.Count(text, []byte(mark))
		}
		return n
	}
	switch {
	case len(text) > maxFileSize:
		return errors.New("the file is larger than the limit of 16 MB")
	case max(count("\n"), count("\r"))+count(",") > maxSeparators:
		return errors.New("the file passes the limit of 2,500,000 lines and commas; write schemas as ranges or patterns")
	case count(": ", ":\t", ":\n", ":\r", `":`, `':`, "? ", "?\n") > maxKeys:
		return errors.New("the file passes the limit of 500,000 keys; check that it is the configuration, and set shared values at the top level")
	}
	return nil
}

var (
	leadingKey  = regexp.MustCompile(`^\x{feff}?[\s-]*"?([a-z_]+)"?:`)
	nonBreaking = regexp.MustCompile(`(?m)^[ -]*([a-z_]+:)?\x{a0}`)
)

// syntaxError adds the key to the parser's error. It never quotes the line, which may hold a password.
func syntaxError(text []byte, err error) error {
	var syntax *yaml.LoadError
	if !errors.As(err, &syntax) {
		return &FileError{Err: err}
	}
	number := syntax.Mark.Line
	switch {
	case syntax.Stage == yaml.ReaderStage:
		return &FileError{Line: lineOf(text, syntax.Mark.Index), Err: fmt.Errorf("%s; save the file as UTF-8 text", syntax.Message)}
	case syntax.Stage == yaml.ResolverStage: // its message quotes the value
		return &FileError{Line: number, Err: errors.New("a value does not fit its tag; remove the tag")}
	case strings.HasPrefix(syntax.Message, "unknown anchor"): // which may be a password that starts with a star
		syntax.Message = "unknown anchor"
	case syntax.Stage == yaml.ScannerStage && syntax.ContextMark.Line > 0 && !strings.Contains(syntax.Message, "tab"):
		number = syntax.ContextMark.Line // where the unfinished key or quote began
	}
	if at := nonBreaking.FindIndex(text); at != nil && lineOf(text, at[1]) <= number {
		number = lineOf(text, at[1]) // the parser takes that space for text, and stumbles only further on
		return &FileError{Line: number, Key: keyOnLine(text, number), Err: errors.New("replace the non-breaking spaces on this line with plain spaces")}
	}
	e := &FileError{Line: number, Err: fmt.Errorf("not valid YAML (%s); here and on the line above, indent with plain spaces and put a space after the key's colon. "+
		`A value that starts with a symbol, or has braces inside brackets, needs quotes: "*_eu", ["orders_{0..7}"]`, syntax.Message)}
	e.Key = keyOnLine(text, number)
	if e.Key == "" && strings.Contains(syntax.ContextMsg, "flow") {
		e.Key = keyOnLine(text, syntax.ContextMark.Line) // where the bracket opened
	}
	return e
}

func lineOf(text []byte, offset int) int {
	return bytes.Count(text[:min(max(offset, 0), len(text))], []byte("\n")) + 1
}

func keyOnLine(text []byte, number int) string {
	for line := range bytes.Lines(text) {
		number--
		if number == 0 {
			return string(leadingKey.Expand(nil, []byte("$1"), line, leadingKey.FindSubmatchIndex(line)))
		}
	}
	return ""
}

// An extent is what a node comes to with its aliases written out.
type extent struct {
	size   int   // in bytes, roughly
	badKey error // which is a mistake only if the node is used
}

// survey visits each node once, however often it is referred to, and readies each mapping for [decoder.section].
// It finds repeated keys itself, since the library's check takes time in the square of their number.
func survey(n *yaml.Node, anchors map[*yaml.Node]extent) (extent, error) {
	if n.Kind == yaml.AliasNode {
		e, complete := anchors[n.Alias]
		if !complete {
			return e, &FileError{Line: n.Line, Err: fmt.Errorf("the alias *%s refers to what contains it; remove it", n.Value)}
		}
		return e, nil
	}
	e := extent{size: 1 + len(n.Value)}
	for i, child := range n.Content {
		part, err := survey(child, anchors)
		if err != nil {
			return e, err
		}
		e.size += part.size
		if e.size > maxFileSize {
			return e, &FileError{Line: child.Line, Err: errTooLarge}
		}
		if n.Kind != yaml.MappingNode || !isIgnored(n.Content[i-i%2].Value) {
			e.badKey = cmp.Or(e.badKey, part.badKey)
		}
	}
	if n.Kind == yaml.MappingNode {
		e.badKey = cmp.Or(readyKeys(n), e.badKey)
	}
	if n.Anchor != "" {
		anchors[n] = e
	}
	return e, nil
}

// readyKeys makes every key text, and gives each value its key's line, which decoding would lose.
func readyKeys(mapping *yaml.Node) (err error) {
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := *followAlias(pair[0]), *followAlias(pair[1])
		value.Line, value.Column = pair[0].Line, pair[0].Column
		if key.ShortTag() != "!!merge" {
			key.Tag = "!!str"
		}
		pair[0], pair[1] = &key, &value
		if key.Kind != yaml.ScalarNode {
			err = cmp.Or[error](err, &FileError{Line: value.Line, Err: errors.New(`a key must be a name; quote a value that starts with a brace, as in "{0..7}"`)})
		} else if earlier, twice := lines[key.Value]; twice {
			err = cmp.Or(err, field{key.Value, &value}.wrong(fmt.Errorf("is already set on line %d; keep one, or add the dash that starts a new host", earlier)))
		}
		lines[key.Value] = value.Line
	}
	return err
}

// isIgnored is true of the keys under which a file keeps its anchors.
func isIgnored(key string) bool { return strings.HasPrefix(key, "x-") }

// isNull is also true of the value of an absent key.
func isNull(n *yaml.Node) bool {
	return n.IsZero() || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

func followAlias(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

// A field is a key with its value, which is never an alias.
type field struct {
	key string
	*yaml.Node
}

// A comma or a colon can make a key out of the end of a password, so only names are shown.
var plainKey = regexp.MustCompile(`^[\pL\w <.-]{1,64}$`)

func (f field) wrong(err error) error {
	return &FileError{Line: f.Line, Key: plainKey.FindString(f.key), Err: err}
}

// survey has done the work of these two checks.
var surveyed = yaml.Options(yaml.WithUniqueKeys(false), yaml.WithPlugin(loaderlimits.New(loaderlimits.AliasNone())))

// A section is a mapping with all that it merges in. Its values stay nodes, since
// the library's errors would quote them, and it would drop a list's empty entries.
type section struct {
	line   int
	values map[string]yaml.Node
}

func (s section) field(key string) field {
	value := s.values[key]
	return field{key, &value}
}

// fields returns the section in the file's order.
func (s section) fields() (all []field) {
	for key := range s.values {
		all = append(all, s.field(key))
	}
	slices.SortFunc(all, func(a, b field) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return all
}

// section decodes a mapping. form is the error for anything else.
func (d *decoder) section(f field, form string) section {
	s := section{line: f.Line}
	if followAlias(f.Node).Kind != yaml.MappingNode {
		d.fail(f, form)
	}
	if err := f.Load(&s.values, surveyed); err != nil {
		failure := &yaml.LoadError{Mark: yaml.Mark{Line: f.Line}}
		errors.As(err, &failure) // for its line alone, as its message may quote a value
		d.fail(field{"<<", &yaml.Node{Line: failure.Mark.Line}}, "can merge only keys and their values; write <<: *anchor, with the anchor on a block of settings")
	}
	return s
}
