package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
)

// A fault does its harm and undoes it. It returns errMissed if it found nothing to harm.
type fault struct {
	name   string
	inject func(*fleet, *rand.Rand) error
}

var errMissed = errors.New("the fault hit nothing")

// lanes run side by side, so their faults overlap. Within one they take turns.
var lanes = [][]fault{
	{
		{"primary killed and restarted", func(f *fleet, rng *rand.Rand) error { return f.crash(rng.IntN(2)) }},
		{"replica killed and restarted", func(f *fleet, _ *rand.Rand) error { return f.standby.Restart(f.t.Context()) }},
		{"planned failover", (*fleet).failOver},
		{"update: replica removed and added", (*fleet).replaceReplica},
		{"update: schema moved", (*fleet).moveSchema},
	},
	{
		{"connections killed on the server", killing("CONNECTION")},
		{"statements killed on the server", killing("QUERY")},
		{"relay cut", (*fleet).cut},
		{"relay stalled", (*fleet).stall},
		{"relay cut and refusing", (*fleet).refuse},
		{"update: limits and timeouts changed", (*fleet).retune},
	},
	{
		{"committing command dropped", striking(commits, testdb.Action{Fault: testdb.DropCommand})},
		{"committing command's reply lost", striking(commits, testdb.Action{Fault: testdb.LoseReply})},
		{"committing command's reply withheld", striking(commits, testdb.Action{Fault: testdb.HoldReply})},
		{"any command's reply lost", striking(testdb.Command.IsTrip, testdb.Action{Fault: testdb.LoseReply})},
		{"any command delayed", striking(testdb.Command.IsTrip, testdb.Action{Delay: 300 * time.Millisecond})},
		{"kill delayed", striking(kills, testdb.Action{Delay: 100 * time.Millisecond})},
	},
}

// inject deals the faults like cards, so that each comes up in every round.
func (f *fleet) inject(faults []fault, rng *rand.Rand, more func() bool) {
	for {
		for _, i := range rng.Perm(len(faults)) {
			time.Sleep(time.Duration(100+rng.IntN(900)) * time.Millisecond)
			if !more() {
				return
			}
			switch err := faults[i].inject(f, rng); {
			case err == nil:
				f.tally.add("fault: "+faults[i].name, 1)
			case !errors.Is(err, errMissed):
				f.t.Errorf("%s: %v", faults[i].name, err)
			}
		}
	}
}

func hitIf(hit bool) error {
	if hit {
		return nil
	}
	return errMissed
}

func commits(c testdb.Command) bool {
	return c.Runs() && (strings.HasPrefix(c.Text, "COMMIT") || strings.HasPrefix(c.Text, "INSERT INTO entries SELECT"))
}

func kills(c testdb.Command) bool { return strings.HasPrefix(c.Text, "KILL") }

// striking applies an action to the next few commands that match, on any server.
func striking(matches func(testdb.Command) bool, action testdb.Action) func(*fleet, *rand.Rand) error {
	return func(f *fleet, _ *rand.Rand) error {
		const strikes = 4
		var seen atomic.Int64
		for _, n := range f.nodes {
			n.relay.Intercept(func(c testdb.Command) testdb.Action {
				if matches(c) && seen.Add(1) <= strikes {
					return action
				}
				return testdb.Action{}
			})
			defer n.relay.Intercept(nil)
		}
		await(time.Second, func() bool { return seen.Load() >= strikes })
		return hitIf(seen.Load() > 0)
	}
}

// killing does as an operator does. It takes one connection, so that a restart
// cannot come between reading the ids and using them.
func killing(what string) func(*fleet, *rand.Rand) error {
	return func(f *fleet, rng *rand.Rand) error {
		ctx := f.t.Context()
		admin, err := pick(rng, f.nodes).Admin.Conn(ctx)
		if err != nil {
			return errMissed // the server is down
		}
		defer admin.Close()
		var ids string
		err = admin.QueryRowContext(ctx, "SELECT GROUP_CONCAT(id) FROM information_schema.processlist WHERE user = ?", user).Scan(&ids)
		if err != nil {
			return errMissed
		}
		hit := false
		for id := range strings.SplitSeq(ids, ",") {
			_, err := admin.ExecContext(ctx, "KILL "+what+" "+id)
			hit = hit || err == nil
		}
		return hitIf(hit)
	}
}

func (f *fleet) cut(rng *rand.Rand) error {
	relay := pick(rng, f.nodes).relay
	defer relay.CutAll()
	return hitIf(relay.Live() > 0)
}

// stall lasts for up to twice as long as the pool tries to kill a statement.
func (f *fleet) stall(rng *rand.Rand) error {
	relay := pick(rng, f.nodes).relay
	relay.Stall()
	defer relay.Resume()
	time.Sleep(time.Duration(100+rng.IntN(1300)) * time.Millisecond)
	return hitIf(relay.Live() > 0)
}

func (f *fleet) refuse(rng *rand.Rand) error {
	relay := pick(rng, f.nodes).relay
	relay.Refuse(true)
	defer relay.Refuse(false)
	relay.CutAll()
	time.Sleep(time.Duration(50+rng.IntN(300)) * time.Millisecond)
	return nil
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
