package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
)

func (f *fleet) lanes() []lane {
	return []lane{{time.Second, []fault{
		{"primary killed and restarted", func(rng *rand.Rand) error { return f.crash(rng.IntN(2)) }},
		{"replica killed and restarted", func(*rand.Rand) error { return f.standby.Restart(f.t.Context()) }},
		{"planned failover", f.failOver},
		{"update: replica removed and added", f.replaceReplica},
		{"update: schema moved", f.moveSchema},
	}}, {time.Second, []fault{
		{"connections killed on the server", f.killing("CONNECTION")},
		{"statements killed on the server", f.killing("QUERY")},
		{"relay cut", f.cut},
		{"relay stalled", f.stall},
		{"relay cut and refusing", f.refuse},
		{"update: limits and timeouts changed", f.retune},
	}}, {time.Second, []fault{
		{"committing command dropped", f.striking(commits, testdb.Action{Fault: testdb.DropCommand})},
		{"committing command's reply lost", f.striking(commits, testdb.Action{Fault: testdb.LoseReply})},
		{"committing command's reply withheld", f.striking(commits, testdb.Action{Fault: testdb.HoldReply})},
		{"any command's reply lost", f.striking(testdb.Command.IsTrip, testdb.Action{Fault: testdb.LoseReply})},
		{"any command delayed", f.striking(testdb.Command.IsTrip, testdb.Action{Delay: 300 * time.Millisecond})},
		{"kill delayed", f.striking(kills, testdb.Action{Delay: 100 * time.Millisecond})},
	}}}
}

func commits(c testdb.Command) bool {
	return c.Runs() && (strings.Contains(c.Text, "COMMIT") || strings.Contains(c.Text, "INSERT INTO entries SELECT"))
}

func (f *fleet) retune(rng *rand.Rand) error {
	const ms = time.Millisecond
	s := calmSettings()
	s.MaxConns = 2 + rng.IntN(10)
	s.MinConns = rng.IntN(3)
	s.MaxIdle = pick(rng, []int{2, s.MaxConns})
	s.MaxConnsPerSchema = pick(rng, []int{0, 0, 2})
	s.StatementCache = pick(rng, []int{0, 0, 3, caelus.Off})
	s.Prepare = pick(rng, []caelus.PrepareMode{caelus.PrepareServer, caelus.PrepareServer, caelus.PrepareClient})
	s.AcquireTimeout = pick(rng, []time.Duration{100 * ms, 2000 * ms})
	s.QueryTimeout = pick(rng, []time.Duration{200 * ms, 1000 * ms})
	s.IdleTimeout = pick(rng, []time.Duration{0, 200 * ms})
	s.MaxLifetime = pick(rng, []time.Duration{0, 1000 * ms})
	s.Keepalive = pick(rng, []time.Duration{0, 20 * ms})
	s.LeakThreshold = pick(rng, []time.Duration{0, 100 * ms})
	s.MaxReplicaLag = pick(rng, []time.Duration{0, 5000 * ms})
	s.DSN += pick(rng, []string{"", "", "&rejectReadOnly=true"})
	return f.update(func(l *layout) { l.settings = s })
}

func (f *fleet) shardOn(host int) int {
	homes := f.homes()
	return slices.Index(homes[:], host)
}

func (f *fleet) crash(host int) error {
	if err := f.server(host).Restart(f.t.Context()); err != nil {
		return err
	}
	return f.awaitTransfer(f.shardOn(host))
}

// failOver lets the replica catch up first, so that the servers themselves lose
// nothing. The pool is not told.
func (f *fleet) failOver(*rand.Rand) error {
	ctx := f.t.Context()
	if err := f.primary.SetReadOnly(ctx, true); err != nil {
		return err
	}
	if err := f.standby.CatchUp(ctx, f.primary.Server); err != nil {
		return err
	}
	if err := f.standby.Promote(ctx); err != nil {
		return err
	}
	f.primary, f.standby = f.standby, f.primary
	if err := f.standby.ReplicateFrom(ctx, f.primary.Server); err != nil {
		return err
	}
	return f.awaitTransfer(f.shardOn(0))
}

// replaceReplica also brings the host's address up to date, if a failover has moved its primary.
func (f *fleet) replaceReplica(*rand.Rand) error {
	if err := f.update(func(l *layout) { l.addr, l.replica = f.primary, nil }); err != nil {
		return err
	}
	if !await(patience, func() bool { return f.standby.relay.Live() == 0 }) {
		return errors.New("the pool keeps connections to a replica that was removed")
	}
	return f.update(func(l *layout) { l.replica = f.standby })
}

// moveSchema locks the new copy, so that calls wait there until Update has said
// that the old one is quiet and its rows have been brought over. The old copy stays
// writable: a transfer that strayed there would be acknowledged, and then missed.
func (f *fleet) moveSchema(rng *rand.Rand) error {
	shard := 2 + rng.IntN(shards-2) // each host keeps at least one
	from := f.homes()[shard]
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	target, err := f.server(1 - from).Admin.Conn(ctx)
	if err != nil {
		return err
	}
	defer target.Close()
	lock := fmt.Sprintf("SET autocommit = 0; LOCK TABLES %[1]s.accounts WRITE, %[1]s.entries WRITE", schemaOf(shard))
	if _, err := target.ExecContext(ctx, lock); err != nil {
		return err
	}
	if err = f.update(func(l *layout) { l.home[shard] = 1 - from }); err == nil {
		err = copyBook(ctx, f.server(from), target, shard)
	}
	if _, unlockErr := target.ExecContext(ctx, "COMMIT; UNLOCK TABLES; SET autocommit = 1"); err != nil || unlockErr != nil {
		return errors.Join(err, unlockErr)
	}
	return f.awaitTransfer(shard)
}
