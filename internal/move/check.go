package move

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

func (m *Move) check(ctx context.Context, source, target *session) error {
	if !source.exists {
		return fmt.Errorf("caelus: host %s has no schema %q", m.From.Name, m.Schema)
	}
	if source.record.State == arriving {
		return source.errUnfinishedCopy()
	}
	if source.record.State != live && source.record.Peer != m.To.Name {
		return fmt.Errorf("caelus: %q is fenced on host %s, by a move to host %s", m.Schema, m.From.Name, source.record.Peer)
	}
	if source.record.isFinal() {
		return checkArrived(source, target)
	}
	if err := checkVacant(ctx, source, target); err != nil {
		return err
	}
	if err := checkMovable(ctx, source, target); err != nil {
		return fmt.Errorf("caelus: %q cannot be moved: %w", m.Schema, err)
	}
	if m.Copy != nil || !source.toolCanLogIn() {
		return nil
	}
	_, err := source.findTool()
	return err
}

// checkArrived is for a source that has given the schema up.
func checkArrived(source, target *session) error {
	if target.exists && (target.record.State == live || target.record.State == arriving && target.record.ID == source.record.ID) {
		return nil
	}
	return fmt.Errorf("caelus: %q left host %s for host %s, and is no longer there", source.schema, source.host.Name, target.host.Name)
}

// checkVacant accepts a target on which nothing can be lost.
func checkVacant(ctx context.Context, source, target *session) error {
	if !target.exists {
		return nil
	}
	exists := fmt.Errorf("%w: %q is on host %s", ErrSchemaExists, target.schema, target.host.Name)
	switch target.record.State {
	case live:
		// Only once the move has begun can an empty schema be its own work.
		bare, err := target.isBare(ctx)
		if err != nil || bare && source.record.State == leaving {
			return err
		}
		return exists
	case left:
		return fmt.Errorf("%w, as the old copy of an earlier move; drop that first", exists)
	case leaving:
		return exists
	}
	if target.record.State == arriving && target.record.Peer != source.host.Name {
		return fmt.Errorf("%w, as an unfinished copy from host %s", exists, target.record.Peer)
	}
	if err := target.refuseNewTables(ctx); err != nil {
		return fmt.Errorf("%w: %w", exists, err)
	}
	return nil
}

func checkMovable(ctx context.Context, source, target *session) error {
	if err := source.checkPrivileges(ctx); err != nil {
		return err
	}
	if source.record.State == live {
		if err := source.checkObjects(ctx); err != nil {
			return err
		}
	}
	if err := checkParents(ctx, source, target); err != nil {
		return err
	}
	return checkDefiners(ctx, source, target)
}

// unmovable lists what no move can take, each with a query for the names.
var unmovable = []struct{ reason, query string }{
	// A cascade changes a table under any name, so it would pass the fence.
	{"another schema's changes cascade into it, through the foreign key %s",
		"SELECT constraint_name FROM information_schema.referential_constraints WHERE " + isCurrent("constraint_schema") + `
		AND unique_constraint_schema <> constraint_schema
		AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))`},
	{"the rows of table %s are kept in other tables",
		"SELECT table_name FROM information_schema.tables WHERE " + isCurrent("table_schema") + " AND UPPER(engine) IN ('MRG_MYISAM', 'FEDERATED', 'SPIDER')"},
	{"the history of table %s is kept by transaction numbers, which mean nothing on another server",
		"SELECT table_name FROM information_schema.columns WHERE " + isCurrent("table_schema") + " AND generation_expression = 'ROW START' AND data_type = 'bigint'"},
	// The server renames such a constraint with its table, whose name during a move may have 28 characters of the 64.
	{"the name of constraint %s is too long to follow its table's; rename it",
		"SELECT constraint_name FROM information_schema.table_constraints WHERE " + isCurrent("table_schema") + `
		AND CHAR_LENGTH(constraint_name) - CHAR_LENGTH(table_name) > 64 - 28
		AND (constraint_type = 'FOREIGN KEY' AND INSTR(constraint_name, CONCAT(table_name, '_ibfk_')) = 1
			/*!80016 OR constraint_type = 'CHECK' AND INSTR(constraint_name, CONCAT(table_name, '_chk_')) = 1 */)`},
	// Disabling an event gives it the schema's present collation.
	{"the variables of event %s have a collation that the schema no longer has; make the event anew",
		"SELECT event_name FROM information_schema.events WHERE " + isCurrent("event_schema") + `
		AND status = 'ENABLED' AND database_collation <> @@collation_database AND UPPER(event_definition) LIKE '%DECLARE%'`},
}

// checkObjects is for a live schema.
func (s *session) checkObjects(ctx context.Context) error {
	all, err := s.objects(ctx)
	if err != nil {
		return err
	}
	names := all.named(func(name, _ string) bool { return isReserved(name) && name != recordTable })
	if len(names) > 0 {
		return fmt.Errorf("names that begin with %s are reserved, and it has %s", reserved, quoteAll(names))
	}
	if _, err := s.readViews(ctx); err != nil {
		return err
	}
	for _, kind := range unmovable {
		names, err := s.column(ctx, kind.query)
		if err != nil {
			return err
		}
		if len(names) > 0 {
			return fmt.Errorf(kind.reason, quoteAll(names))
		}
	}
	return nil
}

// checkPrivileges asks for those without which the server hides objects, so that they would be left behind with no error.
func (s *session) checkPrivileges(ctx context.Context) error {
	needed := []string{"SELECT", "TRIGGER", "EVENT", "EXECUTE"}
	held, err := s.privileges(ctx, "SHOW GRANTS", needed...)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(needed, func(privilege string) bool { return slices.Contains(held, privilege) })
	if len(missing) > 0 {
		return s.blame(fmt.Errorf("the account lacks %s on the schema, and so cannot see all of it; grant it ALL there", strings.Join(missing, ", ")))
	}
	return nil
}
