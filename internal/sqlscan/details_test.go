package sqlscan

import (
	"slices"
	"strings"
	"testing"
)

// details are the effects that refine a verdict. The other tests leave them out.
const details = Assigns | GetsLock | Alters | OutlastsReset | ReadsVariable | LocksRows | CallsFunction |
	NotDML | Prepares | MayCommit | Escalates | ReadsHistory | CountsMore

func TestChangesAreToldApartByTheCleanUpThatTheyNeed(t *testing.T) {
	for want, texts := range map[Effects][]string{
		0:                      {"SELECT @a", "SELECT @a = 1", "UPDATE t SET v=@a", "SELECT '@a:=1'", "SELECT RELEASE_LOCK('a')"},
		Assigns:                {"SET @a=1", "SET @a=1, @b:=(SELECT 2)", "SELECT @a:=1", "SELECT 1 INTO @a", "UPDATE t SET v=(@a:=v)"},
		GetsLock:               {"SELECT GET_LOCK('a', 0)", "DO get_lock('a', 1)"},
		Assigns | GetsLock:     {"SET @a=GET_LOCK('a', 0)"},
		Alters:                 {"SET time_zone='+00:00'", "CREATE TEMPORARY TABLE x (a INT)", "LOCK TABLES t READ", "HANDLER t OPEN", "USE a", "BEGIN"},
		Assigns | Alters:       {"SET @a=1, sql_mode=''"},
		Alters | OutlastsReset: {"SET RESOURCE GROUP g", "SET profiling=1", "SET optimizer_trace='enabled=on'"},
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

func TestQueriesThatMayCountRowsWhichTheyDoNotReturnAreMarked(t *testing.T) {
	for want, texts := range map[bool][]string{
		false: {"SELECT a FROM t", "SELECT t.limit, `offset`, 'LIMIT 1, 2' FROM t GROUP BY a FOR UPDATE"},
		true: {
			"SELECT sql_calc_found_rows a FROM t", "SELECT /*!40000 SQL_CALC_FOUND_ROWS*/ a FROM t", "SELECT a FROM t LIMIT 5,1",
			"SELECT a FROM t GROUP BY a WITH ROLLUP", "SELECT a FROM t OFFSET 5 ROWS", "(SELECT 1) UNION (SELECT 2)", "WITH c AS (SELECT 1) SELECT * FROM c LIMIT 5, 1",
		},
	} {
		for _, sql := range texts {
			if got := Scan(sql, 0); got.Has(CountsMore) != want {
				t.Errorf("Scan(%q) = %v", sql, got)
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
		names, ok := Variables(sql, Mode(mode))
		if !ok {
			return
		}
		for _, name := range names {
			if len(name) < 2 || name[0] != '@' || strings.Trim(name[1:], "abcdefghijklmnopqrstuvwxyz0123456789_$.") != "" {
				t.Errorf("Variables(%q) has %q", sql, name)
			}
		}
	})
}

func TestKindsOfStatementAreAllowedByName(t *testing.T) {
	const kinds, other = NotDML | Prepares | MayCommit | Escalates | ReadsHistory, NotDML | Prepares | MayCommit
	for want, texts := range map[Effects][]string{
		0:                  {"SELECT f(a) FROM profiles", "(SELECT 1)", "WITH c AS (SELECT 1) DELETE FROM t", "replace INTO t VALUES (?);", "UPDATE t SET role=1"},
		NotDML:             {"SET @a=1", "DO 1", "SAVEPOINT a", "ROLLBACK TO a", "SHOW TABLES", "USE a"},
		NotDML | MayCommit: {"COMMIT", "SET autocommit=1"},
		NotDML | Prepares:  {"DO f()", "CREATE TEMPORARY TABLE x (a INT)", "LOAD DATA INFILE 'f' INTO TABLE t", "SET STATEMENT a=1 FOR SELECT 1"},
		other:              {"CALL p()", "ALTER TABLE t FORCE", "BEGIN", "XA PREPARE 'x'", "CREATE PROCEDURE p() SET ROLE r", "RESET MASTER"},
		other | Escalates: {
			"EXECUTE s", "BEGIN NOT ATOMIC DO 1; END", "IF 1 THEN DO 1; END IF", "GRANT a TO b", "CREATE ROLE r", "ALTER USER u DEFAULT ROLE r",
			"RENAME USER a TO b", "SET\xa0ROLE r",
		},
		NotDML | Prepares | Escalates:  {"/*!50000 PREPARE s FROM 'DO 1' */"},
		NotDML | MayCommit | Escalates: {"SET DEFAULT ROLE r", "SET PASSWORD='x'"},
		ReadsHistory:                   {"SELECT * FROM information_schema.`optimizer_trace`", "SELECT @@profiling"},
		NotDML | ReadsHistory:          {"SHOW PROFILES", "SET profiling=1"},
	} {
		for _, sql := range texts {
			if got := Scan(sql, 0) & kinds; got != want {
				t.Errorf("Scan(%q) = %v, want %v", sql, got, want)
			}
		}
	}
	for _, sql := range []string{"SET ROLE r", "SET STATEMENT a=1 FOR SET ROLE r", "set /**/ role `r`", "SET @a=1, ROLE r", "/*!80000 SET ROLE ALL */", "SET /*M! ROLE r, */ @a=1"} {
		if !Scan(sql, 0).Has(Escalates) {
			t.Errorf("Scan(%q) does not see the role", sql)
		}
	}
}

func TestASetThatAnotherModeWouldReadOtherwiseMayEscalate(t *testing.T) {
	for sql, want := range map[string]bool{
		`SET @a='\', ROLE r -- '`: true, "SET @a=1,\xa0ROLE r": true, "SET @a='plain'": false, `SELECT 'it\'s', 'é'`: false,
	} {
		if got := MayEscalateInSomeMode(sql, 0); got != want {
			t.Errorf("MayEscalateInSomeMode(%q) = %v", sql, got)
		}
	}
}

func TestPlaceholdersAreCertainOnlyInAPlainText(t *testing.T) {
	type found struct {
		count         int
		certain, bare bool
	}
	for sql, want := range map[string]found{
		"SELECT '?', `?`, \"?\" /* ? */ FROM t WHERE a=? AND b IN (?, ?) -- ?":   {3, true, true},
		"INSERT INTO t (a, b) VALUES (?, NOW()), (?, ?)":                         {3, true, true},
		"UPDATE t SET a=?, b=b+1 WHERE c BETWEEN ? AND ? ORDER BY d LIMIT ?, ?;": {5, true, true},
		"SELECT a+? FROM t":                            {1, true, false},
		"SELECT a FROM t WHERE a=?+1":                  {1, true, false},
		"SELECT ?":                                     {1, true, false},
		"SELECT IFNULL(a, ?) FROM t":                   {1, true, false},
		"SELECT a FROM t WHERE a=? AND b RLIKE c":      {1, true, false},
		"SELECT a FROM t WHERE a IN (SELECT 1) OR b=?": {1, true, false},
		`SELECT 'a\', ? -- '`:                          {0, false, false},
		"SELECT 1 /*!90000 , ? */":                     {1, false, false},
		"SELECT :name":                                 {0, false, false},
		"SELECT '?":                                    {0, false, false},
	} {
		if got := FindPlaceholders(sql, 0); (found{got.Count, got.Certain, got.Bare}) != want {
			t.Errorf("FindPlaceholders(%q) = %+v, want %+v", sql, got, want)
		}
	}
}

func TestATextsHashLeavesOutOnlyTheCommentsAroundIt(t *testing.T) {
	const sql = `SELECT '\\', ?`
	for other, same := range map[string]bool{
		"/* id=1? */ " + sql: true, sql + " /*id='2'*/;": true, "-- 3\n" + sql + " # 4": true,
		sql + ", ?": false, sql + "; DO 1": false, sql + " /* ? */": false, sql + " /*!90000 , 1 */": false, sql + " /* 5": false,
	} {
		if got := FindPlaceholders(other, 0).Hash == FindPlaceholders(sql, 0).Hash; got != same {
			t.Errorf("%q has the same hash: %v", other, got)
		}
	}
}

func FuzzCertainPlaceholdersAreCountedAlikeInEveryMode(f *testing.F) {
	f.Add("SELECT ?, '?', \"?\" # ?\n, ?", uint8(3))
	f.Add("SELECT '\xbf', ?", uint8(gbk))
	f.Fuzz(func(t *testing.T, sql string, mode uint8) {
		plain, other := FindPlaceholders(sql, 0), FindPlaceholders(sql, Mode(mode)&^charsetBits)
		if plain.Certain && plain.Count != other.Count {
			t.Errorf("%q has %+v, and in mode %d %+v", sql, plain, mode, other)
		}
		Inputs(sql, Mode(mode))
		Split(sql, Mode(mode))
		var setUp SetUp
		setUp.Add(sql, Mode(mode))
		for _, name := range setUp.Variables {
			if strings.Trim(name, "@abcdefghijklmnopqrstuvwxyz0123456789_$.") != "" {
				t.Errorf("%q sets %q", sql, name)
			}
		}
	})
}

func TestInputsAreTheVariablesThatATextNeeds(t *testing.T) {
	for sql, want := range map[string][]string{
		"SELECT @A, @@b, '@c'":                      {"@a"},
		"SELECT a, b INTO @a, @b FROM t WHERE c=@c": {"@c"},
		"SET @a=@b, @c=IF(1, 2, @d)":                {"@b", "@d"},
		"SELECT @n:=@n+1 FROM t":                    {"@n"},
		"SELECT @n:=@n+1 FROM t, (SELECT @n:=0) s":  nil,
		"LOAD DATA INFILE 'f' INTO TABLE t (@a)":    nil,
		"UPDATE t SET v=(@n:=1+@n)":                 {"@n"},
		"DO 0; SET @a=1; SELECT @a, @`b-c`":         {"@b-c"},
	} {
		if got := Inputs(sql, 0); !slices.Equal(got, want) {
			t.Errorf("Inputs(%q) = %q, want %q", sql, got, want)
		}
	}
}

func TestALoginsSetsAreToldFromTheRest(t *testing.T) {
	for sql, want := range map[string]struct {
		variables string
		leaves    bool
	}{
		"": {},
		"SET NAMES utf8mb4; SET @@SESSION.A=IF(1, 2, 3), GLOBAL b=1, c=1, LOCAL `d`=1, @U=';'": {"a d @u", false},
		"SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY":                      {},
		"INSERT INTO audit.logins VALUES (NOW()); SET a=1;":                                    {"a", false},
		"SET a=1; CALL set_up()":             {"a", true},
		"SET @a=GET_LOCK('a', 0)":            {"", true},
		"CREATE TEMPORARY TABLE a.b (c INT)": {"", true},
	} {
		var got SetUp
		if got.Add(sql, 0); strings.Join(got.Variables, " ") != want.variables || got.Rest.Has(Changes|Calls) != want.leaves {
			t.Errorf("%q gives %+v; want %+v", sql, got, want)
		}
	}
}
