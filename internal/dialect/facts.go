// Package dialect holds what differs between servers, clusters and proxies: the facts
// that a connection learns when it is dialled, what each error number means, and how
// to read a replica's lag.
package dialect

import (
	"fmt"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/sqlscan"
)

// Facts are what a connection learnt when it was dialled. They never change.
type Facts struct {
	Traits
	ID      uint64 // the server's number for the connection; zero if it is Proxied
	Run     Run
	Version string
	Cluster string // Galera, or empty; only [Facts.FindGroup] finds Group Replication
	Proxy   string // the one that was recognised, if any
	// Proxied means that the pool may assume no more than a stock client does.
	Proxied bool

	Charset     string // the client's
	Mode        sqlscan.Mode
	WaitTimeout time.Duration
	MaxPacket   int
	ReadOnly    bool // the server is
	Chains      bool // a plain COMMIT or ROLLBACK begins another transaction
	Room        Room

	rollbackOnTimeout bool
	peer              string // on Aurora, the connection's address as the server sees it
}

// A Run is one server between a start and a stop. Connection ids are unique
// only within it.
type Run struct {
	server  string
	started int64 // Unix seconds; zero if the server would not say
}

// Known reports whether the server said when it started.
func (r Run) Known() bool { return r.started != 0 }

// Same reports whether both are the same run. A start time is good to a second.
func (r Run) Same(other Run) bool {
	return r.SameServer(other) && r.Known() && max(r.started-other.started, other.started-r.started) <= 1
}

// SameServer reports whether both are runs of one server, as far as it has said.
func (r Run) SameServer(other Run) bool { return r.server == other.server }

// After reports whether r is a later run of the same server.
func (r Run) After(other Run) bool {
	return r.SameServer(other) && other.Known() && r.started > other.started+1
}

// serverOf tells servers apart. Copies of one machine differ only in MySQL's UUID.
func serverOf(variables Row) string {
	return strings.Join([]string{variables["hostname"], variables["port"], variables["server_id"], variables["server_uuid"]}, " ")
}

// CanKill reports whether a kill from this connection would reach the victim's
// thread and no stranger's, given [Facts.ThreadOf].
func (f *Facts) CanKill(victim *Facts) bool {
	return !f.Proxied && !victim.Proxied && (f.Run.Same(victim.Run) || victim.peer != "" && f.Run.SameServer(victim.Run))
}

// OutlivesRestarts reports whether the server is known to keep its connections open while it restarts.
func (f *Facts) OutlivesRestarts() bool { return f.peer != "" }

// ThreadOf returns the victim's id, asking on c if it must. Aurora keeps connections
// across a restart and makes no promise about their ids, but a socket's address stays.
func (f *Facts) ThreadOf(c Conn, victim *Facts) (uint64, error) {
	if victim.peer == "" {
		return victim.ID, nil
	}
	row, err := SelectRow(c, fmt.Sprintf("SELECT ID AS id FROM information_schema.PROCESSLIST WHERE HOST = _utf8mb4 X'%x' LIMIT 1", victim.peer))
	return row.uint("id"), err
}
