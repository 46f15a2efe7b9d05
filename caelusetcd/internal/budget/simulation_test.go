package budget

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/testdb"
)

var (
	simMembers = flag.Int("members", 40, "the members in a simulation")
	simHosts   = flag.Int("hosts", 4, "the hosts in a simulation")
	simSteady  = flag.Duration("steady", 3*time.Second, "how long a simulation's steady load is watched")
)

// A simulation is a fleet on a real etcd.
type simulation struct {
	t       *testing.T
	etcd    testdb.Etcd
	total   int
	hosts   []*simHost
	members []*simMember
	joined  atomic.Int64
	// writes counts etcd's transactions, and keys what they have put or deleted.
	writes, keys atomic.Int64
	lastWrite    atomic.Pointer[time.Time]
}

func simulate(t *testing.T, total int) *simulation {
	s := &simulation{t: t, etcd: etcdtest.Start(t, 1), total: total}
	for i := range *simHosts {
		s.hosts = append(s.hosts, &simHost{addr: fmt.Sprintf("db%d.example.com:3306", i)})
	}
	s.lastWrite.Store(new(time.Now()))
	changes := etcdtest.Client(t, s.etcd.Endpoints()...).Watch(t.Context(), "/", clientv3.WithPrefix(), clientv3.WithRev(1))
	go func() {
		for reply := range changes {
			for _, event := range reply.Events {
				s.writes.Store(event.Kv.ModRevision)
				s.keys.Add(1)
				s.lastWrite.Store(new(time.Now()))
			}
		}
	}()
	t.Cleanup(func() {
		for _, h := range s.hosts {
			if peak := int(h.peak.Load()); peak > total {
				t.Errorf("%s had %d connections of %d", h.addr, peak, total)
			}
		}
	})
	return s
}

func (s *simulation) join() (*simMember, error) {
	client := etcdtest.Client(s.t, s.etcd.Endpoints()...)
	m, err := joinSimulation(s.t.Context(), store.New(client, "/sim"), int(s.joined.Add(1)), s.hosts, s.total)
	if m != nil {
		s.t.Cleanup(m.end)
	}
	return m, err
}

func (s *simulation) joinAll() {
	s.members = make([]*simMember, *simMembers)
	var joins errgroup.Group
	joins.SetLimit(100)
	for i := range s.members {
		joins.Go(func() (err error) {
			s.members[i], err = s.join()
			return err
		})
	}
	if err := joins.Wait(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *simulation) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("still waiting for %s", what)
		}
	}
}

// step reports how long act takes, and how long etcd goes on being written to.
func (s *simulation) step(name string, act func()) {
	s.t.Helper()
	began, writes, keys := time.Now(), s.writes.Load(), s.keys.Load()
	act()
	took := time.Since(began)
	s.await("silence after "+name, func() bool { return time.Since(*s.lastWrite.Load()) > 1500*time.Millisecond })
	settled := max(s.lastWrite.Load().Sub(began), took)
	writes, keys = s.writes.Load()-writes, s.keys.Load()-keys
	s.t.Logf("%-42s served in %8v, settled in %8v, %5d writes (%.0f a second) of %d keys",
		name, took.Round(time.Millisecond), settled.Round(time.Millisecond), writes, float64(writes)/settled.Seconds(), keys)
}

func (s *simulation) awaitServed(pools []*simPool, least int) {
	s.t.Helper()
	s.await(fmt.Sprint(least, " connections each"), func() bool {
		return !slices.ContainsFunc(pools, func(p *simPool) bool { return p.Usage().Open < least })
	})
}

// writesUnder returns the writes a second while a load is changed five times a second.
func (s *simulation) writesUnder(lasting time.Duration, change func()) float64 {
	began, writes := time.Now(), s.writes.Load()
	for time.Since(began) < lasting {
		change()
		time.Sleep(sampleEvery)
	}
	return float64(s.writes.Load()-writes) / time.Since(began).Seconds()
}

func poolsOf(members []*simMember) (pools []*simPool) {
	for _, m := range members {
		pools = append(pools, m.pools...)
	}
	return pools
}

