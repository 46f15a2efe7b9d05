package cli

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Terminal is where progress bars are drawn: Err if that is a terminal, and otherwise nowhere.
func (c *Console) Terminal() io.Writer {
	if file, ok := c.Err.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return io.Discard
}
