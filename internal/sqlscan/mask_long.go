package sqlscan

import (
	"math"
	"regexp"
	"strings"
)

const longMaskLimit = 16 << 10

var (
	valueList = regexp.MustCompile(`\?(?:, ?\?){3,}`)
	rowList   = regexp.MustCompile(`(\([?,… ]+\))(?:, ?\([?,… ]+\))+`)
)

// MaskLong is Mask for someone who must read a statement to its end. A result over 16 KB
// first has its lists of values shortened, and then loses its middle.
func MaskLong(sql string, mode Mode) string {
	masked := hide(sql, mode, math.MaxInt32, false)
	if len(masked) > longMaskLimit {
		masked = valueList.ReplaceAllString(masked, "?, "+ellipsis)
		masked = rowList.ReplaceAllString(masked, "$1, "+ellipsis)
	}
	if len(masked) <= longMaskLimit {
		return masked
	}
	const gap = " " + ellipsis + " "
	const half = (longMaskLimit - len(gap)) / 2
	return strings.ToValidUTF8(masked[:half]+gap+masked[len(masked)-half:], "")
}
