package sqlscan

const (
	read    = NeedsSchema
	ddl     = ordinary | Commits
	changes = Changes | Writes
	setup   = SetsUp | changes
	call    = ordinary | Calls
	block   = unknown | Calls
)

// verdicts gives the exact effects of texts in the default mode, by behaviour.
var verdicts = map[string]map[Effects][]string{
	"ordinary SQL changes nothing": {
		0: {
			"", " ;; ", "-- only a comment", "SELECT 1", "select 1;", "SELECT 1; -- done", "(SELECT 1) UNION (SELECT 2)",
			"SELECT @@version", "SELECT @@session.autocommit, @@global.port", "SELECT @x", "SELECT @x = 1", "SELECT 1 FROM DUAL",
			"SELECT 'a@b.c', '@x := 1', \"; USE b\", `into` -- ; USE b", "SELECT 1 # ; USE b", "SELECT 1 /* ; USE b */",
			`SELECT 'it''s; USE b', 'it\'s; USE b', '\\'`, "SELECT 1--1", "SELECT get_lock, row_count, last_insert_id",
			"SELECT /*+ SET_VAR(sort_buffer_size = 16M) */ 1", "SELECT 1 /*m! ; USE b */", "SELECT 2*/* c */3",
		},
		read: {
			"SELECT * FROM t FOR UPDATE", "SELECT * FROM t LOCK IN SHARE MODE", "SELECT * FROM t USE INDEX (i)",
			"SELECT begin, commit, handler, prepare, t.set, t.use, t.update, t.into, t.delete FROM t",
			"SELECT session.identity FROM session", "SELECT REPLACE(a, 'x', 'y'), INSERT(a, 1, 1, 'z') FROM t",
			"SELECT CAST(a AS CHAR CHARACTER SET utf8mb4) FROM t", "SELECT /*!40001 SQL_NO_CACHE */ * FROM t",
			"SELECT naïve, 名前 FROM t", "WITH c AS (SELECT 1) SELECT * FROM c", "TABLE t", "VALUES ROW(1)",
			"SHOW TABLES", "SHOW CREATE TABLE t", "SHOW GRANTS FOR 'u'@'h'", "DESCRIBE t", "EXPLAIN UPDATE t SET v = 1",
			"SELECT RELEASE_LOCK('l'), IS_FREE_LOCK('l')", "SELECT DATABASE()", "SELECT LAST_INSERT_ID(5) FROM t",
			"SET STATEMENT max_statement_time = 1, sql_mode = '' FOR SELECT * FROM t",
		},
		Writes: {
			"SAVEPOINT a", "RELEASE SAVEPOINT a", "ROLLBACK TO a", "ROLLBACK WORK TO SAVEPOINT a", "DO 1",
			"SET GLOBAL max_connections = 9, autocommit = 0", "SET @@global.autocommit = 0", "SET PERSIST a = 1",
			"SET GLOBAL TRANSACTION READ ONLY, ISOLATION LEVEL SERIALIZABLE", "SET PASSWORD FOR 'u'@'h' = 'x'",
		},
		ordinary: {
			"UPDATE t SET v = @x", "UPDATE t SET v := 1", "UPDATE t SET autocommit = 0", "INSERT INTO t SET v = 1", "DELETE FROM t",
			"INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)", "REPLACE INTO t VALUES (@x)",
			"WITH c AS (SELECT 1) UPDATE t, c SET v = 1", "WITH c AS (SELECT 1) DELETE FROM t",
			"SELECT 1 INTO OUTFILE 'f'", "SELECT NEXTVAL(s)", "SELECT NEXT VALUE FOR s", "EXPLAIN ANALYZE DELETE t FROM t, u",
			"UNLOCK TABLES", "KILL QUERY 7", "DEALLOCATE PREPARE s", "LOAD INDEX INTO CACHE t",
		},
		ordinary | Several: {"SELECT 1; UPDATE t SET v = 1"},
		ordinary | Streams: {"LOAD DATA LOCAL INFILE 'f' INTO TABLE t SET v = 1", "LOAD XML INFILE 'f' INTO TABLE t"},
		call:               {"CALL p", "CALL p(1, '@x', @@port)"},
	},
	"setting up a session is recognised": {
		setup: {
			"SET a = 1", "set@x=1", "SET @x := 1;", "SET @autocommit = 0", "SET @`a b` = 1", "SET SESSION a = 1", "SET @@a = 1", "SET @@local.a = 1",
			"SET NAMES utf8mb4", "SET CHARACTER SET utf8mb4", "SET ROLE r", "SET TRANSACTION READ ONLY", "SET a = @@autocommit",
			"SET GLOBAL a = 1, SESSION b = 2", "SET GLOBAL a = 1, @@b = 2", "SET @@global.a = 1, b = 2", "SET GLOBAL a = 1, @b = 2",
			"SET GLOBAL a = 1, NAMES latin1", "SET PASSWORD = 'x', a = 1", "SET a = IF(1, autocommit, 2)", "SET @@identity = 1",
			"/* c */ SET a = 1", "/*!40101 SET NAMES utf8 */;", "/*!SET a = 1*/",
			"BEGIN", "begin work;", "START TRANSACTION READ ONLY", "XA START 'x'",
		},
		setup | HidesKill: {
			"SELECT GET_LOCK('l', 1)", "DO GET_LOCK(CONCAT('l', 1), 1)", "SELECT GET_LOCK(?, 1) AS got, GET_LOCK('m', 1) b",
			"SELECT 1, GET_LOCK('l', 1)", "SELECT `get_lock` ('l', 1)", "SELECT IFNULL(GET_LOCK('l', 1), 0) = 1 FROM DUAL",
		},
		setup | Several: {"BEGIN; SELECT 1", "COMMIT; BEGIN; SELECT 1; SHOW WARNINGS"},
		setup | NeedsSchema | Several: {
			"START TRANSACTION; UPDATE t SET v = 1", "BEGIN; SAVEPOINT a; SET @x = 1; DELETE FROM t; ROLLBACK TO a",
			"DROP TEMPORARY TABLE IF EXISTS x; CREATE TEMPORARY TABLE x (a INT)",
		},
		setup | SetsAutocommit | Several: {"SET autocommit = OFF, a = 1; SELECT 1"},
		setup | SetsAutocommit: {
			"SET autocommit = 0", "SET AUTOCOMMIT := 1", "SET @@autocommit = 0", "SET @@SESSION . `autocommit` = 0",
			"SET a = (1), LOCAL autocommit = 0", "SET GLOBAL a = 1, @@autocommit = 0",
		},
		setup | SwitchesSchema:           {"USE b", "use`b`", "#c\nUSE b"},
		setup | SwitchesSchema | Several: {"USE b; SET a = 1; BEGIN;"},
		setup | NeedsSchema:              {"CREATE TEMPORARY TABLE x (a INT)", "CREATE OR REPLACE TEMPORARY SEQUENCE s", "LOCK INSTANCE FOR BACKUP"},
		setup | ddl:                      {"LOCK TABLES t WRITE", "LOCK TABLE t READ", "FLUSH TABLES WITH READ LOCK", "FLUSH TABLES t FOR EXPORT"},
	},
	"other changes only cost the connection": {
		changes: {
			"SELECT @x := 1", "SELECT @'x'/**/:=1", "SELECT 1 INTO @x", "SELECT 1.0INTO@x", "SELECT 1e0INTO@x", "SELECT .1INTO@x", `SELECT \NINTO@x`,
			"SET GLOBAL a = @x := 1",
			"SELECT 1 /*!, @x := 1 */", "SELECT 1 /*M!100100 INTO @x */", "SELECT 1 INTO /*!99999 + */ @x",
			"/*!80000 SET a = 1 */", "/*M! SET a = 1 */", "SET /*!99999 GLOBAL */ a = 1",
			"COMMIT AND CHAIN", "COMMIT RELEASE", "ROLLBACK AND NO CHAIN RELEASE", "COMMIT /*M! AND CHAIN */",
			"SET STATEMENT a = 1 FOR SELECT @x := 1", "SET STATEMENT a = (@x := 1) FOR SELECT 1",
		},
		unknown: {
			"UPDATE t SET v = @x := 1", "UPDATE t SET v = GET_LOCK('l', 1)", "EXPLAIN FORMAT=JSON INTO @x SELECT 1",
			"PREPARE s FROM 'SELECT 1'", "HANDLER t OPEN", "BACKUP STAGE START", "XA END 'x'",
			"SET DEFAULT ROLE a, b TO u", "SET RESOURCE GROUP g", "BINLOG 'x'", "CREATE TABLE u (a INT) START TRANSACTION",
			"/*!99999 SELECT */ /*M! HANDLER t OPEN */",
		},
		unknown | Commits: {
			"DROP DATABASE b", "DROP SCHEMA IF EXISTS b", "ALTER DATABASE CHARACTER SET latin1", "CREATE OR REPLACE DATABASE b",
			"CREATE TABLE u SELECT @x := 1",
		},
		unknown | HidesKill:                {"SELECT GET_LOCK(who, 1) FROM t", "SELECT GET_LOCK('l', 0) AND RELEASE_LOCK('l')", "SELECT IF(GET_LOCK(MD5('l'), 1), f(), 0)"},
		block | Several:                    {"BEGIN; CALL p()"},
		unknown | Streams:                  {"LOAD DATA INFILE 'f' INTO TABLE t (@a) SET v = @a"},
		changes | Several:                  {"SET a = 1; SELECT 1", "SELECT 1; SET a = 1", `SELECT '\\'; SET a = 1`},
		changes | Several | SwitchesSchema: {"SELECT 1;USE b", "SELECT 1 --\n; USE b", "SELECT 1 /* /* */ ; USE b"},
		block: {
			"CALL p(@out)", "BEGIN NOT ATOMIC SELECT 1; SELECT 2; END", "IF 1 THEN SELECT 1; END IF",
			"l: LOOP LEAVE l; END LOOP", "FOR i IN 1..3 DO SELECT i; END FOR",
		},
		block | SwitchesSchema: {"EXECUTE s", "EXECUTE IMMEDIATE 'USE b'"},
	},
	"doubt counts as a change": {
		unknown: {
			"FROBNICATE", "{call p()}", "\ufeffSELECT 1", "SELECT 'open", "SELECT `open", "SELECT 1 /* open", "SELECT 1 /*! open",
			"SET a = 'open", "DROP TABLE `open", "SET", "CREATE NOVELTY n", "SET STATEMENT a = 1",
		},
		unreadable: {
			"SELECT 1 /*!99999 ' */; USE b; -- ' */", "SELECT 1 /*! /* */ */", "SELECT 1 /*! # */\n */", "COMMIT\x00", "SELECT 1.e",
			"SELECT /*!80001 1*/ /*!80002 1*/ /*!80003 1*/ /*!80004 1*/ /*!80005 1*/",
			`SET sql_mode = 'NO_BACKSLASH_ESCAPES'; SELECT '\'; USE b; -- '`, "SET NAMES gbk; SELECT 1 `\x81``; USE b; -- `",
			"CREATE PROCEDURE p() LANGUAGE WASM AS $$'$$; USE b; -- '",
			"CREATE PROCEDURE p() BEGIN SELECT 1; USE b", "CREATE FUNCTION f() RETURNS INT LANGUAGE JAVASCRIPT AS $$ return 1 $$",
		},
	},
	"reading what an earlier statement left is recognised": {
		readsDiagnostics: {
			"SHOW WARNINGS", "show errors limit 1", "SHOW COUNT(*) WARNINGS", "SHOW COUNT( * ) ERRORS", "SELECT ROW_COUNT()",
			"SELECT ROW_COUNT() AS n, LAST_INSERT_ID()", "SELECT @@warning_count", "SELECT @@session.error_count", "SELECT IFNULL(ROW_COUNT (), 0)",
		},
		readsDiagnostics | NeedsSchema: {
			"SELECT ROW_COUNT() FROM t", "SELECT ROW_COUNT(), f()", "SELECT ROW_COUNT(), DATABASE()", "SELECT ROW_COUNT(), `if`(1)",
			"SELECT ROW_COUNT(), b.version()", "SELECT ROW_COUNT() IN (TABLE t)",
		},
		readsDiagnostics | NeedsSchema | Several: {"SHOW WARNINGS; SELECT * FROM t"},
		readsDiagnostics | changes:               {"GET DIAGNOSTICS @n = NUMBER", "SELECT ROW_COUNT() INTO @n"},
		ReadsPrevious:                            {"SELECT LAST_INSERT_ID()", "SELECT `last_insert_id`(/**/)", "SELECT FOUND_ROWS()", "SELECT @@identity", "SELECT @@LOCAL.`last_insert_id`"},
		ReadsPrevious | NeedsSchema:              {"SELECT LASTVAL(s)", "SELECT PREVIOUS VALUE FOR s"},
		ReadsPrevious | ordinary:                 {"INSERT INTO t VALUES (LAST_INSERT_ID())"},
		ReadsPrevious | setup:                    {"SET @id = LAST_INSERT_ID()"},
		ordinary | Several:                       {"INSERT INTO t VALUES (1); SELECT LAST_INSERT_ID(), ROW_COUNT()"},
	},
	"a commit is claimed only when certain": {
		Commits | Writes: {"COMMIT", "ROLLBACK WORK", "COMMIT AND NO CHAIN NO RELEASE"},
		ddl: {
			"CREATE TABLE u (a SET('x') CHARACTER SET latin1, FOREIGN KEY (a) REFERENCES t (id) ON DELETE SET NULL)",
			"CREATE TABLE temporary (transaction INT)", "CREATE TABLE u (a INT) /*!80000 ENCRYPTION='N' */", "ALTER TABLE t ALTER v SET DEFAULT 1",
			"CREATE UNIQUE INDEX i ON t (v)", "CREATE DATABASE b", "DROP TABLE t", "TRUNCATE t", "RENAME TABLE t TO u",
			"GRANT LOCK TABLES, CREATE TEMPORARY TABLES ON b.* TO 'u'@'h'", "CREATE USER u@localhost", "FLUSH TABLES",
			"CREATE OR REPLACE ALGORITHM = MERGE DEFINER = `u`@`h` SQL SECURITY INVOKER VIEW w AS SELECT LAST_INSERT_ID()",
		},
		ddl | Several:                      {"DROP TABLE t; INSERT INTO u VALUES (1)"},
		ddl | Calls | Several:              {"CALL p(); COMMIT"},
		ddl | Changes | Several:            {"BEGIN; DELETE FROM t; COMMIT"},
		call | Several:                     {"COMMIT; CALL p()"},
		changes | Several:                  {"COMMIT; BEGIN", "COMMIT; XA START 'x'", "BEGIN; SET PASSWORD = 'x', a = 1; SELECT 1", "SET completion_type = 1; COMMIT"},
		changes | Several | SetsAutocommit: {"COMMIT; SET autocommit = 0", "SET autocommit = 0; COMMIT", "BEGIN; SELECT 1; SET autocommit = 1", "SET autocommit = 0 + 1; SELECT 1"},
		unknown | Several:                  {"DROP TABLE t; START TRANSACTION", "DROP TABLE t; FROBNICATE", "CREATE TEMPORARY TABLE x (a INT); DROP TEMPORARY TABLE x", "BEGIN; /*!40000 ALTER TABLE t DISABLE KEYS */"},
		unknown:                            {"CREATE /*!99999 TEMPORARY */ TABLE u (a INT)", "SET STATEMENT completion_type = 1 FOR COMMIT"},
		ordinary: {
			"DROP TEMPORARY TABLE x", "DROP /*!40005 TEMPORARY */ TABLE x", "DROP PREPARE s", "ANALYZE SELECT 1", "ANALYZE FORMAT=JSON DELETE FROM t",
			"CHECKSUM TABLE t", "/*!40000 ALTER TABLE t DISABLE KEYS */", "/*!99999 DROP TABLE t */", "/*M! DROP TABLE t */",
		},
	},
	"what a kill does not plainly stop is recognised": {
		HidesKill:                            {"SELECT SLEEP(1)", "SELECT 1 + benchmark(9, 1)"},
		HidesKill | Writes:                   {"DO SLEEP(1)"},
		HidesKill | ordinary:                 {"DO f()", "DO (SELECT v FROM t)"},
		HidesKill | read:                     {"SELECT SLEEP(1) FROM t", "SELECT MASTER_GTID_WAIT('0-1-2')", "SELECT SOURCE_POS_WAIT('f', 4)"},
		HidesKill | ddl:                      {"ANALYZE LOCAL TABLE t", "CHECK TABLE t", "ALTER TABLE t CHECK PARTITION ALL"},
		HidesKill | Rebuilds | ddl:           {"OPTIMIZE TABLE t", "repair no_write_to_binlog table t", "ALTER TABLE t REPAIR PARTITION p"},
		HidesKill | Rebuilds | ddl | Several: {"DELETE FROM t; OPTIMIZE TABLE t"},
		ordinary:                             {"UPDATE t SET v = SLEEP(1)", "WITH c AS (SELECT SLEEP(1)) DELETE FROM t", "INSERT INTO repair SELECT SLEEP(1)"},
		ddl:                                  {"ALTER TABLE t DROP PARTITION p", "CREATE TABLE repair (a INT) PARTITION BY HASH (a)"},
	},
	"a stored program is one statement whose body does not run": {
		ddl: storedPrograms,
		ddl | Changes | Several: {
			"CREATE PROCEDURE p() SELECT begin FROM t; SET @x = 1",
			"CREATE PROCEDURE p(begin INT) BEGIN SELECT begin; END; SET @x = 1",
			"CREATE FUNCTION f() RETURNS INT RETURN IF(1, 2, CASE WHEN 1 THEN 2 END); SET @x = 1",
			"CREATE FUNCTION f RETURNS INTEGER SONAME 'f.so'; SET @x = 1",
			"CREATE TRIGGER begin BEFORE INSERT ON t FOR EACH ROW SET NEW.begin = 1; SET @x = 1",
			"ALTER EVENT e DISABLE; SET @x = 1", "CREATE PROCEDURE p() DECLARE EXIT HANDLER FOR; SET @x = 1",
		},
	},
}

