package main

import (
	"context"
	"os"

	"github.com/caelus/caelus/caelusetcd"
)

type publishCommand struct {
	File string `arg:"" type:"existingfile" help:"The configuration file."`
}

func (c *publishCommand) Run(ctx context.Context, etcd *etcdFlags) error {
	file, err := os.ReadFile(c.File)
	if err != nil {
		return err
	}
	client, err := etcd.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	return caelusetcd.Publish(ctx, client, etcd.Prefix, file)
}
