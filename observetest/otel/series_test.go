package otel

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusotel"
	"github.com/caelus/caelus/test/harness"
)

// A tracedScene lets a test make up the spans of more schemas and servers than it could start.
type tracedScene struct {
	harness.Scene
	caelus.Tracer
}

func (s *tracedScene) AddTracer(t caelus.Tracer) (remove func()) {
	s.Tracer = t
	return func() {}
}

func TestErrorsStayVisibleAtAnyNumberOfSchemasAndServers(t *testing.T) {
	const n = 3000
	for name, spanOf := range map[string]func(int) caelus.Span{
		"schemas": func(i int) caelus.Span {
			return caelus.Span{Schema: fmt.Sprint("t", i), ServerID: caelus.ServerID{Addr: "a:1"}}
		},
		"servers": func(i int) caelus.Span {
			return caelus.Span{Schema: "t0", ServerID: caelus.ServerID{Addr: fmt.Sprint("a:", i+1)}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			rec, pools := newRecorder(t), []*tracedScene{{}, {}}
			for _, pool := range pools {
				rec.instrument(pool, caelusotel.WithSchemaInMetrics())
			}
			for _, err := range []error{nil, &mysql.MySQLError{Number: 1213}, caelus.ErrOutcomeUnknown} {
				for i := range n {
					span := spanOf(i)
					span.Err = err
					pools[i%2].TraceStatement(t.Context(), span)
				}
			}
			for attribute, want := range map[string]int64{
				"db.system.name": 3 * n, "error.type=1213": n, "error.type=caelus.ErrOutcomeUnknown": n, "otel.metric.overflow": 0,
			} {
				if got := rec.countWith(attribute); got != want {
					t.Errorf("%d statements have %s; want %d", got, attribute, want)
				}
			}
			if rec.countWith("db.namespace=t0") == 0 || rec.countWith("db.namespace=_OTHER") == 0 {
				t.Error("the first schema has no series, or the later ones are not counted together")
			}
		})
	}
}

func TestAHigherSeriesLimitKeepsMoreSchemasApart(t *testing.T) {
	t.Setenv("OTEL_GO_X_CARDINALITY_LIMIT", "10000")
	pool := new(tracedScene)
	rec := record(t, pool, caelusotel.WithSchemaInMetrics(), caelusotel.WithSeriesLimit(10000))
	for i := range 3000 {
		pool.TraceStatement(t.Context(), caelus.Span{Schema: fmt.Sprint("t", i)})
	}
	if got := rec.countWith("db.namespace=t"); got != 3000 {
		t.Errorf("%d of 3000 schemas have a series", got)
	}
}

func (r *recorder) countWith(attribute string) (statements int64) {
	for key, n := range r.points() {
		if strings.HasPrefix(key, "db.client.operation.duration") && strings.Contains(key, attribute) {
			statements += n
		}
	}
	return statements
}
