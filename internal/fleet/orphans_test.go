package fleet

import (
	"testing"
	"time"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/interrupt"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/transport"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// orphanedWrite returns a fleet with one write that waits for a lock and has lost its connection.
func orphanedWrite(t *testing.T, r *dbtest.Rig) (f *Fleet, unlock func()) {
	plan, err := config.Resolve(config.Config{
		Settings: config.Settings{DSN: r.FleetDSN()}, Hosts: []config.Host{{Addr: r.Relay.Addr, Schemas: r.Schemas}},
	})
	if err != nil {
		t.Fatal(err)
	}
	f = new(Fleet)
	host := f.Open(plan.Hosts[0])
	t.Cleanup(host.Stop)
	conn, err := transport.Dial(t.Context(), host.Plan(), r.Relay.Addr, transport.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	unlock = r.LockRow(r.Schemas[0], 1)
	lost := make(chan error)
	go func() {
		_, err := conn.Select("UPDATE " + r.Schemas[0] + ".t SET v = 1 WHERE id = 1")
		lost <- err
	}()
	dbtest.Eventually(t, "the write waits", func() bool {
		return r.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE id = ? AND info IS NOT NULL", conn.ID) == 1
	})
	r.Relay.CutAll()
	<-lost
	var watch interrupt.Watch
	watch.Init(host.primary.Control().Aim(conn), nil)
	watch.Orphan()
	return f, unlock
}

func TestTheSweepLetsALostWriteRunAndForgetsItOnceItHasEnded(t *testing.T) {
	r := dbtest.New(t, 1)
	f, unlock := orphanedWrite(t, r)
	f.orphans.list()[0].seenAt = time.Now().Add(-2 * forgetAfter)
	f.orphans.sweep()
	if len(f.orphans.list()) != 1 || f.all()[0].Control().Kills() != 0 {
		t.Fatal("a write that still runs was forgotten or killed")
	}
	unlock()
	dbtest.Eventually(t, "the write is forgotten", func() bool {
		f.orphans.sweep()
		return len(f.orphans.list()) == 0
	})
}

func TestALostWriteOnAServerThatStaysGoneIsForgottenInTheEnd(t *testing.T) {
	r := dbtest.New(t, 1)
	f, _ := orphanedWrite(t, r)
	r.Relay.Refuse(true)
	for _, c := range []struct {
		age  time.Duration
		left int
	}{{forgetAfter / 2, 1}, {2 * forgetAfter, 0}} {
		f.orphans.list()[0].seenAt = time.Now().Add(-c.age)
		f.orphans.sweep()
		if left := len(f.orphans.list()); left != c.left {
			t.Fatalf("after %v, %d writes are remembered; want %d", c.age, left, c.left)
		}
	}
}
