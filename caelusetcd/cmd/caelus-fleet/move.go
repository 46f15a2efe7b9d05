package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/internal/cli"
)

type moveFlags struct {
	Patience time.Duration `default:"5s" help:"How long the members get to finish the schema's calls and transactions."`
}

type moveCommand struct {
	Schema string    `arg:"" help:"The schema to move."`
	Host   string    `arg:"" help:"The name of its new host."`
	Flags  moveFlags `embed:""`
}

func (c *moveCommand) Run(ctx context.Context, etcd *etcdFlags, con *cli.Console) error {
	return runMove(ctx, etcd, con, c.Schema, func(client *clientv3.Client, progress caelusetcd.Option) error {
		return caelusetcd.Move(ctx, client, etcd.Prefix, c.Schema, c.Host, progress, caelusetcd.WithPatience(c.Flags.Patience))
	})
}

type resumeCommand struct {
	Schema string    `arg:"" help:"The schema whose move is unfinished."`
	Flags  moveFlags `embed:""`
}

func (c *resumeCommand) Run(ctx context.Context, etcd *etcdFlags, con *cli.Console) error {
	return runMove(ctx, etcd, con, c.Schema, func(client *clientv3.Client, progress caelusetcd.Option) error {
		return caelusetcd.ResumeMove(ctx, client, etcd.Prefix, c.Schema, progress, caelusetcd.WithPatience(c.Flags.Patience))
	})
}

type undoCommand struct {
	Schema string `arg:"" help:"The schema whose move is unfinished."`
}

func (c *undoCommand) Run(ctx context.Context, etcd *etcdFlags, con *cli.Console) error {
	return runMove(ctx, etcd, con, c.Schema, func(client *clientv3.Client, progress caelusetcd.Option) error {
		return caelusetcd.UndoMove(ctx, client, etcd.Prefix, c.Schema, progress)
	})
}

// runMove shows an act's progress, and then says how the schema stands.
func runMove(ctx context.Context, etcd *etcdFlags, con *cli.Console, schema string, act func(*clientv3.Client, caelusetcd.Option) error) error {
	client, err := etcd.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	display := moveDisplay{con: con}
	err = act(client, caelusetcd.WithProgress(display.show))
	display.endBar()
	if errors.Is(err, caelus.ErrMoveUnfinished) {
		err = fmt.Errorf("%w\nRun caelus-fleet moves to see how it stands, and then caelus-fleet resume or caelus-fleet undo", err)
	}
	if errors.Is(err, caelus.ErrMovePastUndo) {
		err = fmt.Errorf("%w\nRun caelus-fleet resume to finish it", err)
	}
	if err != nil && ctx.Err() != nil {
		con.Note("%v", err) // an interrupted command's error is not shown, and this one says what became of the move
	}
	if err != nil {
		return err
	}
	moves, _ := caelusetcd.Moves(ctx, client, etcd.Prefix) // the work is done, even if this cannot be told
	con.Note("%s", describeHome(schema, moves))
	return nil
}

func describeHome(schema string, moves []caelusetcd.MoveStatus) string {
	i := slices.IndexFunc(moves, func(m caelusetcd.MoveStatus) bool { return m.Schema == schema })
	if i < 0 || moves[i].Host == "" {
		return "Done."
	}
	text := fmt.Sprintf("%s lives on %s.", schema, moves[i].Host)
	if old := moves[i].OldCopies; len(old) > 0 {
		text += fmt.Sprintf(" It has a fenced old copy on %s, until you run caelus-fleet drop-old-copy.", strings.Join(old, " and "))
	}
	return text
}

type dropOldCopyCommand struct {
	Schema string `arg:"" help:"The schema that has moved."`
	Host   string `arg:"" help:"The name of the host that it left."`
	Last   bool   `help:"The schema has been dropped, and this may be the last of its data."`
}

func (c *dropOldCopyCommand) Run(ctx context.Context, etcd *etcdFlags, con *cli.Console) error {
	client, err := etcd.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	drop, fence := caelusetcd.DropOldCopy, " An empty fence stays there."
	if c.Last {
		drop, fence = caelusetcd.DropLastCopy, ""
	}
	if err := drop(ctx, client, etcd.Prefix, c.Schema, c.Host); err != nil {
		return err
	}
	con.Note("Dropped the old copy of %s on %s.%s", c.Schema, c.Host, fence)
	return nil
}

type movesCommand struct{}

func (movesCommand) Run(ctx context.Context, etcd *etcdFlags, con *cli.Console) error {
	client, err := etcd.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	moves, err := caelusetcd.Moves(ctx, client, etcd.Prefix)
	if err != nil {
		return err
	}
	if len(moves) == 0 {
		con.Note("No schema of %s has moved.", etcd.Prefix)
		return nil
	}
	table := tabwriter.NewWriter(con.Out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "SCHEMA\tHOST\tOLD COPIES\tMOVE") // Flush gives any error
	for _, m := range moves {
		state := "finished"
		if m.To != "" {
			state = "to " + m.To + ", " + m.Step
		}
		if m.Abandoned {
			state += ", abandoned: resume or undo it"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", m.Schema, cmp.Or(m.Host, "as in the file"), strings.Join(m.OldCopies, ","), state)
	}
	return table.Flush()
}
