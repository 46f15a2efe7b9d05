package flight

import (
	"strings"
	"testing"
)

var direct = Link{Flies: true, UTF8: true, MaxQuery: 1 << 20}

func (f *Flight) describe() string {
	words := []string{[]string{Text: "text", Named: "named", Predicted: "predicted", Cached: "cached", Awaited: "awaited"}[f.Form]}
	if f.Apart {
		words[0] += " apart"
	}
	if f.Resets {
		words = append(words, "reset")
	}
	for i := range f.Guard {
		words = append(words, string(f.Guard[i].AppendSQL(nil)))
	}
	if f.Checks {
		words = append(words, "check")
	}
	return strings.Join(words, "; ")
}

func TestPlanChoosesTheFormAndOrdersTheGuard(t *testing.T) {
	const hex, name = "@caelus_sql=X'444f203f'", "PREPARE caelus_statement FROM @caelus_sql; check"
	text, fresh := Statement{SQL: "DO 1", Joinable: true}, Statement{SQL: "DO ?", Binary: true, ID: 7}
	cached := Statement{SQL: "DO ?", Binary: true, Cached: true, ID: 3}
	read := Statement{SQL: "DO ?", Binary: true, ID: 7, OnlyReads: true}
	use := Due{Schema: "a"}
	all := Due{
		Reset: true, Rollback: "ROLLBACK", Restore: "r=1", Variables: "v=1", Autocommit: "autocommit=0", ClearLeftovers: []string{"DO 2"},
		Role: "SET ROLE x", Schema: "a`b", Isolation: "SET TRANSACTION", Begin: "START TRANSACTION", Last: "DO 3",
	}
	const rest = "; DO 2; SET ROLE x; USE `a``b`; SET TRANSACTION; START TRANSACTION; DO 3"
	untried, latin1, aurora := direct, direct, direct
	untried.Untried, latin1.UTF8, aurora.Forgets = true, false, true
	huge := strings.Repeat(" ", direct.MaxQuery)

	for what, c := range map[string]struct {
		due  Due
		st   Statement
		link Link
		want string
	}{
		"a text with nothing due":     {Due{}, text, direct, "text"},
		"a text with all due":         {all, text, direct, "text; reset; ROLLBACK; SET r=1,v=1,autocommit=0" + rest},
		"a text of several":           {use, Statement{SQL: "DO 1;DO 2"}, direct, "text apart; USE `a`"},
		"a text that fills a packet":  {use, Statement{SQL: huge, Joinable: true}, direct, "text apart; USE `a`"},
		"arguments that may fill one": {use, Statement{SQL: "DO ?", Joinable: true, ArgumentBytes: 1 << 19}, direct, "text apart; USE `a`"},
		"a new sql_mode":              {Due{Variables: "m=1", ChangesEscaping: true}, text, direct, "text; SET m=1"},
		"a new sql_mode with escaping": {
			Due{Variables: "m=1", ChangesEscaping: true}, Statement{SQL: "DO ?", Joinable: true, Escaped: true}, direct, "text apart; SET m=1",
		},

		"nothing due":                    {Due{}, fresh, direct, "predicted"},
		"a switch":                       {use, fresh, direct, "named; SET " + hex + "; USE `a`; " + name},
		"a plain text":                   {use, Statement{SQL: "DO ?,'a''b'", Binary: true, ID: 7, OneCharset: true}, direct, "named; USE `a`; PREPARE caelus_statement FROM 'DO ?,''a''''b'''; check"},
		"a semicolon":                    {use, Statement{SQL: ";", Binary: true, ID: 7, OneCharset: true}, direct, "named; SET @caelus_sql=X'3b'; USE `a`; " + name},
		"a backslash":                    {use, Statement{SQL: `\`, Binary: true, ID: 7, OneCharset: true}, direct, "named; SET @caelus_sql=X'5c'; USE `a`; " + name},
		"a letter past ASCII":            {use, Statement{SQL: "é", Binary: true, ID: 7, OneCharset: true}, direct, "named; SET @caelus_sql=X'c3a9'; USE `a`; " + name},
		"another character set":          {use, Statement{SQL: "?", Binary: true, ID: 7, OneCharset: true}, latin1, "named; SET @caelus_sql=X'3f'; USE `a`; " + name},
		"a read":                         {use, read, direct, "named; SET " + hex + "; USE `a`; " + strings.TrimSuffix(name, "; check")},
		"a read on Aurora":               {use, read, aurora, "named; SET " + hex + "; USE `a`; " + name},
		"a count to clear":               {Due{Reset: true, ClearFoundRows: "DO 0", Restore: "r=1"}, fresh, direct, "named; reset; DO 0; SET r=1," + hex + "; " + name},
		"a rollback":                     {Due{Rollback: "ROLLBACK"}, fresh, direct, "named; ROLLBACK; SET " + hex + "; " + name},
		"all due":                        {all, fresh, direct, "named; reset; ROLLBACK; SET r=1,v=1,autocommit=0," + hex + rest + "; " + name},
		"large arguments":                {Due{}, Statement{SQL: "DO ?", Binary: true, ID: 7, ArgumentBytes: 1 << 15}, direct, "named; SET " + hex + "; " + name},
		"no id":                          {use, Statement{SQL: "DO ?", Binary: true}, direct, "awaited; USE `a`"},
		"it reads diagnostics":           {Due{}, Statement{SQL: "DO ?", Binary: true, ID: 7, ReadsDiagnostics: true}, direct, "awaited"},
		"an empty statement":             {use, Statement{Binary: true, ID: 7}, direct, "awaited; USE `a`"},
		"its hex would fill a packet":    {use, Statement{SQL: huge[:len(huge)/2], Binary: true, ID: 7}, direct, "awaited; USE `a`"},
		"a prepare would fill a packet":  {Due{}, Statement{SQL: huge, Binary: true, ID: 7}, direct, "awaited"},
		"a cached statement":             {Due{}, cached, direct, "cached"},
		"a cached one on Aurora":         {Due{}, cached, aurora, "cached; check"},
		"a cached one after a procedure": {use, cached, direct, "cached; USE `a`"},
		"a cached one reads diagnostics": {Due{}, Statement{Binary: true, Cached: true, ID: 3, ReadsDiagnostics: true}, direct, "cached"},

		"a semicolon in a name":             {Due{Schema: "a;b"}, fresh, direct, "awaited apart; USE `a;b`"},
		"a semicolon in a name, and a text": {Due{Schema: "a;b"}, text, direct, "text apart; USE `a;b`"},
		"a name in another character set":   {Due{Schema: "é"}, fresh, latin1, "awaited apart; USE `é`"},
		"the first switch":                  {use, fresh, untried, "awaited; USE `a`; DO 0"},
		"the first switch, and a text":      {use, text, untried, "text apart; USE `a`; DO 0"},
		"no flights, and a cached one":      {Due{}, cached, Link{}, "cached apart"},
		"a proxy": {
			Due{Variables: "v=1", Autocommit: "autocommit=0", Schema: "a"}, fresh, Link{Proxied: true}, "awaited apart; SET v=1; SET autocommit=0; USE `a`",
		},
	} {
		var f Flight
		f.Plan(&all, &fresh, direct) // nothing of an earlier flight may stay
		f.Plan(&c.due, &c.st, c.link)
		if got := f.describe(); got != c.want || f.ID != c.st.ID {
			t.Errorf("%s: id %d in\n%s; want\n%s", what, f.ID, got, c.want)
		}
	}
}

func TestOnlyAPrecautionMayGoAheadOfACachedStatement(t *testing.T) {
	for _, due := range []Due{
		{Reset: true}, {Restore: "x"}, {Variables: "x"}, {Autocommit: "x"}, {ClearLeftovers: []string{"x"}},
		{Role: "x"}, {Isolation: "x"}, {Begin: "x"}, {Last: "x"},
	} {
		if due.Precaution = true; due.AllowsCached() {
			t.Errorf("%+v allows it", due)
		}
	}
	for _, due := range []Due{{Schema: "x"}, {Rollback: "x"}} {
		needed := due.AllowsCached()
		due.Precaution = true
		if needed || !due.AllowsCached() {
			t.Errorf("%+v: allowed is %v when it is needed, and %v as a precaution", due, needed, due.AllowsCached())
		}
	}
}
