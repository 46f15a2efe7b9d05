package flight

import (
	"sync"
	"sync/atomic"

	"github.com/caelus/caelus/internal/sqlscan"
)

// maxID is the highest that is predicted. MariaDB's ids wrap after it, and -1 means the last statement there.
const maxID = 1<<31 - 1

// IDs predict the id that a connection's next statement will get. The prediction is above every id
// that is alive, so a wrong one runs nothing. The zero IDs predict none until Confirm.
type IDs struct {
	// Shapes is nil on a server that has not shown that its ids can be predicted.
	Shapes *Shapes

	newest uint32 // the highest that is known to have been given
	known  bool   // nothing has been prepared since

	// A statement that the server silently prepares again spends an id, which is not alive afterwards.
	last         Shape  // the latest that may have done so since newest; zero for none
	before, more uint32 // the ids that earlier ones, and that one, are thought to have spent
}

// Next returns the prediction, or zero for none.
func (p *IDs) Next() uint32 {
	next := uint64(p.newest) + uint64(p.before) + uint64(p.more) + 1
	if p.Shapes == nil || !p.known || next > maxID {
		return 0
	}
	return uint32(next)
}

// Confirm records an id that the server has just given. It reports false if that is no higher than an
// earlier one, as after a restart behind the open socket, and from a proxy whenever it likes.
func (p *IDs) Confirm(id uint32) (rose bool) {
	rose = id > p.newest
	if rose && p.last != 0 && id-p.newest > p.before {
		p.Shapes.learn(p.last, id-p.newest-p.before-1)
	}
	*p = IDs{Shapes: p.Shapes, newest: id, known: true}
	return rose
}

// Ran records the first run of a statement that was prepared last.
func (p *IDs) Ran(shape Shape) {
	if p.Shapes == nil || !p.known {
		p.Lose()
		return
	}
	p.last, p.before = shape, p.before+p.more
	p.more, p.known = p.Shapes.spends(shape)
}

// Missed records that a statement was prepared, and did not get the predicted id.
func (p *IDs) Missed() {
	p.newest++
	p.known = false
}

// Spend records statements that were prepared, and are not run by their ids. They ran as one shape.
func (p *IDs) Spend(n int, shape Shape) {
	p.newest += uint32(n)
	p.Ran(shape)
}

// Lose records that anything may have been prepared.
func (p *IDs) Lose() { p.known, p.last = false, 0 }

// Restart records that the server has forgotten its statements, and may number them from anywhere.
func (p *IDs) Restart() { *p = IDs{Shapes: p.Shapes} }

// A Shape is the hash of a text and its arguments' types. It is never zero.
type Shape uint64

// ShapeOf combines the two hashes.
func ShapeOf(text, types uint64) Shape { return Shape(text*31+types<<1) | 1 }

// Shapes remember what all the connections to a server have learnt about statements. The zero Shapes know none.
type Shapes struct {
	known sync.Map // of *habit, by Shape
	count atomic.Int64
	novel habit // that of shapes at their first sight
}

const (
	maxShapes = 1 << 14
	// Each wrong prediction adds wrongWeight to a habit's doubt, and each right one takes one away.
	wrongWeight, mostDoubt = 4, 12
)

// A habit is how many ids a statement spends when it runs. Races between its writers only lose a lesson.
type habit struct{ spends, doubt atomic.Uint32 }

func (h *habit) learn(spends uint32) {
	if doubt := h.doubt.Load(); h.spends.Load() != spends {
		h.spends.Store(spends)
		h.doubt.Store(min(doubt+wrongWeight, mostDoubt))
	} else if doubt > 0 {
		h.doubt.Store(doubt - 1)
	}
}

// spends reports false for a statement that has varied of late. A wrong prediction can cost a
// trip more than waiting for the id.
func (s *Shapes) spends(shape Shape) (n uint32, steady bool) {
	h := &s.novel
	if known, ok := s.known.Load(shape); ok {
		h = known.(*habit)
	}
	return h.spends.Load(), h.doubt.Load() <= wrongWeight
}

func (s *Shapes) learn(shape Shape, spends uint32) {
	spends = min(spends, 1<<16)
	if known, ok := s.known.Load(shape); ok {
		known.(*habit).learn(spends)
		return
	}
	s.novel.learn(spends)
	s.add(shape).spends.Store(spends)
}

func (s *Shapes) add(shape Shape) *habit {
	if s.count.Add(1) > maxShapes {
		s.count.Store(0)
		s.known.Clear()
	}
	h := new(habit)
	s.known.Store(shape, h)
	return h
}

// Counted records that the server has found so many placeholders in a text, read in that mode.
func (s *Shapes) Counted(text uint64, mode sqlscan.Mode, placeholders int) {
	if !s.WasCounted(text, mode, placeholders) {
		s.add(countKey(text, mode, placeholders))
	}
}

// WasCounted reports whether Counted has been told the same.
func (s *Shapes) WasCounted(text uint64, mode sqlscan.Mode, placeholders int) bool {
	_, ok := s.known.Load(countKey(text, mode, placeholders))
	return ok
}

// countKey is even, and so is no statement's Shape.
func countKey(text uint64, mode sqlscan.Mode, placeholders int) Shape {
	return Shape(text*31+uint64(placeholders)<<9+uint64(mode)<<1) &^ 1
}
