package dialect

import "slices"

// WarnedOfRollback reports whether the last statement's warnings may follow a rollback. A procedure's later
// warnings replace those of the rollback itself, so only notes, as for DROP ... IF EXISTS, are taken to be harmless.
func WarnedOfRollback(c Conn, warned bool) (bool, error) {
	warnings, err := c.Select("SHOW WARNINGS")
	hidden := err != nil || warned && len(warnings) == 0
	return hidden || slices.ContainsFunc(warnings, func(w Row) bool { return w["Level"] != "Note" }), err
}
