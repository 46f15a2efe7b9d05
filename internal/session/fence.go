package session

import (
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/move"
	"github.com/caelus/caelus/internal/sqlscan"
)

// needsFenceCheck reports whether a statement may be DDL on a server that has no read-only
// schemas. There a move's fence cannot keep new tables out, so the guard does.
func (s *Session) needsFenceCheck(effects sqlscan.Effects) bool {
	mayDefine := effects.Has(sqlscan.Prepares) && effects.Has(sqlscan.Commits|sqlscan.Several)
	return mayDefine && !s.conn.Proxied && s.Schema.Load().Name != "" && lacksReadOnlySchemas(&s.conn.Facts)
}

func lacksReadOnlySchemas(f *dialect.Facts) bool {
	if f.Product != dialect.MySQL && f.Product != dialect.Aurora {
		return f.Product == dialect.MariaDB
	}
	var major, minor, patch int
	_, _ = fmt.Sscanf(f.Version, "%d.%d.%d", &major, &minor, &patch) // an odd version counts as old
	return major < 8 || major == 8 && minor == 0 && patch < 22
}

// fenceCheckFailed gives the check's refusal the number of the fence's others, so that the call can follow its schema.
func (s *Session) fenceCheckFailed(err error) Outcome {
	if dialect.Number(err) != move.FenceCheckFailed {
		return s.commandFailed(err)
	}
	text := fmt.Sprintf("caelus: schema %q is fenced on this server, since it is moving or has moved", s.Schema.Load().Name)
	return s.commandFailed(&mysql.MySQLError{Number: move.InvalidView, SQLState: [5]byte([]byte("HY000")), Message: text})
}
