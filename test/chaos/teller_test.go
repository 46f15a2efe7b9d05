package chaos

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

const (
	adjustBalance = "UPDATE accounts SET balance = balance + ? WHERE id = ?"
	addEntry      = "INSERT INTO entries VALUES (?, ?, ?, ?, TRUE)"
	// addBothEntries is a whole transfer in one statement. It waits for the accounts' locks, and leaves their balances alone.
	addBothEntries = "INSERT INTO entries SELECT ?, id, IF(id = ?, -1, 1) * ?, ?, FALSE FROM accounts WHERE id IN (?, ?) FOR UPDATE"
	readAccounts   = "SELECT balance, home, @@read_only FROM accounts WHERE id >= ?"

	readOnPrimary    = "reads: on a writable server"
	readOnReplica    = "reads: on a read-only server"
	resumedAfterKill = "transactions that repeated a timed-out statement and committed"
)

// A style is one way to make a transfer.
type style struct {
	name string
	api  func(*fleet, int) api
	inTx bool
}

var styles = []style{
	{"routed handle, transaction", routed, true},
	{"routed handle, one statement", routed, false},
	{"kept statements, transaction", kept, true},
	{"kept statements, one statement", kept, false},
	{"native, transaction", native, true},
	{"native, one statement", native, false},
}

func (s style) label(o outcome) string { return fmt.Sprintf("by style: %s: %s", s.name, o) }

// A teller makes one call after another.
type teller struct {
	*fleet
	rng *rand.Rand
}

func newTeller(f *fleet, rng *rand.Rand) teller { return teller{f, rng} }

func (w teller) work(working context.Context) {
	for working.Err() == nil {
		shard, s := w.rng.IntN(shards), pick(w.rng, styles)
		ctx, cancel := w.impatience()
		if ctx = caelus.WithShard(ctx, shard); w.rng.IntN(5) == 0 {
			w.read(ctx, s.api(w.fleet, shard), shard)
		} else {
			w.transfer(ctx, s, shard)
		}
		cancel()
		time.Sleep(time.Duration(w.rng.IntN(20)) * time.Millisecond)
	}
}

// moment is spread evenly over the magnitudes from 100 µs to 100 ms, so that it
// falls in every phase of a call on fast and slow machines alike.
func (w teller) moment() time.Duration { return time.Duration(1e5 * math.Pow(1000, w.rng.Float64())) }

func (w teller) impatience() (context.Context, context.CancelFunc) {
	switch w.rng.IntN(8) {
	case 0:
		return context.WithTimeout(context.Background(), w.moment())
	case 1:
		ctx, cancel := context.WithCancel(context.Background())
		time.AfterFunc(w.moment(), cancel)
		return ctx, cancel
	case 2:
		return caelus.WithQueryTimeout(context.Background(), w.moment()), func() {}
	}
	return context.Background(), func() {}
}

func (w teller) transfer(ctx context.Context, s style, shard int) {
	from := w.rng.IntN(accounts)
	to := (from + 1 + w.rng.IntN(accounts-1)) % accounts
	id, amount, home := w.journal.open(shard), 1+w.rng.IntN(100), schemaOf(shard)
	var err error
	if via := s.api(w.fleet, shard); s.inTx {
		err = w.transact(ctx, via, []step{
			{adjustBalance, []any{-amount, from}}, {addEntry, []any{id, from, -amount, home}},
			{adjustBalance, []any{amount, to}}, {addEntry, []any{id, to, amount, home}},
		})
	} else {
		err = via.exec(ctx, addBothEntries, id, from, amount, home, from, to)
	}
	result := w.journal.close(id, s.name, err)
	w.tally.add(s.label(result), 1)
	if result == acknowledged {
		w.written[shard].Add(1)
	}
	w.classify(err)
}

type step struct {
	query string
	args  []any
}

// transact sometimes goes on after an error, as careless code does. The
// transfer must then be whole or absent all the same.
func (w teller) transact(ctx context.Context, via api, steps []step) error {
	tx, err := via.begin(ctx)
	if err != nil {
		return err
	}
	defer tx.rollback()
	resumed := false
	for _, s := range steps {
		first := ctx
		if w.rng.IntN(10) == 0 {
			first = caelus.WithQueryTimeout(ctx, w.moment())
		}
		err := tx.exec(first, s.query, s.args...)
		if err != nil && !errors.Is(err, caelus.ErrOutcomeUnknown) && w.rng.IntN(2) == 0 {
			timedOut := errors.Is(err, context.DeadlineExceeded)
			if err = tx.exec(ctx, s.query, s.args...); err == nil && timedOut {
				resumed = true
			}
		}
		if errors.Is(err, caelus.ErrOutcomeUnknown) {
			w.t.Errorf("a statement inside a transaction cannot have committed, but got: %v", err)
		}
		if err != nil {
			return err
		}
	}
	if err = tx.commit(); err == nil && resumed {
		w.tally.add(resumedAfterKill, 1)
	}
	return err
}

// read checks that a result without an error is whole, consistent and from the right schema.
func (w teller) read(ctx context.Context, via api, shard int) {
	if w.rng.IntN(3) > 0 {
		ctx = caelus.WithReplica(ctx)
	}
	rows, err := via.query(ctx, readAccounts, 0)
	if err != nil {
		w.classify(err)
		return
	}
	defer rows.Close()
	var n, sum, readOnly int
	for ; rows.Next(); n++ {
		var balance int
		var home string
		if err := rows.Scan(&balance, &home, &readOnly); err != nil {
			w.classify(err)
			return
		}
		if sum += balance; home != schemaOf(shard) {
			w.t.Errorf("a read of %s returned a row of %s", schemaOf(shard), home)
		}
	}
	if err := rows.Err(); err != nil {
		w.classify(err)
		return
	}
	if n != accounts || sum != 0 {
		w.t.Errorf("a read of %s returned %d accounts that sum to %d; want %d and 0", schemaOf(shard), n, sum, accounts)
	}
	w.tally.add([]string{readOnPrimary, readOnReplica}[readOnly], 1)
}

// expectedNumbers are the servers' errors for a shutdown, a lock wait, a deadlock,
// a read-only server, a killed query, a read-only transaction and a killed connection.
var expectedNumbers = []int{1053, 1205, 1213, 1290, 1317, 1792, 1927, 3169}

var expectedErrors = []struct {
	name string
	err  error
}{
	{"cannot connect", caelus.ErrUnavailable},
	{"no connection in time", caelus.ErrAcquireTimeout},
	{"transaction rolled back by the server", caelus.ErrTxAborted},
	{"connection lost", caelus.ErrConnLost},
	{"cancelled", context.Canceled},
	{"cancelled", sql.ErrTxDone},
	{"deadline or query timeout", context.DeadlineExceeded},
	{"connection lost", caelus.ErrOutcomeUnknown}, // beside the server's last word
}

// classify counts an error, and fails the test for one that no injected fault explains.
func (w teller) classify(err error) {
	if err == nil {
		return
	}
	if n := harness.Number(err); slices.Contains(expectedNumbers, n) {
		w.tally.add(fmt.Sprint("error: server ", n), 1)
		return
	}
	for _, expected := range expectedErrors {
		if errors.Is(err, expected.err) && !errors.Is(err, driver.ErrBadConn) {
			w.tally.add("error: "+expected.name, 1)
			return
		}
	}
	w.t.Errorf("unexpected error: %v", err)
}
