package placement

import (
	"iter"
	"strconv"
	"strings"
)

// Compact yields entries that stand for these schema names in this
// order, each with the number of names that it covers. Three or more names that
// count upwards become a range.
func Compact(names []string) iter.Seq2[string, int] {
	return func(yield func(entry string, covers int) bool) {
		for rest := names; len(rest) > 0; {
			entry, covers := leadingRange(rest)
			if covers < 3 {
				entry, covers = Escape(rest[0]), 1
			}
			if !yield(entry, covers) {
				return
			}
			rest = rest[covers:]
		}
	}
}

func leadingRange(names []string) (entry string, covers int) {
	if len(names) < 2 {
		return "", 0
	}
	// The number that counts is the one in which the first two names differ.
	const digits = "0123456789"
	first, same := names[0], 0
	for same < min(len(first), len(names[1])) && first[same] == names[1][same] {
		same++
	}
	prefix := strings.TrimRight(first[:same], digits)
	suffix := strings.TrimLeft(first[len(prefix):], digits)
	low := first[len(prefix) : len(first)-len(suffix)]
	start, err := strconv.ParseInt(low, 10, 64)
	if err != nil || len(low) > 17 {
		return "", 0
	}
	high := low
	for covers = 1; covers < len(names); covers++ {
		next := string(appendPadded(nil, start+int64(covers), len(low)))
		if names[covers] != prefix+next+suffix {
			break
		}
		high = next
	}
	return Escape(prefix) + "{" + low + ".." + high + "}" + Escape(suffix), covers
}
