// Package caelusprom exports a pool's statistics to Prometheus.
//
// A server's series have the labels host, addr and role, which name it. To put
// several pools in one registry, tell them apart with [prometheus.WrapRegistererWith].
package caelusprom

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/schemacount"
)

// rankHalfLife spans a few scrapes, so that the choice of schemas is steady.
const rankHalfLife = time.Minute

// A Collector is a [prometheus.Collector] that reads a pool at each scrape. Without
// [PerSchema], it adds no work to the pool's calls.
type Collector struct {
	source       caelus.Observable
	schemas      *schemacount.Counter // nil without PerSchema
	schemaLimit  int
	removeTracer func()
}

// An Option changes what a [Collector] exports.
type Option func(*options)

type options struct{ schemas int }

// PerSchema adds the metrics by host and schema, for the limit schemas that have been
// the busiest in the last few minutes; the gauges are for those with the most callers
// waiting now. A limit below 1 leaves them out.
func PerSchema(limit int) Option { return func(o *options) { o.schemas = limit } }

// NewCollector returns a collector for a [*caelus.Pool] or for [caelus.DropIns].
func NewCollector(source caelus.Observable, opts ...Option) *Collector {
	var o options
	for _, option := range opts {
		option(&o)
	}
	c := &Collector{source: source, schemaLimit: o.schemas, removeTracer: func() {}}
	if o.schemas > 0 {
		c.schemas = schemacount.New(o.schemas, rankHalfLife)
		c.removeTracer = source.AddTracer(c.schemas)
	}
	return c
}

// Close stops the counting that [PerSchema] began. It is needed only for a
// collector that is dropped while its pool lives on.
func (c *Collector) Close() { c.removeTracer() }

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range serverMetrics {
		out <- m.desc
	}
	descs := []*prometheus.Desc{
		connections, retired, switches, replicaLag, waitDuration, background, cleanups, longestWait, problemStart, lastAnswer, schemaPaused,
	}
	descs = append(descs, memberDescs...)
	if c.schemas != nil {
		descs = append(descs, schemaWaiters, schemaBorrowed)
		for _, m := range schemaMetrics {
			descs = append(descs, m.desc)
		}
	}
	for _, desc := range descs {
		out <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	stats := c.source.Stats()
	for _, s := range stats.Servers {
		collectServer(out, s)
	}
	for _, schema := range stats.Paused {
		out <- prometheus.MustNewConstMetric(schemaPaused, prometheus.GaugeValue, 1, schema)
	}
	if stats.Member != nil {
		collectMember(out, *stats.Member)
	}
	if c.schemas != nil {
		c.collectSchemas(out, stats)
	}
}

func (c *Collector) collectSchemas(out chan<- prometheus.Metric, stats caelus.Stats) {
	for _, s := range c.schemas.Busiest(c.schemaLimit) {
		for _, m := range schemaMetrics {
			out <- prometheus.MustNewConstMetric(m.desc, m.kind, m.read(s.Totals), label(s.Host), s.Schema)
		}
	}
	active := schemacount.Active(stats)
	for _, s := range active[:min(len(active), c.schemaLimit)] {
		out <- prometheus.MustNewConstMetric(schemaWaiters, prometheus.GaugeValue, float64(s.Waiting), label(s.Host), s.Schema)
		out <- prometheus.MustNewConstMetric(schemaBorrowed, prometheus.GaugeValue, float64(s.Borrowed), label(s.Host), s.Schema)
	}
}

func collectServer(out chan<- prometheus.Metric, s caelus.ServerStats) {
	labels := []string{label(s.Host), label(s.Addr), "primary"}
	if s.Replica {
		labels[2] = "replica"
	}
	send := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, more ...string) {
		out <- prometheus.MustNewConstMetric(desc, kind, value, append(labels, more...)...)
	}
	for _, m := range serverMetrics {
		send(m.desc, m.kind, m.read(s))
	}
	send(connections, prometheus.GaugeValue, float64(s.Idle), "idle")
	send(connections, prometheus.GaugeValue, float64(s.Borrowed), "borrowed")
	send(connections, prometheus.GaugeValue, float64(s.Dialing), "dialing")
	send(connections, prometheus.GaugeValue, float64(s.Closing), "closing")
	send(switches, prometheus.CounterValue, float64(s.SchemaSwitches), "schema")
	send(switches, prometheus.CounterValue, float64(s.GroupChanges), "autocommit")
	for reason, count := range s.Retired {
		send(retired, prometheus.CounterValue, float64(count), reason)
	}
	for kind, count := range s.Cleanups.ByKind() {
		send(cleanups, prometheus.CounterValue, float64(count), kind)
	}
	send(background, prometheus.GaugeValue, float64(s.Background), "running")
	send(background, prometheus.GaugeValue, float64(s.BackgroundWaiting), "waiting")
	send(longestWait, prometheus.GaugeValue, s.LongestWait.Seconds())
	if s.Problem != "" {
		send(problemStart, prometheus.GaugeValue, unixSeconds(s.ProblemAt), string(s.ProblemKind))
	}
	if !s.CheckedAt.IsZero() {
		send(lastAnswer, prometheus.GaugeValue, unixSeconds(s.CheckedAt))
	}
	if s.TotalConns > 0 {
		send(share, prometheus.GaugeValue, float64(s.Share))
		send(totalConns, prometheus.GaugeValue, float64(s.TotalConns))
	}
	if s.Replica && (s.ReplicaLag > 0 || s.Problem == "") { // beside a problem, zero is the lack of a reading
		send(replicaLag, prometheus.GaugeValue, s.ReplicaLag.Seconds())
	}

	buckets := make(map[float64]uint64, len(s.WaitBuckets))
	for _, b := range s.WaitBuckets {
		buckets[b.UpTo.Seconds()] = b.Count
	}
	out <- prometheus.MustNewConstHistogram(waitDuration, s.Waits, s.WaitTime.Seconds(), buckets, labels...)
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// label makes an address fit for Prometheus: a socket's path need not be UTF-8.
func label(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
