package transport

import (
	"io"
	"slices"

	"github.com/caelus/caelus/internal/dialect"
)

// SkipRow reads a row that nobody wants, and returns about its size, which is zero if the rows had ended.
func (c *Conn) SkipRow(rows Rows) (size int, err error) {
	const valueSize = 4 // beyond a string's bytes
	columns := len(rows.Columns())
	c.row = slices.Grow(c.row[:0], columns)[:columns]
	defer clear(c.row)
	err = rows.Next(c.row)
	if err == io.EOF { //nolint:errorlint // a lost connection may wrap an EOF
		return 0, nil
	}
	if err != nil && (dialect.Number(err) != 0 || c.Lost(err)) { // any other is a value that cannot be converted
		return 0, err
	}
	for _, value := range c.row {
		text, _ := value.([]byte)
		size += valueSize + len(text)
	}
	return size, nil
}

// Skip reads about limit bytes of such rows, unless interrupted gives an error
// first. It reports whether it has stopped for the limit.
func (c *Conn) Skip(rows Rows, limit int, interrupted func() error) (more bool, err error) {
	for limit > 0 {
		size, err := c.SkipRow(rows)
		if size == 0 || interrupted() != nil {
			return false, err
		}
		limit -= size
	}
	return true, nil
}
