package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/aymanbagabas/go-udiff"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/cli"
)

type publishCommand struct {
	File   string `arg:"" type:"existingfile" help:"The configuration file."`
	DryRun bool   `short:"n" help:"Check the file and show what would change, but do not publish it."`
	Force  bool   `help:"Allow existing schemas or keys to go elsewhere, since their data has been moved by other means."`
}

func (c *publishCommand) Run(ctx context.Context, etcd *etcdFlags, con *cli.Console) error {
	file, err := os.ReadFile(c.File)
	if err != nil {
		return err
	}
	client, err := etcd.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	before, err := store.New(client, etcd.Prefix).State(ctx)
	if err != nil {
		return err
	}
	act, outcome := caelusetcd.Publish, "Published %s under %s. Run caelus-fleet members to see who has applied it."
	if c.DryRun {
		act, outcome = caelusetcd.Check, "%s can be published under %s. Nothing was changed."
	}
	var options []caelusetcd.Option
	if c.Force {
		options = append(options, caelusetcd.Force())
	}
	if err := act(ctx, client, etcd.Prefix, file, options...); err != nil {
		return c.named(err)
	}
	if bytes.Equal(before.File, file) {
		con.Note("%s is already version %d of %s.", c.File, before.Version, etcd.Prefix)
		return nil
	}
	// Only now, since a file that was refused may hold a password.
	_, err = fmt.Fprint(con.Out, udiff.Unified(fmt.Sprint("version ", before.Version), c.File, string(before.File), string(file)))
	con.Note(outcome, c.File, etcd.Prefix)
	return err
}

// named puts the file's path in a mistake of its own.
func (c *publishCommand) named(err error) error {
	if mistake, ok := err.(*caelus.ConfigError); ok { //nolint:errorlint // a wrapped one is the published file's
		mistake.Path = c.File
	}
	if errors.Is(err, caelusetcd.ErrRelocation) || errors.Is(err, caelus.ErrReshard) {
		return fmt.Errorf("%w\nTo move a schema, use caelus-fleet move. To publish all the same, add --force", err)
	}
	return err
}

type showCommand struct{}

func (showCommand) Run(ctx context.Context, etcd *etcdFlags, con *cli.Console) error {
	client, err := etcd.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	state, err := store.New(client, etcd.Prefix).Published(ctx)
	if err != nil {
		return err
	}
	con.Note("Version %d of %s:", state.Version, etcd.Prefix)
	_, err = con.Out.Write(state.File)
	return err
}
