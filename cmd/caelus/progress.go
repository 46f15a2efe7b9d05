package main

import (
	"github.com/schollz/progressbar/v3"

	"github.com/caelus/caelus/internal/cli"
)

// serverProgress counts visited servers on a bar, which goes when the last of them has been counted.
func serverProgress(c *cli.Console, servers int) (visited func()) {
	bar := progressbar.NewOptions(servers,
		progressbar.OptionSetWriter(c.Terminal()),
		progressbar.OptionSetDescription("Asking servers"),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)
	return func() { _ = bar.Add(1) }
}
