package main

import (
	"context"

	"github.com/caelus/caelus/caelusetcd/internal/demo"
	"github.com/caelus/caelus/internal/cli"
)

type demoCommand struct{}

func (demoCommand) Run(ctx context.Context, con *cli.Console) error { return demo.Run(ctx, con.Out) }
