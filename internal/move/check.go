package move

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/roles"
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
	if err := source.checkMovable(ctx); err != nil {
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

func (s *session) checkMovable(ctx context.Context) error {
	if err := s.checkPrivileges(ctx); err != nil {
		return err
	}
	if s.record.State == live {
		all, err := s.objects(ctx)
		if err != nil {
			return err
		}
		names := all.named(func(name, _ string) bool { return isReserved(name) && name != recordTable })
		if len(names) > 0 {
			return fmt.Errorf("names that begin with %s are reserved, and it has %s", reserved, quoteAll(names))
		}
	}
	// A cascade changes a table under any name, so it would pass the fence.
	keys, err := s.column(ctx, "SELECT constraint_name FROM information_schema.referential_constraints WHERE "+isCurrent("constraint_schema")+`
		AND unique_constraint_schema <> constraint_schema
		AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))`)
	if err == nil && len(keys) > 0 {
		err = fmt.Errorf("another schema's changes cascade into it, through the foreign key %s", quoteAll(keys))
	}
	return err
}

// checkPrivileges asks for those without which the server hides objects, so that they would be left behind with no error.
func (s *session) checkPrivileges(ctx context.Context) error {
	q := s.roleQuery(ctx)
	syntax, err := roles.Learn(q)
	if err != nil {
		return err
	}
	grants, err := syntax.Show(q, "SHOW GRANTS")
	if err != nil {
		return err
	}
	// A server that ignores the case of names keeps its grants in lower case.
	names, err := q("SELECT IF(@@lower_case_table_names, LOWER(DATABASE()), DATABASE())")
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc([]string{"SELECT", "TRIGGER", "EVENT", "EXECUTE"}, func(privilege string) bool {
		return syntax.Holds(grants, privilege, names[0])
	})
	if len(missing) > 0 {
		return s.blame(fmt.Errorf("the account lacks %s on the schema, and so cannot see all of it; grant it ALL there", strings.Join(missing, ", ")))
	}
	return nil
}
