// Package differential runs random programs through the stock driver and through
// Caelus, and compares every result, every error and the tables at the end.
//
//	CAELUS_SOAK=10m go test -timeout 30m ./test/differential # a long run
//	go test ./test/differential -seed 17 -programs 1         # one program again
//
// It allows for these differences, and no others:
//
//   - A change to a session ends with its lease, so the stock side closes a
//     connection that a borrower has changed. It sends a SET in place of WithVars.
//   - MySQL converts a kept statement's arguments to the types of an earlier run,
//     which Caelus prevents, so the stock side prepares it afresh for each run.
//   - Prepare may not reach the server, so its error counts as the first run's.
//   - The error for a tenant that is away depends on whether a connection was already
//     in it, so those errors count as one.
//   - A *sql.Stmt, and a cache that is given a size, have their stated risks. So they get no
//     statement whose result can follow an earlier value, and no number for a column that
//     becomes a date. Once their column has changed, MySQL's errors 1366 and 3988 count as one.
//   - No program does what strict_sessions refuses.
package differential

import (
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first program's seed")
	programs  = flag.Uint64("programs", variants, "how many programs to run, with rising seeds; CAELUS_SOAK adds more until its time is up")
	steps     = flag.Int("steps", 300, "about how many steps a program has")
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the small caches earn warnings
	harness.Main(m)
}

func TestRandomProgramsBehaveAsUnderTheStockDriver(t *testing.T) {
	stockRig, poolRig := dbtest.New(t, schemas), dbtest.New(t, schemas)
	end := time.Now().Add(harness.Soak(t))
	for seed := *firstSeed; seed < *firstSeed+*programs || time.Now().Before(end) && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			v := variantOf(seed)
			program := generate(seed, v, *steps)
			stock, pool := openStock(t, stockRig, v), openCaelus(t, poolRig, v)
			for i, s := range program {
				if want, got := stock.run(s), pool.run(s); got != want {
					t.Fatalf("%s\nstep %d: %v\n  stock: %s\n Caelus: %s\nwith %+v; run it again with -seed %d -programs 1 -steps %d",
						listing(program[:i+1]), i, s, want, got, v, seed, *steps)
				}
			}
			if want, got := stock.tables(), pool.tables(); got != want {
				t.Fatalf("%s\nthe tables differ\n  stock: %s\n Caelus: %s\nwith %+v; run it again with -seed %d -programs 1 -steps %d",
					listing(program), want, got, v, seed, *steps)
			}
			if stock.failures > len(program)*2/3 {
				t.Errorf("%d of %d steps failed on both sides, so the program showed little", stock.failures, len(program))
			}
		})
	}
}

func listing(program []step) string {
	var b strings.Builder
	for i, s := range program {
		fmt.Fprintf(&b, "\n%4d %v", i, s)
	}
	return b.String()
}

// A variant is how a program reaches Caelus.
type variant struct {
	handle  string
	prepare string
	cache   string
	conns   int
	path    string // the DSN parameter for a slower way of sending statements, if any
	login   string // DSN parameters for both sides
	resets  string
}

// exact reports whether a statement that is not kept must do just what a new one would.
func (v variant) exact() bool { return v.cache == "auto" || v.cache == "0" }

// logins are seven, so that they meet every other choice as the seeds rise.
var logins = []string{
	"", "charset=latin1", "maxAllowedPacket=4096", "collation=utf8mb4_bin", "sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES%27",
	"timeTruncate=1ms", "clientFoundRows=true&columnsWithAlias=true&sql_mode=%27%27",
}

// variants is the number of seeds that it takes to try each handle in each
// prepare mode with each size of cache, and on each of the two slower paths.
const variants = 36

func variantOf(seed uint64) variant {
	column := seed / 6 % 6
	return variant{
		handle:  []string{"drop-in", "routed", "shard"}[seed%3],
		prepare: []string{"server", "client"}[seed/3%2],
		cache:   []string{"auto", "6", "1", "0", "auto", "auto"}[column],
		path:    []string{4: "pool_behind_proxy=true", 5: "compress=true"}[column],
		conns:   []int{2, 3, 2, 2, 3}[seed%5],
		login:   logins[seed%uint64(len(logins))],
		resets:  []string{"changed", "changed", "changed", "always"}[seed%4],
	}
}
