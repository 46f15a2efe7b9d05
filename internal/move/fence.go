package move

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
)

// stubSource exists only while stubs are made, which leaves them broken.
const stubSource = reserved + "schema_has_moved"

// fenceTries bounds the renames that lose a deadlock, or miss a table that was made meanwhile.
const fenceTries = 10

// fence makes the schema refuse reads and writes, once the transactions that have used it end.
// One RENAME gives each table its kept name and puts a stub under its own, so that a
// migration cannot make it anew. The user's views break with their tables.
func (s *session) fence(ctx context.Context, target string) error {
	if s.record.State == live {
		s.record = record{ID: strings.ToLower(rand.Text()[:8])}
	} else if err := s.protect(ctx, false); err != nil {
		return err
	}
	s.record.State, s.record.Peer = leaving, target
	if err := s.writeRecord(ctx); err != nil {
		return err
	}
	if err := s.disableEvents(ctx); err != nil {
		return err
	}
	for range fenceTries {
		done, err := s.fenceTheRest(ctx)
		if done {
			return s.protect(ctx, true)
		}
		if err != nil && number(err) != deadlock {
			return fmt.Errorf("fence the tables, which waits for the transactions that use them: %w", err)
		}
	}
	return s.blame(fmt.Errorf("the tables were still in use or changing after %d tries to fence them", fenceTries))
}

// fenceTheRest reports whether there was nothing left to fence.
func (s *session) fenceTheRest(ctx context.Context) (done bool, err error) {
	all, err := s.objects(ctx)
	if err != nil {
		return false, err
	}
	s.record.Tables = all.kept(s.record.Tables)
	if len(s.record.Tables) == 0 {
		if s.record.Views, err = s.readViews(ctx); err != nil {
			return false, err
		}
	}
	var fresh, stubs []table
	var renames []string
	for _, name := range all.unfenced(s.record.Tables) {
		if slices.ContainsFunc(s.record.Tables, func(t table) bool { return t.Name == name }) {
			return false, s.errMadeSince([]string{name})
		}
		t := table{name, fmt.Sprint(s.record.prefix(), len(s.record.Tables)+len(fresh)), all[name] == sequence}
		fresh, stubs = append(fresh, t), append(stubs, table{Name: t.spare(), Sequence: t.Sequence})
		renames = append(renames, rename(t.Name, t.Kept), rename(t.spare(), t.Name))
	}
	s.record.Tables = append(s.record.Tables, fresh...)
	if err := s.writeRecord(ctx); err != nil {
		return false, err
	}
	if len(fresh) == 0 {
		return true, nil
	}
	if err := s.dropObjects(ctx, isSpare); err != nil {
		return false, err
	}
	if err := s.createStubs(ctx, stubs); err != nil {
		return false, err
	}
	return false, s.rename(ctx, renames)
}

// spare is the name of a table's stub while the table has its own.
func (t table) spare() string { return t.Kept + "_stub" }

func isSpare(name, _ string) bool {
	return name == stubSource || isReserved(name) && strings.HasSuffix(name, "_stub")
}

func rename(from, to string) string { return quote(from) + " TO " + quote(to) }

func (s *session) rename(ctx context.Context, renames []string) error {
	if len(renames) == 0 {
		return nil
	}
	return s.exec(ctx, "RENAME TABLE "+strings.Join(renames, ", "))
}

// createStubs puts something unusable under each name, in place of any view or stub.
// A sequence's stub is one that has run out: a view there would crash MariaDB at an
// insert into a table whose default names it.
func (s *session) createStubs(ctx context.Context, tables []table) error {
	statements := []string{"CREATE TABLE IF NOT EXISTS " + stubSource + " (moved INT PRIMARY KEY)"}
	for _, t := range tables {
		if t.Sequence {
			statements = append(statements, "CREATE SEQUENCE IF NOT EXISTS "+quote(t.Name)+" MAXVALUE 2 NOCACHE", "DO SETVAL("+quote(t.Name)+", 2)")
		} else {
			statements = append(statements, "CREATE OR REPLACE ALGORITHM=TEMPTABLE SQL SECURITY INVOKER VIEW "+quote(t.Name)+
				" AS SELECT moved FROM "+stubSource+" WHERE "+alwaysFails)
		}
	}
	return s.exec(ctx, append(statements, "DROP TABLE "+stubSource)...)
}

// alwaysFails is a condition that a view may have, and that no statement gets past.
const alwaysFails = "(SELECT 1 UNION ALL SELECT 2) = 3"

// protect also keeps new tables out of a fenced schema, where the server can.
func (s *session) protect(ctx context.Context, on bool) error {
	if !s.canProtect {
		return nil
	}
	value := "0"
	if on {
		value = "1"
	}
	return s.exec(ctx, "ALTER SCHEMA "+quote(s.schema)+" READ ONLY = "+value)
}

// leave gives the schema up for good, unless it has tables that the copy lacks.
func (s *session) leave(ctx context.Context) error {
	if err := s.refuseNewTables(ctx); err != nil {
		return err
	}
	if err := s.setState(ctx, left); err != nil {
		return err
	}
	// The schema was unprotected for a moment. The target is still closed, so there is a way back.
	err := s.refuseNewTables(ctx)
	if err != nil {
		_ = s.setState(ctx, leaving) // if it stays left, a successor fences and copies afresh
	}
	return err
}

func (s *session) setState(ctx context.Context, to state) error {
	if err := s.unprotectAs(ctx, to); err != nil {
		return err
	}
	return s.protect(ctx, true)
}

// unprotectAs records a state, and leaves the schema open to changes.
func (s *session) unprotectAs(ctx context.Context, to state) error {
	if err := s.protect(ctx, false); err != nil {
		return err
	}
	s.record.State = to
	return s.writeRecord(ctx)
}

func (s *session) refuseNewTables(ctx context.Context) error {
	all, err := s.objects(ctx)
	if err != nil {
		return err
	}
	if names := all.unfenced(s.record.Tables); len(names) > 0 {
		return s.errMadeSince(names)
	}
	return nil
}

func (s *session) errMadeSince(names []string) error {
	return s.blame(fmt.Errorf("%q has tables that were made after it was fenced: %s", s.schema, quoteAll(names)))
}

// liftFence makes the schema live, all of its tables at once. It opens a target, or restores a source.
func (s *session) liftFence(ctx context.Context) error {
	if s.record.State == leaving {
		if err := s.protect(ctx, false); err != nil {
			return err
		}
	}
	all, err := s.objects(ctx)
	if err != nil {
		return err
	}
	var renames []string
	for _, t := range all.kept(s.record.Tables) {
		// A table that someone has put in a stub's place is not moved aside, so the rename fails and both are kept.
		if all[t.Name] == view || all[t.Name] == sequence {
			renames = append(renames, rename(t.Name, t.spare()))
		}
		renames = append(renames, rename(t.Kept, t.Name))
	}
	if err := s.rename(ctx, renames); err != nil {
		return err
	}
	if s.record.State == arriving {
		if err := s.finishViews(ctx); err != nil {
			return err
		}
	}
	if err := s.enableEvents(ctx); err != nil {
		return err
	}
	if err := s.dropObjects(ctx, isSpare); err != nil {
		return err
	}
	return s.dropObjects(ctx, func(name, _ string) bool { return name == recordTable })
}
