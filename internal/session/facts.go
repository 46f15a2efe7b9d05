package session

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/sqlscan"
)

// Facts are what a session learnt when it was dialled. They never change.
type Facts struct {
	Addr        string
	ID          uint64 // the server's number for the connection
	Run         Run
	Mode        sqlscan.Mode
	WaitTimeout time.Duration
	ReadOnly    bool // the server is
	Chains      bool // a plain COMMIT or ROLLBACK begins another transaction

	mariaDB           bool
	charset           string
	rollbackOnTimeout bool
}

// A Run is one server between a start and a stop. Connection ids are unique
// only within it.
type Run struct {
	server  string
	started int64 // Unix seconds; zero if the server would not say
}

// Known reports whether the server said when it started.
func (r Run) Known() bool { return r.started != 0 }

// Same reports whether both are the same run. A start time is good to a second.
func (r Run) Same(other Run) bool {
	return r.server == other.server && r.Known() && max(r.started-other.started, other.started-r.started) <= 1
}

const factsQuery = `SELECT CONNECTION_ID() AS id, UNIX_TIMESTAMP() AS now,
@@version AS version, @@hostname AS hostname, @@port AS port, @@server_id AS server_id,
@@sql_mode AS sql_mode, @@character_set_client AS charset, @@wait_timeout AS wait_timeout,
@@completion_type AS completion_type, @@read_only AS read_only, @@innodb_read_only AS innodb_read_only,
@@innodb_rollback_on_timeout AS rollback_on_timeout, ` + limitColumns + ` LIMIT 1`

const limitColumns = "@@max_prepared_stmt_count AS max_statements, @@max_connections AS max_connections"

func (s *Session) learnFacts() error {
	status, err := s.status()
	if err != nil {
		return err
	}
	row, err := s.selectRow(factsQuery)
	if err != nil {
		return err
	}
	s.ID = uint64(row.Int("id"))
	s.Run.server = row["hostname"] + " " + row["port"] + " " + row["server_id"]
	if _, ok := status["Uptime"]; ok {
		s.Run.started = row.Int("now") - status.Int("Uptime")
	}
	s.mariaDB, s.charset = strings.Contains(row["version"], "MariaDB"), row["charset"]
	s.Mode = sqlscan.ModeOf(row["sql_mode"], s.charset)
	s.WaitTimeout = time.Duration(row.Int("wait_timeout")) * time.Second
	s.ReadOnly = row.on("read_only") || row.on("innodb_read_only")
	s.Chains = row["completion_type"] == "CHAIN"
	s.rollbackOnTimeout = row.on("rollback_on_timeout")
	s.cache.budget.record(status, row)
	return nil
}

// status is empty behind a proxy that refuses the question.
func (s *Session) status() (Row, error) {
	rows, err := s.Select("SHOW GLOBAL STATUS WHERE Variable_name IN ('Uptime', 'Prepared_stmt_count')")
	if err != nil && s.Lost(err) {
		return nil, err
	}
	status := Row{}
	for _, row := range rows {
		status[row["Variable_name"]] = row["Value"]
	}
	return status, nil
}

// A Row holds one row of the pool's own queries as text. NULLs are absent.
type Row map[string]string

// Int is zero for a column that is not a number.
func (r Row) Int(column string) int64 {
	n, _ := strconv.ParseInt(r[column], 10, 64)
	return n
}

func (r Row) on(column string) bool { return r[column] != "0" && r[column] != "OFF" }

func (s *Session) selectRow(query string) (Row, error) {
	rows, err := s.Select(query)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("the server returned no row for its variables")
	}
	return rows[0], nil
}

// Select runs one of the pool's own queries.
func (s *Session) Select(query string) ([]Row, error) {
	rows, err := s.conn.Query(query, nil)
	if err != nil {
		return nil, err
	}
	columns := rows.Columns()
	values := make([]driver.Value, len(columns))
	var all []Row
	for err = rows.Next(values); err == nil; err = rows.Next(values) {
		all = append(all, textRow(columns, values))
	}
	if closeErr := rows.Close(); errors.Is(err, io.EOF) {
		err = closeErr
	}
	return all, err
}

func textRow(columns []string, values []driver.Value) Row {
	row := make(Row, len(columns))
	for i, column := range columns {
		column = column[strings.LastIndexByte(column, '.')+1:] // columnsWithAlias puts the table first
		switch v := values[i].(type) {
		case nil:
		case []byte:
			row[column] = string(v)
		case bool: // with tinyInt1IsBool
			row[column] = map[bool]string{false: "0", true: "1"}[v]
		default:
			row[column] = fmt.Sprint(v)
		}
	}
	return row
}
