package dialect

import (
	"errors"
	"maps"
	"strconv"
	"strings"
)

// A Row holds one row of the pool's own queries as text. NULLs are absent.
type Row map[string]string

// ColumnName returns a column's key in a Row. The DSN's columnsWithAlias puts its table first.
func ColumnName(column string) string { return column[strings.LastIndexByte(column, '.')+1:] }

// Int is zero for a column that is not a number.
func (r Row) Int(column string) int64 {
	n, _ := strconv.ParseInt(r[column], 10, 64)
	return n
}

func (r Row) uint(column string) uint64 {
	n, _ := strconv.ParseUint(r[column], 10, 64)
	return n
}

func (r Row) has(column string) bool {
	_, ok := r[column]
	return ok
}

// either returns a column's name on this server, of the two that it has had.
func (r Row) either(name, oldName string) string {
	if r.has(name) {
		return name
	}
	return oldName
}

// Sole returns the value of a row's only column, whatever its name.
func (r Row) Sole() string {
	for _, value := range r {
		return value
	}
	return ""
}

// over returns base with the values of more in place of its own.
func over(base, more Row) Row {
	both := maps.Clone(base)
	maps.Copy(both, more)
	return both
}

func (r Row) on(column string) bool { return r[column] != "0" && r[column] != "OFF" }

// A Conn is a connection on which the pool can ask its own questions.
type Conn interface {
	Select(query string) ([]Row, error)
	// Lost reports whether the connection is unusable after err.
	Lost(err error) bool
}

// ErrNoRow is the error of a question that no row answered.
var ErrNoRow = errors.New("the server returned no row")

// SelectRow asks a question that one row answers.
func SelectRow(c Conn, query string) (Row, error) {
	rows, err := c.Select(query)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, ErrNoRow
	}
	return rows[0], nil
}