func setLoads(pools []*simPool, n int) {
	for _, p := range pools {
		p.setLoad(n)
	}
}

func TestSimulatedFleetSettlesAndFallsSilent(t *testing.T) {
	s := simulate(t, 5**simMembers)
	t.Logf("%d members, %d hosts, total_conns %d", *simMembers, *simHosts, s.total)
	s.step("all join", s.joinAll)
	tenth := len(s.members) / 10
	s.step("one gets busy on one host", func() {
		s.members[1].pools[0].setLoad(40)
		s.awaitServed(s.members[1].pools[:1], 40)
	})
	first, second := poolsOf(s.members[:tenth]), poolsOf(s.members[tenth:2*tenth])
	s.step("a tenth get busy on every host", func() {
		setLoads(first, 60)
		s.awaitServed(first, 25)
	})
	s.step("the load passes to another tenth", func() {
		setLoads(first, 0)
		setLoads(second, 60)
		s.awaitServed(second, 25)
	})
	s.step("a newcomer joins", func() {
		m, err := s.join()
		if err != nil {
			t.Fatal(err)
		}
		s.awaitServed(m.pools, 1)
	})
	s.step("the leader leaves, and a newcomer joins", func() {
		s.leader().leave()
		m, err := s.join()
		if err != nil {
			t.Fatal(err)
		}
		s.awaitServed(m.pools, 1)
	})

	random, rest := rand.New(rand.NewPCG(5, 6)), poolsOf(s.members[2*tenth:])
	wobble := func() {
		for _, p := range second {
			p.setLoad(40 + random.IntN(40))
		}
		for _, p := range rest {
			p.setLoad(random.IntN(2))
		}
	}
	s.step("the rest begin to use every host", func() {
		setLoads(rest, 1)
		s.await("their asks to be answered", func() bool { return !slices.ContainsFunc(s.members[2*tenth:], (*simMember).awaitsAnswer) })
	})
	rate := s.writesUnder(*simSteady, wobble)
	t.Logf("steady under that load: %.2f writes a second", rate)
	if rate > 1 {
		t.Error("a steady fleet must be nearly silent")
	}
}

// awaitsAnswer is true until the leader has heard that every seat of a live member is in use.
func (m *simMember) awaitsAnswer() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, seat := range m.written.Seats {
		if seat.Want == 0 && m.life.Err() == nil {
			return true
		}
	}
	return m.grant.Answers < m.askRev && m.life.Err() == nil
}

func (s *simulation) leader() *simMember {
	s.t.Helper()
	etcd := s.members[0].store
	reply, err := etcd.Get(s.t.Context(), etcd.LeaderKey())
	if err != nil {
		s.t.Fatal(err)
	}
	term, err := store.Decode[term](reply.Kvs[0].Value)
	if err != nil {
		s.t.Fatal(err)
	}
	return s.members[slices.IndexFunc(s.members, func(m *simMember) bool { return m.id == term.Leader })]
}

func TestSimulatedMembersThatOutnumberTheBudgetTakeTurns(t *testing.T) {
	s := simulate(t, *simMembers)
	t.Logf("%d members, %d hosts, total_conns %d", *simMembers, *simHosts, s.total)
	s.step("all join", s.joinAll)
	unseated := slices.DeleteFunc(slices.Clone(s.members), func(m *simMember) bool { return m.pools[0].Usage().Open > 0 })
	s.step("one without a share gets busy", func() {
		unseated[0].pools[0].setLoad(1)
		s.awaitServed(unseated[0].pools[:1], 1)
	})

	began, writes := time.Now(), s.writes.Load()
	var turns sync.WaitGroup
	for _, m := range s.members {
		m.pools[0].setLoad(1)
		turns.Go(func() {
			for m.pools[0].Usage().Open == 0 && time.Since(began) < time.Minute {
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	turns.Wait()
	took := time.Since(began)
	t.Logf("all busy on one host: each had a turn within %v, at %.0f writes a second", took.Round(time.Millisecond), float64(s.writes.Load()-writes)/took.Seconds())
	if took >= time.Minute {
		t.Error("a member had no turn")
	}
}
