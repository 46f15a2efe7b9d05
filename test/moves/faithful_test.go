package moves

import (
	"strings"
	"testing"

	h "github.com/caelus/caelus/test/harness"
)

// A sample is something in a schema, and the queries that must give the same after a move.
type sample struct {
	on      func(*scene) bool
	setup   string
	queries []string
}

func anyServer(*scene) bool    { return true }
func onMariaDB(s *scene) bool  { return !s.db1.IsMySQL() }
func onMySQL8(s *scene) bool   { return s.db1.IsMySQL() && !s.db1.IsMySQL57() }
func onMySQL57(s *scene) bool  { return s.db1.IsMySQL57() }
func notMySQL57(s *scene) bool { return !s.db1.IsMySQL57() }

// expand puts in the scene's names. $other is free for a schema or an account.
func (s *scene) expand(statements string) string {
	return strings.NewReplacer("$schema", s.schema, "$user", s.user, "$other", "other"+s.user).Replace(statements)
}

// add makes the samples on db1, and returns a check that db2 has them.
func (s *scene) add(samples []sample) (wantArrived func()) {
	var queries, results []string
	for _, sample := range samples {
		if sample.on(s) {
			s.exec(s.db1, s.expand(sample.setup))
			queries = append(queries, sample.queries...)
		}
	}
	for _, query := range queries {
		results = append(results, s.text(s.db1, query))
	}
	return func() {
		for i, query := range queries {
			s.want(s.db2, query, results[i])
		}
	}
}

func viewOf(on func(*scene) bool, name, query string) sample {
	return sample{on, "CREATE VIEW " + name + " AS " + query, []string{"SELECT * FROM " + name + " ORDER BY 1"}}
}

var views = []sample{
	{anyServer, `CREATE TABLE t (a INT, b VARCHAR(20), j JSON, KEY k (a), FULLTEXT (b));
		INSERT INTO t VALUES (1, 'hello', '[1]'), (2, 'world', '[2, 5]'), (3, 'world', '[3]');
		CREATE TABLE parts (a INT) PARTITION BY HASH (a) PARTITIONS 2; INSERT INTO parts VALUES (1), (2)`, nil},
	{onMariaDB, "CREATE TABLE history (a INT) WITH SYSTEM VERSIONING; INSERT INTO history VALUES (1); UPDATE history SET a = 2", nil},
	viewOf(anyServer, "grouped", "SELECT b, COUNT(*) n FROM t GROUP BY 1"),
	viewOf(anyServer, "ordered", "SELECT b, a FROM t ORDER BY 2 DESC LIMIT 1"),
	viewOf(anyServer, "hinted", "SELECT a FROM t FORCE INDEX (k)"),
	viewOf(anyServer, "above_hinted", "SELECT a + 1 AS n FROM hinted"),
	viewOf(anyServer, "searched", "SELECT a FROM t WHERE MATCH (b) AGAINST ('hello' IN BOOLEAN MODE)"),
	viewOf(anyServer, "one_part", "SELECT a FROM parts PARTITION (p0)"),
	viewOf(notMySQL57, "unnested", "SELECT x.v FROM t, JSON_TABLE(t.j, '$[*]' COLUMNS (v INT PATH '$')) x"),
	viewOf(onMariaDB, "all_time", "SELECT a FROM history FOR SYSTEM_TIME ALL"),
	viewOf(onMariaDB, "since", "SELECT a, row_start AS began FROM history"),
}

func TestViewsKeepTheirMeaningThroughAResumedMove(t *testing.T) {
	s := newScene(t)
	wantArrived := s.add(views)
	wake := s.freeze("copying")
	h.Check(t, s.process().Move(t.Context(), "db2", nil))
	h.Check(t, wake())
	wantArrived()
	if onMariaDB(s) {
		s.text(s.db1, "SHOW CREATE VIEW unnested") // as a backup of the old host would
	}
}

const documents = `CREATE TABLE documents (id INT, j JSON, at TIMESTAMP(6) NULL);
	INSERT INTO documents VALUES (1, JSON_OBJECT('price', 19.90, 'it''s "é😀\\', JSON_ARRAY(1.25, JSON_ARRAY(DATE'2024-01-02', 1e0), JSON_OBJECT('', TIME'-1:02:03')),
		'zz', JSON_OBJECT('at', TIMESTAMP'2024-01-01 00:00:00.5', 'u', CAST(5 AS UNSIGNED), 'i', 5000000000, 'd', 0.9999999999999999e0 / 3)), NULL),
		(2, CAST(7.50 AS JSON), NULL), (3, NULL, NULL), (4, 'null', NULL), (5, '{"a": [null], "b": "1.50"}', NULL), (6, NULL, '2024-01-02 03:04:05.678');
	UPDATE documents SET j = JSON_ARRAY(at) WHERE id = 6`

