package page

import (
	"context"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestASchemaWithAQueueIsFoundAmongBusyOnes(t *testing.T) {
	const stuck = 12
	r := dbtest.New(t, stuck+1)
	cfg := quietConfig(r, 16)
	cfg.MaxConnsPerSchema, cfg.AcquireTimeout = 2, time.Hour
	pool, db := harness.Pool(t, cfg)
	for shard := range stuck {
		keepCalling(t, 1, func(ctx context.Context) { _, _ = db.ExecContext(caelus.WithShard(ctx, shard), "DO 1") })
	}
	defer r.LockRow(r.Schemas[stuck], 1)()
	keepCalling(t, 12, func(ctx context.Context) {
		_, _ = db.ExecContext(caelus.WithShard(ctx, stuck), "UPDATE t SET v=1 WHERE id=1")
	})
	b := browse(t, caelushttp.Handler(pool))
	b.until("a full list", func() bool { return b.count("#schemas tr") == 10 })
	b.shows("#delayed tr", "^"+r.Schemas[stuck]+" db1 10 0 .* 2$")
	b.shows("#troubles", "^Calls are queuing for db1 "+since+` 10 callers waiting, the oldest for \S+ s · 10 for `+r.Schemas[stuck])
}

func TestCallsThatGetNoConnectionShowAsErrorsWithTheirTrueWait(t *testing.T) {
	r := dbtest.New(t, 2)
	cfg := quietConfig(r, 1)
	cfg.AcquireTimeout = 3 * time.Second
	pool, db := harness.Pool(t, cfg)
	defer harness.Must(db.BeginTx(caelus.WithShard(t.Context(), 0), nil))(t).Rollback()
	b := browse(t, caelushttp.Handler(pool))
	keepCalling(t, 60, func(ctx context.Context) { _, _ = db.ExecContext(caelus.WithShard(ctx, 1), "DO 1") })

	const meanWait, aboutThree = "#charts .card:nth-child(4) .row", `[2-9](\.\d)? s`
	b.shows(meanWait, `^– oldest \S+ s`) // no wait has ended, so there is no mean
	b.shows(meanWait, "^"+aboutThree)
	b.shows("#delayed tr", "^"+r.Schemas[1]+` db1 \d+ [1-9][\d.]* `+aboutThree+` 0$`)
	b.shows("#charts .card:nth-child(5)", `peak [1-9]`)
	b.shows("#facts", `Failed waits [1-9]\d* timed out`)
}
