package catalog

import (
	"fmt"
	"slices"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/roles"
)

// The two errors with which servers refuse to take a table from its foreign keys.
const (
	erRowIsReferenced  = 1217
	erRowIsReferenced2 = 1451
)

// refuseReferenced fails if another schema has a foreign key to this one. MySQL 8 then refuses a
// DROP DATABASE whole, but MariaDB and MySQL 5.7 first drop the tables that they can.
func refuseReferenced(q roles.Query, schema string) error {
	dropsWhole, err := q("SELECT 0 /*!80000 + 1 */ LIMIT 1")
	if err != nil || slices.Contains(dropsWhole, "1") {
		return err
	}
	// A table's name must come back as it was, whatever the session's character set.
	if _, err := q(useUTF8); err != nil {
		return err
	}
	// The list of keys is costly, since the server opens every table for it.
	keyed, err := tablesWithKeys(q, schema)
	if err != nil || len(keyed) == 0 {
		return err
	}
	const keys = " FROM information_schema.referential_constraints WHERE "
	children, err := q("SELECT CONCAT(constraint_schema, '.', table_name)" + keys +
		names("unique_constraint_schema", schema) + " AND NOT " + names("constraint_schema", schema) + " LIMIT 1")
	if err != nil {
		return err
	}
	if len(children) > 0 {
		return fmt.Errorf("table %q has a foreign key to it; drop that key first", children[0])
	}
	own := keys + names("constraint_schema", schema)
	explained, err := q("SELECT table_name" + own + " UNION SELECT referenced_table_name" + own + " AND " + names("unique_constraint_schema", schema) + noLimit)
	if err != nil {
		return err
	}
	for _, table := range keyed {
		if !slices.Contains(explained, table) {
			return fmt.Errorf("a schema that the account cannot see has a foreign key to its table %q; drop that key first", table)
		}
	}
	return nil
}

// tablesWithKeys returns the tables at either end of a foreign key, even of one that the account cannot
// see. It asks for a change that no server can make in place, and such a table is refused for its keys first.
func tablesWithKeys(q roles.Query, schema string) (keyed []string, err error) {
	tables, err := q("SELECT table_name FROM information_schema.tables WHERE " + names("table_schema", schema) +
		" AND engine = 'InnoDB' AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')" + noLimit)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		_, err := q("ALTER TABLE " + roles.Quote(schema) + "." + roles.Quote(table) + " ENGINE=MyISAM, ALGORITHM=INPLACE")
		number := dialect.Number(err)
		if err != nil && number == 0 {
			return nil, err
		}
		if number == erRowIsReferenced || number == erRowIsReferenced2 {
			keyed = append(keyed, table)
		}
	}
	return keyed, nil
}

// noLimit overrides sql_select_limit.
const noLimit = " LIMIT 18446744073709551615"

// names is the condition that a column of information_schema names a schema. Some of
// those columns ignore case, and the server's names may or may not.
func names(column, schema string) string {
	return fmt.Sprintf("(%[1]s = _utf8mb4 X'%[2]x' AND (@@lower_case_table_names OR CAST(%[1]s AS BINARY) = X'%[2]x'))", column, schema)
}