// storedPrograms are valid on both servers.
var storedPrograms = []string{
	"CREATE PROCEDURE p() SET @x = LAST_INSERT_ID()",
	"CREATE PROCEDURE p() BEGIN END",
	"CREATE DEFINER = CURRENT_USER() PROCEDURE p(IN a DECIMAL(3, 1)) COMMENT 'c' NOT DETERMINISTIC SQL SECURITY INVOKER BEGIN SET @x = 1; START TRANSACTION; END;",
	`CREATE PROCEDURE p() body: BEGIN
		DECLARE begin, end INT DEFAULT 0;
		DECLARE CONTINUE HANDLER FOR SQLSTATE VALUE '23000', NOT FOUND, 1146 BEGIN SET @x = 1; END;
		DECLARE EXIT HANDLER FOR SQLEXCEPTION ROLLBACK;
		IF CASE WHEN begin THEN IF(1, 2, 3) END THEN SELECT end; ELSEIF (1) THEN BEGIN SELECT 1; END; ELSE IF 1 THEN SELECT 2; END IF; END IF;
		CASE begin WHEN 1 THEN SELECT REPEAT('a', 2); WHEN 2 THEN BEGIN END; ELSE DROP TABLE IF EXISTS x; END CASE;
		l: LOOP LEAVE l; END LOOP l;
		WHILE 0 DO DO GET_LOCK('l', 0); END WHILE;
		REPEAT SET @x := 1; UNTIL 1 END REPEAT;
	END body`,
	"CREATE FUNCTION f(a INT) RETURNS VARCHAR(9) CHARACTER SET latin1 DETERMINISTIC BEGIN SET @x = a; RETURN ROW_COUNT(); END",
	"CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW IF NEW.v < 0 THEN SET @x = 1; SET NEW.v = 0; END IF",
	"CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO BEGIN SET @x = 1; DELETE FROM t; END",
}
