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
	s.Exec("USE " + s.Schemas[0] + `; CREATE PROCEDURE watch() SET profiling=1, optimizer_trace='enabled=on';
		CREATE TRIGGER watch BEFORE UPDATE ON t FOR EACH ROW CALL watch()`)
	s.Exec("USE " + s.Schemas[1] + "; CREATE PROCEDURE look() SHOW PROFILES; CREATE SQL SECURITY INVOKER VIEW recent AS " + readTrace)
	record := func(start string) {
		s.text(s.a, "SHOW PROFILES") // the first reader after a reset clears what came before it
		h.Check(t, s.exec(s.a, start))
		h.Check(t, s.exec(s.a, "SELECT 'secret' FROM t"))
		if !strings.Contains(s.text(s.a, "SHOW PROFILES")+s.text(s.a, readTrace), "secret") {
			t.Fatal("the statement was not recorded")
		}
	}
	queries := []string{"SHOW PROFILES", readTrace, "SELECT * FROM recent"}
	if !s.Server.IsMySQL() { // whose reply to this breaks the stock driver too
		queries = append(queries, "CALL look()")
	}
	for _, query := range queries {
		for _, start := range []string{"CALL watch()", "UPDATE t SET v=v WHERE id=1"} {
			record(start)
			if got := s.text(s.b, query); strings.Contains(got, "secret") {
				t.Errorf("after %s, %s shows %s", start, query, got)
			}
		}
		record("CALL watch()")
		conn := h.Must(s.db.Conn(s.b))(t)
		h.Must(conn.ExecContext(s.b, "DO 0"))(t)
		if got := textOf(s.b, t, conn, query); strings.Contains(got, "secret") {
			t.Errorf("as a lease's second statement, %s shows %s", query, got)
		}
		h.Check(t, conn.Close())
	}
}

func TestClearingTheProfilesLeavesAProcedureTheLastRowCount(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Exec("CREATE PROCEDURE " + s.Schemas[0] + ".changed() SELECT ROW_COUNT()")
	conn := h.Must(s.db.Conn(s.a))(t)
	defer conn.Close()
	h.Must(conn.ExecContext(s.a, "UPDATE t SET v=v+1 WHERE id IN (1, 2, 3)"))(t)
	h.Want(s.a, t, conn, "3", "CALL changed()")
}

func TestAResourceGroupThatARoutineSetReachesNoOtherSchema(t *testing.T) {
	t.Parallel()
	if shared := dbtest.Shared(t); !shared.IsMySQL() || shared.IsMySQL57() {
		t.Skip("only MySQL 8 and later have resource groups")
	}
	server := dbtest.Start(t, testdb.Options{Flags: []string{"--performance-schema=ON"}})
	h.Must(server.Admin.Exec("CREATE RESOURCE GROUP reports TYPE=USER"))(t)
	t.Run("plain", func(t *testing.T) { wantGroupLeftAtASwitch(t, dbtest.NewOn(t, server, 2)) })
	t.Run("schema_role", func(t *testing.T) {
		r := dbtest.NewOn(t, server, 2)
		r.UseRoles()
		wantGroupLeftAtASwitch(t, r, r.RoleParams()...)
	})
}

func wantGroupLeftAtASwitch(t *testing.T, r *dbtest.Rig, params ...string) {
	r.Exec("GRANT RESOURCE_GROUP_USER ON *.* TO " + r.User)
	r.Exec("CREATE PROCEDURE " + r.Schemas[0] + ".yield() SET RESOURCE GROUP reports")
	r.Exec("CREATE FUNCTION " + r.Schemas[0] + ".yield_in_function() RETURNS INT NO SQL BEGIN SET RESOURCE GROUP reports; RETURN 1; END")
	s := sceneOn(t, r, params...)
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
