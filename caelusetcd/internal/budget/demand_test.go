package budget

import (
	"math/rand/v2"
	"testing"
	"time"
)

// follow samples a load for a time, granting all that is wanted, and counts the changes of want.
func follow(d *demand, now *time.Time, lasting time.Duration, pressure Pressure, load func() int) (changes int) {
	for range lasting / sampleEvery {
		before := d.want
		*now = now.Add(sampleEvery)
		if d.sample(*now, load(), max(d.want, 1), pressure); d.want != before {
			changes++
		}
	}
	return changes
}

func steady(n int) func() int { return func() int { return n } }

func TestWantRisesAtOnceAndFallsByPressure(t *testing.T) {
	for _, c := range []struct {
		pressure Pressure
		idle     time.Duration
		want     int
	}{{Calm, 3 * time.Second, 25}, {Calm, 10 * time.Second, 1}, {Tight, time.Second, 1}, {Tight, time.Hour, 1}, {Crowded, 3 * time.Second, 0}} {
		d, now := new(demand), time.Now()
		if follow(d, &now, sampleEvery, c.pressure, steady(20)); d.want != 25 {
			t.Fatalf("a load of 20 wants %d", d.want)
		}
		if follow(d, &now, c.idle, c.pressure, steady(0)); d.want != c.want {
			t.Errorf("after %v idle under pressure %d it wants %d, not %d", c.idle, c.pressure, d.want, c.want)
		}
	}
}

func TestALoadThatWobblesSeldomChangesTheWant(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, pressure := range []Pressure{Calm, Tight} {
		for _, workers := range []int{1, 3, 10, 40} {
			halfBusy := func() (load int) {
				for range workers {
					load += random.IntN(2)
				}
				return load
			}
			d, now := new(demand), time.Now()
			follow(d, &now, time.Minute, pressure, halfBusy)
			if changes := follow(d, &now, 10*time.Minute, pressure, halfBusy); changes > 10 {
				t.Errorf("%d workers under pressure %d changed the want %d times in ten minutes", workers, pressure, changes)
			}
		}
	}
}
