// Package cli runs a command line, and gives the project's commands the same errors and exit codes.
package cli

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

// The exit codes.
const (
	ExitOK          = 0
	ExitProblems    = 1
	ExitUsage       = 2
	ExitInterrupted = 130 // as shells report Ctrl-C
)

// ErrReported fails a command that has already said why.
var ErrReported = errors.New("problems found")

type usageError struct{ error }

// Usage marks a fault in the command line that parsing alone does not show.
func Usage(err error) error { return usageError{err} }

// A Console is where a command writes: results to Out, and all else to Err.
type Console struct{ Out, Err io.Writer }

// Note writes a line to standard error, whose own failure has nowhere to go.
func (c *Console) Note(format string, args ...any) { _, _ = fmt.Fprintf(c.Err, format+"\n", args...) }

// A Program is a command line. Its commands' Run methods may ask for a
// context.Context, which a signal cancels, and for a *Console.
type Program struct {
	Name, Description string
	Commands          any // kong's grammar
	Options           []kong.Option
}

// Main runs the process's own command line, and exits.
func (p Program) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := p.Run(ctx, os.Args[1:], &Console{os.Stdout, os.Stderr})
	stop()
	os.Exit(code)
}

// Run runs one command, prints its error and returns the exit code.
func (p Program) Run(ctx context.Context, args []string, con *Console) int {
	answered := false // by --help or --version
	parser := kong.Must(p.Commands, append([]kong.Option{
		kong.Name(p.Name),
		kong.Description(p.Description + "\n\nExit codes: 0 fine, 1 problems found, 2 bad usage."),
		kong.Vars{"version": p.Name + " " + version()},
		kong.Writers(con.Out, con.Err),
		kong.Exit(func(int) { answered = true }),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(con),
	}, p.Options...)...)
	command, err := parser.Parse(args)
	switch {
	case answered:
		return ExitOK
	case err != nil:
		err = Usage(err)
	default:
		err = command.Run()
	}
	return p.report(ctx, err, con)
}

func (p Program) report(ctx context.Context, err error, con *Console) int {
	switch {
	case err == nil:
		return ExitOK
	case errors.Is(err, ErrReported):
		return ExitProblems
	case ctx.Err() != nil:
		con.Note("%s: interrupted", p.Name)
		return ExitInterrupted
	case errors.As(err, new(usageError)):
		con.Note("%[1]s: %[2]v\nRun %[1]s --help, or %[1]s COMMAND --help, for usage.", p.Name, err)
		return ExitUsage
	}
	con.Note("%s: %v", p.Name, err)
	return ExitProblems
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
