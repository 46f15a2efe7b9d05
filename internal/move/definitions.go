package move

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// An object is something that SHOW CREATE can describe.
type object struct{ kind, name string }

func (o object) String() string { return o.kind + " " + quote(o.name) }

// A definition is a statement, and the settings under which it was first run.
type definition struct {
	statement string
	settings  []string
	values    []any
}

func (s *session) definition(ctx context.Context, o object) (d definition, err error) {
	err = s.unconverted(ctx, func() error {
		return s.each(ctx, "SHOW CREATE "+o.String(), nil, func(names []string, values [][]byte) error {
			for i, name := range names {
				if strings.HasPrefix(name, "Create ") || name == "SQL Original Statement" {
					d.statement = string(values[i])
				}
				if slices.Contains([]string{"sql_mode", "time_zone", "character_set_client", "collation_connection"}, name) {
					d.settings, d.values = append(d.settings, name+"=?"), append(d.values, string(values[i]))
				}
			}
			return nil
		})
	})
	if err == nil && d.statement == "" {
		err = s.blame(fmt.Errorf("the account may not read the definition of %v", o))
	}
	return d, err
}

func (s *session) define(ctx context.Context, d definition) error {
	if len(d.settings) == 0 {
		return s.exec(ctx, d.statement)
	}
	if _, err := s.conn.ExecContext(ctx, "SET "+strings.Join(d.settings, ", "), d.values...); err != nil {
		return s.blame(err)
	}
	err := s.exec(ctx, d.statement)
	restoreErr := s.exec(ctx, usualSettings)
	if err != nil {
		return err
	}
	return restoreErr
}

func copyDefinitions(ctx context.Context, source, target *session, all ...object) error {
	for _, o := range all {
		d, err := source.definition(ctx, o)
		if err == nil {
			err = target.define(ctx, d)
		}
		if err != nil {
			return fmt.Errorf("copy %v: %w", o, err)
		}
	}
	return nil
}

// list takes a query for kinds and names.
func (s *session) list(ctx context.Context, query string) (all []object, err error) {
	rows, err := s.query(ctx, query)
	for _, row := range rows {
		all = append(all, object{row[0], row[1]})
	}
	return all, err
}

// programs returns the routines and the events. A package comes before its body.
func (s *session) programs(ctx context.Context) ([]object, error) {
	routines, err := s.list(ctx, "SELECT routine_type, routine_name FROM information_schema.routines WHERE "+isCurrent("routine_schema")+" ORDER BY 1")
	if err != nil {
		return nil, err
	}
	events, err := s.list(ctx, "SELECT 'EVENT', event_name FROM information_schema.events WHERE "+isCurrent("event_schema"))
	return append(routines, events...), err
}

// sealed is the name that a copied table takes before it is compared. No copier knows it,
// so one that was frozen cannot wake and change rows that have compared equal.
func sealed(kept string) string { return kept + "_sealed" }

// createTables gives the target a fenced schema, with empty tables under the source's kept names.
func createTables(ctx context.Context, source, target *session) error {
	options, err := source.column(ctx, `SELECT CONCAT(' CHARACTER SET ', default_character_set_name, ' COLLATE ', default_collation_name)
		FROM information_schema.schemata WHERE `+isCurrent("schema_name"))
	if err != nil {
		return err
	}
	if len(options) == 0 {
		return source.blame(fmt.Errorf("schema %q has been dropped", source.schema))
	}
	if err := target.receive(ctx, source, quote(target.schema)+options[0]); err != nil {
		return err
	}
	for _, t := range source.record.Tables {
		if err := copyDefinitions(ctx, source, target, object{"TABLE", t.Kept}); err != nil {
			return fmt.Errorf("table %s: %w", quote(t.Name), err)
		}
	}
	return nil
}

