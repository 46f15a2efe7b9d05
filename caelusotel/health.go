package caelusotel

import (
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/schemacount"
)

// Dashboards and alerts rely on the names in this file: add to them, but change none.
const (
	problemKind     = attribute.Key("caelus.problem.kind")
	backgroundState = attribute.Key("caelus.background.state")
	cleanupKind     = attribute.Key("caelus.cleanup.kind")
	sourceName      = attribute.Key("caelus.name")
)

// healthMetrics are those for which the conventions have no name.
type healthMetrics struct {
	options
	all []metric.Observable

	up, shed, background, cleanups       metric.Int64Observable
	schemaPaused, schemaPending          metric.Int64Observable
	problemSince, answeredAt, oldestWait metric.Float64Observable

	budget, share, version, rejectedVersion, linkUp metric.Int64Observable
	linkChangedAt                                   metric.Float64Observable
}

func newHealthMetrics(meter metric.Meter, o options) (*healthMetrics, error) {
	h := &healthMetrics{options: o}
	var errs []error
	whole := func(instrument metric.Int64Observable, err error) metric.Int64Observable {
		h.all, errs = append(h.all, instrument), append(errs, err)
		return instrument
	}
	level := func(name, unit, about string) metric.Int64Observable {
		return whole(meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(about)))
	}
	total := func(name, unit, about string) metric.Int64Observable {
		return whole(meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(about)))
	}
	gauge := func(name, unit, about string) metric.Int64Observable {
		return whole(meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(about)))
	}
	seconds := func(name, about string) metric.Float64Observable {
		instrument, err := meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(about))
		h.all, errs = append(h.all, instrument), append(errs, err)
		return instrument
	}
	h.up = level("caelus.server.up", "{server}", "1 unless the server has a problem that fails calls.")
	h.problemSince = seconds("caelus.server.problem.start_time", "When the server's present problem began, in Unix time.")
	h.answeredAt = seconds("caelus.server.last_answer_time", "When the server was last known to answer, in Unix time.")
	h.oldestWait = seconds("caelus.wait.longest", "How long the oldest waiting caller has waited.")
	h.shed = total("caelus.shed", "{request}", "Of the timeouts, the calls that were failed early under overload.")
	h.background = level("caelus.background", "{request}", "Background calls, running and waiting.")
	h.cleanups = total("caelus.cleanups", "{cleanup}", "Clean-ups of sessions that a borrower changed.")
	h.schemaPaused = level("caelus.schema.paused", "{schema}", "1 for each schema that is paused.")
	h.schemaPending = level("caelus.schema.pending_requests", "{request}", "Callers that are waiting for a connection, by schema.")
	h.budget = gauge("caelus.budget.total", "{connection}", "The setting total_conns, which bounds all members together.")
	h.share = level("caelus.budget.share", "{connection}", "This member's share of total_conns.")
	h.version = gauge("caelus.member.config.version", "{version}", "The version of the configuration in use.")
	h.rejectedVersion = gauge("caelus.member.config.rejected_version", "{version}", "A newer version that could not be applied, or else 0.")
	h.linkUp = level("caelus.member.link.up", "{link}", "1 while etcd answers.")
	h.linkChangedAt = seconds("caelus.member.link.change_time", "When the link to etcd last came up or went down, in Unix time.")
	return h, errors.Join(errs...)
}

func (h *healthMetrics) observe(o metric.Observer, stats caelus.Stats) {
	for _, s := range stats.Servers {
		h.observeServer(o, s)
	}
	var source []attribute.KeyValue
	if h.name != "" {
		source = append(source, sourceName.String(h.name))
	}
	for _, schema := range stats.Paused {
		o.ObserveInt64(h.schemaPaused, 1, metric.WithAttributes(append(namespace(schema), source...)...))
	}
	if stats.Member != nil {
		h.observeMember(o, *stats.Member, metric.WithAttributes(source...))
	}
	if !h.schemaInMetrics {
		return
	}
	for _, s := range schemacount.Active(stats) {
		host := poolName(h.name, caelus.ServerID{Host: s.Host})
		o.ObserveInt64(h.schemaPending, int64(s.Waiting), metric.WithAttributes(append(namespace(s.Schema), host)...))
	}
}

func (h *healthMetrics) observeMember(o metric.Observer, m caelus.MemberStats, source metric.ObserveOption) {
	o.ObserveInt64(h.version, m.Version, source)
	o.ObserveInt64(h.rejectedVersion, m.RejectedVersion, source)
	o.ObserveInt64(h.linkUp, oneIf(m.Linked), source)
	if !m.LinkChangedAt.IsZero() {
		o.ObserveFloat64(h.linkChangedAt, unixSeconds(m.LinkChangedAt), source)
	}
}

func (h *healthMetrics) observeServer(o metric.Observer, s caelus.ServerStats) {
	name := poolName(h.name, s.ServerID)
	pool := metric.WithAttributes(name)
	o.ObserveInt64(h.up, oneIf(s.Up()), pool)
	if s.TotalConns > 0 {
		o.ObserveInt64(h.budget, int64(s.TotalConns), pool)
		o.ObserveInt64(h.share, int64(s.Share), pool)
	}
	if s.Problem != "" {
		o.ObserveFloat64(h.problemSince, unixSeconds(s.ProblemAt), metric.WithAttributes(name, problemKind.String(string(s.ProblemKind))))
	}
	if !s.CheckedAt.IsZero() {
		o.ObserveFloat64(h.answeredAt, unixSeconds(s.CheckedAt), pool)
	}
	o.ObserveFloat64(h.oldestWait, s.LongestWait.Seconds(), pool)
	o.ObserveInt64(h.shed, int64(s.Shed), pool)
	o.ObserveInt64(h.background, int64(s.Background), metric.WithAttributes(name, backgroundState.String("running")))
	o.ObserveInt64(h.background, int64(s.BackgroundWaiting), metric.WithAttributes(name, backgroundState.String("waiting")))
	for kind, count := range s.Cleanups.ByKind() {
		o.ObserveInt64(h.cleanups, int64(count), metric.WithAttributes(name, cleanupKind.String(kind)))
	}
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
