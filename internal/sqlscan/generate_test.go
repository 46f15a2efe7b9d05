package sqlscan

import (
	"math/rand/v2"
	"strings"
)

// In these templates a space stands for any gap, E for an expression, and
// OTHER for a second schema.
var (
	harmlessStatements = []string{
		"SELECT E", "SELECT E , E", "( SELECT E )", "DO E", "WITH c AS ( SELECT E AS n ) SELECT * FROM c",
		"SELECT E FROM t USE INDEX ( PRIMARY ) WHERE id = 1 FOR UPDATE", "SELECT E AS begin FROM t LIMIT 1 LOCK IN SHARE MODE",
		"UPDATE t SET who = E WHERE id = 1", "REPLACE INTO t SET id = 2 , who = E", "UPDATE t SET who := E WHERE id = 3",
		"EXPLAIN SELECT E", "SHOW TABLES", "SHOW WARNINGS", "SAVEPOINT a", "COMMIT", "ROLLBACK AND NO CHAIN", "UNLOCK TABLES",
		"SET STATEMENT sql_mode = '' FOR SELECT E", "SET GLOBAL max_error_count = DEFAULT , div_precision_increment = DEFAULT",
		"DROP TEMPORARY TABLE IF EXISTS scratch", "CREATE OR REPLACE VIEW w AS SELECT 1", "ANALYZE TABLE t",
		"DROP PROCEDURE IF EXISTS p ; CREATE PROCEDURE p ( ) BEGIN SET @x = E ; IF E THEN SET @y = 1 ; END IF ; END",
		"DROP PROCEDURE IF EXISTS p ; CREATE PROCEDURE p ( begin INT ) SELECT begin , E",
	}
	changingStatements = []string{
		"SET @x = 1", "SET time_zone = '+01:00'", "SET @@session.foreign_key_checks = 0", "SET autocommit = 0", "SET NAMES latin1",
		"SET GLOBAL max_error_count = DEFAULT , @@div_precision_increment = 9", "SET TRANSACTION READ ONLY",
		"USE OTHER", "BEGIN", "START TRANSACTION", "COMMIT AND CHAIN", "XA START 'x'", "LOCK TABLES t READ", "FLUSH TABLES t FOR EXPORT",
		"SELECT 1.0 INTO @x", "SELECT .5 INTO @x", "SELECT 1e0 INTO @'x'", "CALL give ( @x )", "GET DIAGNOSTICS @x = NUMBER",
		"CREATE TEMPORARY TABLE scratch ( a INT )", "HANDLER t OPEN", "PREPARE s FROM 'DO~1'",
	}
	harmlessExpressions = []string{
		"1", "1.", "1.5", ".5", "1e0", "0x41", "NULL", "@x", "@x = 1", "@@version_comment", "@@session.autocommit", "- - 1", "2 * 3",
		"'a@b'", `'it''s'`, `'\\'`, `'\''`, `"\""`, "';SET~@x=1;'", "'/*'", "'*/'", "'#'", `"'"`, "'é'", "CONCAT( E , E )", "( SELECT E )",
		"CASE WHEN E THEN E END", "IF( E , E , E )", "CAST( E AS CHAR CHARACTER SET latin1 )", "( SELECT 1 AS `;'\\` )",
	}
	changingExpressions = []string{"( @x := 1 )", "@`y` := 2", "GET_LOCK ( 'l' , 0 )", "`get_lock` ( 'l' , 0 )"}

	gaps     = []string{"", "", "\n", "\t", "\v", "\f", "\r", "/**/", "/*'*/", "/* /* ; */", "/*+ ' */", "#'\n", "-- \"\n", "--\t`\r'\n", "/*!*/", "/*!99999 x*/"}
	wrappers = []string{"/*!", "/*!40101 ", "/*!80000 ", "/*!99999 ", "/*M!", "/*M!100100 ", "/*M!999999 ", "/*!100100 ", "/*"}
	noise    = []string{"'", `"`, "`", `\`, "/*", "*/", "/*!", "--", "#", ";", "@", ".", "\x00", "\n", "(", ")", "1", "e"}
)

// generator makes texts that are mostly valid, and awkwardly written.
type generator struct {
	*rand.Rand
	otherSchema string
}

func (g generator) pick(from []string) string { return from[g.IntN(len(from))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) text() string {
	words := g.statement()
	for g.oneIn(3) {
		words = append(append(words, ";"), g.statement()...)
	}
	for g.oneIn(4) {
		from := g.IntN(len(words))
		words[from] = g.pick(wrappers) + words[from]
		words[from+g.IntN(len(words)-from)] += " */"
	}
	for g.oneIn(6) {
		words[g.IntN(len(words))] += g.pick(noise)
	}
	var b strings.Builder
	for _, w := range words {
		b.WriteString(strings.ReplaceAll(w, "~", " "))
		if g.oneIn(6) {
			b.WriteString(g.pick(gaps))
		} else {
			b.WriteByte(' ')
		}
	}
	return b.String()
}

func (g generator) statement() []string {
	if g.oneIn(5) {
		return g.expand(g.pick(changingStatements))
	}
	return g.expand(g.pick(harmlessStatements))
}

func (g generator) expand(template string) []string {
	var words []string
	for w := range strings.SplitSeq(template, " ") {
		switch {
		case w == "E" && g.oneIn(12):
			words = append(words, g.expand(g.pick(changingExpressions))...)
		case w == "E":
			words = append(words, g.expand(g.pick(harmlessExpressions))...)
		case w == "OTHER":
			words = append(words, g.otherSchema)
		case g.oneIn(3):
			words = append(words, strings.ToLower(w))
		default:
			words = append(words, w)
		}
	}
	return words
}
