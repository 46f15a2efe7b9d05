package writes

import "time"

// Follow takes note that a schema was copied to a host before some time. Any of the log's
// commits may be in that copy, so the log needs a position of that host from after it.
func (l *Log) Follow(host string, copied time.Time) {
	l.mu.Lock()
	hasCommits := len(l.marks) > 0 || !l.forgotten.IsZero()
	covered := l.marks[keyOf(host)].Last.After(copied)
	l.mu.Unlock()
	if hasCommits && !covered {
		l.Owe(host)
	}
}
