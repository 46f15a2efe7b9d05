package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/cli"
	"github.com/caelus/caelus/internal/config"
)

type checkCommand struct {
	File      string         `arg:"" help:"The configuration file."`
	Instances *instanceCount `placeholder:"N" help:"Add the capacity plan for N copies of the service."`
	Offline   bool           `help:"Print the resolved settings and the shard map without connecting."`
	JSON      bool           `name:"json" help:"Print the report as JSON."`
}

// An instanceCount is a number of copies of the service.
type instanceCount int

// Validate is called by the parser.
func (n instanceCount) Validate() error {
	if n < 1 || n > 1_000_000 {
		return errors.New("must be from 1 to 1,000,000")
	}
	return nil
}

// Help is the command's long description.
func (*checkCommand) Help() string {
	return "Reaches every server in parallel, with the file's own account. An unreachable server, refused credentials, " +
		"a missing schema, a read-only primary, a gap between tenants' roles and connections that do not fit are errors, and give exit code 1. Advice does not."
}

// Run checks the file.
func (c *checkCommand) Run(ctx context.Context, con *cli.Console) error {
	plan, err := config.LoadPlan(c.File)
	switch {
	case errors.As(err, new(*fs.PathError)):
		return cli.Usage(err)
	case err != nil && c.JSON:
		return c.print(con, check.Invalid(err))
	case err != nil:
		return err
	}
	instances := 0
	if c.Instances != nil {
		instances = int(*c.Instances)
	}
	if c.Offline {
		return c.print(con, check.Offline(plan, instances))
	}
	servers := check.Servers(plan)
	if err := check.Survey(ctx, plan, servers, serverProgress(con, len(servers))); err != nil {
		return err
	}
	return c.print(con, check.Compare(plan, servers, instances))
}

func (c *checkCommand) print(con *cli.Console, report *check.Report) (err error) {
	if c.JSON {
		encoder := json.NewEncoder(con.Out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	} else {
		err = report.WriteText(con.Out)
	}
	if err == nil && !report.OK {
		return cli.ErrReported
	}
	return err
}
