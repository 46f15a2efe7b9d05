package main

import (
	"context"
	"errors"

	"github.com/caelus/caelus/internal/cli"
	"github.com/caelus/caelus/internal/demo"
)

// demoCommand takes most of its flags, and their validation, from demo.Options.
type demoCommand struct {
	demo.Options
	Serve bool   `help:"Keep a load running on Caelus and serve its status page on loopback, until Ctrl-C."`
	Port  uint16 `help:"Port for --serve; by default any free one." placeholder:"N"`
}

func (c *demoCommand) Run(ctx context.Context, con *cli.Console) error {
	if c.Serve {
		return demo.Serve(ctx, c.Options, c.Port, con.Out, con.Terminal())
	}
	if c.Port != 0 {
		return cli.Usage(errors.New("--port is for the status page: add --serve"))
	}
	return demo.Compare(ctx, c.Options, con.Out, con.Terminal())
}
