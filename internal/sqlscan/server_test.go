package sqlscan

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var (
	generatedTexts = flag.Int("texts", 600, "how many generated texts to put to the server")
	generatorSeed  = flag.Uint64("seed", 1, "the seed of the generated texts")
)

func TestTextCalledCleanLeavesTheConnectionAsItWas(t *testing.T) {
	p := newProbe(t)
	g := generator{rand.New(rand.NewPCG(*generatorSeed, 0)), p.rig.Schemas[1]}
	before := p.state()
	clean, succeeded := 0, 0
	for range *generatedTexts {
		text := g.text()
		if Scan(text, 0).Has(Changes) {
			continue
		}
		clean++
		if p.try(text) == nil {
			succeeded++
		}
		if after := p.state(); !slices.Equal(before, after) {
			t.Errorf("%q was called clean, but left %q", text, slices.DeleteFunc(after, func(s string) bool { return slices.Contains(before, s) }))
			p.reconnect()
			before = p.state()
		}
	}
	t.Logf("%d texts, %d called clean, %d of those succeeded", *generatedTexts, clean, succeeded)
	if succeeded < *generatedTexts/5 {
		t.Error("too few texts ran to show anything")
	}
}

// This shows that the test above can fail, for each kind of change.
func TestTheProbeAndScanBothSeeEveryGeneratedChange(t *testing.T) {
	p := newProbe(t)
	texts := slices.Clone(changingStatements)
	for _, expression := range changingExpressions {
		texts = append(texts, "SELECT "+expression)
	}
	for _, text := range texts {
		text = strings.NewReplacer("OTHER", p.rig.Schemas[1], "~", " ").Replace(text)
		before := p.state()
		p.must(text)
		if seen, e := !slices.Equal(before, p.state()), Scan(text, 0); !seen || !e.Has(Changes) {
			t.Errorf("%q: Scan gives %v; the probe saw a change: %t", text, e, seen)
		}
		p.reconnect()
	}
}

func TestServersEndQuotesWhereTheModeSays(t *testing.T) {
	p := newProbe(t)
	for _, c := range modeCases {
		onlyMariaDB := c.sqlMode == "MSSQL" || c.sqlMode == "ORACLE"
		if isMySQL := p.rig.Server.IsMySQL(); isMySQL && onlyMariaDB || !isMySQL && c.charset == "gb18030" {
			continue
		}
		p.must("SET NAMES " + c.charset + ", sql_mode = '" + c.sqlMode + "'")
		before := p.state()
		p.must(c.sql)
		if changed := !slices.Equal(before, p.state()); changed != c.changes {
			t.Errorf("%q under %q and %s changed the connection: %t", c.sql, c.sqlMode, c.charset, changed)
		}
		p.reconnect()
	}
}

