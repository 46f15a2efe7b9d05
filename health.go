package caelus

import (
	"errors"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/server"
)

// A ProblemKind sorts a server's problems into few enough kinds to label a metric.
type ProblemKind string

// The kinds of problem. Later versions may add to them.
const (
	ProblemUnreachable ProblemKind = "unreachable" // dials fail, with no error from the server
	ProblemSilent      ProblemKind = "silent"      // the server neither answers nor refuses; see [Pool.CheckServers]
	ProblemRefused     ProblemKind = "refused"     // the server refuses the login, as for a wrong password
	ProblemFull        ProblemKind = "full"        // the server or the user has no room for another connection
	ProblemSick        ProblemKind = "sick"        // the server accepts logins but runs no statement
	ProblemLag         ProblemKind = "lag"         // a replica is too far behind, or its lag is not known
	ProblemPromoted    ProblemKind = "promoted"    // a replica has become the primary
)

// CheckServers pings each server that has not answered in the last two seconds, and returns
// at once. What it finds is in [Pool.Stats] within three seconds, and changes no call's route.
// Without it, the pool learns of a dead or frozen server only from calls and heartbeats.
//
// A check uses an idle connection, or else opens one. The status page runs checks while it is open.
func (p *Pool) CheckServers() { checkServers(&p.routes.Fleet) }

func (d *dropInFleet) CheckServers() { checkServers(&d.fleet) }

func checkServers(f *fleet.Fleet) {
	for _, m := range f.Members() {
		m.Check()
	}
}

// withCheck lets a failed check, which is the more recent news, overrule what else is known.
func withCheck(h fleet.Health, failure *server.CheckFailure) fleet.Health {
	if failure == nil || h.Promoted {
		return h
	}
	if !h.DialsFail || failure.Since.Before(h.Since) {
		h.Since = failure.Since
	}
	h.Problem, h.DialsFail = failure.Err, true
	return h
}

func problemKind(h fleet.Health) ProblemKind {
	switch {
	case h.Promoted:
		return ProblemPromoted
	case !h.DialsFail:
		return ProblemLag
	case errors.Is(h.Problem, server.ErrSilent):
		return ProblemSilent
	case dialect.IsSick(h.Problem):
		return ProblemSick
	case dialect.Means(h.Problem, dialect.Full):
		return ProblemFull
	case dialect.Number(h.Problem) != 0:
		return ProblemRefused
	}
	return ProblemUnreachable
}

// Up reports whether a server can take calls: it has no problem, or lacks only
// the room for more connections than those that are open.
func (s ServerStats) Up() bool { return s.Problem == "" || s.ProblemKind == ProblemFull && s.Open > 0 }
