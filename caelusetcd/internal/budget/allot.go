package budget

import (
	"cmp"
	"slices"
	"time"
)

const (
	// stuckAfter is how long a seat may take to give connections back before others make up for it.
	stuckAfter = 250 * time.Millisecond
	// turn is how long a busy seat keeps its floor while another waits for one.
	turn = time.Second
	// idleShare is the most that a seat gets without asking.
	idleShare = 17
)

// spare is the part of a total that no member gets. It is for movers, and for looking at a server.
func spare(total int) int {
	if total <= floor {
		return 0
	}
	return min(max(total/8, 1), 3)
}

// newcomersRoom is the part of a total that is granted only as floors.
func newcomersRoom(total int) int { return min(total/5, max(total/25, floor)) }

// A bid is a live member's seat at one server.
type bid struct {
	want, share, charge int
	// age is how long the seat has had its floor, or has waited for one.
	age time.Duration
	// stuck is set if the seat has been over its share for longer than stuckAfter.
	stuck bool

	target int
}

// allot sets each bid's share for now, given that vanished members are charged for
// reserved. A share rises only into what nobody is charged for, so it can take several
// calls, as members give connections back, to reach a fair division.
func allot(total, reserved int, bids []*bid) Pressure {
	capacity, room := total-spare(total)-reserved, newcomersRoom(total)
	queue := slices.Clone(bids)
	slices.SortStableFunc(queue, byTurn)
	pressure := divide(capacity, room, queue)

	var prompt []*bid
	rest := capacity
	for _, b := range queue {
		if b.stuck && b.charge > b.target {
			rest -= b.charge
		} else {
			prompt = append(prompt, b)
		}
	}
	if len(prompt) < len(queue) {
		pressure = max(pressure, divide(rest, room, prompt))
	}
	approach(capacity, room, queue)
	return pressure
}

// rank orders the seats for when there are too few floors.
func (b *bid) rank() int {
	switch active, seated := b.want > 0, b.share > 0; {
	case active && seated && b.age < turn:
		return 0
	case active && !seated:
		return 1
	case active:
		return 2
	case seated:
		return 3
	}
	return 4
}

// byTurn puts first the seat that has waited longest, or has had its floor for the least time.
func byTurn(a, b *bid) int {
	if a.rank() != b.rank() {
		return a.rank() - b.rank()
	}
	if a.share == 0 {
		return cmp.Compare(b.age, a.age)
	}
	return cmp.Compare(a.age, b.age)
}

// divide sets the targets: floors in the order of the queue, then equal parts of the rest
// for those who want more. Half of what nobody wants is spread out, for bursts and for
// when etcd is down. The other half stays free, where no frozen member can keep it.
func divide(capacity, room int, queue []*bid) Pressure {
	pressure := Calm
	var seated []*bid
	for _, b := range queue {
		b.target = 0
		if capacity-b.headroom(room) < floor {
			pressure = Crowded
			continue
		}
		b.target, capacity, seated = floor, capacity-floor, append(seated, b)
	}
	capacity = fill(max(capacity-room, 0), seated)
	if slices.ContainsFunc(seated, func(b *bid) bool { return b.target < b.want }) {
		return max(pressure, Tight)
	}
	if pressure == Calm {
		spread(capacity/2, seated)
	}
	return pressure
}

// headroom is what must stay free after a seat has its floor.
func (b *bid) headroom(room int) int {
	if b.want == 0 && b.share == 0 && b.age > turn { // it is neither busy nor a newcomer
		return room
	}
	return 0
}

// fill raises the targets evenly towards the wants, and returns what is left.
func fill(free int, seats []*bid) int {
	seats = slices.DeleteFunc(slices.Clone(seats), func(b *bid) bool { return b.want <= b.target })
	// What does not divide evenly goes to the last. It stays with those who have it.
	slices.SortStableFunc(seats, func(a, b *bid) int { return cmp.Or(a.want-b.want, a.share-b.share) })
	for i, b := range seats {
		more := min(b.want-b.target, free/(len(seats)-i))
		b.target, free = b.target+more, free-more
	}
	return free
}

// spread raises all targets to the highest common level that free pays for.
func spread(free int, seats []*bid) {
	for level := floor + 1; level <= idleShare; level++ {
		for _, b := range seats {
			if b.target < level {
				free--
			}
		}
		if free < 0 {
			return
		}
		for _, b := range seats {
			b.target = max(b.target, level)
		}
	}
}

// approach moves each share as far towards its target as is safe now.
func approach(capacity, room int, queue []*bid) {
	free := capacity
	for _, b := range queue {
		free -= b.charge
		b.share = min(b.share, b.target)
	}
	raise := func(b *bid, to, keep int) {
		to = min(to, b.charge+max(free-keep, 0))
		if to >= floor && to > b.share {
			free -= max(to-b.charge, 0)
			b.share, b.charge = to, max(b.charge, to)
		}
	}
	for _, b := range queue {
		raise(b, min(b.target, floor), 0)
	}
	for _, b := range queue {
		raise(b, min(b.target, b.want), room)
	}
	for _, b := range queue {
		raise(b, b.target, room)
	}
}
