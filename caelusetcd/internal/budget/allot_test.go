package budget

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// settle lets obedient members follow allot until nothing changes. A stuck one gives nothing back.
func settle(t *testing.T, total, reserved int, bids []*bid) (shares []int, pressure Pressure) {
	t.Helper()
	for range 10 {
		before := shares
		pressure, shares = allot(total, reserved, bids), nil
		for _, b := range bids {
			if !b.stuck {
				b.charge = b.share
			}
			shares = append(shares, b.share)
		}
		if slices.Equal(shares, before) {
			return shares, pressure
		}
	}
	t.Fatalf("the shares do not settle: %v", shares)
	return nil, 0
}

func wanting(wants ...int) (bids []*bid) {
	for _, want := range wants {
		bids = append(bids, &bid{want: want})
	}
	return bids
}

func TestSharesSettleAtAFairDivision(t *testing.T) {
	for _, c := range []struct {
		name            string
		total, reserved int
		bids            []*bid
		want            []int
		pressure        Pressure
	}{
		{"one of ten is busy", 50, 0, wanting(76, 0, 0, 0, 0, 0, 0, 0, 0, 0), []int{27, 2, 2, 2, 2, 2, 2, 2, 2, 2}, Tight},
		{"ten are idle", 50, 0, wanting(0, 0, 0, 0, 0, 0, 0, 0, 0, 0), []int{3, 3, 3, 3, 3, 3, 3, 3, 3, 3}, Calm},
		{"one is idle", 500, 0, wanting(0), []int{17}, Calm},
		{"a modest one gets all that it wants", 50, 0, wanting(76, 5, 30), []int{20, 5, 20}, Tight},
		{"a vanished one is charged", 50, 30, wanting(76, 0), []int{13, 2}, Tight},
		{"the least total", 2, 0, wanting(9), []int{2}, Tight},
		{"the busy come before the idle", 5, 0, wanting(0, 0, 4, 4), []int{0, 0, 2, 2}, Crowded},
		{
			"an idle one makes up for one that is stuck", 50, 0,
			[]*bid{{want: 76, share: 43, charge: 43, stuck: true}, {share: 2, charge: 2}, {want: 2}, {want: 2}},
			[]int{39, 0, 2, 2}, Crowded,
		},
		{
			"the longest wait takes the longest turn's place", 5, 0,
			[]*bid{{want: 2, share: 2, charge: 2, age: 2 * turn}, {want: 2, share: 2, charge: 2}, {want: 2}, {want: 2, age: turn / 2}},
			[]int{0, 2, 0, 2}, Crowded,
		},
	} {
		if c.bids[0].age > 0 { // only the first change of turn is of interest
			allot(c.total, c.reserved, c.bids)
			c.bids[0].charge, c.bids[0].age = 0, 0
		}
		if shares, pressure := settle(t, c.total, c.reserved, c.bids); !slices.Equal(shares, c.want) || pressure != c.pressure {
			t.Errorf("%s: shares %v under pressure %d, want %v under %d", c.name, shares, pressure, c.want, c.pressure)
		}
	}
}

func TestNoShareRisesIntoWhatOthersAreChargedFor(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		total, reserved := 2+random.IntN(120), random.IntN(3)*random.IntN(10)
		bids := wanting(make([]int, 1+random.IntN(30))...)
		for range 50 {
			before := reserved
			for _, b := range bids {
				b.want = []int{0, b.want, b.want, 2 + random.IntN(60)}[random.IntN(4)]
				b.age, b.stuck = time.Duration(random.IntN(3))*turn, random.IntN(4) == 0
				b.charge = b.share + random.IntN(b.charge-b.share+1)
				before += b.charge
			}
			allot(total, reserved, bids)
			after := reserved
			for _, b := range bids {
				if after += b.charge; b.share == 1 || b.share > b.charge {
					t.Fatalf("a bid is %+v", *b)
				}
			}
			if after > max(total-spare(total), before) {
				t.Fatalf("charges rose from %d to %d of %d", before, after, total)
			}
		}
	}
}

func TestAMemberIsChargedUntilItHasSaidThatItHoldsLess(t *testing.T) {
	lowered := SeatGrant{Share: 5, Reset: 10, Peak: 30}
	for _, c := range []struct {
		holds int
		seen  int64
		want  int
	}{{2, 10, 30}, {30, 11, 30}, {12, 12, 12}, {0, 12, 5}} {
		if got := charge(SeatAsk{Holds: c.holds}, c.seen, lowered); got != c.want {
			t.Errorf("holding %d at revision %d, it is charged for %d, want %d", c.holds, c.seen, got, c.want)
		}
	}
}
