package caelusetcd_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/caelusetcd/internal/roster"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

var slack = flag.Float64("slack", 8, "how many times a promised delay may take; give 1 on an idle machine")

const (
	work = "DO SLEEP(0.05)"
	// leaseAndGrace is longer than it takes to write off a member whose connections have gone.
	leaseAndGrace = 16 * time.Second
)

// newBudget returns a fleet whose test fails if the server ever counts more of its connections than total.
func newBudget(t *testing.T, total int, lines ...string) *fleet {
	t.Helper()
	f := newFleet(t)
	f.publish(append(lines, fmt.Sprint("total_conns: ", total), "acquire_timeout: 30s")...)
	f.Server.Admin.SetMaxOpenConns(1)
	f.Server.Admin.SetMaxIdleConns(1)
	dbtest.Eventually(t, "the administrator alone", func() bool { return f.status("Threads_connected") == 1 })
	f.Exec("FLUSH STATUS")
	t.Cleanup(func() {
		peak := f.status("Max_used_connections") - 1
		t.Logf("the server's peak: %d of %d", peak, total)
		if peak > total {
			t.Errorf("the server counted %d connections, and total_conns is %d", peak, total)
		}
	})
	return f
}

func (f *fleet) status(name string) (n int) {
	f.t.Helper()
	f.ok(f.Server.Admin.QueryRow("SHOW GLOBAL STATUS LIKE '"+name+"'").Scan(new(string), &n))
	return n
}

// timed fails the test if do takes longer than was promised.
func (f *fleet) timed(what string, promise time.Duration, do func()) {
	f.t.Helper()
	began := time.Now()
	do()
	took := time.Since(began)
	f.t.Logf("%s: %v", what, took.Round(time.Millisecond))
	if took.Seconds() > promise.Seconds()**slack {
		f.t.Errorf("%s took %v, and the promise is %v", what, took, promise)
	}
}

func (p *peer) awaitBorrowed(n int) {
	p.f.t.Helper()
	dbtest.Eventually(p.f.t, fmt.Sprint(n, " connections at work"), func() bool { return p.stats().Borrowed >= n })
}

// getBusy checks that a member which is given work gets half of 50 connections in time.
func (p *peer) getBusy() (l *load) {
	p.f.t.Helper()
	p.f.timed("25 connections for the busy member", 2*time.Second, func() {
		l = p.load(60, work)
		p.awaitBorrowed(25)
	})
	return l
}

func (f *fleet) welcome() (p *peer) {
	f.t.Helper()
	f.timed("a newcomer's join and first call", time.Second, func() {
		p = f.join()
		f.ok(p.call())
	})
	return p
}

