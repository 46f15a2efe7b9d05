package caelusotel

import (
	"reflect"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
)

// defaultSeriesLimit is the SDK's. Past its limit it drops all of a new series' attributes, error.type too.
const defaultSeriesLimit = 2000

// otherSchemas stands for the schemas that have no series of their own.
const otherSchemas = "_OTHER"

// Each kind of series may be added until this share of the limit is in use. So
// the schema is the first attribute to go, and an error's type is never lost.
const (
	successWithSchema, failureWithSchema = 0.70, 0.80
	successWithServer, failureWithServer = 0.88, 0.95
)

// series are those of db.client.operation.duration in one provider.
type series struct {
	mu    sync.RWMutex
	known map[attribute.Distinct]struct{}
}

// seriesByProvider lets the pools that share a provider share its limit.
var seriesByProvider sync.Map

func seriesOf(provider metric.MeterProvider) *series {
	s := &series{known: map[attribute.Distinct]struct{}{}}
	if !reflect.ValueOf(provider).Comparable() {
		return s
	}
	shared, _ := seriesByProvider.LoadOrStore(provider, s)
	return shared.(*series)
}

// admit reports whether the series is known, or could be added with no more than most in all.
func (s *series) admit(set attribute.Set, most int) bool {
	s.mu.RLock()
	_, known := s.known[set.Equivalent()]
	full := len(s.known) >= most
	s.mu.RUnlock()
	if known || full {
		return known
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[set.Equivalent()] = struct{}{}
	return true
}

// seriesFor returns as many of a statement's attributes as there is room for.
func (t *tracer) seriesFor(schema string, place, failure []attribute.KeyValue) attribute.Set {
	withSchema, withServer := successWithSchema, successWithServer
	if failure != nil {
		withSchema, withServer = failureWithSchema, failureWithServer
	}
	var lumped []attribute.KeyValue
	if t.schemaInMetrics && schema != "" {
		set := attribute.NewSet(slices.Concat(place, failure, namespace(schema))...)
		if t.series.admit(set, int(float64(t.seriesLimit)*withSchema)) {
			return set
		}
		lumped = namespace(otherSchemas)
	}
	set := attribute.NewSet(slices.Concat(place, failure, lumped)...)
	if t.series.admit(set, int(float64(t.seriesLimit)*withServer)) {
		return set
	}
	return attribute.NewSet(slices.Concat(failure, []attribute.KeyValue{semconv.DBSystemNameMySQL})...)
}
