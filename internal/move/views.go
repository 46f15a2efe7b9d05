package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A savedView is one of the user's views as it was before the fence. Behind the fence,
// SHOW CREATE VIEW fails, gives another query, or crashes MariaDB.
type savedView struct {
	Name       string     `json:"name"`
	Definition definition `json:"definition"`
	Summary    string     `json:"summary"`
}

// viewSummaries returns a hash of each of the user's views. The server opens no table for it, so the fence does not change it.
func (s *session) viewSummaries(ctx context.Context) (map[string]string, error) {
	rows, err := s.query(ctx, `SELECT table_name, SHA2(CONCAT_WS(',', HEX(view_definition), HEX(check_option), HEX(definer), HEX(security_type)), 256)
		FROM information_schema.views WHERE `+isCurrent("table_schema"))
	summaries := map[string]string{}
	for _, row := range rows {
		if !isReserved(row[0]) {
			summaries[row[0]] = row[1]
		}
	}
	for _, t := range s.record.Tables {
		delete(summaries, t.Name)
	}
	return summaries, err
}

// readViews is for a schema with no fenced table.
func (s *session) readViews(ctx context.Context) (views []savedView, err error) {
	summaries, err := s.viewSummaries(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(summaries)) {
		o := object{view, name}
		if _, err := s.query(ctx, "SHOW COLUMNS FROM "+quote(name)); err != nil {
			return nil, fmt.Errorf("%v does not work; repair or drop it: %w", o, err)
		}
		d, err := s.definition(ctx, o)
		if err != nil {
			return nil, fmt.Errorf("read %v: %w", o, err)
		}
		views = append(views, savedView{name, d, summaries[name]})
	}
	return views, nil
}

// refuseChangedViews finds DDL that came after the views were saved.
func (s *session) refuseChangedViews(ctx context.Context) error {
	changed, err := s.viewSummaries(ctx)
	if err != nil {
		return err
	}
	for _, v := range s.record.Views {
		if changed[v.Name] == v.Summary {
			delete(changed, v.Name)
		} else {
			changed[v.Name] = ""
		}
	}
	if len(changed) > 0 {
		return s.blame(fmt.Errorf("views were made, changed or dropped during the move: %s", quoteAll(slices.Sorted(maps.Keys(changed)))))
	}
	return nil
}

// createViews makes the views on the stubs, so that one which cannot be copied still undoes the move.
// The tables cannot have their own names yet, or they would take writes. So a view that needs
// a table's index, partition or history is left to finishViews.
func createViews(ctx context.Context, source, target *session) error {
	if err := source.refuseChangedViews(ctx); err != nil || len(source.record.Views) == 0 {
		return err
	}
	if err := target.giveStubsColumns(ctx); err != nil {
		return err
	}
	err := inAnyOrder(source.record.Views, func(v savedView) error {
		err := target.reproduce(ctx, source, object{view, v.Name}, v.Definition)
		waits := target.needsRealTables(v, err)
		if err == nil && !waits {
			return nil
		}
		if dropErr := target.exec(ctx, "DROP VIEW IF EXISTS "+quote(v.Name)); dropErr != nil || !waits {
			return cmp.Or(dropErr, err)
		}
		target.record.Views = append(target.record.Views, v)
		return target.writeRecord(ctx)
	})
	if err != nil {
		return err
	}
	return target.createStubs(ctx, target.record.Tables)
}

// lostOnStubs matches the clauses that MariaDB drops, with no error, where a table is a view.
var lostOnStubs = regexp.MustCompile("` (PARTITION \\(|FOR SYSTEM_TIME )")

// needsRealTables takes the result of making a view on the stubs. It reports whether the view needs what they lack, or a view that does.
func (s *session) needsRealTables(v savedView, err error) bool {
	if err == nil || errors.Is(err, errWouldChange) {
		return lostOnStubs.Match(v.Definition.Statement)
	}
	if number(err) == noSuchTable {
		return slices.ContainsFunc(s.record.Views, func(w savedView) bool { return strings.Contains(err.Error(), s.schema+"."+w.Name+"'") })
	}
	return slices.Contains([]uint16{noSuchKey, noFulltextKey, noFulltextSupport, notPartitioned, notVersioned}, number(err))
}

// finishViews makes the views that were left for a target's real tables.
func (s *session) finishViews(ctx context.Context) error {
	for _, v := range s.record.Views {
		if err := s.define(ctx, v.Definition); err != nil && number(err) != tableExists {
			return fmt.Errorf("copy %v, or make it by hand: %w", object{view, v.Name}, err)
		}
	}
	return nil
}

// retireViews puts stubs in place of an old copy's views, one of which could otherwise crash MariaDB in a backup.
func (s *session) retireViews(ctx context.Context) error {
	if !s.mariaDB || len(s.record.Views) == 0 {
		return nil
	}
	var stubs []table
	for _, v := range s.record.Views {
		stubs = append(stubs, table{Name: v.Name})
	}
	return s.createStubs(ctx, stubs)
}

// inAnyOrder goes round while any view can be made, since one may need another.
func inAnyOrder(views []savedView, create func(savedView) error) error {
	for waiting := slices.Clone(views); len(waiting) > 0; {
		var errs []error
		before := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(v savedView) bool {
			err := create(v)
			errs = append(errs, err)
			return err == nil
		})
		if len(waiting) == before {
			return errors.Join(errs...)
		}
	}
	return nil
}

// giveStubsColumns lets views be defined on the stubs, which still refuse every statement.
// They must be updatable in form, since a view remembers whether its tables were.
func (s *session) giveStubsColumns(ctx context.Context) error {
	tables, err := s.describe(ctx, false)
	if err != nil {
		return err
	}
	for _, c := range tables {
		if c.Sequence {
			continue
		}
		err := s.exec(ctx, fmt.Sprintf("CREATE OR REPLACE ALGORITHM=MERGE SQL SECURITY INVOKER VIEW %s AS SELECT %s FROM %s WHERE %s WITH CHECK OPTION",
			quote(c.Name), quoteAll(c.columnNames()), quote(c.Kept), alwaysFails))
		if err != nil {
			return err
		}
	}
	return nil
}