// kill checks that a statement whose time runs out is stopped on the server.
func (p *peer) kill() {
	f := p.f
	f.t.Helper()
	conn, err := p.Acquire(f.t.Context())
	f.ok(err)
	defer conn.Release()
	kills := p.stats().Kills
	ctx, cancel := context.WithTimeout(f.t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := conn.Exec(ctx, "SELECT 'victim' FROM DUAL WHERE SLEEP(60)"); !errors.Is(err, context.DeadlineExceeded) {
		f.t.Fatalf("the statement gave %v", err)
	}
	dbtest.Eventually(f.t, "the kill", func() bool {
		return p.stats().Kills > kills && f.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'SELECT ''victim%'") == 0
	})
}

// vanished returns the seat of the member that has lost its lease, if it is still charged.
func (f *fleet) vanished() (seat roster.Seat, found bool) {
	members := f.roster().Members
	i := slices.IndexFunc(members, func(m roster.Member) bool { return m.Vanished })
	if i < 0 {
		return seat, false
	}
	return members[i].Seats[0], true
}

func (f *fleet) awaitVanished(charged bool) {
	f.t.Helper()
	dbtest.Eventually(f.t, fmt.Sprint("a vanished member is charged: ", charged), func() bool {
		time.Sleep(100 * time.Millisecond)
		_, found := f.vanished()
		return found == charged
	})
}

func (f *fleet) awaitSleepers(n int) {
	f.t.Helper()
	dbtest.Eventually(f.t, fmt.Sprint(n, " statements at work"), func() bool {
		return f.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE user = ? AND info IS NOT NULL", f.User) >= n
	})
}

// claimThread returns the id of the connection that holds a member's claim.
func (f *fleet) claimThread(memberName string) (id int) {
	f.t.Helper()
	for _, m := range f.roster().Members {
		if m.Name == memberName {
			dbtest.Eventually(f.t, "a claim", func() bool {
				id = f.Int("SELECT COALESCE(IS_USED_LOCK(?), 0)", "caelus_"+m.ID+"_1")
				return id != 0
			})
		}
	}
	return id
}

func TestTheBudgetFollowsTheLoad(t *testing.T) {
	f := newBudget(t, 50)
	peers := f.joinMany(10)
	first := peers[3].getBusy()
	for _, p := range peers {
		f.ok(p.call())
		p.kill()
	}
	f.ok(first.stop())
	second := peers[7].getBusy()
	f.welcome().kill()
	f.ok(second.stop())
}

func TestBusyMembersGetEqualParts(t *testing.T) {
	f := newBudget(t, 50)
	peers := f.joinMany(4)
	peers[0].getBusy()
	peers[1].load(60, work)
	peers[2].load(60, work)
	peers[3].load(2, work)
	dbtest.Eventually(t, "equal shares, and enough for the modest member", func() bool {
		shares := []int{peers[0].stats().Share, peers[1].stats().Share, peers[2].stats().Share}
		return slices.Min(shares) >= 13 && slices.Max(shares)-slices.Min(shares) <= 1 && peers[3].stats().Share >= 3
	})
}

func TestASteadyFleetWritesNothing(t *testing.T) {
	f := newBudget(t, 50)
	peers := f.joinMany(5)
	peers[0].getBusy()
	peers[1].load(3, work)
	dbtest.Eventually(t, "four seconds with no write to etcd", func() bool {
		before, err := f.client.Get(t.Context(), "none")
		f.ok(err)
		time.Sleep(4 * time.Second)
		after, err := f.client.Get(t.Context(), "none")
		f.ok(err)
		return after.Header.Revision == before.Header.Revision
	})
}

func TestARollingDeployFailsNoCall(t *testing.T) {
	f := newBudget(t, 50)
	peers := f.joinMany(10)
	var loads []*load
	for _, p := range peers {
		loads = append(loads, p.load(8, work))
	}
	for i, old := range peers {
		loads = append(loads, f.welcome().load(8, work))
		f.ok(loads[i].stop())
		f.ok(old.Close())
	}
	for _, l := range loads {
		f.ok(l.stop())
	}
	if r := f.roster(); len(r.Members) != 10 {
		t.Errorf("members that have left are still listed:\n%v", r)
	}
}

func TestManyNewcomersAtOnceAreServed(t *testing.T) {
	f := newBudget(t, 50)
	busy := f.join().getBusy()
	var newcomers sync.WaitGroup
	for range 10 {
		newcomers.Go(func() { f.welcome() })
	}
	newcomers.Wait()
	f.ok(busy.stop())
}

// The first member to join divides the budget, so each of these faults hits the leader too.
func TestAnIdleMemberThatFailsHoldsNobodyUp(t *testing.T) {
	for _, fault := range []string{"frozen", "killed", "cut off"} {
		t.Run(fault, func(t *testing.T) {
			f := newBudget(t, 50)
			link := etcdtest.NewLink(t, f.etcd.Endpoints()...)
			child := f.spawn(link.Endpoints[0], 0, work)
			peers := f.joinMany(9)
			switch fault {
			case "frozen":
				f.ok(child.Signal(syscall.SIGSTOP))
			case "killed":
				f.ok(child.Kill())
			default:
				link.Cut(true)
			}
			busy := peers[0].getBusy()
			f.welcome().kill()
			peers[0].kill()
			f.ok(busy.stop())
		})
	}
}

func TestAFrozenMemberKeepsItsShareUntilItWakes(t *testing.T) {
	f := newBudget(t, 50)
	child := f.spawn(f.etcd[0].Addr, 60, work)
	peers := f.joinMany(9)
	f.awaitSleepers(25)
	f.ok(child.Signal(syscall.SIGSTOP))
	rival := peers[0].load(60, work)
	for range 3 {
		f.welcome().kill()
	}
	time.Sleep(leaseAndGrace)
	if seat, _ := f.vanished(); seat.Share+seat.Owed < 26 {
		t.Errorf("the frozen member is charged for %+v", seat)
	}
	for _, p := range peers {
		f.ok(p.call())
	}
	f.ok(child.Signal(syscall.SIGCONT))
	peers[0].awaitBorrowed(10)
	f.ok(rival.stop())
}

func TestAKilledMembersShareIsReusedOnceItsStatementsHaveEnded(t *testing.T) {
	f := newBudget(t, 50)
	peers := f.joinMany(4)
	holder, err := peers[3].Begin(t.Context())
	f.ok(err)
	defer holder.Rollback(t.Context()) //nolint:errcheck // it has been committed, unless the test fails
	_, err = holder.Exec(t.Context(), "UPDATE t SET id = id WHERE id = 1")
	f.ok(err)
	f.Exec("SET GLOBAL innodb_lock_wait_timeout = 600")
	child := f.spawn(f.etcd[0].Addr, 60, "UPDATE t SET id = id WHERE id = 1")
	f.awaitSleepers(30)
	f.ok(child.Kill())

	rival := peers[0].load(60, work)
	time.Sleep(leaseAndGrace)
	seat, _ := f.vanished()
	waiting := f.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'UPDATE t%'")
	if seat.Share+seat.Owed < waiting {
		t.Errorf("%d of its statements still wait, and it is charged for %+v", waiting, seat)
	}
	f.ok(holder.Commit(t.Context()))
	f.awaitVanished(false)
	peers[0].awaitBorrowed(35)
	f.ok(rival.stop())
}

func TestAFrozenMemberWithoutItsClaimIsChargedForItsConnections(t *testing.T) {
	f := newBudget(t, 50)
	peer := f.join(caelusetcd.WithName("peer"))
	link := etcdtest.NewLink(t, f.etcd.Endpoints()...)
	child := f.spawn(link.Endpoints[0], 60, work)
	claim, peersClaim := f.claimThread("child"), f.claimThread("peer")
	dbtest.Eventually(t, "all of its 43 connections, and the peer's claim", func() bool { return f.Threads() == 44 })
	f.ok(child.Signal(syscall.SIGSTOP))
	link.Cut(true)
	f.Exec(fmt.Sprint("KILL ", claim))
	theirs := strings.Split(f.text("SELECT GROUP_CONCAT(id) FROM information_schema.processlist WHERE user = ? AND id NOT IN (?, ?)", f.User, claim, peersClaim), ",")

	peer.load(60, work)
	dbtest.Eventually(t, "a charge for exactly its connections", func() bool {
		time.Sleep(100 * time.Millisecond)
		seat, _ := f.vanished()
		return seat.Share == 0 && seat.Owed == len(theirs)
	})
	for _, id := range theirs {
		f.Exec("KILL " + id)
	}
	f.awaitVanished(false)
	peer.awaitBorrowed(44)

	// It wakes believing in a share that has gone, and with no way to hear of that.
	f.ok(child.Signal(syscall.SIGCONT))
	time.Sleep(2 * time.Second)
	link.Cut(false)
	dbtest.Eventually(t, "a fair share for the member that is back", func() bool { return peer.stats().Share <= 23 })
}

func (f *fleet) text(query string, args ...any) (text string) {
	f.t.Helper()
	f.ok(f.Server.Admin.QueryRow(query, args...).Scan(&text))
	return text
}

func TestAMemberThatIsCutOffServesOnWithItsShare(t *testing.T) {
	f := newBudget(t, 50, "max_lifetime: 3s")
	peers := f.joinMany(10)
	busy := peers[0].getBusy()
	peers[0].link.Cut(true)
	rival := peers[1].load(60, work)
	f.welcome()
	time.Sleep(leaseAndGrace)
	if status := peers[0].status(); status.Linked || status.LinkProblem == "" {
		t.Errorf("the member says %+v", status)
	}
	peers[0].awaitBorrowed(25)
	peers[0].kill()

	peers[0].link.Cut(false)
	peers[1].awaitBorrowed(11)
	f.ok(errors.Join(busy.stop(), rival.stop()))
	if !peers[0].status().Linked {
		t.Error("the member does not say that it is back")
	}
}

func TestWithEtcdDownMembersServeOnThroughAStallAndARestartOfTheServer(t *testing.T) {
	f := newBudget(t, 50)
	peers := f.joinMany(3)
	f.etcd[0].Crash()
	time.Sleep(11 * time.Second) // their leases have ended
	for _, p := range peers {
		f.ok(p.call())
		p.kill()
	}
	f.Server.Freeze(true)
	time.Sleep(4 * time.Second) // longer than a claim's proof lasts
	f.Server.Freeze(false)
	time.Sleep(time.Second)
	f.Server.Crash()
	time.Sleep(4 * time.Second)
	f.ok(f.Server.Restart(t.Context()))
	for _, p := range peers {
		dbtest.Eventually(t, "a call after the restart", func() bool { return p.call() == nil })
	}

	f.ok(f.etcd[0].Restart(t.Context()))
	peers[0].load(60, work)
	peers[0].awaitBorrowed(35)
}

func TestAMemberWithNeitherLeaseNorClaimSaysWhyItCannotDial(t *testing.T) {
	f := newFleet(t)
	f.ok(publishFile(f, bytes.Replace(f.file("total_conns: 20"), []byte(f.Server.Addr), []byte(f.Relay.Addr), 1)))
	p := f.join()
	f.ok(p.call())
	p.link.Cut(true)
	f.Relay.Refuse(true)
	f.Relay.CutAll()
	time.Sleep(11 * time.Second)
	f.Relay.Refuse(false)
	time.Sleep(2 * time.Second)
	if err := p.call(); err == nil || !strings.Contains(err.Error(), "lost both etcd and its claim") {
		t.Errorf("the call gave %v", err)
	}
	// Now and then it connects for a moment, to see whether the server has restarted.
	dbtest.Eventually(t, "it keeps no connection", func() bool { return f.Threads() == 0 })
	p.link.Cut(false)
	dbtest.Eventually(t, "a call once etcd is back", func() bool { return p.call() == nil })
}

func TestAReplicaHasItsOwnBudgetAndKeepsItWhenItIsPromoted(t *testing.T) {
	f := newFleet(t)
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{})
	f.SeedOn(primary)
	_, err := primary.Admin.Exec(fmt.Sprintf("GRANT %s ON *.* TO %s", primary.ReplicaStatusPrivilege(), f.User))
	f.ok(errors.Join(err, replica.ReplicateFrom(t.Context(), primary)))
	f.ok(publishFile(f, fmt.Appendf(nil, "dsn: %s@/\ntotal_conns: 30\nfollow_primary: true\nmax_replica_lag: 1m\nreplica_fallback: false\n"+
		"hosts:\n  - {addr: %q, replicas: %q, schemas: %s}\n", f.User, primary.Addr, replica.Addr, f.schema)))
	login := caelusetcd.WithConfig(func(c *caelus.Config) {
		c.Credentials = func(context.Context, string) (string, string, error) { return f.User, f.Password, nil }
	})
	peers := []*peer{f.join(login), f.join(login), f.join(login)}
	for _, p := range peers {
		dbtest.Eventually(t, "a read on the replica", func() bool {
			_, err := p.Exec(caelus.WithReplica(t.Context()), "DO 1")
			return err == nil
		})
		p.load(20, work)
	}
	peers[0].awaitBorrowed(7)

	primary.Crash()
	f.ok(replica.Promote(t.Context()))
	dbtest.Eventually(t, "every seat to be at the new primary", func() bool {
		servers := f.roster().Servers
		return len(servers) == 1 && servers[0].Addr == replica.Addr && servers[0].Owed == 0
	})
	for _, p := range peers {
		p.awaitBorrowed(4)
	}
	for range 20 {
		time.Sleep(50 * time.Millisecond)
		if n, err := replica.Threads(f.User); err != nil || n > 30 {
			t.Fatalf("the new primary has %d connections: %v", n, err)
		}
	}
}