var values = []sample{
	{anyServer, `CREATE TABLE members (id INT, e ENUM('', 'x'), face ENUM('👍', '?', 'it''s') DEFAULT '👍', faces SET('😀', '👍') NOT NULL);
		SET sql_mode=''; INSERT INTO members VALUES (1, 'invalid', '👍', '👍'), (2, '', '?', '😀,👍'), (3, NULL, 'it''s', '')`,
		[]string{"SELECT e + 0, face, face + 0, faces, DEFAULT(face) FROM members ORDER BY id"}},
	{anyServer, `CREATE TABLE defaults (face VARCHAR(9) DEFAULT '👍?' COMMENT 'a DEFAULT ''?''', f FLOAT DEFAULT 1.2345678, g FLOAT NOT NULL DEFAULT 7.6543211);
		INSERT INTO defaults VALUES ()`, []string{"SELECT DEFAULT(face), DEFAULT(f) + 0e0, DEFAULT(g) + 0e0 FROM defaults"}},
	{anyServer, "CREATE TABLE zero (d DOUBLE); INSERT INTO zero VALUES (ROUND(-0.4e0))", []string{"SELECT CONCAT(d) FROM zero"}},
	{anyServer, "CREATE TABLE japanese (a VARCHAR(9) CHARSET cp932); INSERT INTO japanese VALUES (X'ED40')", []string{"SELECT HEX(a) FROM japanese"}},
	{anyServer, "CREATE TABLE odd (`a;\nb` INT, v INT AS (1) VIRTUAL); INSERT INTO odd VALUES (4, DEFAULT)", []string{"SELECT * FROM odd"}},
	{anyServer, "CREATE TABLE computed (a INT AS (1) STORED); INSERT INTO computed VALUES ()", []string{"SELECT * FROM computed"}},
	{anyServer, `CREATE TABLE altered (a INT, b INT, s VARCHAR(9), UNIQUE (a), UNIQUE (b)) CHARSET latin1;
		ALTER TABLE altered MODIFY b INT NOT NULL, CHARSET utf8mb4; ALTER TABLE altered ALTER a DROP DEFAULT`, []string{"SELECT COLLATION(MAX(s)) FROM altered"}},
	{onMySQL8, documents, []string{"SELECT j FROM documents ORDER BY id",
		"SELECT JSON_TYPE(v) FROM documents, JSON_TABLE(JSON_EXTRACT(JSON_ARRAY(j), '$**.*', '$**[*]'), '$[*]' COLUMNS (n FOR ORDINALITY, v JSON PATH '$')) x ORDER BY id, n"}},
	{anyServer, `SET timestamp=1500000000; CREATE EVENT overdue ON SCHEDULE AT '2020-01-01' DISABLE DO DO 1; SET timestamp=DEFAULT`,
		[]string{"SELECT event_name, status, execute_at FROM information_schema.events WHERE event_schema = DATABASE()"}},
	{onMariaDB, `ALTER DATABASE $schema COMMENT 'it''s \\ é'`, []string{"SELECT schema_comment FROM information_schema.schemata WHERE schema_name = DATABASE()"}},
	{anyServer, "CREATE FUNCTION size(s VARCHAR(9)) RETURNS INT DETERMINISTIC RETURN LENGTH(s); ALTER DATABASE $schema CHARACTER SET latin1",
		[]string{"SELECT size('é'), default_collation_name FROM information_schema.schemata WHERE schema_name = DATABASE()"}},
}

func TestWhatADumpWouldChangeArrivesAsItWas(t *testing.T) {
	s := newScene(t)
	wantArrived := s.add(values)
	h.Check(t, s.process().Move(t.Context(), "db2", nil))
	wantArrived()
}

const othersTrigger = "CREATE USER $other; GRANT ALL ON *.* TO $other; CREATE DEFINER=$other TRIGGER g BEFORE INSERT ON log FOR EACH ROW SET NEW.id = NEW.id"

