package main

import (
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/cli"
)

var stepTexts = map[string]string{
	"holding":   "Waiting for the members to hold the schema's calls",
	"fencing":   "Fencing the source",
	"copying":   "Copying",
	"comparing": "Comparing the copy with the source",
	"opening":   "Opening the target",
	"undoing":   "Undoing the move",
}

// A moveDisplay gives each step a line, and the rows a bar.
type moveDisplay struct {
	con  *cli.Console
	step string
	bar  *progressbar.ProgressBar
}

func (d *moveDisplay) show(p caelus.MoveProgress) {
	if p.Step != d.step {
		d.endBar()
		d.step = p.Step
		d.con.Note("%s", stepTexts[p.Step])
	}
	if p.TotalRows == 0 {
		return
	}
	if d.bar == nil {
		d.bar = progressbar.NewOptions64(p.TotalRows, progressbar.OptionSetWriter(d.con.Terminal()), progressbar.OptionSetDescription("Rows"),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = d.bar.Set64(p.Rows)
}

func (d *moveDisplay) endBar() {
	if d.bar != nil {
		_ = d.bar.Clear()
		d.bar = nil
	}
}
