package flights

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	h "github.com/caelus/caelus/test/harness"
)

// eachPath runs a test on each way in which a reset travels.
func eachPath(t *testing.T, test func(t *testing.T, param string)) {
	for _, param := range []string{"pool_prepare=server", "pool_prepare=client", "compress=true"} {
		t.Run(param, func(t *testing.T) { test(t, param) })
	}
}

// litter has a plain-looking statement of a's leave a variable, a lock and an id on the connection.
func (s *scene) litter() {
	s.t.Helper()
	s.Exec("USE " + s.Schemas[0] + `; DROP TABLE IF EXISTS notes; CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, n INT);
		CREATE TRIGGER litter BEFORE INSERT ON notes FOR EACH ROW SET @secret='of a', @locked=GET_LOCK(DATABASE(), 0)`)
	h.Check(s.t, s.exec(s.a, "INSERT INTO notes (n) VALUES (?)", 1))
}

const readLitter = "SELECT CONCAT_WS(',', @secret, IS_FREE_LOCK(?))"

// clean and littered are what readLitter gives.
const clean, littered = "1", "of a,0"

// first runs a query on a Conn, after a statement that sets none of the last values.
func (s *scene) first(ctx context.Context, want, query string) {
	s.t.Helper()
	conn := h.Must(s.db.Conn(ctx))(s.t)
	defer conn.Close()
	h.Must(conn.ExecContext(ctx, "DO ?", 0))(s.t)
	h.Want(ctx, s.t, conn, want, query)
}

func TestNothingThatOneSchemaLeftReachesAnother(t *testing.T) {
	t.Parallel()
	eachPath(t, func(t *testing.T, param string) {
		s := newScene(t, param)
		s.Relay.ResetCounts()
		s.litter()
		h.Want(s.b, t, s.db, clean, readLitter, s.Schemas[0])
		s.litter()
		s.first(s.b, "0", "SELECT LAST_INSERT_ID()")
		h.Check(t, s.exec(s.a, "SELECT SQL_CALC_FOUND_ROWS id FROM t LIMIT ?", 1))
		s.first(s.b, "1", "SELECT FOUND_ROWS() <= 1")
		h.Check(t, s.exec(s.a, "INSERT IGNORE INTO t (id) VALUES (?)", 1))
		s.first(s.b, "0", "SELECT @@warning_count")
		if s.Relay.Dials() > 0 {
			t.Error("the connection was replaced")
		}
	})
}

type queryer interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// text returns all the values of a query.
func (s *scene) text(ctx context.Context, query string) string {
	s.t.Helper()
	return textOf(ctx, s.t, s.db, query)
}

func textOf(ctx context.Context, t *testing.T, db queryer, query string) (all string) {
	t.Helper()
	rows := h.Must(db.QueryContext(ctx, query))(t)
	defer rows.Close()
	values := make([]any, len(h.Must(rows.Columns())(t)))
	for rows.Next() {
		for i := range values {
			values[i] = new(sql.NullString)
		}
		h.Check(t, rows.Scan(values...))
		for _, v := range values {
			all += v.(*sql.NullString).String + "|"
		}
	}
	h.Check(t, rows.Err())
	return all
}

func TestARoleThatARoutineSetReachesNoOtherSchema(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	if s.Server.IsMySQL57() {
		t.Skip("MySQL 5.7 has no roles")
	}
	role := "role_" + s.User
	s.Exec(fmt.Sprintf("CREATE ROLE %[1]s; GRANT %[1]s TO %[2]s", role, s.User))
	s.Exec("CREATE PROCEDURE " + s.Schemas[0] + ".rise() SQL SECURITY INVOKER SET ROLE " + role)
	s.Exec("CREATE FUNCTION " + s.Schemas[0] + ".rise_in_function() RETURNS INT SQL SECURITY INVOKER BEGIN SET ROLE " + role + "; RETURN 1; END")
	const hasRole = "SELECT IFNULL(CURRENT_ROLE() LIKE ?, 0)"
	s.Relay.CutAll() // so that the login has the role to choose from
	dbtest.Eventually(t, "the pool has dialled again", func() bool { return s.db.PingContext(s.a) == nil })
	for _, text := range []string{"CALL rise()", "SELECT rise_in_function()"} {
		h.Check(t, s.exec(s.a, text))
		h.Want(s.a, t, s.db, "1", hasRole, "%"+role+"%")
		h.Want(s.b, t, s.db, "0", hasRole, "%"+role+"%")
	}
}

