package demo

import (
	"context"
	"database/sql"
	"fmt"
)

// ownConns is how many connections the demo keeps to each host for itself.
const ownConns = 1

// counters are what servers have seen since they started.
type counters struct {
	// trips counts commands that get a reply, among them the query that read it.
	trips int
	// peakConns leaves out the demo's own connections.
	peakConns int
}

// readCounters asks the server, as a relay in the path would slow both sides.
// Questions counts queries and executions, but neither prepares nor pings.
func readCounters(ctx context.Context, admin *sql.DB) (c counters, err error) {
	rows, err := admin.QueryContext(ctx, "SHOW GLOBAL STATUS WHERE Variable_name IN "+
		"('Questions', 'Com_stmt_prepare', 'Com_admin_commands', 'Max_used_connections')")
	if err != nil {
		return c, err
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		var value int
		if err := rows.Scan(&name, &value); err != nil {
			return c, err
		}
		if name == "Max_used_connections" {
			c.peakConns = value - ownConns
		} else {
			c.trips += value
		}
	}
	return c, rows.Err()
}

// counters adds up those of every host.
func (f *fleet) counters(ctx context.Context) (sum counters, err error) {
	for _, host := range f.hosts {
		c, err := readCounters(ctx, host.Admin)
		if err != nil {
			return sum, fmt.Errorf("read the counters of %s: %w", host.Addr, err)
		}
		sum.trips += c.trips
		sum.peakConns += c.peakConns
	}
	return sum, nil
}
