package move

import (
	"context"
	"fmt"
	"strings"
)

// contents describes a table's rows.
type contents struct {
	table
	columns   []column
	versioned bool // MariaDB keeps its history
	digest    digest
}

// A digest does not depend on the order of the rows, on their format, or on the server's version.
type digest struct {
	rows int64
	sum  string
}

// describe returns the fenced tables, with no digests.
func (s *session) describe(ctx context.Context, listsJSONTypes bool) ([]contents, error) {
	all, err := s.objects(ctx)
	if err != nil {
		return nil, err
	}
	tables := make([]contents, len(s.record.Tables))
	for i, t := range s.record.Tables {
		tables[i] = contents{table: t, versioned: all[t.Kept] == "SYSTEM VERSIONED"}
		if tables[i].columns, err = s.columns(ctx, tables[i], listsJSONTypes); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// survey returns the fenced tables, with their digests.
func (s *session) survey(ctx context.Context, listsJSONTypes bool) ([]contents, error) {
	tables, err := s.describe(ctx, listsJSONTypes)
	if err != nil {
		return nil, err
	}
	for i, c := range tables {
		if tables[i].digest, err = s.digest(ctx, c, c.Kept); err != nil {
			return nil, fmt.Errorf("read table %s: %w", quote(c.Name), err)
		}
	}
	return tables, nil
}

func (c contents) from(name string) string {
	if c.versioned {
		return " FROM " + quote(name) + " FOR SYSTEM_TIME ALL"
	}
	return " FROM " + quote(name)
}

func (c contents) columnNames() (names []string) {
	for _, column := range c.columns {
		names = append(names, column.name)
	}
	return names
}

// digest sums a hash of each row. It hashes each value first, since a joined row may be longer than the server allows.
func (s *session) digest(ctx context.Context, c contents, name string) (d digest, err error) {
	values := []string{"''"}
	for _, column := range c.columns {
		if !column.virtual { // an expression is also NULL if its value is longer than the server allows
			values = append(values, "IFNULL(CRC32("+column.compared()+"), CONCAT('null', "+quote(column.name)+" IS NULL))")
		}
	}
	hash := "CAST(CONV(LEFT(SHA2(CONCAT_WS(','," + strings.Join(values, ",") + "), 256), 15), 16, 10) AS UNSIGNED)"
	err = s.conn.QueryRowContext(ctx, "SELECT COUNT(*), IFNULL(SUM("+hash+"), 0)"+c.from(name)).Scan(&d.rows, &d.sum)
	return d, s.blame(err)
}

// compare checks the target's sealed tables against the source's survey.
func (s *session) compare(ctx context.Context, tables []contents) error {
	for _, c := range tables {
		got, err := s.digest(ctx, c, sealed(c.Kept))
		if err != nil {
			return err
		}
		if got.rows != c.digest.rows {
			return fmt.Errorf("table %s has %d rows, and its copy has %d", quote(c.Name), c.digest.rows, got.rows)
		}
		if got != c.digest {
			return fmt.Errorf("table %s and its copy have different values%s", quote(c.Name), c.likelyCause())
		}
	}
	return s.refuseNewTables(ctx)
}

// likelyCause names the columns that may hold what no INSERT can give.
func (c contents) likelyCause() (causes string) {
	for _, column := range c.columns {
		if column.generated && !column.virtual {
			causes += "; perhaps column " + quote(column.name) + " depends on the time zone"
		} else if column.kind == "json" || column.kind == typedJSON {
			causes += "; perhaps column " + quote(column.name) + " has a value of a type that JSON text lacks"
		}
	}
	return causes
}
