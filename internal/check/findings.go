package check

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/roles"
)

// Severity says whether a finding fails the check.
type Severity string

// An Error fails the check, and Advice does not.
const (
	Error  Severity = "error"
	Advice Severity = "advice"
)

// Finding is one thing to change.
type Finding struct {
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`
	Host     string   `json:"host,omitempty"`
	Addr     string   `json:"addr,omitempty"`
	Line     int      `json:"line,omitempty"`
	Key      string   `json:"key,omitempty"`
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix,omitempty"`
	Schemas  []string `json:"schemas,omitempty"`
	SQL      []string `json:"sql,omitempty"` // the statements that fix it
}

// Failure explains why a server could not be surveyed.
func Failure(s *Server) Finding {
	failure := func(code, problem, fix string) Finding {
		return Finding{Severity: Error, Code: code, Addr: s.Addr, Problem: problem + ": " + s.Err.Error(), Fix: fix}
	}
	switch number := errorNumber(s.Err); {
	case errors.As(s.Err, new(credentialsError)):
		return failure("credentials", "cannot read the password", "create the file, or correct its path")
	case dialect.IsSick(s.Err):
		return failure("sick", "the server runs no statement", "bring the node back into its cluster, or use another node's address")
	case number == erAccessDenied, number == erAccessDeniedNoPassword, number == erHostNotPrivileged:
		return failure("credentials", "the server refuses the credentials",
			fmt.Sprintf("correct the user and password, or create the account %q for this client's address", s.User))
	case number == erMustChangePassword, number == erMustChangePasswordNow, number == erAccountLockedMySQL, number == erAccountLockedMariaDB:
		return failure("credentials", "the account cannot be used", "unlock it or renew its password with ALTER USER")
	case errors.Is(s.Err, mysql.ErrCleartextPassword), errors.Is(s.Err, mysql.ErrNativePassword), errors.Is(s.Err, mysql.ErrUnknownPlugin):
		return failure("credentials", "the driver cannot log in", "allow the account's authentication method in dsn, or change the account's")
	case number == erConCount, number == erTooManyUserConnections, number == erUserLimitReached:
		return failure("connections", "the server has no connection to spare", "raise max_connections or the account's limits, or close other clients")
	case number == erHostIsBlocked:
		return failure("unreachable", "the server has blocked this client", "flush the server's host cache")
	case number == erSecureTransport:
		return failure("tls", "the server requires TLS", "add tls=true to the parameters of dsn")
	case errors.Is(s.Err, mysql.ErrNoTLS):
		return failure("tls", "the server offers no TLS", "turn TLS on there, or remove tls from the parameters of dsn")
	case errors.As(s.Err, new(*tls.CertificateVerificationError)):
		return failure("tls", "cannot verify the server", "use an address that its certificate names, and have this machine trust its authority")
	case number != 0:
		return failure("session", "the server refuses to set up a session", "correct the parameters of dsn: those that the driver does not know are sent as SET")
	case errors.As(s.Err, new(net.UnknownNetworkError)):
		return failure("unreachable", "cannot dial", "remove the word between @ and / in dsn; a dialer that the service registers cannot be checked from here")
	case errors.Is(s.Err, roles.ErrUnreadable):
		return failure("schema_role", "cannot prove that tenants are kept apart", "look the account's grants over by hand, or revoke that one")
	case errors.Is(s.Err, context.DeadlineExceeded):
		return failure("unreachable", "no answer in time", "check the address and any firewall, or raise the timeout parameter of dsn")
	}
	return failure("unreachable", "cannot reach the server", "check the address, and that the server is running and accepts connections from here")
}

// A review gathers the findings about one server.
type review struct {
	server    *Server
	host      *config.HostPlan
	instances int
	findings  []Finding
}

func (r *review) add(severity Severity, code, problem, fix string) {
	r.findings = append(r.findings, Finding{Severity: severity, Code: code, Problem: problem, Fix: fix})
}

func (r *review) role() {
	switch {
	case r.server.ReadOnly && !r.server.Replica:
		r.add(Error, "read_only_primary", "the primary is read-only", "point addr at the writable server, or turn read_only off on this one")
	case r.server.Product == dialect.TiDB, r.server.Product == dialect.Vitess, r.server.Cluster == dialect.Galera && !r.host.FollowPrimary:
		// A write to any of their nodes reaches them all.
	case !r.server.ReadOnly && r.server.Replica:
		r.add(Advice, "writable_replica", "the replica is writable", "set read_only on it, so that no other client can make it differ from its primary")
	}
}

func (r *review) schemas() {
	if missing := r.server.Missing; len(missing) > 0 {
		r.add(Error, "missing_schema", "missing "+schemaList(missing), "create what is missing, or list it under the host where it lives")
		r.findings[len(r.findings)-1].Schemas = missing
	}
	if denied := r.server.Denied; len(denied) > 0 {
		r.add(Error, "missing_schema", fmt.Sprintf("missing, or not granted to %q: %s", r.server.User, schemaList(denied)),
			"create it and GRANT the account access, or list it under the host where it lives")
		r.findings[len(r.findings)-1].Schemas = denied
	}
}

