package main

import (
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// serverProgress counts visited servers on a bar, which only a terminal is
// shown. The bar goes when the last of them has been counted.
func (c *console) serverProgress(servers int) (visited func()) {
	file, ok := c.err.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return func() {}
	}
	bar := progressbar.NewOptions(servers,
		progressbar.OptionSetWriter(file),
		progressbar.OptionSetDescription("Asking servers"),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)
	return func() { _ = bar.Add(1) }
}
