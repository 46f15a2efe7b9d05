package caelus

import (
	"context"
	"database/sql"
	"time"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/move"
)

var (
	// ErrSchemaExists means that a move was refused, since its target already has the schema.
	ErrSchemaExists = move.ErrSchemaExists

	// ErrMoveUnfinished means that a move failed and could not be undone, as when a server is down.
	// No data is lost, but the schema may answer nowhere until the move is resumed or undone.
	ErrMoveUnfinished = move.ErrUnfinished

	// ErrMovePastUndo means that the old host has given the schema up. Finish the move, and then move it back.
	ErrMovePastUndo = move.ErrTooLate
)

// MoveOptions change how a schema is moved. The zero MoveOptions are the defaults.
type MoveOptions struct {
	// Patience is how long the schema's calls and transactions in progress get to end. Zero means 5 seconds.
	Patience time.Duration
	// Copy, if not nil, copies the rows in place of mariadb-dump or mysqldump. They are still compared.
	Copy func(ctx context.Context, tables MoveTables) error
	// Progress, if not nil, is called as each step begins and as rows are copied.
	Progress func(MoveProgress)
}

// MoveTables are the tables whose rows a [MoveOptions] Copy function must copy.
type MoveTables struct {
	Schema string
	// Names are those that the tables have during the move, on both servers. On the
	// target they exist and are empty, with no triggers yet.
	Names []string
	// From and To are the mover's own sessions, in the schema, with foreign key checks off. Do not close them.
	From, To *sql.Conn
	// FromAddr and ToAddr are the two servers, for a program that connects by itself.
	FromAddr, ToAddr string
}

// MoveProgress says how far a move has come.
type MoveProgress struct {
	// Step is "holding", "fencing", "copying", "comparing", "opening" or "undoing".
	Step string
	// Rows of TotalRows have been copied. Both are zero in the other steps.
	Rows, TotalRows int64
}

func (o *MoveOptions) internal() (options move.Options) {
	options.Patience = move.DefaultPatience
	if o == nil {
		return options
	}
	if o.Patience > 0 {
		options.Patience = o.Patience
	}
	if o.Copy != nil {
		options.Copy = func(ctx context.Context, tables move.Tables) error { return o.Copy(ctx, MoveTables(tables)) }
	}
	if o.Progress != nil {
		options.Progress = func(step move.Step, rows, total int64) { o.Progress(MoveProgress{string(step), rows, total}) }
	}
	return options
}

// Move takes the schema to another host of the configuration, with its views, triggers,
// routines, events and role. The options may be nil.
//
// This pool holds the schema's calls meanwhile, as [Shard.Pause] does, and then sends them to
// the new host. The old host is fenced before the copy and stays so: any other process
// gets an error there, and loses no write. So put the new place in the configuration too.
//
// A move that fails is undone. If that fails too, with [ErrMoveUnfinished], or if the
// process dies, call Move again or [Shard.UndoMove]. Either takes over from a mover that is still running.
func (s *Shard) Move(ctx context.Context, host string, options *MoveOptions) error {
	schema, from, err := s.target.Home(ctx)
	if err != nil || from.Name == host {
		return err
	}
	to, err := s.hostNamed(host)
	if err != nil {
		return err
	}
	m := &move.Move{Schema: schema, From: from, To: to, Options: options.internal()}
	if err := m.Check(ctx); err != nil {
		return err
	}
	m.Report(move.Holding, 0, 0)
	patience, cancel := context.WithTimeout(ctx, m.Patience)
	defer cancel()
	resume, err := s.Pause(patience)
	if err != nil {
		return err
	}
	defer resume()
	if err := m.Run(ctx); err != nil {
		return err
	}
	return s.target.Directory().Rehome(schema, host)
}

// UndoMove ends an unfinished move, so that the schema answers again where it was. With no such move, it does nothing.
func (s *Shard) UndoMove(ctx context.Context) error {
	schema, from, err := s.target.Home(ctx)
	if err != nil {
		return err
	}
	host, err := move.Destination(ctx, from, schema)
	if err != nil {
		return err
	}
	to, _ := s.hostNamed(host) // the old host can answer again without it
	return (&move.Move{Schema: schema, From: from, To: to}).Undo(ctx)
}

// DropOldCopy drops the data that a finished move left on a host. An empty fence stays
// there, which a later move back to that host replaces. It refuses unless the schema is live at its new place.
func (s *Shard) DropOldCopy(ctx context.Context, host string) error {
	schema, old, home, err := s.oldCopyOn(ctx, host)
	if err != nil {
		return err
	}
	return move.DropOldCopy(ctx, schema, old, home)
}

// DropLastCopy is [Shard.DropOldCopy] after [Shard.Drop]: it deletes what may be the only data left.
// It asks every host, and refuses if the schema is live or being moved on any. If the
// configuration places the schema on this host, the fence goes too, and the name is free again.
func (s *Shard) DropLastCopy(ctx context.Context, host string) error {
	schema, old, home, err := s.oldCopyOn(ctx, host)
	if err != nil {
		return err
	}
	return move.DropLastCopy(ctx, schema, old, home, s.target.Directory().Table().Plan.Hosts)
}

func (s *Shard) oldCopyOn(ctx context.Context, host string) (schema string, old, home *config.HostPlan, err error) {
	schema, home, err = s.target.Home(ctx)
	if err == nil {
		old, err = s.hostNamed(host)
	}
	return schema, old, home, err
}

func (s *Shard) hostNamed(name string) (*config.HostPlan, error) {
	return s.target.Directory().Table().Plan.HostNamed(name)
}
