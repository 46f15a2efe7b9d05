package budget

import "time"

const (
	// leastLull is how long a seat's load must stay low before it wants less.
	leastLull = 500 * time.Millisecond
	// Under pressure a seat wants less once it has left connections unused for tightWaste
	// in all, and otherwise for calmWaste. So it gives many back soon, and one seldom.
	tightWaste = 6 * time.Second
	calmWaste  = 3 * time.Minute
	// crowdedLull is how long an idle seat goes on wanting its floor when others have none.
	crowdedLull = 2 * time.Second
)

// demand turns samples of a seat's load into a want that seldom changes, since each change is a write to etcd.
type demand struct {
	want int // pooled connections

	lullBegan time.Time
	lullPeak  int
	usedAt    time.Time
}

// sample takes the number of connections that would leave nobody waiting, and how many the seat may have.
func (d *demand) sample(now time.Time, load, allowed int, pressure Pressure) {
	if load > 0 {
		d.usedAt = now
	}
	// To want more than is granted changes nothing, until that has been granted too.
	if load > d.want && d.want <= allowed {
		d.want = load + load/4
	}
	granted := min(d.want, allowed)
	if 5*load > 2*granted || d.lullBegan.IsZero() {
		d.lullBegan, d.lullPeak = now, 0
	} else {
		d.lullPeak = max(d.lullPeak, load)
	}
	need := max(d.lullPeak+d.lullPeak/2, 1)
	if need < d.want && now.Sub(d.lullBegan) >= lull(granted-need, pressure) {
		d.want, d.lullBegan, d.lullPeak = need, now, 0
	}
	if pressure == Crowded && now.Sub(d.usedAt) >= crowdedLull {
		d.want = 0
	}
}

func lull(unused int, pressure Pressure) time.Duration {
	waste := tightWaste
	if pressure == Calm {
		waste = calmWaste
	}
	return max(waste/time.Duration(max(unused, 1)), leastLull)
}
