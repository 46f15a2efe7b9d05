// Caelus-fleet publishes a fleet's configuration to etcd, lists its members and moves its tenants.
package main

import (
	"github.com/alecthomas/kong"

	"github.com/caelus/caelus/internal/cli"
)

// commands is the command line. A command's Run method may ask for a
// context.Context, which a signal cancels, a *cli.Console and the *etcdFlags.
type commands struct {
	Etcd etcdFlags `embed:"" group:"etcd"`

	Publish publishCommand `cmd:"" help:"Make a file the fleet's configuration, and show what changes."`
	Show    showCommand    `cmd:"" help:"Print the published configuration."`
	Members membersCommand `cmd:"" help:"List the members, with their versions, shares and demand."`
	Demo    demoCommand    `cmd:"" help:"Show members sharing a budget and a tenant moving, on a throwaway etcd and servers."`

	Move        moveCommand        `cmd:"" help:"Move a schema to another host."`
	Moves       movesCommand       `cmd:"" help:"List the schemas that have moved or are moving."`
	Resume      resumeCommand      `cmd:"" help:"Finish an unfinished move, taking it over from its mover."`
	Undo        undoCommand        `cmd:"" help:"Undo an unfinished move, taking it over from its mover."`
	DropOldCopy dropOldCopyCommand `cmd:"" help:"Drop the data that a move left on a host."`

	Version kong.VersionFlag `help:"Print the version and exit."`
}

func program() cli.Program {
	c := new(commands)
	return cli.Program{
		Name: "caelus-fleet", Description: "Tools for the processes that share Caelus's configuration through etcd.",
		Commands: c, Options: []kong.Option{kong.Bind(&c.Etcd)},
	}
}

func main() { program().Main() }
