package chaos

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const lostWithPrimary = "writes: unknown, and lost with the primary"

// With semi-synchronous replication a commit is acknowledged only once a replica has it, so a
// crash loses none that was. But a kill can end that wait, after which MariaDB reports success.
func TestNoAcknowledgedWriteIsLostInASemiSynchronousFailover(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	all := &trial{t: t, tally: newTally()}
	due := []string{lostWithPrimary}
	for _, s := range styles {
		due = append(due, s.label(acknowledged))
	}
	// A crashed primary has commits that its replica never got, so each round needs a new pair.
	began := time.Now()
	for round := uint64(0); !t.Failed(); round++ {
		t.Run("round", func(t *testing.T) { newSemiSyncPair(t, all.tally).failOverUnderLoad(round) })
		elapsed := time.Since(began) - harness.Soak(t)
		if elapsed > 0 && len(all.tally.missing(due)) == 0 || elapsed > overtime {
			break
		}
	}
	all.wantSeen(due...)
	t.Logf("seed %d, %v\n%v", *seed, time.Since(began).Round(time.Second), all.tally)
}

// A semiSyncPair is a fleet of one host, whose replica follows its primary through link.
type semiSyncPair struct {
	*fleet
	link *testdb.Relay
}

func newSemiSyncPair(t *testing.T, count *tally) semiSyncPair {
	f := &fleet{trial: &trial{t: t, nodes: startNodes(t, 2, dbtest.Shared(t).SemiSyncFlags()...), tally: count}}
	f.primary, f.standby = f.nodes[0], f.nodes[1]
	p := semiSyncPair{f, dbtest.NewRelay(t, f.primary.Addr)}
	harness.Check(t, openBooks(f.primary))
	harness.Check(t, f.standby.ReplicateThrough(t.Context(), f.primary.Server, p.link.Addr))
	harness.Check(t, f.primary.RequireAcknowledgement(t.Context()))

	cfg := caelus.Config{Settings: calmSettings(), Logger: slog.New(slog.DiscardHandler)}
	cfg.MaxConns, cfg.QueryTimeout, cfg.FollowPrimary = 24, 200*time.Millisecond, caelus.On
	for shard := range shards {
		cfg.Shards = append(cfg.Shards, schemaOf(shard))
	}
	cfg.Hosts = []caelus.Host{{Addr: f.primary.relay.Addr, Replicas: []string{f.standby.relay.Addr}, Schemas: cfg.Shards}}
	f.entrance = openEntrance(t, cfg, adjustBalance, addEntry, addBothEntries)
	return p
}

func (p semiSyncPair) failOverUnderLoad(round uint64) {
	working, stop := context.WithCancel(p.t.Context())
	var load sync.WaitGroup
	for i := range uint64(16) {
		load.Go(func() { p.repeat(working, random(round<<16|100+i), func(c caller) { teller{c, p.fleet}.call() }) })
	}
	err := p.failOver(random(round << 16))
	stop()
	load.Wait()
	harness.Check(p.t, err)

	p.nodes = []*node{p.standby}
	p.close(p.pool)
	var books []book
	for shard := range shards {
		books = append(books, harness.Must(readBook(p.t.Context(), p.standby, shard))(p.t))
	}
	found := newTally()
	p.fail(p.journal.audit(books, found))
	p.tally.add("writes: acknowledged", found.counts["writes: acknowledged"])
	p.tally.add(lostWithPrimary, found.counts[unknownAbsent])
	p.tally.add("failovers", 1)
}

// failOver stalls the replica's link, and crashes the primary while its commits wait for it.
func (p semiSyncPair) failOver(rng *rand.Rand) error {
	ctx := p.t.Context()
	for shard := range shards {
		if err := p.awaitTransfer(shard); err != nil {
			return err
		}
	}
	time.Sleep(time.Duration(rng.IntN(2000)) * time.Millisecond)
	p.link.Stall()
	time.Sleep(time.Duration(1000+rng.IntN(1500)) * time.Millisecond)
	p.primary.Crash()
	if err := errors.Join(p.standby.ApplyReceived(ctx), p.standby.Promote(ctx)); err != nil {
		return err
	}
	return p.awaitTransfer(0)
}
