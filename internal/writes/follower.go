package writes

import (
	"time"

	"github.com/caelus/caelus/internal/gtid"
)

const (
	// CatchUpWithin is how long a read waits for a replica to apply its caller's commits.
	CatchUpWithin = 50 * time.Millisecond
	// leastHold and holdPastLag say how long a commit with no GTID keeps its reads off the replicas.
	leastHold, holdPastLag = 5 * time.Second, 2 * time.Second
	// maxApplied bounds what a Follower remembers.
	maxApplied = 64
)

// Recent reports whether a replica may still lack a commit, going by its time alone.
func Recent(commit time.Time, maxLag time.Duration) bool {
	return time.Since(commit) < max(leastHold, maxLag+holdPastLag)
}

// A Follower is what one connection knows of its replica's position. The zero Follower knows nothing.
type Follower struct{ applied gtid.Position }

// Has reports whether the replica has a host's commits. If that is not known, it calls await,
// which is nil for a server without positions.
func (f *Follower) Has(mark Mark, maxLag time.Duration, await func(gtid.Position) bool) bool {
	switch {
	case mark.Owed(), Recent(mark.Unplaced, maxLag):
		return false
	case f.applied.Covers(mark.Position):
		return true
	case await == nil:
		return !Recent(mark.Last, maxLag)
	case !await(mark.Position):
		return false
	}
	f.applied = f.applied.Union(mark.Position)
	if len(f.applied) > maxApplied {
		f.applied = mark.Position
	}
	return true
}
