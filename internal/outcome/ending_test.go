package outcome

import (
	"context"
	"io"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/sqlscan"
)

func TestOnlyWhatIsCertainIsDoneOrRefused(t *testing.T) {
	const write, read, call = "UPDATE t SET v=1", "SELECT v FROM t", "CALL p()"
	cause, killed := context.Canceled, &mysql.MySQLError{Number: 1317}
	for name, c := range map[string]struct {
		sql    string
		ending Ending
		fate   Fate
		aborts bool
	}{
		"an OK before any kill":              {write, Ending{Commits: true, Cause: cause}, Done, false},
		"an OK after a kill":                 {write, Ending{Commits: true, Cause: cause, Killed: true}, Unknown, false},
		"an OK for a BEGIN, which commits":   {"BEGIN", Ending{Commits: true, Cause: cause, Killed: true}, Unknown, false},
		"an OK for a SET that commits":       {"SET autocommit=1", Ending{Commits: true, Cause: cause, Killed: true}, Unknown, false},
		"an OK in a transaction":             {write, Ending{InTx: true, Cause: cause, Killed: true}, Done, false},
		"a kill that stops a write":          {write, Ending{Commits: true, Err: killed, Cause: cause, Killed: true}, Refused, false},
		"a kill that stops a procedure":      {call, Ending{Commits: true, Err: killed, Cause: cause, Killed: true}, Unknown, false},
		"a kill that ends a sleep":           {"DO SLEEP(9)", Ending{Commits: true, Cause: cause, Killed: true}, Refused, false},
		"a cancelled read":                   {read, Ending{Commits: true, HasRows: true, Cause: cause}, Refused, false},
		"a cancelled write with rows":        {write, Ending{InTx: true, HasRows: true, Cause: cause}, Refused, true},
		"a lost reply":                       {write, Ending{Commits: true, Err: io.EOF, Loss: io.EOF}, Unknown, false},
		"a lost reply in a transaction":      {write, Ending{InTx: true, Err: io.EOF, Loss: io.EOF}, Refused, false},
		"a packet that the server left":      {write, Ending{Commits: true, Err: &mysql.MySQLError{Number: 1153}, Loss: io.EOF}, Refused, false},
		"an error in the middle of a commit": {write, Ending{Commits: true, Err: &mysql.MySQLError{Number: 3100}}, Unknown, false},
	} {
		c.ending.Effects = sqlscan.Scan(c.sql, 0)
		if out, aborts := c.ending.Outcome(new(dialect.Facts)); out.Fate != c.fate || aborts != c.aborts || out.Failed() != (out.Err != nil) {
			t.Errorf("%s: got %+v, and aborts %v", name, out, aborts)
		}
	}
}
