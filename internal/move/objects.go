package move

import (
	"context"
	"slices"
	"strings"
)

// The kinds of object that matter, as the server names them. Any other is a table.
const (
	view     = "VIEW"
	sequence = "SEQUENCE"
)

// objects maps the names of a schema's tables, views and sequences to their kinds.
type objects map[string]string

func (s *session) objects(ctx context.Context) (objects, error) {
	rows, err := s.query(ctx, "SELECT table_name, table_type FROM information_schema.tables WHERE "+isCurrent("table_schema"))
	all := objects{}
	for _, row := range rows {
		if !strings.HasPrefix(row[1], "TEMPORARY") {
			all[row[0]] = row[1]
		}
	}
	return all, err
}

// named returns the sorted names that pick accepts.
func (o objects) named(pick func(name, kind string) bool) (names []string) {
	for name, kind := range o {
		if pick(name, kind) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func isReserved(name string) bool { return strings.HasPrefix(name, reserved) }

// kept returns those of the tables that are under their kept names.
func (o objects) kept(tables []table) []table {
	return slices.DeleteFunc(slices.Clone(tables), func(t table) bool { return o[t.Kept] == "" })
}

// unfenced returns the tables and sequences that answer, given those that have stubs.
func (o objects) unfenced(stubbed []table) []string {
	isStub := map[string]bool{}
	for _, t := range stubbed {
		isStub[t.Name] = t.Sequence
	}
	return o.named(func(name, kind string) bool {
		return kind != view && !isReserved(name) && (kind != sequence || !isStub[name])
	})
}

func (s *session) keptTables(ctx context.Context) ([]table, error) {
	all, err := s.objects(ctx)
	return all.kept(s.record.Tables), err
}

// dropObjects drops those that pick accepts.
func (s *session) dropObjects(ctx context.Context, pick func(name, kind string) bool) error {
	all, err := s.objects(ctx)
	if err != nil {
		return err
	}
	for _, name := range all.named(pick) {
		statement := "DROP TABLE " // which takes sequences too
		if all[name] == view {
			statement = "DROP VIEW "
		}
		if err := s.exec(ctx, statement+quote(name)); err != nil {
			return err
		}
	}
	return nil
}
