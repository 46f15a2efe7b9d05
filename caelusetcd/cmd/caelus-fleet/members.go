package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/caelus/caelus/caelusetcd/internal/roster"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/cli"
)

type membersCommand struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func (c *membersCommand) Run(ctx context.Context, etcd *etcdFlags, con *cli.Console) error {
	client, err := etcd.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := roster.Read(ctx, store.New(client, etcd.Prefix))
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(con.Out).Encode(members)
	}
	_, err = fmt.Fprint(con.Out, members)
	return err
}
