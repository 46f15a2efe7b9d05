package move

import (
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/sqlscan"
)

// FenceCheck is a statement that fails if the current schema is fenced, and otherwise does nothing.
var FenceCheck = dialect.Assert(
	"NOT EXISTS(SELECT 1 FROM information_schema.tables WHERE table_schema=DATABASE() AND table_name='" + recordTable + "')")

// NeedsFenceCheck reports whether a statement may be DDL, which its guard must keep out of a fenced
// schema: MariaDB has no read-only schemas, and on MySQL a mover must lift that to work.
// Earlier are the effects of the lease's other statements.
func NeedsFenceCheck(server *dialect.Facts, effects, earlier sqlscan.Effects) bool {
	if !effects.Has(sqlscan.Prepares) || server.Proxied || server.Product == dialect.TiDB {
		return false
	}
	// Several statements may begin a transaction, whose SET TRANSACTION the check would use up.
	if effects.Has(sqlscan.Several) {
		return !earlier.Has(sqlscan.SetsUp)
	}
	return effects.Has(sqlscan.Commits)
}

// ExplainFenceCheck gives the check's refusal the number of the fence's others, so that the call can follow its schema.
func ExplainFenceCheck(err error, schema string) error {
	if dialect.Number(err) != wrongValue {
		return err
	}
	text := fmt.Sprintf("caelus: schema %q is fenced on this server, since it is moving or has moved", schema)
	return &mysql.MySQLError{Number: invalidView, SQLState: [5]byte([]byte("HY000")), Message: text}
}
