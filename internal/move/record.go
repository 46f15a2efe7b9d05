package move

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	// reserved begins the name of everything that a move makes.
	reserved    = "_caelus_"
	recordTable = reserved + "move"
	// format is the version of the records that this release writes.
	format = 1
)

type state string

const (
	live     state = ""
	leaving  state = "leaving"
	left     state = "left"
	shell    state = "shell" // an old copy without its data, which is still a fence
	arriving state = "arriving"
)

// A record is one side's state. It is written ahead of what it describes, so a table
// that it lists is fenced only if the kept name exists.
type record struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	State  state  `json:"state"`
	// Peer is the host on the other side.
	Peer   string  `json:"peer"`
	Tables []table `json:"tables"`
	// Events are those to enable when the fence is lifted.
	Events []string `json:"events,omitempty"`
	// WasShell is set on a target that must still be a fence after an undo.
	WasShell bool `json:"was_shell,omitempty"`
}

// A table, or a sequence, is under its kept name while it is fenced.
type table struct {
	Name     string `json:"name"`
	Kept     string `json:"kept"`
	Sequence bool   `json:"sequence,omitempty"`
}

func (r record) isFinal() bool { return r.State == left || r.State == shell }

// prefix begins the kept names of this move alone.
func (r record) prefix() string { return reserved + r.ID + "_" }

// readRecord also makes the schema current, if it exists.
func (s *session) readRecord(ctx context.Context) error {
	s.record = record{}
	err := s.exec(ctx, "USE "+quote(s.schema))
	s.exists = err == nil
	if number(err) == unknownDatabase {
		return nil
	}
	if err != nil {
		return err
	}
	texts, err := s.column(ctx, "SELECT record FROM "+recordTable)
	if err != nil && number(err) != noSuchTable {
		return err
	}
	if len(texts) == 0 {
		return nil
	}
	if err := json.Unmarshal([]byte(texts[0]), &s.record); err != nil {
		return s.blame(fmt.Errorf("the record in %s.%s is damaged: %w", s.schema, recordTable, err))
	}
	if s.record.Format != format {
		return s.blame(fmt.Errorf("the record in %s.%s has format %d, and this release reads format %d; upgrade it", s.schema, recordTable, s.record.Format, format))
	}
	return nil
}

func (s *session) writeRecord(ctx context.Context) error {
	s.record.Format = format
	text, err := json.Marshal(s.record)
	if err != nil {
		return err
	}
	return s.exec(ctx,
		"CREATE TABLE IF NOT EXISTS "+recordTable+" (id INT PRIMARY KEY, record LONGBLOB NOT NULL) ENGINE=InnoDB",
		fmt.Sprintf("INSERT INTO %s VALUES (1, X'%x') ON DUPLICATE KEY UPDATE record = VALUES(record)", recordTable, text))
}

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
