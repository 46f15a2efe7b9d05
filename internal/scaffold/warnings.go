package scaffold

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/caelus/caelus/internal/placement"
)

// One shard too many or too few sends nearly every key to the wrong schema.
const correctNow = "changing shards later moves keys."

func (d *Draft) warnOfAbsent(asked, names []string) {
	absent := placement.Unmatched(asked, names)
	if len(absent) == 0 {
		return
	}
	what := strconv.Quote(absent[0])
	if len(absent) > 1 {
		what += " and " + strconv.Itoa(len(absent)-1) + " more"
	}
	d.warn("--schemas asks for %s, which no server shows to this account. If a host or a grant is missing, add it now: %s", what, correctNow)
}

var lastNumber = regexp.MustCompile(`(?s)^(.*?)([0-9]+)([^0-9]*)$`)

// A numbering is a schema's name around its last number. It is zero if there is none.
type numbering struct {
	numbered       bool
	prefix, suffix string
}

func numberingOf(schema string) (numbering, string) {
	match := lastNumber.FindStringSubmatch(schema)
	if match == nil {
		return numbering{}, ""
	}
	return numbering{true, match[1], match[3]}, match[2]
}

// warnOfMisfits notices a stray schema, such as an archive, and the gap that a forgotten
// host leaves. Names that are mostly unnumbered are tenants, whose order says nothing.
func (d *Draft) warnOfMisfits(names []string) {
	counts := map[numbering]int{}
	forms, digits := make([]numbering, len(names)), make([]string, len(names))
	var usual numbering
	for i, schema := range names {
		forms[i], digits[i] = numberingOf(schema)
		counts[forms[i]]++
		if counts[forms[i]] > counts[usual] {
			usual = forms[i]
		}
	}
	if len(names) < 2 || !usual.numbered {
		return
	}
	if i := slices.IndexFunc(forms, func(form numbering) bool { return form != usual }); i >= 0 {
		d.warn("%q is not named like the other schemas, but counts as a shard. If it is none, narrow --schemas now: %s", names[i], correctNow)
		return
	}
	for i, schema := range names {
		if n, err := strconv.Atoi(digits[i]); err != nil || n != i {
			d.warn("The schemas' numbers do not run from 0 without a gap: %q is number %d in their order. "+
				"If a host is missing, add it now: %s", schema, i, correctNow)
			return
		}
	}
}
