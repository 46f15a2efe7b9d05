package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestAConnectionThatMySQLClosesForItsMemoryIsRetired(t *testing.T) {
	t.Parallel()
	if shared := dbtest.Shared(t); !shared.IsMySQL() || shared.IsMySQL57() {
		t.Skip("only MySQL 8 and later limit a connection's memory")
	}
	for _, limit := range []string{"connection_memory_limit", "global_connection_memory_limit"} {
		r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--performance-schema=ON"}}), 1)
		r.Exec("SET GLOBAL global_connection_memory_tracking = 1, GLOBAL sort_buffer_size = 134217728, GLOBAL " + limit + " = 16777216")
		s := newSceneOn(t, r, caelus.Settings{})
		err := s.exec(s.ctx, "SELECT REPEAT(a.who, 1000) AS wide FROM t a, t b ORDER BY wide, a.v + b.v")
		if !strings.Contains(fmt.Sprint(err), "Error 408") {
			t.Fatalf("under %s the query gave %v", limit, err)
		}
		s.await("the connection is retired", func() bool { return s.kept() != nil })
		s.await("the server has freed its memory, and so has room for another", func() bool {
			return s.Int("SELECT variable_value FROM performance_schema.global_status WHERE variable_name = 'Global_connection_memory'") < 8<<20
		})
		harness.Check(t, s.exec(s.ctx, bump, 1))
		s.wantValue(1, 1)
	}
}

func TestOnlyAnErrorWithWhichAServerHangsUpRetiresAConnection(t *testing.T) {
	t.Parallel()
	mySQL := dbtest.Shared(t).IsMySQL()
	for _, c := range []struct {
		number  int
		state   string
		hangsUp bool
	}{
		{1152, "08S01", true}, {1159, "08S01", true}, {1161, "08S01", true}, {1184, "08S01", true}, {3032, "HY000", true},
		{4081, "HY000", mySQL}, {4082, "HY000", mySQL}, {1037, "HY001", false},
	} {
		s := newScene(t, caelus.Settings{})
		err := s.exec(s.ctx, fmt.Sprintf("SIGNAL SQLSTATE '%s' SET MYSQL_ERRNO = %d", c.state, c.number))
		harness.Check(t, s.exec(s.ctx, bump, 1))
		if retired := s.Relay.Dials() > 1; err == nil || retired != c.hangsUp {
			t.Errorf("after %v, the connection was retired: %v", err, retired)
		}
	}
}