func TestAConnectionWhoseLoginRoleIsGoneIsReplaced(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	if r.Server.IsMySQL57() {
		t.Skip("MySQL 5.7 has no roles")
	}
	to := "FOR"
	if r.Server.IsMySQL() {
		to = "TO"
	}
	r.Exec(fmt.Sprintf("CREATE ROLE role_%[1]s; GRANT role_%[1]s TO %[1]s; SET DEFAULT ROLE role_%[1]s %[2]s %[1]s", r.User, to))
	s := sceneOn(t, r)
	r.Exec("DROP ROLE role_" + r.User)
	s.warm()
}

func TestResetSessionsSaysWhenTheWallStandsAndItCostsNoTrip(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string][2]string{"always": {clean, clean}, "changed": {littered, clean}, "seen": {littered, littered}} {
		s := newScene(t, "pool_reset_sessions="+mode)
		for i, ctx := range []context.Context{s.a, s.b} {
			s.litter()
			s.Relay.ResetCounts()
			h.Want(ctx, t, s.db, want[i], readLitter, s.Schemas[0])
			if trips := s.Relay.Trips(); trips != 1 {
				t.Errorf("under %s the statement took %d trips", mode, trips)
			}
		}
	}
}

func TestALockThatARoutineKeptEndsAtTheNextHeartbeat(t *testing.T) {
	t.Parallel()
	eachPath(t, func(t *testing.T, param string) {
		s := newScene(t, param, "pool_keepalive=100ms")
		s.Relay.ResetCounts()
		s.litter()
		dbtest.Eventually(t, "the lock is free", func() bool { return s.Int("SELECT IS_FREE_LOCK(?)", s.Schemas[0]) == 1 })
		s.warm()
		if s.Relay.Dials() > 0 {
			t.Error("the connection was replaced")
		}
	})
}

func TestAFailedGuardRunsNothingAndAllOfItIsStillDue(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		ctx := caelus.WithVars(s.a, map[string]any{"@mine": 1})
		for _, step := range []string{"SET autocommit", "USE", "SET TRANSACTION", "START"} {
			s.warm()
			s.Relay.ResetCounts()
			tx := h.Must(s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable}))(t)
			s.on(step, mimic.Refuse(1231, "refused"))
			if _, err := tx.Exec(bump, 1); h.Number(err) != 1231 {
				t.Errorf("a refused %s gave %v", step, err)
			}
			s.Relay.Intercept(nil)
			h.Want(ctx, t, tx, s.Schemas[0]+"1", "SELECT CONCAT(who, @mine) FROM t WHERE id=?", 2)
			h.Must(tx.Exec(bump, 2))(t)
			h.Check(t, tx.Rollback())
			if s.Relay.Dials() > 0 {
				t.Errorf("a refused %s cost the connection", step)
			}
		}
		s.wantValues(1, 0, 0)
		s.wantValues(2, 0, 0)
	})
}

func TestAfterAFailedResetAReadIsDroppedAndAWriteIsInDoubt(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		s.litter()
		s.onCode(testdb.ComReset, mimic.Refuse(1235, "refused"))
		var got string
		if err := s.db.QueryRowContext(s.b, readLitter, s.Schemas[0]).Scan(&got); err == nil {
			t.Errorf("the read gave %q", got)
		}
		dbtest.Eventually(t, "the connection is closed", func() bool { return s.Int("SELECT IS_FREE_LOCK(?)", s.Schemas[0]) == 1 })
		h.Want(s.b, t, s.db, clean, readLitter, s.Schemas[0])
		h.WantError(t, s.exec(s.a, bump, 1), caelus.ErrOutcomeUnknown)
	})
}

func TestAPreparedBranchOutlivesItsLease(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for i, last := range []string{"DO 0", "SELECT missing", ""} {
		xid := fmt.Sprintf(" '%s-%d'", s.User, i)
		conn := h.Must(s.db.Conn(s.a))(t)
		var thread int
		h.Check(t, conn.QueryRowContext(s.a, "SELECT CONNECTION_ID()").Scan(&thread))
		for _, statement := range []string{"XA START" + xid, "UPDATE t SET v=v+1 WHERE id=1", "XA END" + xid, "XA PREPARE" + xid} {
			h.Must(conn.ExecContext(s.a, statement))(t)
		}
		if last != "" {
			_, _ = conn.ExecContext(s.a, last) // only the pool's view of the session matters
		}
		closing := time.Now()
		h.Check(t, conn.Close())
		// MariaDB can lose a commit that comes while the thread is ending. Close waits a second for that.
		ended := func() bool {
			return s.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE id=?", thread) == 0
		}
		if !s.Server.IsMySQL() {
			if time.Since(closing) < time.Second && !ended() {
				t.Error("Close returned before the server had let go of the branch")
			}
			dbtest.Eventually(t, "the thread has ended", ended)
		}
		s.warm()
		dbtest.Eventually(t, "the branch can be committed", func() bool {
			_, err := s.Server.Admin.Exec("XA COMMIT" + xid)
			return err == nil
		})
		h.Want(s.a, t, s.db, fmt.Sprint(i+1), "SELECT v FROM t WHERE id=?", 1)
	}
}

