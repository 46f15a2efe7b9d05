package mimic

import (
	"fmt"
	"strconv"

	"github.com/caelus/caelus/internal/testdb"
)

// MaxScale makes the relay follow mariadb_client.cc of MaxScale. It passes every question on,
// so it never names itself. It takes the number in a KILL for one of its own sessions, and
// answers OK if it has none such. A session's number is one above its backend's, so a kill
// by the backend's hits the client that came before.
func MaxScale(relay *testdb.Relay, server *testdb.Server) {
	relay.Intercept(func(c testdb.Command) testdb.Action {
		kill := kills.FindStringSubmatch(c.Text)
		if kill == nil {
			return testdb.Action{}
		}
		session, _ := strconv.Atoi(kill[2])                               // it is all digits
		_, _ = server.Admin.Exec(fmt.Sprint("KILL ", kill[1], session-1)) // it ignores the result
		return testdb.Action{Replace: "DO 0"}
	})
}
