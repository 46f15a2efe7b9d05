package flight

import (
	"math/rand/v2"
	"testing"
)

func TestAnIDIsPredictedOnlyWhileTheNewestIsKnown(t *testing.T) {
	for what, c := range map[string]struct {
		then func(*IDs)
		want uint32
	}{
		"a reply":                {func(*IDs) {}, 11},
		"a new shape runs":       {func(p *IDs) { p.Ran(1) }, 11},
		"a batch":                {func(p *IDs) { p.Spend(3, 1) }, 14},
		"a loss":                 {(*IDs).Lose, 0},
		"a run after a loss":     {func(p *IDs) { p.Lose(); p.Ran(1) }, 0},
		"a batch after a loss":   {func(p *IDs) { p.Lose(); p.Spend(3, 1) }, 0},
		"a reply after a loss":   {func(p *IDs) { p.Lose(); p.Confirm(20) }, 21},
		"a miss":                 {(*IDs).Missed, 0},
		"a restart":              {(*IDs).Restart, 0},
		"the last id":            {func(p *IDs) { p.Confirm(maxID) }, 0},
		"an id of 32 bits":       {func(p *IDs) { p.Confirm(1<<32 - 1) }, 0},
		"a server with no trial": {func(p *IDs) { p.Shapes = nil }, 0},
	} {
		p := IDs{Shapes: new(Shapes)}
		if p.Next() != 0 {
			t.Fatal("a new connection predicts an id")
		}
		p.Confirm(10)
		c.then(&p)
		if got := p.Next(); got != c.want {
			t.Errorf("after %s the prediction is %d; want %d", what, got, c.want)
		}
	}
}

func TestAnIDThatDoesNotRiseIsReported(t *testing.T) {
	var p IDs
	for i, c := range []struct {
		id   uint32
		rose bool
	}{{5, true}, {9, true}, {9, false}, {1, false}, {2, true}} {
		if p.Confirm(c.id) != c.rose {
			t.Errorf("reply %d, with id %d, did not give %v", i, c.id, c.rose)
		}
	}
}

// A numbering gives ids as a server does.
type numbering struct {
	IDs
	given, alive uint32
}

// run sends a statement that spends so many more ids, and returns how many trips it took.
func (n *numbering) run(t *testing.T, shape Shape, spends uint32) (trips int) {
	id := n.Next()
	if id != 0 && id <= n.alive {
		t.Fatalf("%d is predicted while %d is alive", id, n.alive)
	}
	n.given++
	trips = 1
	if id != 0 && id != n.given {
		n.Missed()
		n.given++
		trips++
	}
	if id != n.given || trips > 1 {
		trips++
	}
	n.Confirm(n.given)
	n.alive, n.given = n.given, n.given+spends
	n.Ran(shape)
	return trips
}

func TestWhatAShapeSpendsIsLearntForEveryConnection(t *testing.T) {
	shapes, random := new(Shapes), rand.New(rand.NewPCG(1, 0))
	first, second := numbering{IDs: IDs{Shapes: shapes}}, numbering{IDs: IDs{Shapes: shapes}}
	for i := range uint32(40) {
		first.run(t, Shape(1+i%20), i%20%3)
	}
	second.run(t, 1, 0)
	for range 1000 {
		i := random.Uint32N(20)
		if trips := second.run(t, Shape(1+i), i%3); trips != 1 {
			t.Fatalf("a statement took %d trips", trips)
		}
	}
}

func TestAShapeThatVariesCostsLittleMoreThanAwaitingItsID(t *testing.T) {
	const runs = 1000
	n, random, trips := numbering{IDs: IDs{Shapes: new(Shapes)}}, rand.New(rand.NewPCG(1, 0)), 0
	for range runs {
		trips += n.run(t, 1, random.Uint32N(4))
	}
	if trips > 2.05*runs {
		t.Errorf("%d runs took %d trips", runs, trips)
	}
}

func TestShapesAreBounded(t *testing.T) {
	var s Shapes
	for key := range uint64(2 * maxShapes) {
		s.Counted(key, 0, 1)
	}
	if s.WasCounted(1, 0, 1) || !s.WasCounted(2*maxShapes-1, 0, 1) {
		t.Error("the oldest is kept, or the newest is not")
	}
}