func TestBehindAProxyNoResetIsSent(t *testing.T) {
	t.Parallel()
	s := newScene(t, "pool_behind_proxy=true")
	s.Relay.Record()
	s.Relay.ResetCounts()
	s.warm()
	if got := s.wire(); strings.Contains(got, "reset") || s.Relay.Dials() > 0 {
		t.Errorf("sent %q, and dialled %d times", got, s.Relay.Dials())
	}
}

func TestOnlyAnOnConnectThatDoesMoreThanSetRunsAgain(t *testing.T) {
	t.Parallel()
	eachPath(t, func(t *testing.T, param string) {
		for statement, again := range map[string]bool{"SET lock_wait_timeout=17": false, "SELECT 17 INTO @unused": true} {
			r := dbtest.New(t, 2)
			cfg := h.Config(r, 1, param, "div_precision_increment=7", "time_zone=%27%2B03%3A00%27")
			var runs atomic.Int32
			cfg.OnConnect = func(ctx context.Context, conn caelus.NewConn) error {
				runs.Add(1)
				if err := conn.Exec(ctx, "SET @app=?, @n=?, group_concat_max_len=99", `it's; \ "ß"`, 2.5); err != nil {
					return err
				}
				return conn.Exec(ctx, statement)
			}
			s := sceneWith(t, r, cfg)
			before := runs.Load()
			h.Want(s.a, t, s.db, `it's; \ "ß",2.5,99,7,+03:00`,
				"SELECT CONCAT_WS(?, @app, @n, @@group_concat_max_len, @@div_precision_increment, @@time_zone)", ",")
			if (runs.Load() > before) != again {
				t.Errorf("with %q the hook ran %d more times", statement, runs.Load()-before)
			}
		}
	})
}

const readSettings = `SELECT @@autocommit, @@sql_mode, @@time_zone, @@character_set_client, @@character_set_results,
	@@collation_connection, @@wait_timeout, DATABASE(), @greeting, @@lock_wait_timeout, `

