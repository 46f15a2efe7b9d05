// Package caelusotel reports a pool to OpenTelemetry by the conventions for
// database clients: metrics of its connections, and spans for waits and statements.
//
// It records no argument value, no literal, and no error's text, which may quote either.
package caelusotel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/caelus/caelus"
)

const scope = "github.com/caelus/caelus/caelusotel"

// An Option changes what [Instrument] reports, or to whom.
type Option func(*options)

type options struct {
	tracers         trace.TracerProvider
	meters          metric.MeterProvider
	name            string
	schemaInMetrics bool
	seriesLimit     int
}

// WithTracerProvider sends spans to p in place of the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(o *options) { o.tracers = p } }

// WithMeterProvider sends metrics to p in place of the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(o *options) { o.meters = p } }

// WithName puts name and a slash before each db.client.connection.pool.name. Two
// pools in one process need it if their hosts' names are the same.
func WithName(name string) Option { return func(o *options) { o.name = name } }

// WithSchemaInMetrics adds db.namespace to db.client.operation.duration, at the cost
// of a set of histograms for every schema, and reports caelus.schema.pending_requests.
// Spans have the schema in any case. As the series near their limit (see [WithSeriesLimit]),
// further schemas are reported together as _OTHER, so that errors stay visible.
func WithSchemaInMetrics() Option { return func(o *options) { o.schemaInMetrics = true } }

// WithSeriesLimit gives the meter provider's cardinality limit, if it is not the SDK's
// default of 2,000. db.client.operation.duration stays below it. Zero or less means no limit.
func WithSeriesLimit(limit int) Option {
	if limit <= 0 {
		limit = math.MaxInt32
	}
	return func(o *options) { o.seriesLimit = limit }
}

// Instrument reports a [*caelus.Pool] or [caelus.DropIns] until stop is called.
func Instrument(source caelus.Observable, opts ...Option) (stop func() error, err error) {
	o := options{seriesLimit: defaultSeriesLimit}
	for _, option := range opts {
		option(&o)
	}
	if o.tracers == nil {
		o.tracers = otel.GetTracerProvider()
	}
	if o.meters == nil {
		o.meters = otel.GetMeterProvider()
	}
	meter := o.meters.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	t, tracerErr := newTracer(meter, o)
	p, poolErr := newPoolMetrics(meter, o.name)
	h, healthErr := newHealthMetrics(meter, o)
	if err := errors.Join(tracerErr, poolErr, healthErr); err != nil {
		return nil, fmt.Errorf("caelusotel: creating the instruments: %w", err)
	}
	registration, err := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		stats := source.Stats()
		p.observe(observer, stats)
		h.observe(observer, stats)
		return nil
	}, append(p.instruments(), h.all...)...)
	if err != nil {
		return nil, fmt.Errorf("caelusotel: registering the pool's metrics: %w", err)
	}
	removeTracer := source.AddTracer(t)
	return sync.OnceValue(func() error {
		removeTracer()
		return registration.Unregister()
	}), nil
}
