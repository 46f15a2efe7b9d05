package sqlscan

import (
	"strings"
	"sync/atomic"
)

// These bound a Memo's texts to 8 MB.
const memoSlots, maxMemoText = 4096, 2048

// A Memo spares scanning again a text that has placeholders, and so is likely to repeat. Any goroutine
// may use it. Its methods take a hash of the text, which only picks a slot. The zero Memo is empty.
type Memo struct {
	slots [memoSlots]atomic.Pointer[scanned]
}

type scanned struct {
	sql          string
	mode         Mode
	effects      Effects
	placeholders Placeholders
}

// Scan returns what the function of that name does.
func (m *Memo) Scan(sql string, hash uint64, mode Mode) Effects {
	if len(sql) > maxMemoText {
		return Scan(sql, mode)
	}
	return m.scan(sql, hash, mode).effects
}

// FindPlaceholders returns what the function of that name does.
func (m *Memo) FindPlaceholders(sql string, hash uint64, mode Mode) Placeholders {
	if len(sql) > maxMemoText {
		return FindPlaceholders(sql, mode)
	}
	return m.scan(sql, hash, mode).placeholders
}

func (m *Memo) scan(sql string, hash uint64, mode Mode) *scanned {
	slot := &m.slots[(hash+uint64(mode))%memoSlots]
	s := slot.Load()
	if s == nil || s.mode != mode || s.sql != sql {
		// The copy keeps a text that was cut from a larger one from holding all of that.
		s = &scanned{strings.Clone(sql), mode, Scan(sql, mode), FindPlaceholders(sql, mode)}
		slot.Store(s)
	}
	return s
}
