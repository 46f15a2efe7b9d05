package otel

import (
	"strings"
	"testing"

	"github.com/XSAM/otelsql"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestABatchGoesThroughOtelsqlAsOneSpan(t *testing.T) {
	r, spans := dbtest.New(t, 1), tracetest.NewSpanRecorder()
	pool, _ := harness.Pool(t, harness.Config(r, 1))
	db := otelsql.OpenDB(pool.Connector(), otelsql.WithSQLCommenter(true),
		otelsql.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	defer db.Close()

	var b caelus.Batch
	var v int
	b.Exec("UPDATE t SET v=v+? WHERE id=1", 7).Affects(1)
	b.QueryRow("SELECT v FROM t WHERE id=?", 1).Scan(&v)
	harness.Check(t, b.Run(caelus.WithShard(t.Context(), 0), db))

	showing := 0
	for _, span := range spans.Ended() {
		for _, attribute := range span.Attributes() {
			if text := attribute.Value.AsString(); strings.Contains(text, "UPDATE t") && strings.Contains(text, "SELECT v") {
				showing++
			}
		}
	}
	if v != 7 || showing != 1 {
		t.Errorf("read %d, and %d spans show the statements", v, showing)
	}
}
