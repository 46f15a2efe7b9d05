package config

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxSchemaName = 64 // characters, as on the servers

// CheckSchemaName returns an error if no server would accept name for a schema.
func CheckSchemaName(name string) error {
	if fault := nameFault(name); fault != "" {
		return fmt.Errorf("the schema name %s %s", shown(name), fault)
	}
	return nil
}

func nameFault(name string) string {
	switch {
	case name == "":
		return "is empty"
	case len(name) > maxSchemaName*utf8.UTFMax || utf8.RuneCountInString(name) > maxSchemaName:
		return "is longer than 64 characters"
	case strings.IndexByte(name, 0) >= 0:
		return "holds a NUL character"
	case !utf8.ValidString(name):
		return "is not valid UTF-8"
	case name[len(name)-1] == ' ':
		return "ends with a space"
	}
	return ""
}

// IsSystemSchema reports whether name, in any case, is one of the server's own
// schemas, which no pattern admits.
func IsSystemSchema(name string) bool {
	for _, system := range [...]string{"mysql", "sys", "information_schema", "performance_schema"} {
		if strings.EqualFold(name, system) {
			return true
		}
	}
	return false
}

// special holds the characters that mean something in an entry.
const special = `\*{}/`

// Escape returns the entry that stands for exactly this schema name.
func Escape(name string) string {
	var entry strings.Builder
	for i := range len(name) {
		if strings.IndexByte(special, name[i]) >= 0 {
			entry.WriteByte('\\')
		}
		entry.WriteByte(name[i])
	}
	return entry.String()
}

// An entry is one item of a schemas or shards list.
type entry struct {
	parts []part
	size  int // how many names it stands for, or MaxSchemas+1 if more than that
	star  int // the index in parts of its star, or -1
	slash int // the index in parts of its last slash, or -1
}

// A part is fixed text or, if it has none, a range.
type part struct {
	text        string
	first, last int64
	width       int // pad with zeros to this many digits
}

// A name is one of the things that an entry stands for.
type name struct {
	text        string
	star, slash int // offsets in text, or -1
}

func (n name) pattern() pattern { return pattern{n.text[:n.star], n.text[n.star+1:]} }

// checkPlain refuses what is not a schema's name or a pattern.
func (n name) checkPlain() error {
	if n.slash >= 0 {
		return fmt.Errorf(`%s has a slash, but only shards names a host; write the schema alone, or \/ for a slash in its name`, shown(n.text))
	}
	return CheckSchemaName(n.text)
}

func (n name) listedTwice() error {
	return fmt.Errorf("%s is listed twice; remove one, or make the ranges not overlap", shown(n.text))
}

const maxEntrySize = 1024 // room for a host's name, a schema's, and their ranges

var rangeSyntax = regexp.MustCompile(`^\{([0-9]{1,18})\.\.([0-9]{1,18})\}`)

func parseEntry(text string) (entry, error) {
	if len(text) > maxEntrySize {
		return entry{}, fmt.Errorf("%s is far longer than a schema name's %d characters", shown(text), maxSchemaName)
	}
	e := entry{size: 1, star: -1, slash: -1}
	for rest := text; rest != ""; {
		n, err := e.addPart(rest)
		if err != nil {
			return entry{}, fmt.Errorf("%s %w", shown(text), err)
		}
		rest = rest[n:]
	}
	return e, nil
}

// parseCounted parses an entry and adds its names to total, which has a limit.
func parseCounted(text string, total *int) (entry, error) {
	e, err := parseEntry(text)
	if *total += e.size; *total > MaxSchemas {
		err = fmt.Errorf("%s passes the limit of 1,000,000 schemas; check the range, or admit tenants with a pattern such as tenant_*", shown(text))
	}
	return e, err
}

