package move

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/roles"
)

// usualSettings make a session independent of the server's defaults. The mode lets in
// every value that a table can already hold. Definitions are made under their own, and then these return.
const usualSettings = "SET NAMES utf8mb4, time_zone='+00:00', sql_mode='NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ALLOW_INVALID_DATES'"

const lastingSettings = `SET autocommit=1, foreign_key_checks=0, sql_quote_show_create=1, sql_safe_updates=0, sql_big_selects=1,
	sql_select_limit=18446744073709551615, lock_wait_timeout=30, wait_timeout=604800, net_write_timeout=3600, group_concat_max_len=1073741824
	/*M! , max_statement_time=0, check_constraint_checks=0 */ /*!50708 , max_execution_time=0 */`

// A session is a mover's one connection to a server. It never dials again, since its
// right to change the schema is a lock that ends with it.
type session struct {
	host   *config.HostPlan
	schema string
	login  *mysql.Config
	db     *sql.DB
	conn   *sql.Conn

	id            int64
	version       string
	mariaDB       bool
	hasJSONTable  bool // MySQL's JSON_TABLE
	hidesAccounts bool // the account may not read others' grants
	canProtect    bool // the server has read-only schemas

	exists    bool // the schema does, and is the session's current one
	record    record
	collation string // the last that a target was given for a program
}

// connect opens a session on the host's primary, and reads the schema's state.
func connect(ctx context.Context, host *config.HostPlan, schema string) (*session, error) {
	addrs := []string{host.Addr}
	if host.FollowPrimary {
		addrs = append(addrs, host.Replicas...)
	}
	var errs []error
	for _, addr := range addrs {
		s := &session{host: host, schema: schema}
		err := s.open(ctx, addr)
		if err == nil {
			return s, nil
		}
		s.close()
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

func (s *session) open(ctx context.Context, addr string) error {
	if err := s.dial(ctx, addr); err != nil {
		return s.blame(err)
	}
	if err := s.exec(ctx, usualSettings, lastingSettings); err != nil {
		return err
	}
	if s.host.AdminRole != "" {
		if err := s.exec(ctx, dialect.SetRole(s.host.AdminRole)); err != nil {
			return err
		}
	}
	var readOnly bool
	err := s.conn.QueryRowContext(ctx, `SELECT CONNECTION_ID(), SUBSTRING_INDEX(VERSION(), '-', 1), VERSION() LIKE '%MariaDB%',
		0 /*!80004 + 1 */, 0 /*!80022 + 1 */, CONCAT(@@read_only) NOT IN ('0', 'OFF')`).
		Scan(&s.id, &s.version, &s.mariaDB, &s.hasJSONTable, &s.canProtect, &readOnly)
	if err != nil {
		return s.blame(err)
	}
	if readOnly {
		return s.blame(fmt.Errorf("%s is read-only", addr))
	}
	return s.readRecord(ctx)
}

func (s *session) dial(ctx context.Context, addr string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.host.DialTimeout)
	defer cancel()
	if s.login, err = s.host.Driver(ctx, addr); err != nil {
		return err
	}
	// What the DSN says of the application's sessions does not suit a copy.
	l := s.login
	l.DBName, l.Params, l.ReadTimeout, l.WriteTimeout, l.MaxAllowedPacket = "", nil, 0, 0, 0
	l.InterpolateParams, l.MultiStatements, l.ParseTime, l.ColumnsWithAlias, l.Logger = true, false, false, false, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(l)
	if err != nil {
		return err
	}
	s.db = sql.OpenDB(connector)
	s.conn, err = s.db.Conn(ctx)
	return err
}

func (s *session) close() {
	if s.conn != nil {
		_ = s.conn.Close()
	}
	if s.db != nil {
		_ = s.db.Close()
	}
}

func (s *session) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("host %s: %w", s.host.Name, err)
}

// exec stops at the first error.
func (s *session) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(ctx, statement); err != nil {
			return s.blame(err)
		}
	}
	return nil
}

// each calls visit with the columns' names and each row. A NULL is a nil value.
func (s *session) each(ctx context.Context, query string, args []any, visit func(names []string, values [][]byte) error) error {
	rows, err := s.conn.QueryContext(ctx, query, args...)
	if err != nil {
		return s.blame(err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return s.blame(err)
	}
	values, targets := make([][]byte, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return s.blame(err)
		}
		if err := visit(names, values); err != nil {
			return err
		}
	}
	return s.blame(rows.Err())
}

// query returns a small result as texts, in which NULL is empty.
func (s *session) query(ctx context.Context, query string, args ...any) (rows [][]string, err error) {
	err = s.each(ctx, query, args, func(_ []string, values [][]byte) error {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// column returns a result's first column.
func (s *session) column(ctx context.Context, query string, args ...any) (values []string, err error) {
	rows, err := s.query(ctx, query, args...)
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values, err
}

// unconverted runs fn while results keep the bytes that the server stores.
func (s *session) unconverted(ctx context.Context, fn func() error) error {
	if err := s.exec(ctx, "SET character_set_results=binary"); err != nil {
		return err
	}
	if err := fn(); err != nil {
		return err
	}
	return s.exec(ctx, usualSettings)
}

func (s *session) roleQuery(ctx context.Context) roles.Query {
	return func(statement string) ([]string, error) { return s.column(ctx, statement) }
}

func quote(name string) string { return roles.Quote(name) }

func quoteAll(names []string) string {
	quoted := slices.Clone(names)
	for i, name := range names {
		quoted[i] = quote(name)
	}
	return strings.Join(quoted, ",")
}

// isCurrent is the condition that a column of information_schema names the current
// schema. Some of those columns ignore case, and schemas' names need not.
func isCurrent(column string) string {
	return fmt.Sprintf("%[1]s = DATABASE() AND CAST(%[1]s AS BINARY) = CAST(DATABASE() AS BINARY)", column)
}
