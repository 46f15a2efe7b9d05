package dialect

import (
	"errors"
	"time"
)

// The clusters.
const (
	Galera = "Galera"
	Group  = "Group Replication"
)

// A NotReplicatingError says why a server has no lag to speak of: it may be any way behind.
type NotReplicatingError string

func (e NotReplicatingError) Error() string { return string(e) }

const (
	errNoSource NotReplicatingError = "it replicates from nowhere"
	errStopped  NotReplicatingError = "its replication is stopped"
)

// ErrBacklog answers the first readings of a replica that lacks commits, and does not say how old they are.
var ErrBacklog = errors.New("it has yet to apply commits of unknown age")

// A Gauge reads one replica's lag, time after time. The zero Gauge is ready.
type Gauge struct {
	run     Run // what the rest was learnt from
	started bool
	wording int // the first of channelQueries that the server may understand
	inGroup bool
	backlog backlog
	trail   trail
}

// Read returns how far behind c's server says that it is: the most of its replication
// channels and its place in a cluster. f are c's facts.
func (g *Gauge) Read(c Conn, f *Facts) (time.Duration, error) { return g.ReadAgainst(c, f, nil) }

// ReadAgainst is Read, but it also counts the age of what the server lacks of its primary's
// heads. head is the latest, or nil.
func (g *Gauge) ReadAgainst(c Conn, f *Facts, head *Head) (time.Duration, error) {
	if f.Product == TiDB {
		return 0, errors.New("TiDB reports none")
	}
	if !g.started || !f.Run.SameServer(g.run) || f.Run.After(g.run) {
		inGroup, err := f.FindGroup(c)
		if err != nil {
			return 0, err
		}
		*g = Gauge{run: f.Run, started: true, inGroup: inGroup}
	}
	channels, err := g.readChannels(c)
	if err != nil {
		return 0, err
	}
	ofChannels, err := secondsBehind(channels)
	if err != nil && !errors.Is(err, errNoSource) {
		return 0, err
	}
	var ofCluster time.Duration
	switch {
	case g.inGroup:
		ofCluster, err = g.readGroup(c)
	case f.Cluster == Galera:
		ofCluster, err = g.readGalera(c)
	case f.Product == Aurora && f.ReadOnly && err != nil:
		ofCluster, err = readAurora(c)
	}
	behind := max(ofChannels, ofCluster)
	if err != nil || !head.comparesWith(f) {
		return behind, err
	}
	ofHeads, err := g.compare(c, f, channels, head, behind > 0)
	return max(behind, ofHeads), err
}

const groupName = "group_replication_group_name"

// FindGroup reports whether c's server is set up for Group Replication.
func (f *Facts) FindGroup(c Conn) (bool, error) {
	if f.Product != MySQL {
		return false, nil
	}
	variables, err := Variables(c, groupName)
	return variables[groupName] != "", err
}

// channelQueries list every replication channel: on MariaDB, whose plain form leaves out
// the named ones, on MySQL, and on MySQL before 8.0.22. Each is a syntax error on the servers that need a later one.
var channelQueries = []string{"SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS"}

func (g *Gauge) readChannels(c Conn) ([]Row, error) {
	for {
		channels, err := c.Select(channelQueries[g.wording])
		if !Means(err, Syntax) || g.wording == len(channelQueries)-1 {
			return channels, err
		}
		g.wording++
	}
}

// secondsBehind returns the most that any channel admits to.
func secondsBehind(channels []Row) (behind time.Duration, err error) {
	err = errNoSource
	for _, row := range channels {
		column := row.either("Seconds_Behind_Source", "Seconds_Behind_Master")
		if !row.has(column) {
			return 0, errStopped
		}
		behind, err = max(behind, time.Duration(row.Int(column))*time.Second), nil
	}
	return behind, err
}

// groupQuery gives a member's own view of its group, and the age of the oldest commit that it is applying.
const groupQuery = `SELECT me.MEMBER_STATE AS state,
(SELECT COUNT(*) FROM performance_schema.replication_group_members) AS members,
(SELECT COUNT(*) FROM performance_schema.replication_group_members WHERE MEMBER_STATE = 'UNREACHABLE') AS unreachable,
stats.COUNT_TRANSACTIONS_REMOTE_APPLIED AS applied,
stats.COUNT_TRANSACTIONS_REMOTE_IN_APPLIER_QUEUE + stats.COUNT_TRANSACTIONS_IN_QUEUE AS queued,
(SELECT MAX(TIMESTAMPDIFF(MICROSECOND, APPLYING_TRANSACTION_ORIGINAL_COMMIT_TIMESTAMP, SYSDATE(6)))
 FROM performance_schema.replication_applier_status_by_worker
 WHERE CHANNEL_NAME = 'group_replication_applier' AND APPLYING_TRANSACTION <> '') AS applying
FROM performance_schema.replication_group_members AS me
LEFT JOIN performance_schema.replication_group_member_stats AS stats USING (MEMBER_ID)
WHERE me.MEMBER_ID = @@server_uuid LIMIT 1`

func (g *Gauge) readGroup(c Conn) (time.Duration, error) {
	rows, err := c.Select(groupQuery)
	if err != nil {
		return 0, err
	}
	if len(rows) == 0 {
		return 0, NotReplicatingError("it has not joined its group")
	}
	me := rows[0]
	switch {
	case me["state"] != "ONLINE":
		return 0, NotReplicatingError("its state in its group is " + me["state"])
	case 2*me.Int("unreachable") >= me.Int("members"):
		return 0, NotReplicatingError("it cannot reach a majority of its group")
	}
	waited, known := g.backlog.age(me.Int("applied"), me.Int("queued"))
	if !known && !me.has("applying") {
		return 0, ErrBacklog
	}
	return max(waited, time.Duration(me.Int("applying"))*time.Microsecond).Truncate(time.Millisecond), nil
}

func (g *Gauge) readGalera(c Conn) (time.Duration, error) {
	q := &interview{c: c}
	status := q.values(showGalera)
	switch state := status["wsrep_local_state_comment"]; {
	case q.err != nil:
		return 0, q.err
	case status["wsrep_cluster_status"] != "Primary":
		return 0, NotReplicatingError(outsideQuorum(status))
	case state != "Synced": // the others do not wait for it
		return 0, NotReplicatingError("its state in its Galera cluster is " + state)
	}
	waited, known := g.backlog.age(status.Int("wsrep_last_committed"), status.Int("wsrep_local_recv_queue"))
	if !known {
		return 0, ErrBacklog
	}
	return waited.Truncate(time.Millisecond), nil
}

func readAurora(c Conn) (time.Duration, error) {
	row, err := SelectRow(c, "SELECT REPLICA_LAG_IN_MILLISECONDS AS behind FROM information_schema.replica_host_status "+
		"WHERE SERVER_ID = @@aurora_server_id LIMIT 1")
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(row["behind"] + "ms")
}
