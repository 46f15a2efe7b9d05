//go:build unix

package bench

import (
	"database/sql"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/bench/internal/fixture"
	"github.com/caelus/caelus/test/harness"
)

const (
	hosts       = 32
	mostSchemas = 40 // on each host

	// With 4 schemas on a host, both sides get the same number of connections.
	connsPerSchema = 2
	connsPerHost   = 4 * connsPerSchema
)

// BenchmarkFootprint measures what a fleet's pools hold and burn at rest, after every schema was used.
func BenchmarkFootprint(b *testing.B) {
	b.Setenv("CAELUS_MYSQLD", "") // MySQL is too large to start 32 times
	fleet := sync.OnceValues(startFleet)
	spareGoroutines()
	for _, c := range []struct {
		name string
		open func(b *testing.B, fleet []fixture.Server, schemas int)
	}{{"caelus", openRouted}, {"default", openPoolPerSchema}} {
		for _, schemas := range []int{4, mostSchemas} {
			b.Run(fmt.Sprintf("pool=%s/schemas=%d", c.name, schemas), func(b *testing.B) {
				fleet := harness.Must(fleet())(b)
				for serverConns(b, fleet) > 0 { // the last contender's, which are closing
					time.Sleep(10 * time.Millisecond)
				}
				heapBefore, goroutinesBefore := settle()
				c.open(b, fleet, schemas)
				heap, goroutines := settle()

				cpu := cpuTime(b)
				for b.Loop() {
					time.Sleep(500 * time.Millisecond)
				}
				b.ReportMetric(float64(cpuTime(b)-cpu)/b.Elapsed().Seconds(), "cpu-ns/s")
				b.ReportMetric(float64(heap-heapBefore), "heap-B")
				b.ReportMetric(float64(goroutines-goroutinesBefore), "goroutines")
				b.ReportMetric(float64(serverConns(b, fleet)), "conns")
				b.ReportMetric(0, "ns/op") // left out of the result
			})
		}
	}
}

// startFleet starts real servers, since relays would count in this process's
// footprint. They stop with the process.
func startFleet() ([]fixture.Server, error) {
	fleet := make([]fixture.Server, hosts)
	var group errgroup.Group
	group.SetLimit(4)
	for host := range fleet {
		group.Go(func() (err error) {
			fleet[host], err = fixture.Start(background)
			for i := 0; i < mostSchemas && err == nil; i++ {
				_, err = fleet[host].Admin.Exec("CREATE DATABASE " + schemaName(host*mostSchemas+i))
			}
			return err
		})
	}
	return fleet, group.Wait()
}

func openRouted(b *testing.B, fleet []fixture.Server, schemas int) {
	cfg := caelus.Config{Settings: caelus.Settings{MaxConns: connsPerHost}}
	for host, server := range fleet {
		names := fmt.Sprintf("bench_{%d..%d}", host*mostSchemas, host*mostSchemas+schemas-1)
		dsn := fleetDSN(harness.Must(mysql.ParseDSN(server.DSN))(b))
		cfg.Shards = append(cfg.Shards, names)
		cfg.Hosts = append(cfg.Hosts, caelus.Host{Addr: server.Addr, Schemas: []string{names}, Settings: caelus.Settings{DSN: dsn}})
	}
	pool, db := harness.Pool(b, cfg)
	for host := range fleet {
		held := make([]caelus.Conn, connsPerHost)
		for i := range held {
			held[i] = harness.Must(harness.Must(pool.Shard(host * schemas))(b).Acquire(background))(b)
		}
		for _, conn := range held {
			conn.Release()
		}
		for i := range schemas {
			harness.Want(caelus.WithShard(background, host*schemas+i), b, db, schemaName(host*mostSchemas+i), "SELECT DATABASE()")
		}
	}
}

func openPoolPerSchema(b *testing.B, fleet []fixture.Server, schemas int) {
	var dbs []*sql.DB
	b.Cleanup(func() { // one for all: each cleanup keeps a stack trace, which would count as heap
		for _, db := range dbs {
			harness.Check(b, db.Close())
		}
	})
	for host, server := range fleet {
		for i := range schemas {
			name := schemaName(host*mostSchemas + i)
			db := harness.Must(sql.Open("mysql", server.DSN+name))(b)
			dbs = append(dbs, db)
			db.SetMaxOpenConns(connsPerSchema)
			db.SetMaxIdleConns(connsPerSchema)
			fill(b, []*sql.DB{db}, connsPerSchema)
			harness.Want(background, b, db, name, "SELECT DATABASE()")
		}
	}
}

// spareGoroutines leaves the runtime spare records of goroutines. It never frees
// them, so they would otherwise count as heap only for whoever came first.
func spareGoroutines() {
	const n = 2 * hosts * mostSchemas * connsPerSchema
	var started sync.WaitGroup
	started.Add(n)
	harness.Parallel(n, func(int) {
		started.Done()
		started.Wait()
	})
}

// settle returns the live heap and the goroutines, once what is ending has ended.
func settle() (heap int64, goroutines int) {
	time.Sleep(100 * time.Millisecond)
	runtime.GC()         // a sync.Pool takes two collections to empty
	debug.FreeOSMemory() // or the runtime would do it while idle CPU is measured
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc), runtime.NumGoroutine()
}

func serverConns(b *testing.B, fleet []fixture.Server) (n int) {
	for _, server := range fleet {
		n += harness.Must(server.Threads(fixture.User))(b)
	}
	return n
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	harness.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
