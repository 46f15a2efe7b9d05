package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// reproduce makes an object on the target, and checks that the target describes it as the source does.
func (s *session) reproduce(ctx context.Context, source *session, o object, want definition) error {
	got, err := s.create(ctx, o, want)
	if number(err) == unknownEvent {
		// The server drops a new event whose time has passed, so make it at an earlier one.
		if err = s.exec(ctx, "SET timestamp=1000000000"); err == nil {
			got, err = s.create(ctx, o, want)
			err = cmp.Or(err, s.exec(ctx, "SET timestamp=DEFAULT"))
		}
	}
	if err != nil {
		return fmt.Errorf("copy %v: %w", o, err)
	}
	var from, to string
	if o.kind == "TABLE" {
		var sourceErr error
		from, sourceErr = source.collations(ctx, o.name)
		to, err = s.collations(ctx, o.name)
		if sourceErr != nil || err != nil {
			return cmp.Or(sourceErr, err)
		}
	}
	if s.version == source.version { // each version has its own way to write a definition
		from, to = from+want.comparable(o, s.schema), to+got.comparable(o, s.schema)
	}
	if from == to {
		return nil
	}
	return s.blame(fmt.Errorf("%v %w %s", o, errWouldChange, difference(from, to)))
}

var errWouldChange = errors.New("would change")

// create returns the definition that the object has got.
func (s *session) create(ctx context.Context, o object, d definition) (definition, error) {
	if d.Collation != "" && d.Collation != s.collation {
		if err := s.exec(ctx, "ALTER DATABASE "+quote(s.schema)+" COLLATE "+quote(d.Collation)); err != nil {
			return d, err
		}
		s.collation = d.Collation
	}
	if err := s.define(ctx, d); err != nil {
		return d, err
	}
	return s.definition(ctx, o)
}

// collations lists a table's columns, and their collations.
func (s *session) collations(ctx context.Context, table string) (string, error) {
	columns, err := s.column(ctx, `SELECT CONCAT_WS(' ', column_name, REPLACE(collation_name, 'utf8mb3_', 'utf8_'))
		FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position`, table)
	return strings.Join(columns, ", ") + "\n", err
}

// optional matches what a server says of a column or leaves out, depending on how the table came to be.
var optional = regexp.MustCompile(` CHARACTER SET \w+| COLLATE \w+| DEFAULT NULL|(?m:,$)`)

// comparable is the same for definitions that mean the same.
func (d definition) comparable(o object, schema string) string {
	text := strings.ReplaceAll(string(d.Statement), quote(schema)+".", "")
	if o.kind == "TABLE" {
		lines := strings.Split(optional.ReplaceAllString(text, ""), "\n")
		slices.Sort(lines) // a new table has its keys in the server's order
		return strings.Join(lines, "\n")
	}
	return fmt.Sprint(strings.TrimRight(text, "; \t\r\n"), " ", d.Settings, " ", d.Collation)
}

// difference quotes two texts around the place where they part.
func difference(from, to string) string {
	same := 0
	for same < min(len(from), len(to)) && from[same] == to[same] {
		same++
	}
	start := max(0, same-30)
	return fmt.Sprintf("from %.80q to %.80q", from[start:], to[start:])
}