// addPart takes one part from the start of rest and returns its length there.
func (e *entry) addPart(rest string) (int, error) {
	from, to := 0, 1
	switch rest[0] {
	case '{', '}':
		return e.addRange(rest)
	case '*':
		if e.star >= 0 {
			return 0, errors.New(`has more than one star; a pattern has one, and \* is a star in a name`)
		}
		e.star = len(e.parts)
	case '/':
		e.slash = len(e.parts)
	case '\\':
		if len(rest) > 1 && strings.IndexByte(special, rest[1]) >= 0 {
			from, to = 1, 2
		}
	default:
		if to = strings.IndexAny(rest, special); to < 0 {
			to = len(rest)
		}
	}
	e.parts = append(e.parts, part{text: rest[from:to]})
	return to, nil
}

func (e *entry) addRange(rest string) (int, error) {
	match := rangeSyntax.FindStringSubmatch(rest)
	if match == nil {
		return 0, errors.New(`has a brace that is not part of a range; write a range as {0..7}, or \{ and \} for braces in a name`)
	}
	low, high := match[1], match[2]
	var p part
	p.first, _ = strconv.ParseInt(low, 10, 64) // 18 digits always fit
	p.last, _ = strconv.ParseInt(high, 10, 64)
	switch {
	case p.first > p.last:
		return 0, fmt.Errorf("has a range that runs backwards; write {%s..%s}", high, low)
	case padded(high) && len(low) != len(high), padded(low) && len(low) > len(high):
		width := max(len(low), len(high))
		return 0, fmt.Errorf("pads the two ends of a range differently; write {%0*d..%0*d} or {%d..%d}",
			width, p.first, width, p.last, p.first, p.last)
	}
	p.width = len(low)
	e.parts = append(e.parts, p)
	e.size = int(min(int64(e.size)*min(p.last-p.first+1, MaxSchemas+1), MaxSchemas+1))
	return len(match[0]), nil
}

func padded(digits string) bool { return len(digits) > 1 && digits[0] == '0' }

// names yields what the entry stands for. Its last range runs fastest.
func (e entry) names() iter.Seq[name] {
	return func(yield func(name) bool) {
		e.expand(0, make([]byte, 0, 2*maxSchemaName), name{star: -1, slash: -1}, yield)
	}
}

func (e entry) expand(i int, text []byte, n name, yield func(name) bool) bool {
	for ; i < len(e.parts) && e.parts[i].text != ""; i++ {
		switch i {
		case e.star:
			n.star = len(text)
		case e.slash:
			n.slash = len(text)
		}
		text = append(text, e.parts[i].text...)
	}
	if i == len(e.parts) {
		n.text = string(text)
		return yield(n)
	}
	p := e.parts[i]
	for number := p.first; number <= p.last; number++ {
		if !e.expand(i+1, appendPadded(text, number, p.width), n, yield) {
			return false
		}
	}
	return true
}

func appendPadded(text []byte, number int64, width int) []byte {
	var room [20]byte
	digits := strconv.AppendInt(room[:0], number, 10)
	for range width - len(digits) {
		text = append(text, '0')
	}
	return append(text, digits...)
}

// Unmatched returns what the entries ask for and schemas lacks: names, and whole
// entries if they are patterns that admit nothing. The entries must be valid.
func Unmatched(entries, schemas []string) (absent []string) {
	present := make(map[string]bool, len(schemas))
	for _, schema := range schemas {
		present[schema] = true
	}
	for _, text := range entries {
		e, _ := parseEntry(text)
		if e.star >= 0 {
			if admits, err := Matcher([]string{text}); err == nil && !slices.ContainsFunc(schemas, admits) {
				absent = append(absent, text)
			}
			continue
		}
		for n := range e.names() {
			if !present[n.text] {
				absent = append(absent, n.text)
			}
		}
	}
	return absent
}

// Matcher returns a test for the schemas that the given entries name or admit,
// as if one host listed them all.
func Matcher(entries []string) (func(schema string) bool, error) {
	p := &Plan{Hosts: []*HostPlan{{}}}
	if err := p.place([]Host{{Schemas: entries}}); err != nil {
		return nil, errors.Unwrap(err)
	}
	return func(schema string) bool { return p.Places(0, schema) }, nil
}
