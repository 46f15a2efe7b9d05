package otel

import (
	"context"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusotel"
	"github.com/caelus/caelus/test/harness"
)

const wait = "wait for connection"

// A recorder is OpenTelemetry's own SDK, exporting to memory.
type recorder struct {
	*tracetest.InMemoryExporter
	t       *testing.T
	tracers *sdktrace.TracerProvider
	meters  *sdkmetric.MeterProvider
	reader  *sdkmetric.ManualReader
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{t: t, InMemoryExporter: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	r.tracers = sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.InMemoryExporter))
	r.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	return r
}

func (r *recorder) instrument(source caelus.Observable, options ...caelusotel.Option) (stop func() error) {
	options = append(options, caelusotel.WithTracerProvider(r.tracers), caelusotel.WithMeterProvider(r.meters))
	stop = harness.Must(caelusotel.Instrument(source, options...))(r.t)
	r.t.Cleanup(func() { harness.Check(r.t, stop()) })
	return stop
}

func record(t *testing.T, source caelus.Observable, options ...caelusotel.Option) *recorder {
	r := newRecorder(t)
	r.instrument(source, options...)
	return r
}

// request begins a span such as a service would have open around its calls.
func (r *recorder) request() (context.Context, trace.SpanContext) {
	ctx, span := r.tracers.Tracer("test").Start(r.t.Context(), "request")
	return ctx, span.SpanContext()
}

// wantSpans checks the names of the spans that have ended since it was last called.
func (r *recorder) wantSpans(want ...string) tracetest.SpanStubs {
	r.t.Helper()
	spans := r.GetSpans()
	r.Reset()
	var names []string
	for _, span := range spans {
		names = append(names, span.Name)
	}
	if !slices.Equal(names, want) {
		r.t.Fatalf("the spans are %q; want %q", names, want)
	}
	return spans
}

func (r *recorder) metrics() (all []metricdata.Metrics) {
	var data metricdata.ResourceMetrics
	harness.Check(r.t, r.reader.Collect(r.t.Context(), &data))
	for _, scope := range data.ScopeMetrics {
		all = append(all, scope.Metrics...)
	}
	return all
}

// points maps "name a=x,b=y" to a sum's or a gauge's value, or a histogram's count.
func (r *recorder) points() map[string]int64 {
	points := map[string]int64{}
	for _, m := range r.metrics() {
		key := func(set attribute.Set) string { return m.Name + " " + set.Encoded(attribute.DefaultEncoder()) }
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				points[key(p.Attributes)] = p.Value
			}
		case metricdata.Gauge[int64]:
			for _, p := range data.DataPoints {
				points[key(p.Attributes)] = p.Value
			}
		case metricdata.Gauge[float64]:
			for _, p := range data.DataPoints {
				points[key(p.Attributes)] = int64(p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				points[key(p.Attributes)] = int64(p.Count)
			}
		}
	}
	return points
}

func attributes(span tracetest.SpanStub) map[string]string {
	all := map[string]string{}
	for _, a := range span.Attributes {
		all[string(a.Key)] = a.Value.String()
	}
	return all
}
