package check

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
)

// A connection gives each statement a time limit, so that a server which falls
// silent is a finding and not a hang.
type connection struct {
	ctx     context.Context // the survey's
	conn    *sql.Conn
	timeout time.Duration
}

func (c connection) exec(statement string) error {
	ctx, cancel := context.WithTimeout(c.ctx, c.timeout)
	defer cancel()
	_, err := c.conn.ExecContext(ctx, statement)
	return err
}

// Select returns a statement's rows as text.
func (c connection) Select(statement string) ([]dialect.Row, error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.timeout)
	defer cancel()
	rows, err := c.conn.QueryContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	var all []dialect.Row
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := dialect.Row{}
		for i, cell := range cells {
			if cell.Valid {
				row[dialect.ColumnName(columns[i])] = cell.String
			}
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// column returns the only column of a statement's rows.
func (c connection) column(statement string) (values []string, err error) {
	rows, err := c.Select(statement)
	for _, row := range rows {
		values = append(values, row.Sole())
	}
	return values, err
}

// Lost reports whether err is more than the server's refusal of one statement.
func (connection) Lost(err error) bool {
	return errorNumber(err) == 0 || dialect.Means(err, dialect.Fatal)
}

// The servers' error numbers, under their own names.
const (
	erConCount               = 1040
	erDBAccessDenied         = 1044
	erAccessDenied           = 1045
	erHostIsBlocked          = 1129
	erHostNotPrivileged      = 1130
	erTableAccessDenied      = 1142
	erTooManyUserConnections = 1203
	erUserLimitReached       = 1226
	erSpecificAccessDenied   = 1227
	erAccessDeniedNoPassword = 1698
	erMustChangePassword     = 1820
	erMustChangePasswordNow  = 1862
	erAccountLockedMySQL     = 3118
	erSecureTransport        = 3159
	erAccountLockedMariaDB   = 4151
)

// errorNumber returns 0 unless err is a server's.
func errorNumber(err error) uint16 {
	if refusal := (*mysql.MySQLError)(nil); errors.As(err, &refusal) {
		return refusal.Number
	}
	return 0
}
