package check

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/go-sql-driver/mysql"
)

// A connection gives each statement a time limit, so that a server which falls
// silent is a finding and not a hang.
type connection struct {
	conn    *sql.Conn
	timeout time.Duration
}

func (c connection) exec(ctx context.Context, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	_, err := c.conn.ExecContext(ctx, statement)
	return err
}

// query passes each row to use as text, with "" for NULL.
func (c connection) query(ctx context.Context, statement string, use func(columns, row []string)) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	rows, err := c.conn.QueryContext(ctx, statement)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	cells, targets, row := make([]sql.NullString, len(columns)), make([]any, len(columns)), make([]string, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, cell := range cells {
			row[i] = cell.String
		}
		use(columns, row)
	}
	return rows.Err()
}

// The servers' error numbers, under their own names.
const (
	erConCount               = 1040
	erDBAccessDenied         = 1044
	erAccessDenied           = 1045
	erHostIsBlocked          = 1129
	erHostNotPrivileged      = 1130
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