func TestWhatTheTargetCannotReproduceIsRefusedBeforeTheHold(t *testing.T) {
	const othersKey = "CREATE DATABASE $other; CREATE TABLE $other.p (id INT PRIMARY KEY); CREATE TABLE c (id INT, CONSTRAINT k FOREIGN KEY (id) REFERENCES $other.p (id))"
	for _, c := range []struct {
		on                    func(*scene) bool
		words, source, target string
	}{
		{anyServer, "foreign key `k` needs", othersKey, ""},
		{anyServer, "host db2 has no such account", othersTrigger, ""},
		{anyServer, "that account lacks INSERT", othersTrigger, "CREATE USER $other; GRANT SELECT ON *.* TO $other"},
		{anyServer, "VIEW `v` does not work", "CREATE VIEW v AS SELECT id FROM log; ALTER TABLE log CHANGE id n BIGINT", ""},
		{anyServer, "table `m` are kept in other", "CREATE TABLE m (n INT) ENGINE=MERGE", ""},
		{anyServer, "too long", "CREATE TABLE c (id BIGINT, CONSTRAINT c_ibfk_" + strings.Repeat("x", 45) + " FOREIGN KEY (id) REFERENCES log (id))", ""},
		{anyServer, "event `e`", "CREATE EVENT e ON SCHEDULE AT '2037-01-01' DO BEGIN DECLARE s TEXT; END; ALTER DATABASE $schema CHARACTER SET latin1", ""},
		{onMariaDB, "history of table `v`", "CREATE TABLE v (a INT, s BIGINT UNSIGNED AS ROW START, e BIGINT UNSIGNED AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING", ""},
	} {
		t.Run(c.words, func(t *testing.T) {
			s := newScene(t)
			if !c.on(s) {
				t.Skip("the server has no such thing")
			}
			s.exec(s.db1, s.expand(c.source))
			if c.target != "" {
				h.Must(s.db2.Admin.Exec(s.expand(c.target)))(t)
			}
			wantErrorWith(t, s.process().Move(t.Context(), "db2", at("holding", func() { t.Error("the move began") })), c.words)
		})
	}
}

func TestAMoveThatWouldChangeSomethingIsUndone(t *testing.T) {
	for words, c := range map[string]sample{
		"column `day` depends on the time zone": {on: anyServer, setup: `SET time_zone='+09:00';
			CREATE TABLE t (at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED); INSERT INTO t (at) VALUES ('2024-01-02 01:00:00')`},
		"column `j` has a value":   {on: onMySQL57, setup: "CREATE TABLE t (j JSON); INSERT INTO t VALUES (JSON_ARRAY(DATE'2024-01-02'))"},
		"column `raw` has a value": {on: onMySQL8, setup: "CREATE TABLE t (raw JSON); INSERT INTO t VALUES (JSON_ARRAY(X'FF'))"},
		"copy VIEW `v`":            {on: anyServer, setup: "CREATE DATABASE $other; CREATE TABLE $other.t (a INT); CREATE VIEW v AS SELECT a FROM $other.t"},
	} {
		t.Run(words, func(t *testing.T) {
			s := newScene(t)
			if !c.on(s) {
				t.Skip("the server has no such thing")
			}
			s.exec(s.db1, s.expand(c.setup))
			wantErrorWith(t, s.process().Move(t.Context(), "db2", nil), words)
			s.wantUntouched()
		})
	}
}

func TestAMissingDefinerUndoesTheMoveOfAnAccountThatCannotListOthers(t *testing.T) {
	s := newScene(t)
	s.exec(s.db1, s.expand(othersTrigger))
	h.Must(s.db2.Admin.Exec(s.expand("REVOKE SELECT ON *.* FROM $user; GRANT SELECT ON $schema.* TO $user")))(t)
	wantErrorWith(t, s.process().Move(t.Context(), "db2", nil), "TRIGGER `g`")
	s.wantUntouched()
}

func TestAViewChangedBehindTheFenceUndoesTheMove(t *testing.T) {
	s := newScene(t)
	if onMySQL8(s) {
		t.Skip("the fenced schema is read-only")
	}
	s.exec(s.db1, "CREATE VIEW v AS SELECT 1 AS n")
	err := s.process().Move(t.Context(), "db2", at("copying", func() { s.exec(s.db1, "ALTER VIEW v AS SELECT 2 AS n") }))
	wantErrorWith(t, err, "during the move: `v`")
	s.wantUntouched()
}

func TestADefinitionThatTheTargetAltersUndoesTheMove(t *testing.T) {
	s := newScene(t)
	s.exec(s.db1, "SET explicit_defaults_for_timestamp=1; CREATE TABLE t (at TIMESTAMP NOT NULL)")
	// Under this setting, the same statement makes a column that every UPDATE changes.
	was := s.text(s.db1, "SELECT @@GLOBAL.explicit_defaults_for_timestamp")
	h.Must(s.db2.Admin.Exec("SET GLOBAL explicit_defaults_for_timestamp=0"))(t)
	defer func() { h.Must(s.db2.Admin.Exec("SET GLOBAL explicit_defaults_for_timestamp=" + was))(t) }()
	wantErrorWith(t, s.process().Move(t.Context(), "db2", nil), "would change")
	s.wantUntouched()
}
