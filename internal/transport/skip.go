package transport

import (
	"database/sql/driver"
	"io"

	"github.com/caelus/caelus/internal/dialect"
)

// Skip reads about limit bytes of rows that nobody wants, unless interrupted gives
// an error first. It reports whether it has stopped for the limit.
func (c *Conn) Skip(rows Rows, limit int, interrupted func() error) (more bool, err error) {
	const valueSize = 4 // beyond a string's bytes
	row := make([]driver.Value, len(rows.Columns()))
	for read := 0; read < limit; read += valueSize * len(row) {
		err := rows.Next(row)
		if err != nil && err != io.EOF && (dialect.Number(err) != 0 || c.Lost(err)) { //nolint:errorlint // a lost connection may wrap an EOF
			return false, err
		}
		if err != nil || interrupted() != nil { // the end, or a value that cannot be converted
			return false, nil
		}
		for _, value := range row {
			text, _ := value.([]byte)
			read += len(text)
		}
	}
	return true, nil
}
