package sqlscan

import "regexp"

var (
	countsRows    = regexp.MustCompile(`(?i)^\W*(update|show|do|table|values|explain)\b|\bselect\b`)
	foundRowsCall = regexp.MustCompile(`(?i)found_rows\s*\(`)
)

// MayKeepFoundRows reports whether a text that succeeds on MySQL may leave FOUND_ROWS() as it was.
func MayKeepFoundRows(sql string, effects Effects) bool {
	const start = 1 << 10 // the rest of a long text is data
	return effects.Has(SetsUp) || !effects.Has(Calls) && !countsRows.MatchString(sql[:min(len(sql), start)])
}

// MayReadFoundRows reports whether a text reads FOUND_ROWS(), or reads nothing else that the last statement left
// and calls a routine that may.
func MayReadFoundRows(sql string, effects Effects) bool {
	if effects.Has(ReadsPrevious) {
		return foundRowsCall.MatchString(sql)
	}
	return effects.Has(CallsFunction | Calls)
}
