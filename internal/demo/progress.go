package demo

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

func newBar(w io.Writer, label string, steps int) *progressbar.ProgressBar {
	return progressbar.NewOptions(steps,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(fmt.Sprintf("%-14s", label)),
		progressbar.OptionSetWidth(30),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)
}

// showClock fills a bar over d. Its one goroutine lives until finish is called,
// so it cancels out of a difference between two counts of goroutines.
func showClock(w io.Writer, label string, d time.Duration) (finish func()) {
	const steps = 20
	bar := newBar(w, label, steps)
	stop := make(chan struct{})
	go func() {
		ticker := time.NewTicker(d / steps)
		defer ticker.Stop()
		for step := 1; ; step++ {
			select {
			case <-stop:
				return
			case <-ticker.C:
				_ = bar.Set(min(step, steps-1))
			}
		}
	}()
	return func() {
		stop <- struct{}{}
		_ = bar.Finish()
	}
}
