// Caelus checks and writes configurations for the Caelus connection pool, and
// demonstrates the pool on throwaway servers.
package main

import (
	"github.com/alecthomas/kong"

	"github.com/caelus/caelus/internal/cli"
)

type commands struct {
	Check checkCommand `cmd:"" help:"Compare a configuration file with its servers."`
	Init  initCommand  `cmd:"" help:"Write a configuration file for existing servers."`
	Demo  demoCommand  `cmd:"" help:"Compare Caelus with a stock pool per schema, on throwaway servers."`

	Version kong.VersionFlag `help:"Print the version and exit."`
}

func program() cli.Program {
	return cli.Program{Name: "caelus", Description: "Tools for the Caelus MySQL connection pool.", Commands: new(commands)}
}

func main() { program().Main() }
