package move

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/caelus/caelus/internal/roles"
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
	// Views are all of a source's, and those that a target is to make when it opens.
	Views []savedView `json:"views,omitempty"`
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

// Involves reports whether a server's copy of a schema is one side of a move, and so is not the live one.
func Involves(q roles.Query, schema string) (bool, error) {
	records, err := q("SELECT id FROM " + quote(schema) + "." + recordTable + " LIMIT 1")
	if number(err) == noSuchTable || number(err) == unknownDatabase {
		return false, nil
	}
	return len(records) > 0, err
}

func (s *session) errUnfinishedCopy() error {
	return fmt.Errorf("caelus: host %s has only an unfinished copy of %q, from host %s", s.host.Name, s.schema, s.record.Peer)
}
