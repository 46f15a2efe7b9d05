package move

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// contents describes a table's rows.
type contents struct {
	table
	columns   []column // those that are stored as given
	versioned bool     // MariaDB keeps its history
	digest    digest
}

type column struct {
	name  string
	float bool // the server's text for it has only six digits
	bytes bool // its value is its bytes, and not a text to parse
}

// A digest does not depend on the order of the rows, on their format, or on the server's version.
type digest struct {
	rows int64
	sum  string
}

var bytesTypes = regexp.MustCompile(`char|text|enum|set|blob|binary|bit|geom|point|linestring|polygon|vector`)

// survey describes the fenced tables.
func (s *session) survey(ctx context.Context) ([]contents, error) {
	all, err := s.objects(ctx)
	if err != nil {
		return nil, err
	}
	tables := make([]contents, len(s.record.Tables))
	for i, t := range s.record.Tables {
		c := contents{table: t, versioned: all[t.Kept] == "SYSTEM VERSIONED"}
		if c.columns, err = s.storedColumns(ctx, c); err == nil {
			c.digest, err = s.digest(ctx, c, t.Kept)
		}
		if err != nil {
			return nil, fmt.Errorf("read table %s: %w", quote(t.Name), err)
		}
		tables[i] = c
	}
	return tables, nil
}

func (s *session) storedColumns(ctx context.Context, c contents) (columns []column, err error) {
	rows, err := s.query(ctx, `SELECT column_name, data_type, generation_expression FROM information_schema.columns
		WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position`, c.Kept)
	hiddenPeriod := c.versioned
	for _, row := range rows {
		name, kind, expression := row[0], row[1], row[2]
		isPeriod := expression == "ROW START" || expression == "ROW END"
		hiddenPeriod = hiddenPeriod && !isPeriod
		if expression == "" || isPeriod {
			columns = append(columns, column{name, kind == "float", bytesTypes.MatchString(kind)})
		}
	}
	if hiddenPeriod {
		columns = append(columns, column{name: "row_start"}, column{name: "row_end"})
	}
	return columns, err
}

// exact is an expression whose bytes give the column's whole value.
func (c column) exact() string {
	if c.float {
		return "CONCAT(" + quote(c.name) + " + 0e0)"
	}
	if c.bytes {
		return "CAST(" + quote(c.name) + " AS BINARY)"
	}
	return "CONVERT(" + quote(c.name) + " USING utf8mb4)"
}

func (c contents) from(name string) string {
	if c.versioned {
		return " FROM " + quote(name) + " FOR SYSTEM_TIME ALL"
	}
	return " FROM " + quote(name)
}

func (c contents) hasFloat() bool {
	return slices.ContainsFunc(c.columns, func(c column) bool { return c.float })
}

// digest sums a hash of each row. It hashes each value first, since a joined row may be longer than the server allows.
func (s *session) digest(ctx context.Context, c contents, name string) (d digest, err error) {
	values := []string{"''"}
	for _, column := range c.columns {
		values = append(values, "IFNULL(CRC32("+column.exact()+"), 'null')")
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
			return fmt.Errorf("table %s and its copy have different values", quote(c.Name))
		}
	}
	return s.refuseNewTables(ctx)
}
