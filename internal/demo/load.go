package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caelus/caelus"
)

const (
	transactionPercent = 20
	// tenantSkew is the exponent of Zipf's law: the nth busiest tenant gets a share in proportion to 1/n^tenantSkew.
	tenantSkew = 1.1
)

var errWrongSchema = errors.New("an answer came from the wrong schema")

// A load runs operations through one side, and checks every answer.
type load struct {
	fleet   *fleet
	side    side
	schemas []string       // by shard
	commits []atomic.Int64 // acknowledged, by shard
	ranking []int          // the shards from the busiest tenant's down, which mixes the hosts
}

func newLoad(f *fleet, s side) *load {
	l := &load{fleet: f, side: s, commits: make([]atomic.Int64, f.shards())}
	l.ranking = rand.New(rand.NewPCG(0, 0)).Perm(f.shards())
	for shard := range f.shards() {
		l.schemas = append(l.schemas, schemaName(shard))
	}
	return l
}

// run keeps every caller busy for d, and returns each operation's latency.
// A seed gives each caller the same sequence of operations on either side.
func (l *load) run(ctx context.Context, d time.Duration, seed uint64) ([]time.Duration, error) {
	latencies := make([][]time.Duration, l.fleet.callers())
	end := time.Now().Add(d)
	group, ctx := errgroup.WithContext(ctx)
	for caller := range latencies {
		group.Go(func() (err error) {
			latencies[caller], err = l.callUntil(ctx, end, rand.New(rand.NewPCG(seed, uint64(caller))))
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(latencies...), err
}

func (l *load) callUntil(ctx context.Context, end time.Time, random *rand.Rand) (latencies []time.Duration, err error) {
	nextShard := l.shardPicker(random)
	for {
		start := time.Now()
		if err := l.operate(ctx, random, nextShard()); err != nil {
			return nil, err
		}
		now := time.Now()
		latencies = append(latencies, now.Sub(start))
		if now.After(end) {
			return latencies, nil
		}
	}
}

// shardPicker draws tenants by Zipf's law, and plain shards evenly.
func (l *load) shardPicker(random *rand.Rand) func() int {
	if l.fleet.Tenants == 0 {
		return func() int { return random.IntN(len(l.schemas)) }
	}
	ranks := rand.NewZipf(random, tenantSkew, 1, uint64(len(l.ranking)-1))
	return func() int { return l.ranking[ranks.Uint64()] }
}

func (l *load) operate(ctx context.Context, random *rand.Rand, shard int) error {
	id := random.IntN(l.fleet.rows())
	if random.IntN(100) < transactionPercent {
		return l.addItem(ctx, shard, id, 0)
	}
	if l.fleet.Replicas && random.IntN(2) == 0 {
		ctx = caelus.WithReplica(ctx)
	}
	ctx, db := l.side.route(ctx, shard)
	_, err := l.scanItems(shard, db.QueryRowContext(ctx, "SELECT items, home FROM orders WHERE id = ?", id))
	return err
}

// addItem reads and updates an order in a transaction, which it keeps open for linger.
func (l *load) addItem(ctx context.Context, shard, id int, linger time.Duration) error {
	ctx, db := l.side.route(ctx, shard)
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	items, err := l.scanItems(shard, tx.QueryRowContext(ctx, "SELECT items, home FROM orders WHERE id = ? FOR UPDATE", id))
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "UPDATE orders SET items = ? WHERE id = ?", items+1, id); err != nil {
		return err
	}
	sleep(ctx, linger)
	if err := tx.Commit(); err != nil {
		return err
	}
	l.commits[shard].Add(1)
	return nil
}

func (l *load) scanItems(shard int, row *sql.Row) (items int, err error) {
	var home string
	if err := row.Scan(&items, &home); err != nil {
		return 0, err
	}
	if home != l.schemas[shard] {
		return 0, fmt.Errorf("%w: a query for %s was answered by %s", errWrongSchema, l.schemas[shard], home)
	}
	return items, nil
}

// audit checks, past the pool, that each schema holds exactly the writes acknowledged for it.
func (l *load) audit(ctx context.Context) error {
	for shard, schema := range l.schemas {
		var stored int64
		err := l.fleet.hostOf(shard).Admin.QueryRowContext(ctx, "SELECT SUM(items) FROM "+schema+".orders").Scan(&stored)
		if err != nil {
			return err
		}
		if acknowledged := l.commits[shard].Load(); stored != acknowledged {
			return fmt.Errorf("%s holds %d writes, but %d were acknowledged", schema, stored, acknowledged)
		}
	}
	return nil
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}
