package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const leakReport = "held for longer than leak_threshold"

// forgetATransaction runs a statement that holds the password, as CREATE USER would.
func forgetATransaction(s *scene, a api) transaction {
	tx := harness.Must(a.begin(s.ctx))(s.t)
	harness.Check(s.t, tx.exec(s.ctx, fmt.Sprintf("SELECT v FROM t WHERE who IN ('%s', ?) /* %[1]s */", s.Password), s.Password))
	return tx
}

func (s *scene) wantNoPassword(text string) {
	s.t.Helper()
	if strings.Contains(text, s.Password) {
		s.t.Errorf("the password is in: %s", text)
	}
}

func TestALeakIsLoggedOnceForEachLeaseWithItsStackSchemaAndSQL(t *testing.T) {
	eachAPI(t, func(t *testing.T, on func(*scene) api) {
		const threshold = 300 * time.Millisecond
		bestOf(t, func() error {
			s := newScene(t, caelus.Settings{LeakThreshold: threshold})
			reports := func() int { return strings.Count(s.log.String(), leakReport) }
			for lease := 1; lease <= 2; lease++ {
				tx := forgetATransaction(s, on(s))
				s.await("the leak is logged", func() bool { return reports() >= lease })
				time.Sleep(threshold) // time for a faulty pool to log it again
				harness.Check(t, tx.commit())
			}
			log := s.log.String()
			if n := reports(); n != 2 {
				t.Errorf("%d reports for two leases: %s", n, log)
			}
			wantText(t, log, "level=WARN", "host=db1", "schema="+s.Schemas[0], "forgetATransaction", "leak_test.go:")
			if s.wantNoPassword(log); !strings.Contains(log, "SELECT v FROM t WHERE who IN") {
				return fmt.Errorf("no SQL is in: %s", log)
			}
			return nil
		})
	})
}

func TestManyShortLeasesOfOneConnectionAreNoLeak(t *testing.T) {
	t.Parallel()
	const threshold = 300 * time.Millisecond
	bestOf(t, func() error {
		s := newScene(t, caelus.Settings{LeakThreshold: threshold})
		for began := time.Now(); time.Since(began) < 3*threshold; {
			harness.Check(t, s.exec(s.ctx, "DO SLEEP(0.01)"))
		}
		if log := s.log.String(); strings.Contains(log, leakReport) {
			return fmt.Errorf("logged: %s", log)
		}
		return nil
	})
}

func TestHoldersThatEachWantASecondConnectionGetATimeoutAndOnlyTheLogNamesThem(t *testing.T) {
	t.Parallel()
	for _, threshold := range []time.Duration{caelus.Off, time.Hour} {
		s := newSceneOn(t, dbtest.New(t, 5), caelus.Settings{MaxConns: 4, LeakThreshold: threshold})
		s.borrow(4)()
		s.cfg.AcquireTimeout = brief
		harness.Check(t, s.pool.Update(s.cfg))
		forgetATransaction(s, handle(s))
		s.await("the first has held its connection for a while", func() bool { return s.pool.Holders()[0].Held > 2*brief })
		for shard := 1; shard < 4; shard++ {
			handle(s).mustBump(caelus.WithShard(s.ctx, shard), t, 1)
		}
		err := s.exec(caelus.WithShard(s.ctx, 4), bump, 1)
		wantRefused(t, err, caelus.ErrAcquireTimeout)
		text := fmt.Sprint(err)
		wantText(t, text, "db1", s.Schemas[4], "4 borrowed", "the longest holders have had theirs for ")
		for _, private := range append([]string{"SELECT", "UPDATE"}, s.Schemas[:4]...) {
			if strings.Contains(text, private) {
				t.Errorf("%s is in the error: %s", private, text)
			}
		}
		wantText(t, s.log.String(), "timed out waiting", "holder1.schema="+s.Schemas[0], "SELECT v FROM t WHERE who IN")
		if located := strings.Contains(text, "api_test.go:"); located != (threshold > 0) {
			t.Errorf("with a leak_threshold of %v, the error is: %s", threshold, text)
		}
		s.wantNoPassword(text + s.log.String() + fmt.Sprintf("%+v", s.pool.Holders()))
		t.Log(text)
	}
}