func (r *review) patterns(schemaCount int) {
	if !r.server.Replica && r.server.Visible != nil && len(r.host.Patterns) > 0 && schemaCount == len(r.host.Schemas) {
		r.add(Advice, "no_schemas", "the host's patterns admit no schema that the account can see",
			"if there should be some by now, correct the pattern or the grants")
	}
}

// schemaList names the first few schemas, and counts the rest.
func schemaList(schemas []string) string {
	const most = 10
	var names []string
	for _, schema := range schemas[:min(len(schemas), most)] {
		names = append(names, strconv.Quote(schema))
	}
	switch {
	case len(schemas) == 1:
		return "schema " + names[0]
	case len(schemas) > most:
		return fmt.Sprintf("schemas %s and %d more", strings.Join(names, ", "), len(schemas)-most)
	}
	return "schemas " + strings.Join(names, ", ")
}

// Keepalive returns a heartbeat interval that suits a server's wait_timeout.
func Keepalive(waitTimeout time.Duration) time.Duration { return min(waitTimeout/2, time.Minute) }

func (r *review) waitTimeout() {
	h, wait := r.host, r.server.WaitTimeout
	sooner := func(d time.Duration) bool { return d > 0 && d < wait }
	fix := fmt.Sprintf("set keepalive: %s, or raise wait_timeout", config.FormatDuration(Keepalive(wait)))
	switch {
	case h.MaxIdle == 0, sooner(h.Keepalive), sooner(h.MaxLifetime), sooner(h.IdleTimeout) && h.MinConns == 0:
	case h.Keepalive > 0:
		r.add(Advice, "wait_timeout", fmt.Sprintf("keepalive (%s) is not below the server's wait_timeout (%s), so the pool will lower it",
			config.FormatDuration(h.Keepalive), config.FormatDuration(wait)), fix)
	default:
		r.add(Advice, "wait_timeout", fmt.Sprintf("with no keepalive, the server's wait_timeout (%s) closes idle connections before the pool does",
			config.FormatDuration(wait)), fix)
	}
}

func (r *review) statements() {
	const code = "max_prepared_stmt_count"
	h, s, connections := r.host, r.server, r.instances*r.host.MaxConns
	if h.ClientPrepare {
		return
	}
	switch {
	case s.MaxStatements == 0:
		r.add(Advice, code, "max_prepared_stmt_count is 0, so the server prepares no statement", "set prepare: client, or raise max_prepared_stmt_count")
	case h.StatementCache*connections > s.MaxStatements:
		r.add(Advice, code, fmt.Sprintf("%s with statement_cache %d may keep %d statements, but max_prepared_stmt_count is %d for all of the server's clients",
			counted(connections, "connection"), h.StatementCache, h.StatementCache*connections, s.MaxStatements),
			"set statement_cache: auto, or raise max_prepared_stmt_count")
	}
}

func (r *review) heartbeat() {
	if err := r.server.HeartbeatErr; err != nil {
		r.add(Advice, "heartbeat", "the heartbeat fails: "+err.Error(), "write a statement that needs no schema, such as SELECT 1")
	}
}

func (r *review) lag() {
	const code = "replica_lag"
	switch s := r.server; {
	case errors.As(s.LagErr, new(dialect.NotReplicatingError)):
		r.add(Advice, code, fmt.Sprintf("replication is not running (%v), so max_replica_lag keeps this replica out of use", s.LagErr),
			"start replication, or remove the replica")
	case errorNumber(s.LagErr) == erTableAccessDenied:
		r.add(Advice, code, "the account may not read the member's lag", "GRANT SELECT ON performance_schema.*, or remove max_replica_lag")
	case errors.Is(s.LagErr, dialect.ErrBacklog):
		r.add(Advice, code, "the replica is behind: "+s.LagErr.Error(), "let it catch up")
	case errorNumber(s.LagErr) == erSpecificAccessDenied:
		r.add(Advice, code, "the account may not read the replica's lag", "GRANT REPLICATION CLIENT on MySQL or REPLICA MONITOR on MariaDB, or remove max_replica_lag")
	case s.LagErr != nil:
		r.add(Advice, code, "cannot read the replica's lag: "+s.LagErr.Error(), "remove max_replica_lag for this host")
	case s.Lag > r.host.MaxReplicaLag:
		r.add(Advice, code, fmt.Sprintf("the replica is %s behind, past max_replica_lag (%s)", config.FormatDuration(s.Lag), config.FormatDuration(r.host.MaxReplicaLag)),
			"let it catch up, or raise max_replica_lag")
	case s.Replica && r.host.MaxReplicaLag > 0 && s.Proxy != "":
		r.add(Advice, code, "max_replica_lag cannot vouch for every server that the proxy may choose",
			"have the proxy limit the lag and remove max_replica_lag, or list the replicas themselves")
	}
}

func (r *review) run(plan *config.Plan, d demand, schemaCount int) []Finding {
	if r.server.Err != nil {
		r.findings = append(r.findings, Failure(r.server))
	} else {
		r.proxy()
		r.role()
		r.schemas()
		r.fences()
		r.wall(plan)
		r.connections(d)
		r.waitTimeout()
		r.statements()
		r.schemaCache(d.schemas)
		r.heartbeat()
		r.lag()
		r.patterns(schemaCount)
	}
	for i := range r.findings {
		r.findings[i].Host, r.findings[i].Addr = r.host.Name, r.server.Addr
	}
	return slices.Clip(r.findings)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
