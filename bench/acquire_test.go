package bench

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/jackc/puddle/v2"
	"vitess.io/vitess/go/pools/smartconnpool"

	"github.com/caelus/caelus/test/harness"
)

var background = context.Background()

// BenchmarkAcquire borrows a connection and gives it back.
func BenchmarkAcquire(b *testing.B) {
	for _, c := range []struct {
		workers, conns int
		yield          bool
	}{
		{1, 32, false}, {8, 32, false}, {256, 256, false}, // roomy
		{8, 2, false}, {256, 8, false}, {256, 8, true}, // scarce
	} {
		for _, pool := range pools {
			if c.yield && pool.name == "cas" {
				continue // it has no waiters
			}
			b.Run(fmt.Sprintf("workers=%d/conns=%d/yield=%s/pool=%s", c.workers, c.conns, yesNo(c.yield), pool.name), func(b *testing.B) {
				l := load{workers: c.workers, op: pool.open(b, c.conns)}
				if c.yield {
					l.quantiles = map[string]float64{"p99.9-ns": 99.9}
				}
				l.measure(b)
			})
		}
	}
}

// BenchmarkScale borrows for each schema in turn, in pools of schemas x connections.
func BenchmarkScale(b *testing.B) {
	for _, workers := range []int{1, 8} {
		for _, size := range []struct{ schemas, conns int }{{4, 8}, {4096, 8}, {4, 256}} {
			b.Run(fmt.Sprintf("workers=%d/size=%dx%d", workers, size.schemas, size.conns), func(b *testing.B) {
				shards := openShards(b, size.schemas, size.conns)
				load{workers: workers, op: func(w *worker) error {
					if w.turn++; w.turn == len(shards) {
						w.turn = 0
					}
					conn, err := shards[w.turn].Acquire(background)
					if err == nil {
						conn.Release()
					}
					return err
				}}.measure(b)
			})
		}
	}
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// hold is what a worker does with its connection: nothing, unless the load measures waits.
func (w *worker) hold() {
	if w.laps != nil {
		w.yield()
	}
}

func (w *worker) yield() {
	w.lap()
	runtime.Gosched()
}

// The peers run with no lifetime, idle timeout or health check, which is their fastest.
var pools = []struct {
	name string
	open func(b *testing.B, conns int) operation
}{
	{"caelus", cycleCaelus}, {"vitess", cycleVitess}, {"puddle", cyclePuddle},
	{"sql", cycleSQL}, {"channel", cycleChannel}, {"cas", cycleCAS},
}

func cycleCaelus(b *testing.B, conns int) operation {
	shard := openShards(b, 4, conns)[0]
	return func(w *worker) error {
		conn, err := shard.Acquire(background)
		if err == nil {
			w.hold()
			conn.Release()
		}
		return err
	}
}

func cycleVitess(b *testing.B, conns int) operation {
	pool := smartconnpool.NewPool(&smartconnpool.Config[vitessStub]{Capacity: int64(conns)}).
		Open(func(context.Context) (vitessStub, error) { return vitessStub{}, nil }, nil)
	b.Cleanup(pool.Close)
	return func(w *worker) error {
		conn, err := pool.Get(background, nil)
		if err == nil {
			w.hold()
			conn.Recycle()
		}
		return err
	}
}

func cyclePuddle(b *testing.B, conns int) operation {
	pool := harness.Must(puddle.NewPool(&puddle.Config[int]{
		MaxSize:     int32(conns),
		Constructor: func(context.Context) (int, error) { return 0, nil },
		Destructor:  func(int) {},
	}))(b)
	b.Cleanup(pool.Close)
	return func(w *worker) error {
		conn, err := pool.Acquire(background)
		if err == nil {
			w.hold()
			conn.Release()
		}
		return err
	}
}

func cycleSQL(b *testing.B, conns int) operation {
	db := sql.OpenDB(sqlStub{})
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	b.Cleanup(func() { harness.Check(b, db.Close()) })
	return func(w *worker) error {
		conn, err := db.Conn(background)
		if err != nil {
			return err
		}
		w.hold()
		return conn.Close()
	}
}

func cycleChannel(_ *testing.B, conns int) operation {
	idle := make(chan int, conns)
	for conn := range conns {
		idle <- conn
	}
	return func(w *worker) error {
		conn := <-idle
		w.hold()
		idle <- conn
		return nil
	}
}

// cycleCAS is the floor, and no pool: each worker takes and frees a word of its own.
func cycleCAS(*testing.B, int) operation {
	words := new([256]paddedInt32)
	return func(w *worker) error {
		if word := &words[w.id]; !word.CompareAndSwap(0, 1) || !word.CompareAndSwap(1, 0) {
			return errors.New("two workers share a word")
		}
		return nil
	}
}

type vitessStub struct{}

func (vitessStub) ApplySetting(context.Context, *smartconnpool.Setting) error { return nil }
func (vitessStub) ResetSetting(context.Context) error                         { return nil }
func (vitessStub) Setting() *smartconnpool.Setting                            { return nil }
func (vitessStub) IsClosed() bool                                             { return false }
func (vitessStub) Close()                                                     {}

// An sqlStub is a connector, and a connection that can only be closed.
type sqlStub struct{ driver.Conn }

func (sqlStub) Connect(context.Context) (driver.Conn, error) { return sqlStub{}, nil }
func (sqlStub) Driver() driver.Driver                        { return nil }
func (sqlStub) Close() error                                 { return nil }
