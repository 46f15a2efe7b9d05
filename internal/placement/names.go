package placement

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/caelus/caelus/internal/login"
)

const (
	// MaxSchemas is the most names and patterns that the hosts may list between
	// them once their ranges are expanded, and also the most shards.
	MaxSchemas = 1_000_000

	maxSchemaName = 64   // characters, as on the servers
	maxEntrySize  = 1024 // room for a host's name, a schema's, and their ranges

	special = `\*{}/` // the characters that mean something in an entry
)

func shown(text string) string { return login.Quote(text) }

// CheckSchemaName returns an error if no server would accept name for a schema.
func CheckSchemaName(name string) error {
	if fault := NameFault(name); fault != "" {
		return fmt.Errorf("the schema name %s %s", shown(name), fault)
	}
	return nil
}

// NameFault is CheckSchemaName for a name that may not be shown. It returns what is wrong, or "".
func NameFault(name string) string {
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

var escaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `{`, `\{`, `}`, `\}`, `/`, `\/`)

// Escape returns the entry that stands for exactly this schema name.
func Escape(name string) string { return escaper.Replace(name) }

// An entry is one item of a schemas or shards list.
type entry struct {
	parts []part
	size  int64 // how many names it stands for, or MaxSchemas+1 if more than that
	star  int   // the index in parts of its star, or -1
	slash int   // the index in parts of its last slash, or -1
}

// A part is fixed text or, if it has none, a range.
type part struct {
	text         string
	first, count int64
	width        int // pad with zeros to this many digits
}

// A name is one of the things that an entry stands for.
type name struct {
	text        string
	star, slash int // offsets in text, or -1
}

// CheckEntry returns an error if an entry's syntax is wrong.
func CheckEntry(text string) error {
	_, err := parseEntry(text)
	return err
}

// countNames returns how many names some entries stand for, up to the limit, to size a map.
func countNames(entries []string) (n int) {
	for _, text := range entries {
		e, _ := parseEntry(text) // expand reports a bad one
		n = min(n+int(e.size), MaxSchemas)
	}
	return n
}

// expand visits an entry's names, after adding their number to total, which has a limit.
func expand(text string, total *int, visit func(name) error) error {
	e, err := parseEntry(text)
	*total += int(e.size)
	if *total > MaxSchemas {
		return fmt.Errorf("%s passes the limit of 1,000,000 schemas; check the range, or admit tenants with a pattern such as tenant_*", shown(text))
	}
	for i := int64(0); i < e.size && err == nil; i++ {
		err = visit(e.name(i))
	}
	return err
}

// name returns one of the entry's names. Its last range runs fastest.
func (e entry) name(index int64) name {
	n, text, stride := name{star: -1, slash: -1}, make([]byte, 0, 2*maxSchemaName), e.size
	for i, p := range e.parts {
		switch i {
		case e.star:
			n.star = len(text)
		case e.slash:
			n.slash = len(text)
		}
		text = append(text, p.text...)
		if p.count > 0 {
			stride /= p.count
			text = appendPadded(text, p.first+index/stride%p.count, p.width)
		}
	}
	n.text = string(text)
	return n
}

func appendPadded(text []byte, number int64, width int) []byte {
	digits := strconv.AppendInt(make([]byte, 0, 20), number, 10)
	for range width - len(digits) {
		text = append(text, '0')
	}
	return append(text, digits...)
}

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
	first, _ := strconv.ParseInt(low, 10, 64) // 18 digits always fit
	last, _ := strconv.ParseInt(high, 10, 64)
	switch {
	case first > last:
		return 0, fmt.Errorf("has a range that runs backwards; write {%s..%s}", high, low)
	case fmt.Sprintf("%0*d", len(low), last) != high:
		width := max(len(low), len(high))
		return 0, fmt.Errorf("pads the two ends of a range differently; write {%0*d..%0*d} or {%d..%d}", width, first, width, last, first, last)
	}
	count := min(last-first, MaxSchemas) + 1
	e.parts = append(e.parts, part{first: first, count: count, width: len(low)})
	e.size = min(e.size*count, MaxSchemas+1)
	return len(match[0]), nil
}
