package move

import (
	"cmp"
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
	Statement []byte            `json:"statement"` // which need not be UTF-8
	Settings  map[string]string `json:"settings,omitempty"`
	// Collation is the schema's at that time, which a program's variables take.
	Collation string `json:"collation,omitempty"`

	exact string // a table's statement, with the values that the server does not show
}

func (s *session) definition(ctx context.Context, o object) (d definition, err error) {
	d.Settings = map[string]string{}
	err = s.unconverted(ctx, func() error {
		return s.each(ctx, "SHOW CREATE "+o.String(), nil, func(names []string, values [][]byte) error {
			for i, name := range names {
				switch {
				case strings.HasPrefix(name, "Create ") || name == "SQL Original Statement":
					d.Statement = values[i]
				case name == "Database Collation":
					d.Collation = string(values[i])
				case slices.Contains([]string{"sql_mode", "time_zone", "character_set_client", "collation_connection"}, name):
					d.Settings[name] = string(values[i])
				}
			}
			return nil
		})
	})
	if err == nil && len(d.Statement) == 0 {
		err = s.blame(fmt.Errorf("the account may not read the definition of %v", o))
	}
	return d, err
}

func (s *session) define(ctx context.Context, d definition) error {
	if len(d.Settings) == 0 {
		return s.exec(ctx, cmp.Or(d.exact, string(d.Statement)))
	}
	var settings []string
	for name, value := range d.Settings {
		settings = append(settings, quote(name)+"="+quoteText(value))
	}
	err := s.exec(ctx, "SET "+strings.Join(settings, ", "), string(d.Statement))
	if err == nil {
		err = s.refuseMissingDefiner(ctx)
	}
	return cmp.Or(err, s.exec(ctx, usualSettings))
}

func copyDefinitions(ctx context.Context, source, target *session, all ...object) error {
	for _, o := range all {
		d, err := source.definition(ctx, o)
		if err == nil && o.kind == "TABLE" {
			d.exact, err = source.exactLiterals(ctx, o.name, string(d.Statement))
		}
		if err != nil {
			return fmt.Errorf("read %v: %w", o, err)
		}
		if err := target.reproduce(ctx, source, o, d); err != nil {
			return err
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
	if err := target.receive(ctx, source); err != nil {
		return err
	}
	if !source.mariaDB && strings.HasPrefix(source.version, "5.") {
		// Its definitions leave this collation unsaid. If the target refuses the setting, the comparison decides.
		_ = target.exec(ctx, "SET default_collation_for_utf8mb4=utf8mb4_general_ci")
	}
	for _, t := range source.record.Tables {
		if err := copyDefinitions(ctx, source, target, object{"TABLE", t.Kept}); err != nil {
			return fmt.Errorf("table %s: %w", quote(t.Name), err)
		}
	}
	return nil
}

// nameAndOptions is what follows CREATE DATABASE or ALTER DATABASE in a statement that makes a target like this schema.
func (s *session) nameAndOptions(ctx context.Context) (string, error) {
	rows, err := s.query(ctx, `SELECT default_character_set_name, default_collation_name,
		CONCAT('' /*M!100500 , schema_comment */), CONCAT('' /*!80016 , default_encryption */)
		FROM information_schema.schemata WHERE `+isCurrent("schema_name"))
	if err != nil {
		return "", err
	}
	if len(rows) == 0 {
		return "", s.blame(fmt.Errorf("schema %q has been dropped", s.schema))
	}
	charset, collation, comment, encrypted := rows[0][0], rows[0][1], rows[0][2], rows[0][3] == "YES"
	text := quote(s.schema) + " CHARACTER SET " + charset + " COLLATE " + collation
	if encrypted {
		text += " ENCRYPTION 'Y'"
	}
	if comment != "" {
		return text + " COMMENT " + quoteText(comment), nil
	}
	return text + " /*M!100500 COMMENT '' */", nil // a shell may have one
}

// receive leaves the schema with a stub for each of the source's tables, and nothing else.
func (s *session) receive(ctx context.Context, source *session) error {
	nameAndOptions, err := source.nameAndOptions(ctx)
	if err != nil {
		return err
	}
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
	nameAndOptions, err := source.nameAndOptions(ctx)
	if err != nil {
		return err
	}
	if err := target.exec(ctx, "ALTER DATABASE "+nameAndOptions); err != nil { // each program was made under its own collation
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
