package moves

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

const everything = `
	CREATE TABLE parent (id INT AUTO_INCREMENT PRIMARY KEY, n INT, CHECK (n > 0), twice INT AS (n * 2) STORED, note TEXT, FULLTEXT (note));
	CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
	CREATE TABLE ` + "`odd ``name?é`" + ` (a INT);
	CREATE TABLE floats (f FLOAT, g FLOAT(7,3));
	CREATE TABLE kinds (s TEXT, l VARCHAR(9) CHARSET latin1, w VARCHAR(9) CHARSET utf16, b BLOB, bits BIT(9), j JSON, p POINT, d DOUBLE,
		n DECIMAL(40,20), u BIGINT UNSIGNED, e ENUM('2','1'), st SET('a','b'), ts TIMESTAMP(6) NULL, day DATE, y YEAR, dflt VARCHAR(9) DEFAULT 'é') ENGINE=MyISAM;
	SET sql_mode='NO_AUTO_VALUE_ON_ZERO';
	INSERT INTO parent (id, n) VALUES (0, 1), (1, 2), (90, 3); DELETE FROM parent WHERE id = 90;
	INSERT INTO child VALUES (1), (1), (NULL);
	INSERT INTO floats VALUES (1.2345678, 1234.567), (16777216, NULL), (-3.4e38, 0);
	INSERT INTO kinds VALUES ('😀'';\n?\\;\nINSERT ', X'E981', '😀', X'00FF275C3B0A1A', 257, '{"é": [1.5, "😀"]}', POINT(1, 2), 0.1e0 + 0.2e0,
		1.00000000000000000001, 18446744073709551615, '1', 'a,b', '2024-03-31 01:30:00.000001', '0000-00-00', 0, '');
	INSERT INTO kinds (s) VALUES (NULL);
	SET sql_mode='PIPES_AS_CONCAT', time_zone='+02:00';
	CREATE FUNCTION shout(s TEXT) RETURNS TEXT DETERMINISTIC RETURN s || 'é!';
	CREATE PROCEDURE add_one() BEGIN INSERT INTO parent (n) VALUES (1); END;
	CREATE TRIGGER a_second BEFORE INSERT ON parent FOR EACH ROW SET NEW.n = NEW.n * 10;
	CREATE TRIGGER z_first BEFORE INSERT ON parent FOR EACH ROW PRECEDES a_second SET NEW.n = NEW.n + 1;
	CREATE VIEW z_inner AS SELECT id, n FROM parent WHERE n > 1 WITH CHECK OPTION;
	CREATE VIEW a_outer AS SELECT id, shout(n) AS loud FROM z_inner;
	CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM child;
	CREATE EVENT resting ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DISABLE DO DELETE FROM child`

const mariaDBOnly = `
	CREATE SEQUENCE numbers START WITH 100 NOCACHE;
	CREATE TABLE numbered (id INT DEFAULT NEXTVAL(numbers), u UUID, ip INET6, hidden INT INVISIBLE DEFAULT 1);
	INSERT INTO numbered (u, ip, hidden) VALUES (UUID(), '::1', 7);
	CREATE TABLE history (n INT) WITH SYSTEM VERSIONING; INSERT INTO history VALUES (1); UPDATE history SET n = 2`

func (s *scene) describe(server *testdb.Server) string {
	queries := []string{
		"SHOW FULL TABLES", "SHOW CREATE TABLE parent", "SHOW CREATE TABLE child", "SHOW CREATE VIEW z_inner", "SHOW CREATE VIEW a_outer",
		"SELECT * FROM parent", "SELECT * FROM child", "SELECT * FROM kinds", "SELECT HEX(l) FROM kinds", "SELECT f + 0e0, g FROM floats", "SELECT * FROM a_outer",
		"SELECT column_name, column_type, column_default, collation_name FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY table_name, 1",
		"SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = DATABASE()",
		"SELECT table_name, is_updatable FROM information_schema.views WHERE table_schema = DATABASE() ORDER BY 1",
		"SELECT routine_name, TRIM(TRAILING ';' FROM routine_definition), sql_mode, definer FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1",
		"SELECT trigger_name, event_object_table, action_order, sql_mode, definer FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY 1",
		"SELECT event_name, status, time_zone, starts, sql_mode, definer FROM information_schema.events WHERE event_schema = DATABASE() ORDER BY 1",
	}
	if !server.IsMySQL() {
		queries = append(queries, "SELECT * FROM numbers", "SELECT *, hidden FROM numbered", "SELECT n, row_start, row_end FROM history FOR SYSTEM_TIME ALL ORDER BY 1")
	}
	var all []string
	for _, query := range queries {
		all = append(all, s.text(server, query))
	}
	// MySQL names a column's character set once a definition has named its collation.
	return strings.ReplaceAll(strings.Join(all, "\n"), " CHARACTER SET utf8mb4 COLLATE", " COLLATE")
}

