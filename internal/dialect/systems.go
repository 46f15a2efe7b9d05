package dialect

import (
	"net"
	"regexp"
	"strings"
)

// Traits are how one kind of server behaves, where that matters to the pool.
type Traits struct {
	// Product names the kind.
	Product string
	// Commit and Rollback spell out what completion_type would otherwise decide.
	Commit, Rollback string
	// KeepsTypes is set where a prepared statement keeps the types that its
	// parameters and user variables had when it was prepared or last run.
	KeepsTypes bool
	// CallsSwitchSchema is set where a procedure can leave another schema current.
	CallsSwitchSchema bool
	// ShowsTransaction is set where @@in_transaction says whether one is open. MySQL would tell a
	// guard only by a savepoint, which enters the binary log and can make it refuse a write.
	ShowsTransaction bool
	// HasReturning is set where a write can answer with rows.
	HasReturning bool
	// IgnoresReadOnly is set where a session can write although it was made read-only.
	IgnoresReadOnly bool
	// KeepsIsolation is set where SET TRANSACTION lasts for the whole session.
	KeepsIsolation bool
}

// The products.
const (
	MySQL   = "MySQL"
	MariaDB = "MariaDB"
	Aurora  = "Aurora"
	TiDB    = "TiDB"
	Vitess  = "Vitess"
)

// The proxies that can be recognised. Vitess is one too.
const (
	ProxySQL = "ProxySQL"
	RDSProxy = "RDS Proxy"
	Splitter = "a proxy that splits reads from writes"
)

const (
	commit, rollback           = "COMMIT AND NO CHAIN NO RELEASE", "ROLLBACK AND NO CHAIN NO RELEASE"
	stockCommit, stockRollback = "COMMIT", "ROLLBACK"
)

// Each of these variables exists in one product. TiDB has MySQL's too.
const mySQLSign, mariaDBSign, tiDBSign = "server_uuid", "gtid_domain_id", "tidb_snapshot"

// traitsOf goes by what the server has, since its version can be set to anything. A quirk is
// assumed unless the server is shown to be without it.
func traitsOf(proxy string, variables, status Row) Traits {
	t := Traits{Product: productOf(variables, status), Commit: commit, Rollback: rollback}
	t.KeepsTypes = t.Product != MariaDB
	t.CallsSwitchSchema = t.Product == MariaDB || t.Product == ""
	t.ShowsTransaction, t.HasReturning = t.Product == MariaDB, t.Product == MariaDB
	// A name is enough here, because taking a server for Vitess only adds caution.
	if proxy == Vitess || vitessComment.MatchString(variables["version_comment"]) || strings.Contains(variables["version"], Vitess) {
		t.Product, t.IgnoresReadOnly, t.KeepsIsolation = Vitess, true, true
	}
	return t
}

// productOf returns "" for a server that will not show what it is.
func productOf(variables, status Row) string {
	switch isMySQL, isMariaDB := variables.has(mySQLSign), variables.has(mariaDBSign); {
	case variables.has(tiDBSign) && !isMariaDB:
		return TiDB
	case isMySQL == isMariaDB:
		return ""
	case isMariaDB:
		return MariaDB
	case status.has("AuroraDb_commits"):
		return Aurora
	}
	return MySQL
}

// commentQuery is the one text, byte for byte, for which ProxySQL names itself.
const commentQuery = "select @@version_comment limit 1"

var (
	// Vitess's version can be set to anything, but its comment describes its build.
	vitessComment = regexp.MustCompile(`^Version: .*\(Git revision `)
	rdsProxyHost  = regexp.MustCompile(`(?i)\.proxy-\w+\.([\w-]+\.)?rds\.([\w-]+\.)?amazonaws\.com(\.cn)?\.?$`)
)

// proxyOf names the proxy that gave comment at addr, or returns "".
func proxyOf(addr, comment string) string {
	switch host, _, _ := net.SplitHostPort(addr); {
	case strings.Contains(comment, "ProxySQL"):
		return ProxySQL
	case vitessComment.MatchString(comment):
		return Vitess
	case rdsProxyHost.MatchString(host):
		return RDSProxy
	}
	return ""
}

// System names what a connection has reached, for a person.
func (f *Facts) System() string {
	name := f.Product
	if name == "" {
		name = "an unknown server"
	}
	if f.Cluster != "" {
		name += " in " + f.Cluster
	}
	if f.Proxy != "" && f.Proxy != f.Product {
		name += " behind " + f.Proxy
	}
	return name
}

// ListSchemas returns the query for the names of the schemas that the account can see.
// SHOW DATABASES can be forbidden, but Vitess's information_schema is its backends'.
func (t *Traits) ListSchemas() string {
	if t.Product == Vitess {
		return "SHOW DATABASES"
	}
	return "SELECT CAST(SCHEMA_NAME AS BINARY) FROM information_schema.SCHEMATA LIMIT 2147483647" // whatever the character set and sql_select_limit
}
