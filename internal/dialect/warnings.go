package dialect

import (
	"slices"

	"github.com/go-sql-driver/mysql"
)

// WarnedOfRollback reports whether the last statement's warnings say that the server has rolled its
// transaction back. In doubt it says yes, as when it is known to have warned and the server shows nothing.
func (f *Facts) WarnedOfRollback(c Conn, warned bool) (bool, error) {
	warnings, err := c.Select("SHOW WARNINGS")
	if err != nil || warned && len(warnings) == 0 {
		return true, err
	}
	return slices.ContainsFunc(warnings, func(w Row) bool {
		return f.Means(&mysql.MySQLError{Number: uint16(w.Int("Code")), Message: w["Message"]}, RollsBack|Deadlock) //nolint:gosec // a code has 16 bits
	}), nil
}