func (s *scene) createEverything() (description string) {
	s.exec(s.db1, everything)
	if !s.db1.IsMySQL() {
		s.exec(s.db1, mariaDBOnly)
	}
	return s.describe(s.db1)
}

func (s *scene) wantDescription(server *testdb.Server, want string) {
	s.Helper()
	got := strings.Split(s.describe(server), "\n")
	for i, line := range strings.Split(want, "\n") {
		if i >= len(got) || got[i] != line {
			s.Fatalf("got %q; want %q", got[min(i, len(got)-1)], line)
		}
	}
}

// withOwnDialer gives the pool a login that no tool could repeat.
func (s *scene) withOwnDialer() {
	login := h.Must(mysql.ParseDSN(s.cfg.DSN))(s)
	login.DialFunc = new(net.Dialer).DialContext
	s.cfg.DSN, s.cfg.MySQL = "", login
}

func TestEverythingArrivesAndComesBack(t *testing.T) {
	for _, way := range []string{"dump tool", "driver"} {
		t.Run(way, func(t *testing.T) {
			s := newScene(t)
			if way == "driver" {
				s.withOwnDialer()
				t.Setenv("PATH", "")
			}
			before, tenant := s.createEverything(), s.process()
			var last caelus.MoveProgress
			h.Check(t, tenant.Move(t.Context(), "db2", &caelus.MoveOptions{Progress: func(p caelus.MoveProgress) {
				if p.Step == "copying" {
					last = p
				}
			}}))
			s.wantDescription(s.db2, before)
			s.want(s.db1, "SELECT COUNT(*) FROM information_schema.events WHERE event_schema = DATABASE() AND status = 'ENABLED'", "0")
			if last.Rows < 12 || last.Rows != last.TotalRows {
				t.Errorf("the last progress was %+v", last)
			}

			h.WantError(t, tenant.Move(t.Context(), "db1", nil), caelus.ErrSchemaExists)
			h.Check(t, tenant.DropOldCopy(t.Context(), "db1"))
			h.Check(t, tenant.Move(t.Context(), "db1", nil))
			s.wantDescription(s.db1, before)

			h.Must(tenant.Exec(t.Context(), "CALL add_one()"))(t)
			h.Must(tenant.Exec(t.Context(), "UPDATE z_inner SET n = n + 1"))(t)
			s.want(s.db1, "SELECT id, n FROM parent WHERE id > 1", "91 21")
		})
	}
}

func TestAFailedCopyLeavesEverythingAsItWas(t *testing.T) {
	s := newScene(t)
	before, broken := s.createEverything(), errors.New("no space")
	err := s.process().Move(t.Context(), "db2", &caelus.MoveOptions{Copy: func(context.Context, caelus.MoveTables) error { return broken }})
	h.WantError(t, err, broken)
	s.wantDescription(s.db1, before)
	s.wantUntouched()
}

func TestACopyThatDiffersIsNotOpened(t *testing.T) {
	for mistake, words := range map[string]string{"DELETE FROM %s LIMIT 1": "its copy has 1", "UPDATE %s SET id = id - 5": "different values"} {
		s := newScene(t)
		err := s.process().Move(t.Context(), "db2", &caelus.MoveOptions{Copy: func(ctx context.Context, tables caelus.MoveTables) error {
			h.Check(t, copyLog(ctx, tables))
			_, err := tables.To.ExecContext(ctx, fmt.Sprintf(mistake, tables.Names[0]))
			return err
		}})
		wantErrorWith(t, err, words)
		s.wantUntouched()
	}
}

func TestRowsOfManyStatementsArrive(t *testing.T) {
	s := newScene(t)
	s.exec(s.db1, "CREATE TABLE wide (b LONGBLOB); INSERT INTO wide VALUES (REPEAT('x;\\n', 1000))"+strings.Repeat("; INSERT INTO wide SELECT * FROM wide", 9)+
		"; INSERT INTO wide VALUES (REPEAT('y', 3000000)); CREATE TABLE wide_floats SELECT b, 1e0 AS f FROM wide; ALTER TABLE wide_floats MODIFY f FLOAT")
	h.Check(t, s.process().Move(t.Context(), "db2", nil))
	s.want(s.db2, "SELECT COUNT(*), SUM(LENGTH(b)) FROM wide UNION ALL SELECT COUNT(*), SUM(LENGTH(b)) FROM wide_floats", "513 4536000\n513 4536000")
}

func TestAnySchemaNameMovesEvenWithNoTables(t *testing.T) {
	s := newScene(t)
	s.schema = "-" + s.user + " `é'?"
	s.cfg.Hosts[0].Schemas = []string{"-*"}
	h.Must(s.db1.Admin.Exec("CREATE DATABASE " + dbtest.Quote(s.schema)))(t)
	tenant := s.process()
	h.Check(t, tenant.Move(t.Context(), "db2", nil))
	h.Must(tenant.Exec(t.Context(), "CREATE TABLE one SELECT 1 AS n"))(t)
	h.Check(t, tenant.DropOldCopy(t.Context(), "db1"))
	h.Check(t, tenant.Move(t.Context(), "db1", nil))
	s.want(s.db1, "SELECT n FROM one", "1")
}

