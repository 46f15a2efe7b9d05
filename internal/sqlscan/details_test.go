package sqlscan

import (
	"slices"
	"strings"
	"testing"
)

// details are the effects that refine a verdict. The other tests leave them out.
const details = Assigns | GetsLock | Alters | OutlastsReset | ReadsVariable | LocksRows | CallsFunction |
	NotDML | Prepares | Escalates | ReadsHistory

func TestChangesAreToldApartByTheCleanUpThatTheyNeed(t *testing.T) {
	for want, texts := range map[Effects][]string{
		0:                      {"SELECT @a", "SELECT @a = 1", "UPDATE t SET v=@a", "SELECT '@a:=1'", "SELECT RELEASE_LOCK('a')"},
		Assigns:                {"SET @a=1", "SET @a=1, @b:=(SELECT 2)", "SELECT @a:=1", "SELECT 1 INTO @a", "UPDATE t SET v=(@a:=v)"},
		GetsLock:               {"SELECT GET_LOCK('a', 0)", "DO get_lock('a', 1)"},
		Assigns | GetsLock:     {"SET @a=GET_LOCK('a', 0)"},
		Alters:                 {"SET time_zone='+00:00'", "CREATE TEMPORARY TABLE x (a INT)", "LOCK TABLES t READ", "HANDLER t OPEN", "USE a", "BEGIN"},
		Assigns | Alters:       {"SET @a=1, sql_mode=''"},
		Alters | OutlastsReset: {"SET RESOURCE GROUP g"},
	} {
		for _, sql := range texts {
			if got := Scan(sql, 0) & (Assigns | GetsLock | Alters | OutlastsReset); got != want {
				t.Errorf("Scan(%q) = %v, want %v", sql, got, want)
			}
		}
	}
}

func TestReadsThatMayDoMoreThanReadAreMarked(t *testing.T) {
	for want, texts := range map[Effects][]string{
		0:             {"SELECT a, COUNT(*), CONCAT(a, b) FROM t WHERE a IN (1, 2) AND (b OR c)", "SELECT 'FOR UPDATE'"},
		LocksRows:     {"SELECT a FROM t FOR UPDATE", "SELECT a FROM t FOR SHARE", "SELECT a FROM t LOCK IN SHARE MODE"},
		CallsFunction: {"SELECT next_number() FROM t", "SELECT other.concat(a) FROM t", "SELECT `f`(a) FROM t"},
		ReadsVariable: {"SELECT a FROM t WHERE b=@b"},
	} {
		for _, sql := range texts {
			if got := Scan(sql, 0) & (LocksRows | CallsFunction | ReadsVariable); got != want {
				t.Errorf("Scan(%q) = %v, want %v", sql, got, want)
			}
		}
	}
}

func TestVariablesAreListedOnlyWhenAllAreCertain(t *testing.T) {
	for sql, want := range map[string][]string{
		"SET @A=1, @`b.c`=@A":        {"@a", "@b.c", "@a"},
		"SELECT '@no', @@no, @y:=1":  {"@y"},
		"SET @`a b`=1":               nil,
		"SET @é=1":                   nil,
		"SET @a=1 /*!90000 , @b=2*/": nil,
	} {
		if got, ok := Variables(sql, 0); ok != (want != nil) || ok && !slices.Equal(got, want) {
			t.Errorf("Variables(%q) = %q, %v; want %q", sql, got, ok, want)
		}
	}
}

func FuzzListedVariablesNeedNoQuotes(f *testing.F) {
	f.Add("SET @a=1, @'b'=2, @`c``;`=3", uint8(0))
	f.Fuzz(func(t *testing.T, sql string, mode uint8) {
		names, _ := Variables(sql, Mode(mode))
		for _, name := range names {
			if len(name) < 2 || name[0] != '@' || strings.Trim(name[1:], "abcdefghijklmnopqrstuvwxyz0123456789_$.") != "" {
				t.Errorf("Variables(%q) has %q", sql, name)
			}
		}
	})
}
