package roles

import "testing"

func TestHoldsGoesByTheGrantThatTheServerApplies(t *testing.T) {
	const wide = "GRANT ALL PRIVILEGES ON `shop%`.* TO `app`@`%`"
	for name, c := range map[string]struct {
		lines []string
		want  bool
	}{
		"a pattern":                  {[]string{wide}, true},
		"a closer grant":             {[]string{wide, "GRANT SELECT ON `shop1`.* TO `app`@`%`"}, false},
		"another grantee's":          {[]string{wide, "GRANT SELECT ON `shop1`.* TO `reader`"}, true},
		"a table's":                  {[]string{wide, "GRANT SELECT ON `shop1`.`t` TO `app`@`%`"}, true},
		"one that is just as close":  {[]string{wide, "GRANT SELECT ON `shop_`.* TO `app`@`%`"}, false},
		"another case":               {[]string{"GRANT EVENT ON `SHOP1`.* TO `app`@`%`"}, false},
		"a privilege with a numeral": {[]string{"GRANT EVENT, LOAD FROM S3 ON *.* TO `app`@`%`"}, true},
	} {
		grants, err := Syntax{}.Parse(c.lines)
		if got := (Syntax{}).Holds(grants, "EVENT", "shop1"); err != nil || got != c.want {
			t.Errorf("%s: Holds = %v, %v; want %v", name, got, err, c.want)
		}
	}
}
