package placement

import (
	"slices"
	"strings"
	"testing"
)

func listing(t *testing.T, entries ...string) Listing {
	t.Helper()
	_, listings, err := Build([]Host{{Entries: entries}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return listings[0]
}

func TestEntriesExpand(t *testing.T) {
	for text, want := range map[string]string{
		"orders":           "orders",
		"o_{8..11}":        "o_8 o_9 o_10 o_11",
		"o_{08..11}":       "o_08 o_09 o_10 o_11",
		"o_{098..101}_x":   "o_098_x o_099_x o_100_x o_101_x",
		"o_{00..00}":       "o_00",
		"{0..1}_{5..6}":    "0_5 0_6 1_5 1_6",
		`a\{0..1\}\*\/\\b`: `a{0..1}*/\b`,
		`a\b\`:             `a\b\`,
		"a`b'c%?[":         "a`b'c%?[",
	} {
		if got := strings.Join(listing(t, text).Schemas, " "); got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

func TestARangeMayBePartOfAPattern(t *testing.T) {
	h := listing(t, "t{1..2}_*")
	if !slices.Equal(h.Patterns, []string{"t1_*", "t2_*"}) || h.Schemas != nil {
		t.Errorf("patterns %q, schemas %q", h.Patterns, h.Schemas)
	}
}

func TestMalformedEntriesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"o_{3..0}": "backwards", "o_{0..015}": "{000..015}", "o_{000..15}": "{000..015}",
		"o_{0..3": "brace", "o_0..3}": "brace", "o_{a..c}": "brace", "o_{a,b}": "brace", "o_{-1..3}": "brace", "o_{0...3}": "brace",
		"a*b*": "one star", "": "empty", "a\x20": "space", strings.Repeat("a", 63) + "{9..10}": "64",
	} {
		if _, err := Matcher([]string{text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzEntry(f *testing.F) {
	for _, seed := range []string{"o_{00..15}", "t_*", `db{1..2}/a\/b`, `\`, "{1..2}{1..12}*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if CheckSchemaName(text) == nil {
			if got := listing(t, Escape(text)).Schemas; !slices.Equal(got, []string{text}) {
				t.Fatalf("%q, escaped, gave %q", text, got)
			}
		}
		e, err := parseEntry(text)
		if err != nil || e.size > 10_000 {
			return
		}
		count := int64(0)
		err = expand(text, new(int), func(n name) error {
			count++
			if n.star >= 0 && n.text[n.star] != '*' || n.slash >= 0 && n.text[n.slash] != '/' {
				t.Fatalf("%q gave %+v", text, n)
			}
			return nil
		})
		if err != nil || count != e.size {
			t.Fatalf("%q gave %d names but was counted as %d", text, count, e.size)
		}
	})
}

func TestCompactMakesRangesThatExpandToTheSameNames(t *testing.T) {
	for names, want := range map[string]string{
		"o_8 o_9 o_10 o_11":         "o_{8..11}",
		"o_08 o_09 o_10 x":          "o_{08..10} x",
		"o_19_v2 o_20_v2 o_21_v2":   "o_{19..21}_v2",
		"o_0 o_1 o_3 o_4 o_5":       "o_0 o_1 o_{3..5}",
		"o_1 o_02 o_03 a* a*1 a*22": `o_1 o_02 o_03 a\* a\*1 a\*22`,
		"{1 {2 {3":                  `\{{1..3}`,
	} {
		var entries []string
		for entry := range Compact(strings.Fields(names)) {
			entries = append(entries, entry)
		}
		back := strings.Join(listing(t, entries...).Schemas, " ")
		if got := strings.Join(entries, " "); got != want || back != names {
			t.Errorf("%s became %s, and then %s", names, got, back)
		}
	}
}
