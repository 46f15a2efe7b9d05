package move

import "github.com/caelus/caelus/internal/roles"

// Involves reports whether a server's copy of a schema is one side of a move, and so is not the live one.
func Involves(q roles.Query, schema string) (bool, error) {
	records, err := q("SELECT id FROM " + quote(schema) + "." + recordTable + " LIMIT 1")
	if number(err) == noSuchTable || number(err) == unknownDatabase {
		return false, nil
	}
	return len(records) > 0, err
}