func TestEveryKindMarkedCommitsEndsTheTransaction(t *testing.T) {
	p := newProbe(t)
	texts := append([]string{
		"COMMIT", "COMMIT WORK AND NO CHAIN NO RELEASE", "ROLLBACK",
		"CREATE TABLE u (a INT, b TEXT, g POINT NOT NULL)", "CREATE TABLE IF NOT EXISTS u (a INT)", "CREATE TABLE u2 SELECT 1 AS a",
		"ALTER TABLE u ADD c INT", "CREATE UNIQUE INDEX i ON u (a)", "CREATE FULLTEXT INDEX j ON u (b)", "CREATE SPATIAL INDEX k ON u (g)",
		"DROP INDEX i ON u", "TRUNCATE u", "RENAME TABLE u2 TO u3", "DROP TABLES u, u3", "DROP TABLE IF EXISTS absent",
		"ALTER TABLE scratch ADD b INT", "CREATE INDEX i ON scratch (a)", "DROP INDEX i ON scratch", "TRUNCATE scratch",
		"ANALYZE TABLE scratch", "DROP TABLE scratch",
		"ANALYZE TABLE t", "CHECK TABLE t", "OPTIMIZE LOCAL TABLE t", "REPAIR TABLE t", "FLUSH TABLES t", "FLUSH PRIVILEGES",
		"LOCK TABLES t READ", "FLUSH TABLES t WITH READ LOCK",
		"CREATE OR REPLACE ALGORITHM = MERGE VIEW w AS SELECT 1", "ALTER VIEW w AS SELECT 2", "DROP VIEW w",
		"CREATE DATABASE fresh", "ALTER DATABASE fresh CHARACTER SET latin1", "DROP SCHEMA fresh",
		"CREATE USER fresh", "ALTER USER fresh ACCOUNT LOCK", "GRANT SELECT ON t TO fresh", "REVOKE SELECT ON t FROM fresh",
		"RENAME USER fresh TO fresh2", "DROP USER fresh2", "CREATE ROLE fresh", "DROP ROLE fresh",
	}, storedPrograms[3:]...)
	texts = append(texts, "ALTER PROCEDURE p COMMENT 'c'", "ALTER FUNCTION f COMMENT 'c'", "ALTER EVENT e DO BEGIN DO 1; END",
		"DROP PROCEDURE p", "DROP FUNCTION f", "DROP FUNCTION IF EXISTS absent", "DROP TRIGGER g", "DROP EVENT e")
	if !p.rig.Server.IsMySQL() {
		texts = append(texts, "CREATE SEQUENCE q", "ALTER SEQUENCE q RESTART", "DROP SEQUENCE q",
			"ALTER ONLINE IGNORE TABLE t COMMENT 'c'", "SET STATEMENT lock_wait_timeout = 9 FOR DROP TABLE IF EXISTS absent")
	}
	p.must("CREATE TEMPORARY TABLE scratch (a INT); SET autocommit = 0")
	for _, text := range texts {
		text = strings.ReplaceAll(text, "fresh", p.rig.User+"_new")
		if e := Scan(text, 0); !e.Has(Commits) {
			t.Errorf("Scan(%q) = %v", text, e)
		}
		p.must("INSERT INTO witness VALUES (1); SAVEPOINT open")
		p.must(text)
		if p.try("RELEASE SAVEPOINT open") == nil {
			t.Errorf("%q left the transaction open", text)
		}
		committed := p.rig.Int("SELECT COUNT(*) FROM " + p.rig.Schemas[0] + ".witness")
		if (committed == 1) == (text == "ROLLBACK") {
			t.Errorf("%d rows are committed after %q", committed, text)
		}
		p.must("UNLOCK TABLES; DELETE FROM witness; COMMIT")
	}
}

func TestGlobalHoldsForTheAssignmentsAfterIt(t *testing.T) {
	p := newProbe(t)
	t.Cleanup(func() { p.rig.Exec("SET GLOBAL default_week_format = DEFAULT") })
	const text = "SET GLOBAL max_error_count = DEFAULT, default_week_format = 3"
	before := p.state()
	p.must(text)
	if changed, e := !slices.Equal(before, p.state()), Scan(text, 0); changed || e.Has(Changes) {
		t.Errorf("Scan gives %v; the probe saw a change: %t", e, changed)
	}
}

func TestStoredProgramsRunNothingWhenDefined(t *testing.T) {
	p := newProbe(t)
	before := p.state()
	for _, text := range storedPrograms {
		p.must("DROP PROCEDURE IF EXISTS p")
		p.must(text)
		if !slices.Equal(before, p.state()) {
			t.Fatalf("%q changed the connection", text)
		}
	}
}

func TestWhatUseWipesIsMarkedReadsDiagnostics(t *testing.T) {
	p := newProbe(t)
	p.must("CREATE TABLE counted (id INT AUTO_INCREMENT PRIMARY KEY, n TINYINT)")
	const warns = "INSERT IGNORE INTO counted VALUES (NULL, 999)"
	wipes := 0
	for _, c := range []struct{ first, read string }{
		{warns, "SELECT ROW_COUNT()"},
		{warns, "SHOW WARNINGS"},
		{warns, "SELECT @@warning_count"},
		{warns, "SELECT LAST_INSERT_ID()"},
		{warns, "SELECT @@identity"},
		{"SELECT SQL_CALC_FOUND_ROWS id FROM t LIMIT 3", "SELECT FOUND_ROWS()"},
		{"SELECT id FROM t LIMIT 3", "SELECT FOUND_ROWS()"},
	} {
		p.must("TRUNCATE counted; " + c.first)
		direct := p.rows(c.read)
		p.must("TRUNCATE counted; " + c.first)
		p.must("USE " + p.rig.Schemas[0])
		if afterUse := p.rows(c.read); !slices.Equal(direct, afterUse) {
			wipes++
			t.Logf("USE turns %s from %q to %q", c.read, direct, afterUse)
			if e := Scan(c.read, 0); !e.Has(ReadsDiagnostics) {
				t.Errorf("Scan(%q) = %v", c.read, e)
			}
		}
	}
	if wipes == 0 {
		t.Error("USE wiped nothing, not even ROW_COUNT()")
	}
}
