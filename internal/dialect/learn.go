package dialect

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/sqlscan"
)

// Hints are what is known of a server before it is asked.
type Hints struct {
	Addr string
	// Proxied and Direct are the user's word. With neither, Learn looks for a proxy.
	Proxied, Direct bool
	// Thorough spends a trip on finding a proxy that is unlikely.
	Thorough bool
}

// assumed has the variables that the pool reads, and what it takes each to be when the
// server will not say: the cautious value where there is one, and otherwise the usual one.
var assumed = Row{
	"version": "", "version_comment": "", "hostname": "", "port": "", "server_id": "",
	"sql_mode": "", "character_set_client": "", "completion_type": "",
	"wait_timeout": "28800", "max_allowed_packet": "4194304",
	"read_only": "OFF", "innodb_read_only": "OFF", "innodb_rollback_on_timeout": "ON",
	"max_prepared_stmt_count": "16382", "max_connections": "151",
}

var (
	variableNames = slices.Sorted(maps.Keys(assumed))
	// Each product runs only its own kind of comment, whatever version it claims: MariaDB skips
	// those for MySQL 5.7 and later. So the columns that come back tell which it is.
	selectFacts = selectVariables(variableNames...) +
		", CONNECTION_ID() AS id, UNIX_TIMESTAMP() AS clock /*!50700 , @@server_uuid AS " + mySQLSign + " */" +
		" /*M! , 1 AS " + mariaDBSign + " */ /*T! , 1 AS " + tiDBSign + " */ LIMIT 1"
	// showFacts is slower, but skips what a server lacks, and has no @ to make ProxySQL tie up a backend.
	showFacts  = show("SESSION VARIABLES", append(slices.Clone(variableNames), mySQLSign, mariaDBSign, tiDBSign)...)
	showStatus = show("GLOBAL STATUS", "Uptime", "Prepared_stmt_count", "AuroraDb_commits", "wsrep_provider_name")
)

// Learn asks a new connection for its facts. It fails only if the connection is lost, a question
// is killed, or the server is [Sick]. One that refuses to give its variables is taken for a proxy.
func Learn(c Conn, hints Hints) (Facts, error) {
	q := &interview{c: c}
	f := Facts{Proxied: hints.Proxied}
	if !hints.Direct {
		f.Proxy = proxyOf(hints.Addr, q.row(commentQuery).Sole())
	}
	status := q.values(showStatus)
	variables := f.readVariables(q, hints)
	f.Traits = traitsOf(f.Proxy, variables, status)
	if f.Product == Vitess { // whatever the user says, since it runs a statement in the current keyspace
		f.Proxy, f.Proxied = Vitess, true
	}
	f.record(variables, status)

	switch {
	case f.Proxied:
		f.chooseEndings(q, variables["completion_type"])
	case f.Product == Aurora:
		f.findPeer(q)
	}
	if f.Cluster == Galera || q.unserved {
		q.checkHealth()
	}
	return f, q.err
}

// readVariables also settles whether the connection is proxied.
func (f *Facts) readVariables(q *interview, hints Hints) Row {
	var selected Row
	if !f.Proxied && f.Proxy == "" {
		selected = q.row(selectFacts)
	}
	// A proxy that splits reads from writes sends a SELECT to a replica, and a SHOW to the primary.
	if selected != nil && (hints.Direct || !hints.Thorough && !selected.on("read_only")) {
		return selected
	}
	shown := q.values(showFacts)
	if selected != nil {
		if serverOf(over(selected, shown)) == serverOf(selected) { // a sql_select_limit may cut a SHOW short
			return selected
		}
		f.Proxy = Splitter
	}
	f.Proxied = true
	return over(assumed, shown)
}

func (f *Facts) record(variables, status Row) {
	f.Version, f.Charset = variables["version"], variables["character_set_client"]
	f.Mode = sqlscan.ModeOf(variables["sql_mode"], f.Charset)
	f.WaitTimeout = time.Duration(variables.Int("wait_timeout")) * time.Second
	f.MaxPacket = int(variables.Int("max_allowed_packet"))
	f.ReadOnly = variables.on("read_only") || variables.on("innodb_read_only")
	f.Chains = variables["completion_type"] == "CHAIN" || variables["completion_type"] == ""
	f.Room = roomOf(status, variables)
	f.rollbackOnTimeout = variables.on("innodb_rollback_on_timeout")
	if status["wsrep_provider_name"] == "Galera" {
		f.Cluster = Galera
	}
	clock := time.Now().Unix()
	if !f.Proxied {
		f.ID, clock = variables.uint("id"), variables.Int("clock")
	}
	if f.Run.server = serverOf(variables); status.has("Uptime") {
		f.Run.started = clock - status.Int("Uptime")
	}
}

// chooseEndings has transactions end as a stock client's do, unless that may not end them.
func (f *Facts) chooseEndings(q *interview, completion string) {
	if completion == "NO_CHAIN" || q.refuses(f.Rollback) {
		f.Commit, f.Rollback = stockCommit, stockRollback
	}
}

func (f *Facts) findPeer(q *interview) {
	host := q.row("SELECT HOST FROM information_schema.PROCESSLIST WHERE ID = CONNECTION_ID() LIMIT 1").Sole()
	if strings.Contains(host, ":") { // without a port, other connections share it
		f.peer = host
	}
}
