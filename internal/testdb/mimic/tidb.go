package mimic

import (
	"regexp"
	"strings"

	"github.com/caelus/caelus/internal/testdb"
)

var asksReadOnly = regexp.MustCompile(`(?i)^(SET|START)\b.*\bREAD ONLY\b`)

// comments has the server run TiDB's executable comments, and not MariaDB's.
var comments = strings.NewReplacer("/*T!", "/*!", "/*M!", "/*")

// TiDB makes server, behind relay, follow TiDB's sysvar.go: it has no limit on
// statements (-1) or on connections (0), and refuses read-only transactions.
func TiDB(relay *testdb.Relay, server *testdb.Server) {
	values := map[string]string{
		"version": "8.0.11-TiDB-v8.5.0", "version_comment": "TiDB Server (Apache License 2.0) Community Edition, MySQL 8.0 compatible",
		"max_prepared_stmt_count": "-1", "max_connections": "0", "Prepared_stmt_count": "",
		"gtid_domain_id": "", "tidb_snapshot": "none",
	}
	relay.Intercept(func(c testdb.Command) testdb.Action {
		if asksReadOnly.MatchString(c.Text) {
			return Refuse(1235, "function READ ONLY has only noop implementation in tidb now, use tidb_enable_noop_functions to enable these functions")
		}
		c.Text = comments.Replace(c.Text)
		return disguise(server, c, values)
	})
}
