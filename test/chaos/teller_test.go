package chaos

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

const (
	adjustBalance = "UPDATE accounts SET balance = balance + ? WHERE id = ?"
	addEntry      = "INSERT INTO entries VALUES (?, ?, ?, ?, TRUE)"
	// addBothEntries is a whole transfer in one statement. It waits for the accounts' locks, and leaves their balances alone.
	addBothEntries = "INSERT INTO entries SELECT ?, id, IF(id = ?, -1, 1) * ?, ?, FALSE FROM accounts WHERE id IN (?, ?) FOR UPDATE"
	readAccounts   = "SELECT balance, home, @@read_only FROM accounts WHERE id >= ?"
	// After warnOnly, the pool must ask whether the transaction is still open.
	warnOnly = "SELECT home + 0 FROM accounts WHERE id = ?"

	readOnPrimary    = "reads: on a writable server"
	readOnReplica    = "reads: on a read-only server"
	ranAgain         = "functions that InTx ran again, and committed"
	resumedAfterKill = "transactions that repeated a timed-out statement and committed"
)

// A form is how a transfer's statements are made one whole.
type form string

const (
	asTransaction form = "transaction"
	asStatement   form = "one statement"
	asBatch       form = "batch"
	byInTx        form = "InTx"
)

// A style is one way to make a transfer.
type style struct {
	way
	form form
}

var styles = func() []style {
	all := []style{{ways[0], asBatch}, {ways[2], asBatch}, {ways[0], byInTx}}
	for _, w := range ways {
		all = append(all, style{w, asTransaction}, style{w, asStatement})
	}
	for i := range all {
		all[i].name += ", " + string(all[i].form)
	}
	return all
}()

func (s style) label(o outcome) string { return fmt.Sprintf("by style: %s: %s", s.name, o) }

func TestTheBooksMatchWhatCallersWereToldWhileEverythingBreaks(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	f := newFleet(t)
	due := []string{
		readOnReplica, readOnPrimary, resumedAfterKill, "error: a batch's condition",
		"error: cancelled", "error: deadline or query timeout", "error: connection lost", "error: cannot connect", "error: server 1290",
	}
	for _, s := range styles {
		due = append(due, s.label(acknowledged), s.label(refused), s.label(unknown))
	}
	f.run(16, func(c caller) { teller{c, f}.call() }, f.lanes(), due)

	f.wantFullCapacity()
	f.close(f.pool)
	f.report(f.journal.audit(f.readBooks(), f.tally))
	f.wantSeen(unknownCommitted, unknownAbsent)
}

// A teller moves money between the accounts of a schema.
type teller struct {
	caller
	fleet *fleet
}

func (w teller) call() {
	shard, s := w.rng.IntN(shards), pick(w.rng, styles)
	ctx, cancel := w.impatience()
	defer cancel()
	if ctx = caelus.WithShard(ctx, shard); w.rng.IntN(5) == 0 {
		w.read(ctx, s.api(w.fleet.entrance, shard), shard)
	} else {
		w.transfer(ctx, s, shard)
	}
}

func (w teller) transfer(ctx context.Context, s style, shard int) {
	from := w.rng.IntN(accounts)
	to := (from + 1 + w.rng.IntN(accounts-1)) % accounts
	id, amount, home := w.journal.open(shard), 1+w.rng.IntN(100), schemaOf(shard)
	var err error
	via, steps := s.api(w.fleet.entrance, shard), []step{
		{adjustBalance, []any{-amount, from}}, {addEntry, []any{id, from, -amount, home}},
		{adjustBalance, []any{amount, to}}, {addEntry, []any{id, to, amount, home}},
	}
	switch s.form {
	case asTransaction:
		err = w.transact(ctx, via, steps)
	case asStatement:
		err = via.exec(ctx, addBothEntries, id, from, amount, home, from, to)
	case asBatch:
		err = w.batch(ctx, via, id, steps)
	case byInTx:
		err = w.inTx(ctx, steps)
	}
	result := w.journal.close(id, s.name, err)
	w.tally.add(s.label(result), 1)
	if result == acknowledged {
		w.fleet.written[shard].Add(1)
	}
	w.classify(s.name, err)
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
	if w.rng.IntN(3) == 0 {
		steps = slices.Insert(steps, w.rng.IntN(len(steps)+1), step{warnOnly, []any{w.rng.IntN(accounts)}})
	}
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

// batch sometimes has a condition that fails, after which nothing of it may be stored.
func (w teller) batch(ctx context.Context, via api, id int, steps []step) error {
	var b caelus.Batch
	doomed := w.rng.IntN(10 * len(steps))
	for i, s := range steps {
		if result := b.Exec(s.query, s.args...); i == doomed {
			result.Affects(2)
		} else {
			result.Affects(1)
		}
	}
	var entries int
	b.QueryRow("SELECT COUNT(*) FROM entries WHERE transfer = ?", id).Scan(&entries)
	err := via.run(ctx, &b)
	if err == nil && (entries != 2 || doomed < len(steps)) {
		w.t.Errorf("batch %d succeeded with %d entries, and a false condition at %d of %d", id, entries, doomed, len(steps))
	}
	if failed := new(caelus.BatchError); errors.Is(err, caelus.ErrRowsAffected) && (!errors.As(err, &failed) || failed.Index != doomed) {
		w.t.Errorf("batch %d had a false condition at %d, and gave: %v", id, doomed, err)
	}
	return err
}

func (w teller) inTx(ctx context.Context, steps []step) error {
	runs := 0
	err := caelus.InTx(ctx, w.fleet.db, nil, func(tx *sql.Tx) error {
		runs++
		for _, s := range steps {
			if _, err := tx.ExecContext(ctx, s.query, s.args...); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && runs > 1 {
		w.tally.add(ranAgain, 1)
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
		w.classify("a read", err)
		return
	}
	defer rows.Close()
	var n, sum, readOnly int
	for ; rows.Next(); n++ {
		var balance int
		var home string
		if err := rows.Scan(&balance, &home, &readOnly); err != nil {
			w.classify("a read", err)
			return
		}
		if sum += balance; home != schemaOf(shard) {
			w.t.Errorf("a read of %s returned a row of %s", schemaOf(shard), home)
		}
	}
	if err := rows.Err(); err != nil {
		w.classify("a read", err)
		return
	}
	if n != accounts || sum != 0 {
		w.t.Errorf("a read of %s returned %d accounts that sum to %d; want %d and 0", schemaOf(shard), n, sum, accounts)
	}
	w.tally.add([]string{readOnPrimary, readOnReplica}[readOnly], 1)
}
