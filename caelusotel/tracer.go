package caelusotel

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/semconv/v1.43.0/dbconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/caelus/caelus"
)

const waitSpanName = "wait for connection"

// secondsBuckets replace the default ones, which are meant for milliseconds.
var secondsBuckets = metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10)

// A tracer turns the pool's spans into OpenTelemetry's, and into two histograms.
type tracer struct {
	options
	spans              trace.Tracer
	waitTime, duration metric.Float64Histogram
	series             *series
}

func newTracer(meter metric.Meter, o options) (*tracer, error) {
	waitTime, waitTimeErr := dbconv.NewClientConnectionWaitTime(meter, secondsBuckets)
	duration, durationErr := dbconv.NewClientOperationDuration(meter, secondsBuckets)
	return &tracer{
		options: o, spans: o.tracers.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		waitTime: waitTime.Inst(), duration: duration.Inst(), series: seriesOf(o.meters),
	}, errors.Join(waitTimeErr, durationErr)
}

func (t *tracer) TraceWait(ctx context.Context, s caelus.Span) {
	pool := poolName(t.name, s.ServerID)
	ctx = t.record(ctx, s, waitSpanName, trace.SpanKindInternal, slices.Concat(server(s.Addr), namespace(s.Schema), failure(s.Err), []attribute.KeyValue{pool}))
	t.waitTime.Record(ctx, s.End.Sub(s.Start).Seconds(), metric.WithAttributes(pool))
}

func (t *tracer) TraceStatement(ctx context.Context, s caelus.Span) {
	sql, name := s.SQL(), semconv.DBSystemNameMySQL.Value.AsString()
	common, failed := server(s.Addr), failure(s.Err)
	if verb, known := verbOf(sql); known {
		name, common = verb, append(common, semconv.DBQuerySummary(verb))
	}
	own := []attribute.KeyValue{poolName(t.name, s.ServerID), semconv.DBQueryText(sql)}
	ctx = t.record(ctx, s, name, trace.SpanKindClient, slices.Concat(common, failed, namespace(s.Schema), own))
	t.duration.Record(ctx, s.End.Sub(s.Start).Seconds(), metric.WithAttributeSet(t.seriesFor(s.Schema, common, failed)))
}

// record makes a span after the fact, and returns its context for exemplars.
func (t *tracer) record(ctx context.Context, s caelus.Span, name string, kind trace.SpanKind, attrs []attribute.KeyValue) context.Context {
	ctx, span := t.spans.Start(ctx, name, trace.WithSpanKind(kind), trace.WithTimestamp(s.Start), trace.WithAttributes(attrs...))
	if s.Err != nil {
		span.SetStatus(codes.Error, errorType(s.Err))
	}
	span.End(trace.WithTimestamp(s.End))
	return ctx
}