func TestMembersThatOutnumberTheBudgetTakeTurns(t *testing.T) {
	f := newBudget(t, 10)
	peers := f.joinMany(12)
	for _, p := range peers {
		f.ok(p.call())
	}
	var loads []*load
	for _, p := range peers {
		loads = append(loads, p.load(2, work))
	}
	for _, l := range loads {
		dbtest.Eventually(t, "a turn for each member", func() bool { return l.done.Load() >= 30 })
	}
	peers[0].kill()
	for _, l := range loads {
		f.ok(l.stop())
	}
}

func TestAFleetThatWasKilledWholeIsReplaced(t *testing.T) {
	f := newBudget(t, 4)
	child := f.spawn(f.etcd[0].Addr, 5, work)
	f.awaitSleepers(2)
	f.ok(child.Kill())
	f.ok(f.join().call())
}

func TestMaxConnsStillCapsAMember(t *testing.T) {
	f := newBudget(t, 50, "max_conns: 5")
	p := f.join()
	l := p.load(60, work)
	dbtest.Eventually(t, "some work", func() bool { return l.done.Load() > 100 })
	if open, seat := p.stats().Open, f.roster().Servers[0]; open != 5 || seat.Demand != 6 {
		t.Errorf("%d connections are open, and the seat is %+v", open, seat)
	}
}

func TestTotalConnsCanComeChangeAndGoUnderLoad(t *testing.T) {
	f := newFleet(t)
	f.publish("max_conns: 30")
	peers := f.joinMany(2)
	loads := []*load{peers[0].load(30, work), peers[1].load(30, work)}
	threadsBetween := func(least, most int) {
		t.Helper()
		dbtest.Eventually(t, fmt.Sprintf("%d to %d connections", least, most), func() bool {
			n := f.Threads()
			return least <= n && n <= most
		})
	}
	threadsBetween(60, 62)
	f.publish("max_conns: 30", "total_conns: 20")
	threadsBetween(14, 20)
	f.publish("max_conns: 30", "total_conns: 40")
	threadsBetween(33, 40)
	f.publish("max_conns: 30")
	threadsBetween(60, 62)
	f.ok(errors.Join(loads[0].stop(), loads[1].stop()))
	if stats := peers[0].stats(); stats.TotalConns != 0 || stats.Share != 0 {
		t.Errorf("with no total_conns, the share is %d of %d", stats.Share, stats.TotalConns)
	}
}
