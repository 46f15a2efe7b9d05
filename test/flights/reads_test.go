package flights

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// A read goes with no check of its id, yet a view can hide a write in it.
const readView = "SELECT id FROM hiding WHERE id=?"

// hideWrite gives both schemas a view that counts its runs, and then does more.
func (s *scene) hideWrite(more string) {
	for _, schema := range s.Schemas {
		s.Exec("USE " + schema + `; CREATE TABLE runs (n INT) ENGINE=MyISAM;
			CREATE FUNCTION count_run(n INT) RETURNS INT NOT DETERMINISTIC READS SQL DATA BEGIN INSERT INTO runs VALUES (n); ` + more + ` RETURN 1; END;
			CREATE VIEW hiding AS SELECT id FROM t WHERE count_run(id)=1`)
	}
}

// takeRuns returns how often each schema's view has run since it was last asked.
func (s *scene) takeRuns() (runs [2]int) {
	for i, schema := range s.Schemas {
		runs[i] = s.Int("SELECT COUNT(*) FROM " + schema + ".runs")
		s.Exec("DELETE FROM " + schema + ".runs")
	}
	return runs
}

func TestAReadIsCheckedOnlyAfterItsIDIsInDoubt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Relay.Record()
	h.Want(s.a, t, s.db, s.Schemas[0], h.ReadWho, 1)
	if got, want := s.wire(), onThisServer(t, "reset SET USE prepare execute"); got != want {
		t.Errorf("sent %q; want %q", got, want)
	}

	s = misled(t)
	s.hideWrite("")
	h.Want(s.a, t, s.db, "1", readView, 1)
	if got, want := s.wire(), onThisServer(t, "reset SET USE prepare execute | check | "); !strings.HasPrefix(got, want) {
		t.Errorf("sent %q; want %q, and a second attempt", got, want)
	}
	if runs := s.takeRuns(); runs != [2]int{1, 0} {
		t.Errorf("the views ran %v times", runs)
	}
}

func TestAReadThatRaisesTheErrorOfAMissingIDRunsOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.hideWrite("SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO=1243;")
	for _, arg := range []any{1, "1", 1.0, "1.0", []byte("1")} { // for some, MySQL silently prepares again
		for range 3 {
			s.warm()
			err := s.exec(s.a, readView, arg)
			if runs := s.takeRuns(); runs != [2]int{1, 0} || !strings.Contains(fmt.Sprint(err), "Error 1243") {
				t.Fatalf("with %#v the views ran %v times, and the call gave %v", arg, runs, err)
			}
		}
	}
}

func TestAReadRunsAtMostOnceAndInItsSchemaWhereverItsFlightFails(t *testing.T) {
	t.Parallel()
	skipUnlessKillsEnd(t)
	s := newScene(t)
	s.hideWrite("")
	read := form{wire: onThisServer(t, "reset SET USE prepare execute"), send: func(ctx context.Context, s *scene, _ string, id ...any) error {
		return s.exec(ctx, readView, id...)
	}}
	succeeded, calls := 0, 0
	for _, m := range mishaps {
		for nth := range int32(len(strings.Fields(read.wire))) {
			calls++
			if s.suffer(read, m, nth+1, calls) == nil {
				succeeded++
			}
		}
	}
	s.prime(read)
	h.Check(t, s.pool.Close())
	dbtest.Eventually(t, "nothing is on its way", func() bool { return s.Threads() == 0 })
	rows := s.Int("SELECT COUNT(DISTINCT n) FROM " + s.Schemas[0] + ".runs")
	if runs := s.takeRuns(); runs != [2]int{rows, 0} || rows < succeeded || succeeded == calls {
		t.Errorf("of %d calls %d succeeded, and the views ran %v times for %d of them", calls, succeeded, runs, rows)
	}
}