func TestTheToolGetsNoPasswordInItsArgumentsOrEnvironment(t *testing.T) {
	s, dir, name := newScene(t), t.TempDir(), "mariadb-dump"
	if s.db1.IsMySQL() {
		name = "mysqldump"
	}
	script := fmt.Sprintf("#!/bin/sh\n{ echo \"$@\"; env; } >'%s/seen'\nexec '%s' \"$@\"\n", dir, h.Must(exec.LookPath(name))(t))
	h.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	h.Check(t, s.process().Move(t.Context(), "db2", nil))
	seen := string(h.Must(os.ReadFile(filepath.Join(dir, "seen")))(t))
	if !strings.Contains(seen, s.schema) || strings.Contains(seen, "#cret") {
		t.Error("the tool was not given the schema, or was shown the password")
	}
}

func TestTheRoleArrives(t *testing.T) {
	s := newScene(t)
	s.underRoles()
	tenant := s.process()
	h.Check(t, tenant.Move(t.Context(), "db2", nil))
	s.want(s.db2, "SELECT COUNT(*) FROM log", "2")
	if grants := s.text(s.db2, "SHOW GRANTS FOR rw_"+s.schema); !strings.Contains(grants, "ALL PRIVILEGES ON `"+s.user+`\_acme`) {
		t.Errorf("the role has %s", grants)
	}
	h.Must(tenant.Exec(t.Context(), "INSERT INTO log VALUES (1)"))(t)
	h.Check(t, tenant.DropOldCopy(t.Context(), "db1"))
}

func TestWhatCannotMoveIsRefusedBeforeTheFence(t *testing.T) {
	for words, arrange := range map[string]func(*scene){
		"already has the schema": func(s *scene) { h.Must(s.db2.Admin.Exec("CREATE DATABASE " + s.schema))(s) },
		"or a copy function":     func(s *scene) { s.Setenv("PATH", "") },
		"lacks TRIGGER, EVENT":   func(s *scene) { s.exec(s.db1, "REVOKE TRIGGER, EVENT ON *.* FROM "+s.user) },
		"are reserved":           func(s *scene) { s.exec(s.db1, "CREATE TABLE _caelus_mine (id INT)") },
		"has no schema":          func(s *scene) { s.schema += "_not" },
		"did you mean":           func(s *scene) { s.cfg.Hosts[1].Name = "db3" },
		"cascade into it": func(s *scene) {
			s.exec(s.db1, fmt.Sprintf("CREATE DATABASE %[1]s; CREATE TABLE %[1]s.p (id INT PRIMARY KEY); "+
				"CREATE TABLE c (id INT, FOREIGN KEY (id) REFERENCES %[1]s.p (id) ON DELETE CASCADE)", s.user))
		},
	} {
		t.Run(words, func(t *testing.T) {
			s := newScene(t)
			arrange(s)
			wantErrorWith(t, s.process().Move(t.Context(), "db2", at("holding", func() { t.Error("the move began") })), words)
		})
	}
}

// A server applies only one of an account's grants to a schema, and hides the objects that this one does not cover.
func TestAMoveIsRefusedJustWhenTheServerHidesEvents(t *testing.T) {
	const narrow = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, CREATE VIEW, SHOW VIEW, EXECUTE"
	for _, suffixes := range [][2]string{{`\_%`, `\_acme`}, {`\_%`, `_acme`}, {`\_%`, `\_ac%`}, {`\_acme`, `\_acme%`}, {`\_acme`, `\_ACME`}} {
		for _, privileges := range [][2]string{{"ALL", narrow}, {narrow, "ALL"}} {
			t.Run(fmt.Sprintf("%s %.3s %s %.3s", suffixes[0], privileges[0], suffixes[1], privileges[1]), func(t *testing.T) {
				s := newScene(t)
				s.exec(s.db1, "CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO DO 1; REVOKE ALL ON *.* FROM "+s.user)
				for i, suffix := range suffixes {
					s.exec(s.db1, fmt.Sprintf("GRANT %s ON `%s`.* TO %s", privileges[i], s.user+suffix, s.user))
				}
				tenant := s.process()
				var seen int
				h.Check(t, tenant.QueryRow(t.Context(), "SELECT COUNT(*) FROM information_schema.events WHERE event_schema = DATABASE()").Scan(&seen))
				err := tenant.Move(t.Context(), "db2", nil)
				if seen == 0 {
					wantErrorWith(t, err, "lacks TRIGGER, EVENT")
					s.wantUntouched()
					return
				}
				h.Check(t, err)
				s.want(s.db2, "SELECT event_name FROM information_schema.events WHERE event_schema = DATABASE()", "nightly")
			})
		}
	}
}
