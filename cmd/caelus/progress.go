package main

import (
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/caelus/caelus/internal/cli"
)

// progress is where bars are drawn, which only a terminal is shown.
func progress(c *cli.Console) io.Writer {
	if file, ok := c.Err.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return io.Discard
}

// serverProgress counts visited servers on a bar, which goes when the last of them has been counted.
func serverProgress(c *cli.Console, servers int) (visited func()) {
	bar := progressbar.NewOptions(servers,
		progressbar.OptionSetWriter(progress(c)),
		progressbar.OptionSetDescription("Asking servers"),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)
	return func() { _ = bar.Add(1) }
}
