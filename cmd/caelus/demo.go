package main

import (
	"context"

	"github.com/caelus/caelus/internal/demo"
)

// demoCommand takes its flags, and their validation, from demo.Options.
type demoCommand struct {
	demo.Options
}

func (c *demoCommand) Run(ctx context.Context, con *console) error {
	return demo.Compare(ctx, c.Options, con.out, con.err)
}
