package flights

import (
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestAnotherSchemasStatementsAreNotInTheProfilesOrTheTrace(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const readTrace = "SELECT query FROM information_schema.optimizer_trace"
	s.Exec("CREATE PROCEDURE " + s.Schemas[0] + ".watch() SET profiling=1, optimizer_trace='enabled=on'")
	s.Exec("CREATE PROCEDURE " + s.Schemas[1] + ".look() SHOW PROFILES")
	s.Exec("CREATE SQL SECURITY INVOKER VIEW " + s.Schemas[1] + ".recent AS " + readTrace)
	s.Exec("CREATE FUNCTION " + s.Schemas[1] + ".latest() RETURNS TEXT READS SQL DATA SQL SECURITY INVOKER RETURN (" + readTrace + ")")
	queries := []string{"SHOW PROFILES", readTrace, "SELECT * FROM recent", "SELECT latest()"}
	if !s.Server.IsMySQL() { // whose reply to this breaks the stock driver too
		queries = append(queries, "CALL look()")
	}
	for _, query := range queries {
		h.Check(t, s.exec(s.a, "CALL watch()"))
		h.Check(t, s.exec(s.a, "SELECT 'secret' FROM t"))
		if !strings.Contains(s.text(s.a, "SHOW PROFILES"), "secret") {
			t.Fatal("the statement was not recorded")
		}
		if got := s.text(s.b, query); strings.Contains(got, "secret") {
			t.Errorf("%s shows %s", query, got)
		}
	}
}

func TestAResourceGroupThatARoutineSetReachesNoOtherSchema(t *testing.T) {
	t.Parallel()
	if shared := dbtest.Shared(t); !shared.IsMySQL() || shared.IsMySQL57() {
		t.Skip("only MySQL 8 and later have resource groups")
	}
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--performance-schema=ON"}}), 2)
	r.Exec("CREATE RESOURCE GROUP reports TYPE=USER; GRANT RESOURCE_GROUP_USER ON *.* TO " + r.User)
	r.Exec("CREATE PROCEDURE " + r.Schemas[0] + ".yield() SET RESOURCE GROUP reports")
	r.Exec("CREATE FUNCTION " + r.Schemas[0] + ".yield_in_function() RETURNS INT NO SQL BEGIN SET RESOURCE GROUP reports; RETURN 1; END")
	s := sceneOn(t, r)
	inGroup := func() int {
		return s.Int("SELECT COUNT(*) FROM performance_schema.threads WHERE resource_group='reports'")
	}
	for _, text := range []string{"CALL yield()", "SELECT yield_in_function()"} {
		h.Check(t, s.exec(s.a, text))
		before := inGroup()
		s.Relay.ResetCounts()
		h.Want(s.b, t, s.db, s.Schemas[1], h.ReadWho, 1)
		if after := inGroup(); before != 1 || after != 0 || s.Relay.Dials() > 0 {
			t.Errorf("after %s the group had %d threads, and then %d, with %d dials", text, before, after, s.Relay.Dials())
		}
	}
}
