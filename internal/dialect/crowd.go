package dialect

import (
	"fmt"
	"strconv"
	"strings"
)

// A Quota is a limit on connections, and how many count against it.
type Quota struct{ Used, Limit int }

// A Crowd is how full a server is, and what it is doing for some of its connections.
type Crowd struct {
	// Quotas has the server's and the account's, where they exist and the server gives them.
	Quotas []Quota
	// Working connections have a statement that the server is running. Blocked ones wait for a lock.
	Working, Blocked int
	// Seen is false if the server, or a proxy, hides any of this.
	Seen bool
}

var (
	// In a session, max_user_connections is the account's own limit if it has one.
	connectionLimits       = []string{"max_connections", "max_user_connections"}
	selectConnectionLimits = selectVariables(connectionLimits...) + " LIMIT 1"
	showConnectionLimits   = show("SESSION VARIABLES", connectionLimits...)
	showConnections        = show("GLOBAL STATUS", "Threads_connected", "Innodb_row_lock_current_waits")
)

// countThreads needs no privilege, since an account may always see its own threads.
const countThreads = `SELECT COUNT(*) AS account, SUM(ID IN (%[1]s)) AS listed,
SUM(ID IN (%[1]s) AND (COMMAND = 'Sleep' OR STATE IN ('User sleep', 'Writing to net', 'Sending to client'))) AS resting,
SUM(ID IN (%[1]s) AND (STATE = 'User lock' OR STATE LIKE 'Waiting for%%lock')) AS blocked
FROM information_schema.PROCESSLIST WHERE USER = SUBSTRING_INDEX(USER(), '@', 1) OR ID IN (%[1]s) LIMIT 1`

// ReadCrowd asks on c, which has the facts f, about the server and the connections with those facts.
func (f *Facts) ReadCrowd(c Conn, conns []*Facts) (Crowd, error) {
	q := &interview{c: c}
	status, limits := q.values(showConnections), Row(nil)
	if f.Proxied {
		limits = q.values(showConnectionLimits)
	} else {
		limits = q.row(selectConnectionLimits)
	}
	threads := f.readThreads(q, conns)

	var crowd Crowd
	if limit := limits.Int("max_connections"); limit > 0 && status.has("Threads_connected") {
		crowd.Quotas = append(crowd.Quotas, Quota{int(status.Int("Threads_connected")), int(limit)})
		crowd.Seen = threads != nil
	}
	// A thread inside another definer's routine may be missing from the list.
	unlisted := len(conns) - int(threads.Int("listed"))
	if limit := limits.Int("max_user_connections"); limit > 0 {
		used := max(int(threads.Int("account")), 1) + unlisted
		if threads != nil && unlisted > 1 { // so may other pools' be, and any of the server's could be the account's
			used = max(used, int(status.Int("Threads_connected")))
		}
		crowd.Quotas = append(crowd.Quotas, Quota{used, int(limit)})
	}
	if crowd.Seen {
		// A wait for a row looks like work in the list, and the server only counts those of all its clients.
		active := len(conns) - int(threads.Int("resting"))
		crowd.Blocked = min(int(threads.Int("blocked")+max(status.Int("Innodb_row_lock_current_waits"), 0)), active)
		crowd.Working = active - crowd.Blocked
	}
	return crowd, q.err
}

// readThreads returns nil unless the connections' ids are this server's own.
func (f *Facts) readThreads(q *interview, conns []*Facts) Row {
	if f.Proxied {
		return nil
	}
	ids := []string{"0"} // no thread has it, and a list may not be empty
	for _, conn := range conns {
		if conn.Proxied || !f.Run.Same(conn.Run) {
			return nil
		}
		ids = append(ids, strconv.FormatUint(conn.ID, 10))
	}
	return q.row(fmt.Sprintf(countThreads, strings.Join(ids, ",")))
}
