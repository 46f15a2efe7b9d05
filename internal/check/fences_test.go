package check_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/move"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestAFileThatPointsAtAMovedSchemasOldCopyIsAnError(t *testing.T) {
	r, other := dbtest.New(t, 2), dbtest.Start(t, testdb.Options{})
	stays, moves := r.Schemas[0], r.Schemas[1]
	r.SeedOn(other)
	h.Must(other.Admin.Exec("DROP SCHEMA " + moves + "; GRANT ALL ON *.* TO " + r.User))(t)
	r.Exec("GRANT ALL ON " + moves + ".* TO " + r.User)
	placed := func(onFirst []string, onSecond ...string) config.Config {
		cfg := fleetOf(r)
		cfg.Hosts[0].Schemas = onFirst
		cfg.Hosts = append(cfg.Hosts, config.Host{Name: "db2", Addr: other.Addr, Schemas: append(onSecond, "mysql")})
		return cfg
	}
	listed, pattern := []string{stays, moves}, []string{r.User + "_*"}
	hosts := resolve(t, placed(listed)).Hosts

	m := move.Move{Schema: moves, From: hosts[0], To: hosts[1]}
	looked := false
	m.Progress = func(step move.Step, _, _ int64) {
		if step == move.Comparing && !looked {
			looked = true
			wantFindings(t, compare(t, placed(listed), 0), fmt.Sprintf("advice moved_schema: unfinished move has fenced schema %q", moves))
		}
	}
	h.Check(t, m.Run(context.Background()))
	if !looked {
		t.Error("the move was never seen unfinished")
	}

	stale := fmt.Sprintf(`error moved_schema: schema %q, moved to host "db2"`, moves)
	wantFindings(t, compare(t, placed(listed), 0), stale)
	wantFindings(t, compare(t, placed(pattern), 0), stale)
	wantFindings(t, compare(t, placed(pattern, moves), 0))

	h.Check(t, move.DropOldCopy(t.Context(), moves, hosts[0], hosts[1]))
	grantOnlyItsSchemas(r)
	wantFindings(t, compare(t, placed(listed), 0), stale)

	r.UseRoles()
	wantFindings(t, compare(t, tenantsOf(r), 0), stale)
}
