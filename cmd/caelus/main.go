// Caelus checks and writes configurations for the Caelus connection pool, and
// demonstrates the pool on throwaway servers.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
)

const (
	exitOK          = 0
	exitProblems    = 1
	exitUsage       = 2
	exitInterrupted = 130 // as shells report Ctrl-C
)

// commands is the command line. A command's Run method may ask for a
// context.Context, which a signal cancels, and for a *console.
type commands struct {
	Check checkCommand `cmd:"" help:"Compare a configuration file with its servers."`
	Init  initCommand  `cmd:"" help:"Write a configuration file for existing servers."`
	Demo  demoCommand  `cmd:"" help:"Compare Caelus with a stock pool per schema, on throwaway servers."`

	Version kong.VersionFlag `help:"Print the version and exit."`
}

// console is where a command writes: results to out, and all else to err.
type console struct{ out, err io.Writer }

// A usageError is a fault in the command line that parsing alone does not show.
type usageError struct{ error }

// errReported fails a command that has already said why.
var errReported = errors.New("problems found")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := run(ctx, os.Args[1:], &console{os.Stdout, os.Stderr})
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, con *console) int {
	answered := false // by --help or --version
	parser := kong.Must(new(commands),
		kong.Name("caelus"),
		kong.Description("Tools for the Caelus MySQL connection pool.\n\nExit codes: 0 fine, 1 problems found, 2 bad usage."),
		kong.Vars{"version": "caelus " + version()},
		kong.Writers(con.out, con.err),
		kong.Exit(func(int) { answered = true }),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(con),
	)
	command, err := parser.Parse(args)
	switch {
	case answered:
		return exitOK
	case err != nil:
		err = usageError{err}
	default:
		err = command.Run()
	}
	return report(ctx, err, con)
}

// report prints a command's error and returns the exit code.
func report(ctx context.Context, err error, con *console) int {
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errReported):
		return exitProblems
	case ctx.Err() != nil:
		con.note("caelus: interrupted")
		return exitInterrupted
	case errors.As(err, new(usageError)):
		con.note("caelus: %v\nRun caelus --help, or caelus COMMAND --help, for usage.", err)
		return exitUsage
	}
	con.note("caelus: %v", err)
	return exitProblems
}

// note writes a line to standard error, whose own failure has nowhere to go.
func (c *console) note(format string, args ...any) { _, _ = fmt.Fprintf(c.err, format+"\n", args...) }

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