// receive leaves the schema with a stub for each of the source's tables, and nothing else.
func (s *session) receive(ctx context.Context, source *session, nameAndOptions string) error {
	if err := s.exec(ctx, "CREATE DATABASE IF NOT EXISTS "+nameAndOptions, "USE "+quote(s.schema)); err != nil {
		return err
	}
	if err := s.protect(ctx, false); err != nil {
		return err
	}
	s.exists = true
	s.record = record{
		ID: source.record.ID, State: arriving, Peer: source.host.Name, Events: source.record.Events,
		WasShell: s.record.State == shell || s.record.WasShell,
	}
	wanted := objects{}
	for _, t := range source.record.Tables {
		s.record.Tables = append(s.record.Tables, table{t.Name, sealed(t.Kept), t.Sequence})
		wanted[t.Name] = view
		if t.Sequence {
			wanted[t.Name] = sequence
		}
	}
	if err := s.writeRecord(ctx); err != nil {
		return err
	}
	if err := s.dropData(ctx); err != nil {
		return err
	}
	isOutdatedStub := func(name, kind string) bool { return (kind == view || kind == sequence) && wanted[name] != kind }
	if err := s.dropObjects(ctx, isOutdatedStub); err != nil {
		return err
	}
	if err := s.createStubs(ctx, s.record.Tables); err != nil {
		return err
	}
	return s.exec(ctx, "ALTER DATABASE "+nameAndOptions)
}

// createTheRest follows the rows, which the triggers must not see. The events arrive disabled, as the source's are.
func createTheRest(ctx context.Context, source, target *session) error {
	programs, err := source.programs(ctx)
	if err != nil {
		return err
	}
	triggers, err := source.list(ctx, "SELECT 'TRIGGER', trigger_name FROM information_schema.triggers WHERE "+isCurrent("trigger_schema")+" ORDER BY action_order")
	if err != nil {
		return err
	}
	if err := copyDefinitions(ctx, source, target, append(programs, triggers...)...); err != nil {
		return err
	}
	var renames []string
	for _, t := range source.record.Tables {
		renames = append(renames, rename(t.Kept, sealed(t.Kept)))
	}
	if err := target.rename(ctx, renames); err != nil {
		return err
	}
	if err := createViews(ctx, source, target); err != nil {
		return err
	}
	return copyRole(ctx, source, target)
}

// createViews does its work before the target opens, so that a view which cannot be made can still undo the move.
func createViews(ctx context.Context, source, target *session) error {
	all, err := source.objects(ctx)
	if err != nil {
		return err
	}
	for _, t := range source.record.Tables {
		delete(all, t.Name)
	}
	waiting := all.named(func(name, kind string) bool { return kind == view && !isReserved(name) })
	if len(waiting) == 0 {
		return nil
	}
	if err := target.giveStubsColumns(ctx); err != nil {
		return err
	}
	// A view may need another, so go round while any can be made.
	for len(waiting) > 0 {
		before := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(name string) bool {
			err = copyDefinitions(ctx, source, target, object{view, name})
			return err == nil
		})
		if len(waiting) == before {
			return err
		}
	}
	return target.createStubs(ctx, target.record.Tables)
}

// giveStubsColumns lets views be defined on the stubs, which still refuse every statement.
// They must be updatable in form, since a view remembers whether its tables were.
func (s *session) giveStubsColumns(ctx context.Context) error {
	for _, t := range s.record.Tables {
		if t.Sequence {
			continue
		}
		names, err := s.column(ctx, "SHOW COLUMNS FROM "+quote(t.Kept))
		if err != nil {
			return err
		}
		err = s.exec(ctx, fmt.Sprintf("CREATE OR REPLACE ALGORITHM=MERGE SQL SECURITY INVOKER VIEW %s AS SELECT %s FROM %s WHERE %s WITH CHECK OPTION",
			quote(t.Name), quoteAll(names), quote(t.Kept), alwaysFails))
		if err != nil {
			return err
		}
	}
	return nil
}
