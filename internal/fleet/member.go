package fleet

import (
	"time"

	"github.com/caelus/caelus/internal/server"
)

// A Member is a server in its part as a host's primary, or as one of its replicas.
type Member struct {
	*server.Server
	host    *Host
	replica *replica // nil for a primary
}

func newPrimary(h *Host) *Member {
	m := &Member{host: h}
	m.start(server.Options{Addr: h.primaryAddr, Dial: h.dialAndNote, Demoted: h.suspectDemotion})
	m.Control().OnOrphan(m.SchemaOf, m.adopt)
	return m
}

func newReplica(h *Host, addr string) *Member {
	r := &replica{addr: addr, measured: make(chan struct{})}
	m := &Member{host: h, replica: r}
	return m.start(server.Options{
		Replica: true, Addr: func() string { return addr }, AroundWait: m.waitOrMoveOn,
		Dial: m.dialReplica,
	})
}

func (m *Member) start(o server.Options) *Member {
	f := m.host.fleet
	o.Plan, o.Signals, o.Gone = &m.host.plan, &f.Signals, func() { f.forget(m) }
	m.Server = server.New(o)
	return m
}

func (m *Member) housekeep() time.Duration {
	next := m.Housekeep()
	if m.replica != nil && m.Plan().MaxReplicaLag > 0 && !m.Draining() {
		m.host.sampleHeadIfDue()
		m.measureLagIfDue()
	}
	if m.replica != nil {
		_, _ = m.unfitSince() // so that the time is right however seldom Stats is called
	}
	return next
}

// Stats is a snapshot of a server, with its health.
type Stats struct {
	server.Stats
	Health
	Lag time.Duration
}

// Stats returns a snapshot.
func (m *Member) Stats() Stats {
	stats := Stats{Stats: m.Server.Stats(), Health: m.Health()}
	if m.replica != nil {
		if lag := m.replica.lag.Load(); lag != nil && m.Plan().MaxReplicaLag > 0 {
			stats.Lag = lag.behind
		}
	}
	return stats
}
