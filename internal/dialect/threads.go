package dialect

import (
	"errors"
	"fmt"
	"time"
)

const (
	// MariaDB lists a killed query's thread as Killed until its next command.
	idle        = "(COMMAND IN ('Sleep', 'Killed') AND INFO IS NULL)"
	listThreads = "SELECT ID AS id FROM information_schema.PROCESSLIST WHERE "
	idleThreads = listThreads + idle + " AND "
	busyThreads = listThreads + "NOT " + idle + " AND ID <> CONNECTION_ID() AND "
)

// IsBusy reports whether the server lists that thread as running a command.
func IsBusy(c Conn, thread uint64) (bool, error) {
	rows, err := c.Select(fmt.Sprintf("%sID = %d LIMIT 1", busyThreads, thread))
	return len(rows) > 0, err
}

// IsAsleep reports whether the server lists that thread as having waited so long for a command.
func IsAsleep(c Conn, thread uint64, least time.Duration) (bool, error) {
	rows, err := c.Select(fmt.Sprintf("%sTIME >= %.0f AND ID = %d LIMIT 1", idleThreads, least.Seconds(), thread))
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
