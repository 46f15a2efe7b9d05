package move

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

type column struct {
	name, kind, charset string
	generated           bool
	virtual             bool // it is generated as it is read
}

var bytesTypes = regexp.MustCompile(`char|text|blob|binary|bit|geom|point|linestring|polygon|vector`)

// typedJSON is the kind of a JSON column whose values' types both servers can list.
const typedJSON = "typed json"

func (s *session) columns(ctx context.Context, c contents, listsJSONTypes bool) (columns []column, err error) {
	rows, err := s.query(ctx, `SELECT column_name, data_type, character_set_name, generation_expression, extra FROM information_schema.columns
		WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position`, c.Kept)
	hiddenPeriod := c.versioned
	for _, row := range rows {
		kind, expression := row[1], row[3]
		if kind == "json" && listsJSONTypes {
			kind = typedJSON
		}
		isPeriod := expression == "ROW START" || expression == "ROW END"
		hiddenPeriod = hiddenPeriod && !isPeriod
		columns = append(columns, column{row[0], kind, row[2], expression != "" && !isPeriod, strings.Contains(row[4], "VIRTUAL")})
	}
	if hiddenPeriod {
		columns = append(columns, column{name: "row_start"}, column{name: "row_end"})
	}
	return columns, err
}

func (c column) hasMembers() bool { return c.kind == "enum" || c.kind == "set" }

// exact is an expression whose bytes give the column's whole value.
func (c column) exact() string {
	name := quote(c.name)
	switch {
	case c.kind == "float": // the server's text for it has only six digits
		return "CONCAT(" + name + " + 0e0)"
	case c.hasMembers(): // an invalid value has the text of an empty member
		return "CAST(" + name + " AS UNSIGNED)"
	case c.kind == typedJSON:
		return jsonWithTypes(name)
	case bytesTypes.MatchString(c.kind):
		return "CAST(" + name + " AS BINARY)"
	}
	return "CONVERT(" + name + " USING utf8mb4)"
}

// compared is an expression that differs if the column's copy does.
func (c column) compared() string {
	name := quote(c.name)
	switch {
	case c.hasMembers():
		return "CONCAT(" + c.exact() + ", ':', CAST(" + name + " AS BINARY))"
	case c.kind == "json": // a date or a blob in it is not equal to its text
		return "CONCAT(" + c.exact() + ", " + name + " = CAST(" + c.exact() + " AS JSON))"
	}
	return c.exact()
}

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func quoteText(text string) string { return "'" + escaper.Replace(text) + "'" }

// literal returns SQL for a value that exact has given.
func (c column) literal(value []byte) (string, error) {
	switch {
	case c.generated:
		return "DEFAULT", nil
	case value == nil:
		return "NULL", nil
	case c.hasMembers():
		return string(value), nil
	case c.kind == typedJSON:
		return jsonLiteral(string(value))
	case bytesTypes.MatchString(c.kind):
		return "_binary" + quoteText(string(value)), nil
	}
	return quoteText(string(value)), nil
}

// survivesDump is false where a dump may change the value or not be loaded. The tools round a FLOAT,
// drop the sign of a zero, write members and JSON as text, convert text to Unicode, and leave a name's line ends as they are.
func (c column) survivesDump() bool {
	return !slices.Contains([]string{"float", "double", "enum", "set", typedJSON}, c.kind) &&
		slices.Contains([]string{"", "ascii", "latin1", "utf8", "utf8mb3", "utf8mb4"}, c.charset) &&
		!strings.Contains(c.name, "\n")
}
