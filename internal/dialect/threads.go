package dialect

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const busyThreads = "SELECT ID AS id FROM information_schema.PROCESSLIST WHERE COMMAND <> 'Sleep' AND ID <> CONNECTION_ID() AND "

// noThread is an id that a server gives out last of all.
const noThread = "4294967295"

// KillsByThread reports whether a KILL of that scope sent on c reaches the server, with its number unchanged.
// A proxy such as MaxScale takes the number for one of its own sessions, and shows no other sign.
func (f *Facts) KillsByThread(c Conn, scope string) (bool, error) {
	if f.Product == TiDB { // whose ids are for the whole cluster, and which only warns of an unknown one
		return true, nil
	}
	_, err := c.Select("KILL " + scope + " " + noThread)
	if err != nil && c.Lost(err) {
		return false, err
	}
	if !Means(err, NoThread) || !strings.Contains(err.Error(), noThread) {
		return false, nil
	}
	// A proxy may make up that error, but then the server's session has no record of it.
	errs, err := SelectRow(c, "SHOW COUNT(*) ERRORS")
	if err != nil && c.Lost(err) {
		return false, err
	}
	return errs.Sole() == "1", nil
}

// IsBusy reports whether the server lists that thread as running a command.
func IsBusy(c Conn, thread uint64) (bool, error) {
	rows, err := c.Select(fmt.Sprintf("%sID = %d LIMIT 1", busyThreads, thread))
	return len(rows) > 0, err
}

// IsAsleep reports whether the server lists that thread as having waited so long for a command.
func IsAsleep(c Conn, thread uint64, least time.Duration) (bool, error) {
	// MariaDB lists a killed query's thread as Killed until its next command.
	const asleep = "SELECT ID AS id FROM information_schema.PROCESSLIST WHERE COMMAND IN ('Sleep', 'Killed') AND INFO IS NULL"
	rows, err := c.Select(fmt.Sprintf("%s AND TIME >= %.0f AND ID = %d LIMIT 1", asleep, least.Seconds(), thread))
	return len(rows) > 0, err
}

// BusyIn lists the threads that the account can see running a command in a schema. It asks
// in a transaction, which a proxy sends to the server that takes the writes.
func (f *Facts) BusyIn(c Conn, schema string) (threads []uint64, err error) {
	if f.Product == Vitess {
		return nil, errors.New("a Vitess gateway does not list what its shards are running")
	}
	if _, err := c.Select("BEGIN"); err != nil {
		return nil, err
	}
	// Under lower_case_table_names the server lists the name in lower case.
	rows, err := c.Select(fmt.Sprintf("%sCAST(LOWER(IFNULL(DB, '')) AS BINARY) = CAST(LOWER(_utf8mb4 X'%x') AS BINARY) LIMIT %d", busyThreads, schema, NoLimit))
	if _, endErr := c.Select(f.Rollback); err == nil {
		err = endErr
	}
	for _, row := range rows {
		threads = append(threads, row.uint("id"))
	}
	return threads, err
}
