package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// A racer has the relay cancel each of its writes just as that goes to the server.
type racer struct {
	*scene
	row     int
	write   string
	cancel  atomic.Pointer[context.CancelFunc]
	rng     *rand.Rand
	outcome struct{ finished, killed, lost, unknown int }
}

// race follows the write with a statement that any stray kill would show in.
func (r *racer) race(inTx bool) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	r.cancel.Store(&cancel)
	pause := r.rng.Float64() * r.rng.Float64() / 1000
	var written, next error
	var interrupted int
	if inTx {
		tx, err := r.shard.Begin(r.ctx)
		if err != nil {
			r.t.Error(err)
			return
		}
		written, next = errorOf(tx.Exec(ctx, r.write, pause)), tx.Commit(r.ctx)
	} else {
		written = errorOf(r.shard.Exec(ctx, r.write, pause))
		next = r.db.QueryRowContext(r.ctx, "SELECT SLEEP(0.0001)").Scan(&interrupted)
	}
	switch {
	case inTx && errors.Is(next, caelus.ErrConnLost) && certain(next) == nil: // the machine was too slow for the kill
		r.outcome.lost++
	case next != nil || interrupted != 0:
		r.t.Errorf("the statement after a cancelled one gave %d, %v", interrupted, next)
	case written == nil:
		r.outcome.finished++
	case certain(written) != nil:
		r.outcome.unknown++
	default:
		wantRefused(r.t, written, context.Canceled)
		r.outcome.killed++
	}
}

func TestInTenThousandRacesNoKillReachesAnotherStatementAndEachCallerIsToldTheTruth(t *testing.T) {
	t.Parallel()
	const racers, each = 4, 2500
	// A kill that meets the end of a SLEEP can stall MariaDB for 2 s, so no other test shares this server.
	rig := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{}), 1)
	s := newSceneOn(t, rig, caelus.Settings{MaxConns: racers - 1, AcquireTimeout: caelus.Off})
	byWrite := map[string]*racer{}
	for row := 1; row <= racers; row++ {
		write := fmt.Sprint("UPDATE t SET v = v + 1 + 0 * SLEEP(?) WHERE id = ", row)
		byWrite[write] = &racer{scene: s, row: row, write: write, rng: rand.New(rand.NewPCG(1, uint64(row)))}
	}
	s.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if r := byWrite[c.Text]; r != nil && c.Runs() {
			(*r.cancel.Load())()
		}
		return testdb.Action{}
	})
	var all sync.WaitGroup
	for _, r := range byWrite {
		all.Go(func() {
			for i := 0; i < each && !t.Failed(); i++ {
				r.race(i%2 == 0)
			}
		})
	}
	all.Wait()

	finished, killed := 0, 0
	for _, r := range byWrite {
		if v := s.value(r.row); v < r.outcome.finished || v > r.outcome.finished+r.outcome.unknown {
			t.Errorf("row %d was written %d times, but its caller was told %+v", r.row, v, r.outcome)
		}
		finished, killed = finished+r.outcome.finished, killed+r.outcome.killed
	}
	t.Logf("%d writes finished first and %d were stopped, with %d kills", finished, killed, s.stats().Kills)
	if finished == 0 || killed == 0 {
		t.Error("one side won every race")
	}
}
