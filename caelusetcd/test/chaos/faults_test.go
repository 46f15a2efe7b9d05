package chaos

import (
	"context"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

// A fault begins, and returns how to end it.
type fault struct {
	name  string
	begin func() (end func())
}

// inflict lets most faults be short, and some outlast a lease in etcd.
func (w *world) inflict(ctx context.Context, random *rand.Rand, f fault) {
	w.note(f.name)
	end := f.begin()
	store.Pause(ctx, upTo(random, pick(random, time.Second, 3*time.Second, 3*time.Second, 14*time.Second)))
	end()
}

func (n *network) etcdPartition() (end func()) {
	n.etcd.Cut(true)
	return func() { n.etcd.Cut(false) }
}

func (n *network) serverPartition(host string) func() func() {
	return func() func() {
		n.servers[host].Stall()
		return n.servers[host].Resume
	}
}

func (w *world) disturbAMember(ctx context.Context, random *rand.Rand) {
	m := pick(random, w.members[:]...)
	cutOff := fault{"member cut off from etcd", m.network.etcdPartition}
	w.inflict(ctx, random, pick(random, cutOff, cutOff,
		fault{"member cut off from a server", m.network.serverPartition(pick(random, "db1", "db2"))},
		fault{"member stopped", func() func() {
			m.signal(syscall.SIGSTOP)
			return func() { m.signal(syscall.SIGCONT) }
		}},
		fault{"member killed", func() func() {
			m.kill()
			return func() { w.startMember(m) }
		}},
	))
}

func (w *world) disturbAService(ctx context.Context, random *rand.Rand) {
	if !store.Pause(ctx, upTo(random, 12*time.Second)) {
		return
	}
	host, node := pick(random, "db1", "db2"), pick(random, w.Etcd...)
	crash := func(services ...service) func() func() {
		return func() func() { return w.crash(services) }
	}
	w.inflict(ctx, random, pick(random,
		fault{"server crashed", crash(w.servers[host])},
		fault{"etcd node crashed", crash(node)},
		fault{"all of etcd crashed", crash(w.Etcd[0], w.Etcd[1], w.Etcd[2])},
		fault{"etcd node stopped", func() func() {
			node.Freeze(true)
			return func() { node.Freeze(false) }
		}},
		fault{"mover cut off from etcd", w.moverNetwork.etcdPartition},
		fault{"mover cut off from a server", w.moverNetwork.serverPartition(host)},
	))
}

type service interface {
	Crash()
	Restart(context.Context) error
}

func (w *world) crash(services []service) (restart func()) {
	for _, s := range services {
		s.Crash()
	}
	return func() {
		for _, s := range services {
			if err := s.Restart(w.Context()); err != nil {
				w.Error(err)
			}
		}
	}
}
