package caelusprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/schemacount"
)

// Dashboards and alerts rely on the names in this file: add to them, but change none.

// A metric is one number read from a snapshot.
type metric[Snapshot any] struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(Snapshot) float64
}

type (
	stats  = caelus.ServerStats
	totals = schemacount.Totals
)

var (
	connections  = serverDesc("connections", "Connections, by state. Together they stay within max_conns.", "state")
	retired      = serverDesc("connections_retired_total", "Connections closed, by reason.", "reason")
	switches     = serverDesc("switches_total", "Round trips spent to change a connection's schema or autocommit.", "kind")
	replicaLag   = serverDesc("replica_lag_seconds", "A replica's last reading of its lag. It is absent while that cannot be read, and 0 without max_replica_lag.")
	waitDuration = serverDesc("wait_duration_seconds", "Waits of the acquires that found no connection free.")
	background   = serverDesc("background_calls", "Background calls, by state.", "state")
	cleanups     = serverDesc("cleanups_total", "Clean-ups of sessions that a borrower changed, by kind.", "kind")
	longestWait  = serverDesc("longest_wait_seconds", "How long the oldest waiting caller has waited.")
	problemStart = serverDesc("server_problem_start_time_seconds", "When the server's present problem began, in Unix time.", "reason")
	lastAnswer   = serverDesc("server_last_answer_time_seconds", "When the server was last known to answer, in Unix time.")

	schemaPaused   = prometheus.NewDesc("caelus_schema_paused", "1 for each schema that is paused.", []string{"schema"}, nil)
	schemaWaiters  = schemaDesc("waiters", "Callers that are waiting for a connection.")
	schemaBorrowed = schemaDesc("borrowed_connections", "Connections in use.")
)

var serverMetrics = []metric[stats]{
	gauge("server_up", "1 while the server takes calls, and otherwise 0.", up),
	gauge("max_connections", "The cap that holds now: max_conns, or what auto or the budget allows.", func(s stats) int { return s.MaxConns }),
	gauge("min_connections", "The setting min_conns.", func(s stats) int { return s.MinConns }),
	gauge("max_idle_connections", "The setting max_idle.", func(s stats) int { return s.MaxIdle }),
	gauge("waiters", "Callers that are waiting for a connection.", func(s stats) int { return s.Waiting }),
	gauge("prepared_statements", "Prepared statements that are open on the server.", func(s stats) int { return s.Prepared }),

	counter("acquires_total", "Connections lent.", func(s stats) uint64 { return s.Acquires }),
	counter("acquire_timeouts_total", "Waits that ended by acquire_timeout or a deadline.", func(s stats) uint64 { return s.Timeouts }),
	counter("shed_total", "Of the acquire timeouts, the calls that were failed early under overload.", func(s stats) uint64 { return s.Shed }),
	counter("dials_total", "Attempts to connect.", func(s stats) uint64 { return s.Dials }),
	counter("dial_failures_total", "Attempts to connect that failed.", func(s stats) uint64 { return s.DialFailures }),
	counter("statements_total", "Callers' statements sent.", func(s stats) uint64 { return s.Statements }),
	counter("statement_cache_hits_total", "Statements found already prepared.", func(s stats) uint64 { return s.CacheHits }),
	counter("statement_cache_misses_total", "Statements that had to be prepared.", func(s stats) uint64 { return s.CacheMisses }),
	counter("statement_cache_evictions_total", "Prepared statements closed to make room.", func(s stats) uint64 { return s.CacheEvictions }),
	counter("kills_total", "KILL commands sent for cancelled statements.", func(s stats) uint64 { return s.Kills }),
}

var schemaMetrics = []metric[totals]{
	schemaCounter("statements_total", "Statements that ended, with commits and rollbacks.", func(t totals) float64 { return float64(t.Statements) }),
	schemaCounter("statement_errors_total", "Statements that ended in an error.", func(t totals) float64 { return float64(t.Errors) }),
	schemaCounter("statement_seconds_total", "Time in statements, with reading their rows.", func(t totals) float64 { return t.StatementTime.Seconds() }),
	schemaCounter("waits_total", "Waits for a connection.", func(t totals) float64 { return float64(t.Waits) }),
	schemaCounter("wait_errors_total", "Calls that got no connection.", func(t totals) float64 { return float64(t.WaitErrors) }),
	schemaCounter("wait_seconds_total", "Time spent waiting for a connection.", func(t totals) float64 { return t.WaitTime.Seconds() }),
}

func up(s stats) int {
	if !s.Up() {
		return 0
	}
	return 1
}

func serverDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("caelus_"+name, help, append([]string{"host", "addr", "role"}, labels...), nil)
}

func schemaDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("caelus_schema_"+name, help, []string{"host", "schema"}, nil)
}

func gauge(name, help string, read func(stats) int) metric[stats] {
	return metric[stats]{serverDesc(name, help), prometheus.GaugeValue, func(s stats) float64 { return float64(read(s)) }}
}

func counter(name, help string, read func(stats) uint64) metric[stats] {
	return metric[stats]{serverDesc(name, help), prometheus.CounterValue, func(s stats) float64 { return float64(read(s)) }}
}

func schemaCounter(name, help string, read func(totals) float64) metric[totals] {
	return metric[totals]{schemaDesc(name, help), prometheus.CounterValue, read}
}
