package overload

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestAQuietTenantGetsTheNextConnectionBesideABacklog(t *testing.T) {
	t.Parallel()
	s := newScene(t, 2, caelus.Settings{MaxConns: 8, AcquireTimeout: time.Minute})
	hot := s.crowd(s.in(0), 308)
	s.awaitLoad(8, 300)
	for round := range 3 {
		served := make(chan struct{})
		go func() {
			defer close(served)
			h.Want(s.in(1), t, s.db, s.Schemas[1], h.ReadWho, 1)
		}()
		s.awaitLoad(8, 301-round)
		hot.letOneGo <- struct{}{}
		<-served
		s.awaitLoad(8, 299-round)
	}
}

func (s *scene) wantSchemas(want ...caelus.SchemaStats) {
	s.t.Helper()
	for i := range want {
		want[i].ServerID = s.stats().ServerID
	}
	dbtest.Eventually(s.t, "the schemas have their loads", func() bool { return slices.Equal(s.pool.Stats().Schemas, want) })
}

func TestSchemaLimitsOverrideTheGeneralOneByNameOrPattern(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 3)
	s := newSceneOn(t, r, caelus.Settings{
		MaxConns: 8, AcquireTimeout: time.Minute, MaxConnsPerSchema: 2,
		SchemaLimits: map[string]int{r.Schemas[0]: 1, r.Schemas[1] + "*": 3},
	})
	for shard := range 3 {
		s.crowd(s.in(shard), 5)
	}
	s.wantSchemas(
		caelus.SchemaStats{Schema: r.Schemas[0], Borrowed: 1, Waiting: 4},
		caelus.SchemaStats{Schema: r.Schemas[1], Borrowed: 3, Waiting: 2},
		caelus.SchemaStats{Schema: r.Schemas[2], Borrowed: 2, Waiting: 3})
	if n := s.stats(); n.Dials != 6 || n.LongestWait <= 0 {
		t.Errorf("%d dials for 6 borrowers, and the longest wait is %v", n.Dials, n.LongestWait)
	}
	for shard, setting := range []string{"schema_limits 1", "schema_limits 3", "max_conns_per_schema 2"} {
		err := s.exec(caelus.WithShard(h.Within(t, 50*time.Millisecond), shard), "DO 1")
		if !errors.Is(err, caelus.ErrAcquireTimeout) || !strings.Contains(err.Error(), setting) {
			t.Errorf("got %v; want it to name %s", err, setting)
		}
	}
}

func TestANewLimitCountsThoseWhoAlreadyBorrow(t *testing.T) {
	t.Parallel()
	s := newScene(t, 1, caelus.Settings{MaxConns: 8, AcquireTimeout: time.Minute})
	warm := s.crowd(s.in(0), 8)
	s.awaitLoad(8, 0)
	warm.disperse()
	early := s.crowd(s.in(0), 3) // none of them waits
	s.awaitLoad(3, 0)

	s.cfg.MaxConnsPerSchema = 2
	h.Check(t, s.pool.Update(s.cfg))
	s.crowd(s.in(0), 2)
	s.awaitLoad(3, 2)
	early.letOneGo <- struct{}{}
	s.awaitLoad(2, 2)
	early.disperse()
	s.awaitLoad(2, 0)
}