// These change their server, so they share one and take turns.
func TestAResetBringsBackTheLogin(t *testing.T) {
	t.Parallel()
	server := dbtest.Start(t, testdb.Options{})
	isolation, modes := "@@tx_isolation", []string{"NO_BACKSLASH_ESCAPES,ANSI", "ORACLE", "EMPTY_STRING_IS_NULL"}
	if server.IsMySQL() {
		isolation, modes = "@@transaction_isolation", modes[:1]
	}
	for _, mode := range modes {
		t.Run("though the globals have changed to "+mode, func(t *testing.T) {
			eachPath(t, func(t *testing.T, param string) {
				s := sceneOn(t, dbtest.NewOn(t, server, 2), param)
				want := s.text(s.a, readSettings+isolation)
				for name, value := range map[string]string{
					"autocommit": "0", "sql_mode": "'" + mode + "'", "time_zone": "'+05:00'", isolation[2:]: "'READ-UNCOMMITTED'",
					"character_set_client": "gbk", "character_set_results": "latin1", "collation_connection": "latin1_bin",
				} {
					s.SetGlobal(name, value)
				}
				s.Relay.ResetCounts()
				h.Want(s.b, t, s.db, "0", "SELECT COUNT(*) FROM t WHERE who=?", `x\' OR 1=1 -- `)
				h.Want(s.a, t, s.db, "0", "SELECT COUNT(*) FROM t WHERE who=?", `x' OR 1=1 -- `)
				h.Check(t, s.exec(s.b, bump, 1))
				if got := s.text(s.a, readSettings+isolation); got != want || s.Relay.Dials() > 0 {
					t.Errorf("after %d dials the session has\n%s; want\n%s", s.Relay.Dials(), got, want)
				}
				s.wantValues(1, 0, 1)
			})
		})
	}
	t.Run("whose usual settings go by number", func(t *testing.T) {
		logins := []string{
			"sql_mode='ONLY_FULL_GROUP_BY'", "sql_mode='STRICT_TRANS_TABLES'", "sql_mode='STRICT_ALL_TABLES'", "sql_mode='NO_ZERO_IN_DATE'",
			"sql_mode='NO_ZERO_DATE'", "sql_mode='ERROR_FOR_DIVISION_BY_ZERO'", "sql_mode='NO_ENGINE_SUBSTITUTION'", "sql_mode='TRADITIONAL'", "sql_mode=''",
			isolation[2:] + "='READ-UNCOMMITTED'", isolation[2:] + "='READ-COMMITTED'", isolation[2:] + "='SERIALIZABLE'", "charset=utf8mb4", "charset=latin1",
			"collation=utf8mb4_bin", "collation=utf8mb4_unicode_ci", "collation_connection=utf8mb4_bin",
		}
		const readCharsets = ", @@character_set_connection, COLLATION('x')"
		r := dbtest.NewOn(t, server, 2)
		for _, login := range logins {
			stock := &scene{t: t, db: h.Open(t, "mysql", r.DSNAt(server.Addr, r.Schemas[0], login))}
			want := stock.text(t.Context(), readSettings+isolation+readCharsets)
			s := sceneOn(t, r, login)
			s.Relay.ResetCounts()
			if got := s.text(s.a, readSettings+isolation+readCharsets); got != want || s.Relay.Dials() > 0 {
				t.Errorf("with %s and after %d dials the session has\n%s; want\n%s", login, s.Relay.Dials(), got, want)
			}
			h.Check(t, stock.db.QueryRow("SELECT COLLATION(?)", "a").Scan(&want))
			h.Want(s.b, t, s.db, want, "SELECT COLLATION(?)", "a")
		}
	})
	t.Run("that may write on a server whose sessions may not", func(t *testing.T) {
		r, readOnly := dbtest.NewOn(t, server, 2), strings.Replace(isolation[2:], "isolation", "read_only", 1)
		r.SetGlobal(readOnly, "1")
		sceneOn(t, r, readOnly+"=0").warm()
	})
	t.Run("whose clock runs unless it was stopped", func(t *testing.T) {
		for timestamp, runs := range map[string]bool{"DEFAULT": true, "1000000000": false} {
			s := sceneOn(t, dbtest.NewOn(t, server, 2), "timestamp="+timestamp)
			if first, second := s.text(s.a, "SELECT NOW(6)"), s.text(s.b, "SELECT NOW(6)"); (first != second) != runs {
				t.Errorf("with timestamp=%s it is %s and then %s", timestamp, first, second)
			}
		}
	})
	t.Run("with what init_connect set", func(t *testing.T) {
		eachPath(t, func(t *testing.T, param string) {
			r := dbtest.NewOn(t, server, 2)
			r.SetGlobal("init_connect", `'SET @greeting="a;b", lock_wait_timeout=17; SET NAMES latin1; SET sql_mode=ANSI_QUOTES'`)
			stock := &scene{t: t, db: h.Open(t, "mysql", r.DSNAt(server.Addr, r.Schemas[0]))}
			want := stock.text(t.Context(), readSettings+isolation)
			s := sceneOn(t, r, param)
			s.Relay.ResetCounts()
			if got := s.text(s.a, readSettings+isolation); got != want || s.Relay.Dials() > 0 {
				t.Errorf("after %d dials the session has\n%s; want\n%s", s.Relay.Dials(), got, want)
			}
		})
	})
	t.Run("or the connection is replaced", func(t *testing.T) {
		r := dbtest.NewOn(t, server, 2)
		r.SetGlobal("init_connect", "'CREATE TEMPORARY TABLE "+r.Schemas[0]+".scratch SELECT 7 AS n'")
		s := sceneOn(t, r)
		s.litter()
		h.Want(s.b, t, s.db, "", "SELECT @secret")
		h.Want(s.a, t, s.db, "7", "SELECT n FROM scratch WHERE ?", 1)
		if n := strings.Count(s.log.String(), "its connection is replaced instead"); n != 1 {
			t.Errorf("the log says why %d times", n)
		}
	})
}

func TestAReplicasSessionIsReadOnlyAfterAReset(t *testing.T) {
	t.Parallel()
	eachPath(t, func(t *testing.T, param string) {
		r := dbtest.New(t, 2)
		cfg := h.Config(r, 1, param)
		cfg.Hosts[0].Replicas = []string{r.Server.Addr} // which would take a write
		s := sceneWith(t, r, cfg)
		for _, ctx := range []context.Context{s.a, s.b, s.a} {
			if err := s.exec(caelus.WithReplica(ctx), bump, 1); h.Number(err) != 1792 {
				t.Errorf("a write gave %v", err)
			}
		}
	})
}
