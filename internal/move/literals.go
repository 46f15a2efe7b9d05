package move

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
)

// SHOW CREATE TABLE rounds a FLOAT's default, and writes a question mark for a character
// of four bytes in a default or a member.

const (
	textLiteral = `'(?:[^'\\]|''|\\.)*'`
	probeTable  = reserved + "probe"
)

var (
	literals = regexp.MustCompile(textLiteral)
	// columnLine matches a column's name and type, its members, what lies between, and a constant default.
	columnLine = regexp.MustCompile("\n  (`(?:[^`]|``)+`) (\\w+)(\\((?:" + textLiteral + ",?)+\\))?" +
		`(?:([^'\n]*? DEFAULT )(` + textLiteral + `|-?\d[\d.e+-]*\b))?`)
)

// exactLiterals repairs what SHOW CREATE TABLE has given.
func (s *session) exactLiterals(ctx context.Context, table, statement string) (_ string, err error) {
	statement = columnLine.ReplaceAllStringFunc(statement, func(line string) string {
		parts := columnLine.FindStringSubmatch(line)
		name, kind, members, between, value := parts[1], parts[2], parts[3], parts[4], parts[5]
		if err == nil && kind == "float" && value != "" {
			value, err = s.floatDefault(ctx, table, name, value)
		}
		if err == nil && strings.Contains(members+value, "?") {
			members, value, err = s.probe(ctx, table, name, kind, members, value)
		}
		return "\n  " + name + " " + kind + members + between + value
	})
	return statement, err
}

// floatDefault keeps the shown value for a NOT NULL column of an empty table, since the server has no way to tell the exact one.
func (s *session) floatDefault(ctx context.Context, table, quotedColumn, shown string) (string, error) {
	values, err := s.column(ctx, "SELECT CONCAT(DEFAULT(t."+quotedColumn+") + 0e0) FROM (SELECT 1) one LEFT JOIN "+quote(table)+" t ON TRUE LIMIT 1")
	if err != nil {
		return "", err
	}
	return cmp.Or(values[0], shown), nil
}

// probe returns a column's members and default in hexadecimal, from a temporary table that has the same column.
func (s *session) probe(ctx context.Context, table, quotedColumn, kind, members, value string) (_, _ string, err error) {
	rows := "(0, DEFAULT)"
	for i := range literals.FindAllString(members, -1) {
		member := uint64(i + 1)
		if kind == "set" {
			member = 1 << i
		}
		rows += fmt.Sprintf(",(%d, %d)", i+1, member)
	}
	err = s.exec(ctx,
		"CREATE TEMPORARY TABLE "+probeTable+" (_caelus_place INT PRIMARY KEY) SELECT "+quotedColumn+" FROM "+quote(table)+" LIMIT 0",
		"INSERT INTO "+probeTable+" (_caelus_place, "+quotedColumn+") VALUES "+rows)
	if err != nil {
		return "", "", err
	}
	exact, err := s.column(ctx, "SELECT HEX("+quotedColumn+") FROM "+probeTable+" ORDER BY _caelus_place")
	if err != nil {
		return "", "", err
	}
	for i, hex := range exact {
		exact[i] = "X'" + hex + "'"
	}
	if members != "" {
		members = "(" + strings.Join(exact[1:], ",") + ")"
	}
	if value != "" {
		value = exact[0]
	}
	return members, value, s.exec(ctx, "DROP TEMPORARY TABLE "+probeTable)
}
