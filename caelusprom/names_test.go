package caelusprom_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusprom"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// Users' dashboards rely on these lines. Add to them, but change none.
const published = `caelus_acquire_timeouts_total counter addr host role
caelus_acquires_total counter addr host role
caelus_background_calls gauge addr host role state
caelus_budget_connections gauge addr host role
caelus_budget_share_connections gauge addr host role
caelus_cleanups_total counter addr host kind role
caelus_connections gauge addr host role state
caelus_connections_retired_total counter addr host reason role
caelus_dial_failures_total counter addr host role
caelus_dials_total counter addr host role
caelus_kills_total counter addr host role
caelus_longest_wait_seconds gauge addr host role
caelus_max_connections gauge addr host role
caelus_max_idle_connections gauge addr host role
caelus_member_config_version gauge
caelus_member_link_change_time_seconds gauge
caelus_member_link_up gauge
caelus_member_rejected_config_version gauge
caelus_min_connections gauge addr host role
caelus_prepared_statements gauge addr host role
caelus_replica_lag_seconds gauge addr host role
caelus_schema_borrowed_connections gauge host schema
caelus_schema_paused gauge schema
caelus_schema_statement_errors_total counter host schema
caelus_schema_statement_seconds_total counter host schema
caelus_schema_statements_total counter host schema
caelus_schema_wait_errors_total counter host schema
caelus_schema_wait_seconds_total counter host schema
caelus_schema_waiters gauge host schema
caelus_schema_waits_total counter host schema
caelus_server_last_answer_time_seconds gauge addr host role
caelus_server_problem_start_time_seconds gauge addr host reason role
caelus_server_up gauge addr host role
caelus_shed_total counter addr host role
caelus_statement_cache_evictions_total counter addr host role
caelus_statement_cache_hits_total counter addr host role
caelus_statement_cache_misses_total counter addr host role
caelus_statements_total counter addr host role
caelus_switches_total counter addr host kind role
caelus_wait_duration_seconds histogram addr host role
caelus_waiters gauge addr host role`

// troubled adds to a pool the series that are absent while all is well.
type troubled struct{ *caelus.Pool }

func (p troubled) Stats() caelus.Stats {
	stats := harness.Incident().Figures
	stats.Servers = append(stats.Servers, p.Pool.Stats().Servers...)
	return stats
}

func TestNamesArePinnedDocumentedAndPassPromlint(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := harness.Config(r, 1)
	cfg.Hosts[0].Replicas = []string{r.Server.Addr}
	pool, _ := harness.Pool(t, cfg)
	registry := register(t, troubled{pool}, caelusprom.PerSchema(1))
	harness.Must(harness.Must(pool.Shard(0))(t).Exec(t.Context(), "DO 1"))(t)

	for _, problem := range harness.Must(testutil.GatherAndLint(registry))(t) {
		t.Errorf("promlint: %s: %s", problem.Metric, problem.Text)
	}
	var lines, exported, documented []string
	for _, family := range harness.Must(registry.Gather())(t) {
		line := family.GetName() + " " + strings.ToLower(family.GetType().String())
		exported = append(exported, line)
		for _, label := range family.GetMetric()[0].GetLabel() {
			line += " " + label.GetName()
		}
		lines = append(lines, line)
	}
	if got := strings.Join(lines, "\n"); got != published {
		t.Errorf("the metrics are\n%s\nwant\n%s", got, published)
	}

	docs := string(harness.Must(os.ReadFile("../docs/observability.md"))(t))
	for _, row := range regexp.MustCompile("(?m)^\\| `(caelus_\\w+)` \\| (\\w+) ").FindAllStringSubmatch(docs, -1) {
		documented = append(documented, row[1]+" "+row[2])
	}
	if slices.Sort(documented); !slices.Equal(documented, exported) {
		t.Errorf("the docs list\n%q\nwant\n%q", documented, exported)
	}
	for reason := range pool.Stats().Servers[0].Retired {
		if !strings.Contains(docs, "| `"+reason+"` |") {
			t.Errorf("the docs lack the reason %s", reason)
		}
	}
}

func TestAProgramLinksOnlyTheExportersThatItImports(t *testing.T) {
	const module = "github.com/caelus/caelus"
	for pkg, unwanted := range map[string][]string{
		module:                 {"github.com/prometheus/", "go.opentelemetry.io/", "google.golang.org/protobuf", "net/http", "html/template"},
		module + "/caelushttp": {"github.com/prometheus/", "go.opentelemetry.io/"},
		module + "/caelusprom": {"go.opentelemetry.io/"},
		module + "/caelusotel": {"github.com/prometheus/", "go.opentelemetry.io/otel/sdk"},
	} {
		deps := "\n" + string(harness.Must(exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output())(t))
		if !strings.Contains(deps, "\ngithub.com/go-sql-driver/mysql\n") {
			t.Fatalf("go list did not give the dependencies of %s:%s", pkg, deps)
		}
		for _, prefix := range unwanted {
			if strings.Contains(deps, "\n"+prefix) {
				t.Errorf("%s imports %s", pkg, prefix)
			}
		}
	}
}
