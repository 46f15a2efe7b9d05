package move

import (
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/sqlscan"
)

// NeedsFenceCheck reports whether a statement may be DDL on a server that has no read-only
// schemas. There a move's fence cannot keep new tables out, so the statement's guard does.
func NeedsFenceCheck(server *dialect.Facts, effects sqlscan.Effects) bool {
	mayDefine := effects.Has(sqlscan.Prepares) && effects.Has(sqlscan.Commits|sqlscan.Several)
	return mayDefine && !server.Proxied && lacksReadOnlySchemas(server)
}

func lacksReadOnlySchemas(f *dialect.Facts) bool {
	if f.Product != dialect.MySQL && f.Product != dialect.Aurora {
		return f.Product == dialect.MariaDB
	}
	var major, minor, patch int
	_, _ = fmt.Sscanf(f.Version, "%d.%d.%d", &major, &minor, &patch) // an odd version counts as old
	return major < 8 || major == 8 && minor == 0 && patch < 22
}

// ExplainFenceCheck gives the check's refusal the number of the fence's others, so that the call can follow its schema.
func ExplainFenceCheck(err error, schema string) error {
	if dialect.Number(err) != FenceCheckFailed {
		return err
	}
	text := fmt.Sprintf("caelus: schema %q is fenced on this server, since it is moving or has moved", schema)
	return &mysql.MySQLError{Number: InvalidView, SQLState: [5]byte([]byte("HY000")), Message: text}
}
