package pool

import (
	"sync/atomic"
	"unsafe"
)

const (
	hintBits = 8
	// fibonacci is the multiplier of Fibonacci hashing.
	fibonacci = 0x9E3779B97F4A7C15
)

// hints remember which connection each goroutine last took, so that goroutines on
// different processors keep to different connections and share no cache line.
//
// Go has no thread-local storage, and the address of the stack stands in for it.
// Two goroutines may share a hint, and a stack may move: either costs one search of
// the list. A sync.Pool would serve too, but doubles the cost of a borrow, as it
// needs a Get and a Put each time, where this is one load.
type hints[T any] struct {
	slots [1 << hintBits]atomic.Pointer[Slot[T]]
	used  atomic.Bool
}

func hintIndex() uint64 {
	var onStack byte
	// Stacks are at least 2 KB apart.
	return uint64(uintptr(unsafe.Pointer(&onStack))>>11) * fibonacci >> (64 - hintBits)
}

func (h *hints[T]) set(index uint64, c *Slot[T]) {
	h.slots[index].Store(c)
	if !h.used.Load() {
		h.used.Store(true)
	}
}

// forget sends every goroutine back to the front of the list. Otherwise the hints
// from one burst would keep all its connections in use.
func (h *hints[T]) forget() {
	if !h.used.Swap(false) {
		return
	}
	for i := range h.slots {
		if h.slots[i].Load() != nil {
			h.slots[i].Store(nil)
		}
	}
}
