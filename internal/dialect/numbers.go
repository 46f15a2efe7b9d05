package dialect

import (
	"slices"
	"strconv"
	"strings"
)

// The SET that follows each reset gives the usual settings by number, which spares the server looking up
// their names. Binary logs and the protocol hold these numbers, so MySQL and MariaDB share them for good.
var (
	isolations = []string{"READ-UNCOMMITTED", "READ-COMMITTED", "REPEATABLE-READ", "SERIALIZABLE"}
	modeBits   = map[string]int{
		"ONLY_FULL_GROUP_BY": 5, "STRICT_TRANS_TABLES": 21, "STRICT_ALL_TABLES": 22, "NO_ZERO_IN_DATE": 23, "NO_ZERO_DATE": 24,
		"ERROR_FOR_DIVISION_BY_ZERO": 26, "NO_AUTO_CREATE_USER": 28, "NO_ENGINE_SUBSTITUTION": 30,
	}
)

// A speller writes a setting's value for one kind of server.
type speller struct{ takesNumbers bool }

func spellerFor(product string) speller { return speller{product == MySQL || product == MariaDB} }

// names takes the default collation of utf8mb4, since MariaDB takes no other's number for that character set.
func (s speller) names(charset, collation, utf8mb4Default string) string {
	if s.takesNumbers && collation == "utf8mb4_general_ci" && collation == utf8mb4Default {
		return "character_set_client=45,character_set_results=45,collation_connection=45"
	}
	return "NAMES " + quoted(charset) + " COLLATE " + quoted(collation)
}

func (s speller) isolation(level string) string {
	index := slices.Index(isolations, level)
	if index < 0 || !s.takesNumbers {
		return quoted(level)
	}
	return strconv.Itoa(index)
}

func (s speller) sqlMode(modes string) string {
	bits := 0
	for mode := range strings.SplitSeq(modes, ",") {
		bit, known := modeBits[mode]
		if !known || !s.takesNumbers {
			return quoted(modes)
		}
		bits |= 1 << bit
	}
	return strconv.Itoa(bits)
}
