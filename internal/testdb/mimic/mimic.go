// Package mimic makes a real server, behind a [testdb.Relay], pass for a system that
// the tests cannot run. Each mimic does what that system's source or manual says, in the
// respects that its comment lists, and takes over the relay's Intercept.
package mimic

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// Refuse has the server answer a command with that error, and run nothing.
func Refuse(number uint16, message string) testdb.Action {
	return testdb.Action{Replace: fmt.Sprintf("SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = %d, MESSAGE_TEXT = _utf8mb4 X'%x'", number, message)}
}

// A table is a result, with nil for NULL.
type table struct {
	columns []string
	rows    [][]*string
}

type queryer interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func ask(db queryer, query string) (t table, err error) {
	rows, err := db.QueryContext(context.Background(), query)
	if err != nil {
		return t, err
	}
	defer rows.Close()
	t.columns, err = rows.Columns()
	for err == nil && rows.Next() {
		row, targets := make([]*string, len(t.columns)), make([]any, len(t.columns))
		for i := range row {
			targets[i] = &row[i]
		}
		err, t.rows = rows.Scan(targets...), append(t.rows, row)
	}
	return t, errors.Join(err, rows.Err())
}

// answer has the server give that result, or that error.
func answer(t table, err error) testdb.Action {
	if refusal := (*mysql.MySQLError)(nil); errors.As(err, &refusal) {
		return Refuse(refusal.Number, refusal.Message)
	} else if err != nil {
		return testdb.Action{Fault: testdb.DropCommand}
	}
	selects := []string{selectOf(t.columns, make([]*string, len(t.columns))) + " FROM DUAL WHERE FALSE"}
	for _, row := range t.rows {
		selects = append(selects, selectOf(t.columns, row))
	}
	return testdb.Action{Replace: strings.Join(selects, " UNION ALL ")}
}

func selectOf(columns []string, row []*string) string {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = literal(cell) + " AS " + dbtest.Quote(columns[i])
	}
	return "SELECT " + strings.Join(cells, ", ")
}

func literal(text *string) string {
	if text == nil {
		return "NULL"
	}
	return fmt.Sprintf("_utf8mb4 X'%x'", *text)
}

var (
	variable     = regexp.MustCompile(`@@(?i:global\.|session\.)?(\w+)`)
	showsValues  = regexp.MustCompile(`(?i)^SHOW (GLOBAL |SESSION )?(VARIABLES|STATUS)\b`)
	usesSchema   = regexp.MustCompile("(?is)^USE `((?:[^`]|``)+)`")
	selectsFirst = regexp.MustCompile(`(?i)^\s*SELECT\b`)
)

// disguise gives variables and status counters other values, in both ways of asking.
// The empty value hides one from SHOW.
func disguise(server *testdb.Server, c testdb.Command, values map[string]string) testdb.Action {
	if c.Code != testdb.ComQuery {
		return testdb.Action{}
	}
	if showsValues.MatchString(c.Text) {
		t, err := ask(server.Admin, c.Text)
		t.rows = slices.DeleteFunc(t.rows, func(row []*string) bool {
			_, disguised := values[*row[0]]
			return disguised
		})
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if value := values[name]; value != "" && strings.Contains(c.Text, "'"+name+"'") {
				t.rows = append(t.rows, []*string{&name, &value})
			}
		}
		return answer(t, err)
	}
	text := variable.ReplaceAllStringFunc(c.Text, func(reference string) string {
		if value, ok := values[variable.FindStringSubmatch(reference)[1]]; ok {
			return literal(&value)
		}
		return reference
	})
	if text == c.Text {
		return testdb.Action{}
	}
	return testdb.Action{Replace: text}
}

// Version has server, behind relay, claim to be another version.
func Version(relay *testdb.Relay, server *testdb.Server, version string) {
	relay.Intercept(func(c testdb.Command) testdb.Action {
		return disguise(server, c, map[string]string{"version": version, "version_comment": version})
	})
}

// schemaOf returns the schema that a command switches to, if it does.
func schemaOf(c testdb.Command) (string, bool) {
	if use := usesSchema.FindStringSubmatch(c.Text); use != nil && c.Code == testdb.ComQuery {
		return strings.ReplaceAll(use[1], "``", "`"), true
	}
	return c.Text, c.Code == testdb.ComInitDB
}
