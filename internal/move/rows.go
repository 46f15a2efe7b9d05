package move

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// Tables is what a caller's function is to copy. The root package documents it.
type Tables struct {
	Schema           string
	Names            []string
	From, To         *sql.Conn
	FromAddr, ToAddr string
}

// insertSize is the length past which an INSERT takes no more rows.
const insertSize = 512 << 10

// A loader runs the INSERTs of a copy, in the session that holds the target's lock.
type loader func(ctx context.Context, statement string) error

func (m *Move) copyRows(ctx context.Context, source, target *session, tables []contents) error {
	var copied, total int64
	for _, c := range tables {
		total += c.digest.rows
	}
	m.Report(Copying, 0, total)
	load := func(ctx context.Context, statement string) error {
		result, err := target.conn.ExecContext(ctx, statement)
		if err != nil {
			return target.blame(err)
		}
		rows, _ := result.RowsAffected() // this driver never fails it
		copied += rows
		m.Report(Copying, min(copied, total), total)
		return nil
	}

	var others []string
	for _, c := range tables {
		if !c.Sequence && (m.Copy != nil || source.toolCanLogIn() && c.survivesDump()) {
			others = append(others, c.Kept)
		} else if err := copyDirectly(ctx, source, c, load); err != nil {
			return fmt.Errorf("copy table %s: %w", quote(c.Name), err)
		}
	}
	if len(others) == 0 {
		return nil
	}
	if m.Copy == nil {
		return source.dump(ctx, others, func(ctx context.Context, statement string) error {
			return blameTable(load(ctx, statement), statement, tables)
		})
	}
	err := m.Copy(ctx, Tables{m.Schema, others, source.conn, target.conn, source.login.Addr, target.login.Addr})
	if err != nil {
		return fmt.Errorf("the copy function: %w", err)
	}
	m.Report(Copying, total, total)
	for _, s := range []*session{source, target} { // whatever the function has changed in them
		if err := s.exec(ctx, usualSettings, lastingSettings, "USE "+quote(m.Schema)); err != nil {
			return err
		}
	}
	return nil
}

// survivesDump is false for a table with a history, which the tools leave out, or with no column to insert into.
func (c contents) survivesDump() bool {
	return !c.versioned && slices.ContainsFunc(c.columns, func(c column) bool { return !c.generated }) &&
		!slices.ContainsFunc(c.columns, func(c column) bool { return !c.survivesDump() })
}

// blameTable names the table for which an INSERT has failed.
func blameTable(err error, statement string, tables []contents) error {
	if err == nil {
		return nil
	}
	for _, c := range tables {
		if strings.HasPrefix(statement, "INSERT INTO "+quote(c.Kept)) {
			return fmt.Errorf("copy table %s: %w", quote(c.Name), err)
		}
	}
	return err
}

// copyDirectly reads a table through the mover's own session.
func copyDirectly(ctx context.Context, source *session, c contents, load loader) error {
	var expressions []string
	for _, column := range c.columns {
		if column.generated {
			expressions = append(expressions, "NULL")
		} else {
			expressions = append(expressions, column.exact())
		}
	}
	head := "INSERT INTO " + quote(c.Kept) + " (" + quoteAll(c.columnNames()) + ") VALUES "
	if c.versioned {
		head = "SET STATEMENT system_versioning_insert_history=1 FOR " + head
	}
	var rows strings.Builder
	flush := func() error {
		defer rows.Reset()
		return load(ctx, head+rows.String())
	}
	err := source.each(ctx, "SELECT "+strings.Join(expressions, ",")+c.from(c.Kept), nil, func(_ []string, values [][]byte) error {
		if rows.Len() > 0 {
			rows.WriteByte(',')
		}
		if err := c.writeRow(&rows, values); err != nil {
			return err
		}
		if rows.Len() < insertSize {
			return nil
		}
		return flush()
	})
	if err != nil || rows.Len() == 0 {
		return err
	}
	return flush()
}

func (c contents) writeRow(to *strings.Builder, values [][]byte) error {
	separator := "("
	for i, value := range values {
		literal, err := c.columns[i].literal(value)
		if err != nil {
			return fmt.Errorf("column %s: %w", quote(c.columns[i].name), err)
		}
		to.WriteString(separator)
		to.WriteString(literal)
		separator = ","
	}
	return to.WriteByte(')')
}
