package sessions

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// borrow runs statements on one connection, and gives it back.
func (f *fleet) borrow(schema int, statements ...string) {
	f.t.Helper()
	conn := f.conn(schema)
	defer conn.Close()
	for _, statement := range append(statements, "DO 0") {
		f.run(conn, statement)
	}
}

// visibleState is all that a borrower can see of a session, apart from its counters.
func visibleState(t *testing.T, conn *sql.Conn) map[string]string {
	state, ctx := map[string]string{}, t.Context()
	rows := harness.Must(conn.QueryContext(ctx, "SHOW SESSION VARIABLES"))(t)
	defer rows.Close()
	for rows.Next() {
		var name, value sql.NullString
		harness.Check(t, rows.Scan(&name, &value))
		state[name.String] = value.String
	}
	harness.Check(t, rows.Err())
	for _, name := range []string{"timestamp", "pseudo_thread_id", "rand_seed1", "rand_seed2", "statement_id", "last_gtid", "last_insert_id",
		"identity", "warning_count", "error_count", "gtid_executed", "gtid_current_pos", "gtid_binlog_pos", "gtid_binlog_state"} {
		delete(state, name)
	}
	for _, probe := range []string{
		"SELECT CONCAT_WS('|', @a, '/', @b, '/', @hook, '/', @`odd name`, '/', @init)", "SELECT DATABASE()", "SELECT COUNT(*) FROM t",
		"SELECT IS_USED_LOCK(DATABASE())", "SELECT CURRENT_ROLE()", "SELECT ABS(UNIX_TIMESTAMP() - UNIX_TIMESTAMP(SYSDATE())) < 99",
		"SELECT COUNT(*) FROM scratch", "HANDLER t READ FIRST", "DEALLOCATE PREPARE named",
	} {
		var value sql.NullString
		err := conn.QueryRowContext(ctx, probe).Scan(&value)
		state[probe] = fmt.Sprint(value, err)
	}
	return state
}

var sessionChanges = []string{
	"SET @a=1", "SET @A='x', @b=2.5", "SELECT @b:=who FROM t", "SELECT v INTO @a FROM t LIMIT 1", "SET @hook='mine'", "SET @`odd name`=1", "SET @init=NULL",
	"SELECT GET_LOCK(DATABASE(), 5)", "SET time_zone='+05:00'", "SET sql_mode='ANSI_QUOTES,NO_BACKSLASH_ESCAPES'", "SET NAMES latin1",
	"SET collation_connection='utf8mb4_bin'", "SET timestamp=1000", "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SET TRANSACTION READ ONLY",
	"SET SESSION TRANSACTION READ WRITE", "SET autocommit=0", "SET max_join_size=99999", "SET group_concat_max_len=7", "SET completion_type=1", "BEGIN",
	"CREATE TEMPORARY TABLE scratch (i INT)", "CREATE TEMPORARY TABLE t (i INT)", "HANDLER t OPEN", "LOCK TABLES t READ", "PREPARE named FROM 'DO 1'",
	"USE information_schema", "SET ROLE NONE", "SET ROLE tester", "SET missing=1", "UPDATE t SET v=(@a:=v) WHERE id=1",
}

var contextVars = []map[string]any{
	nil, nil, {"@a": 7}, {"@b": "é", "@hook": 1}, {"time_zone": "-03:00"}, {"sql_mode": "NO_BACKSLASH_ESCAPES", "@a": nil},
	{"group_concat_max_len": 99, "foreign_key_checks": false}, {"max_join_size": 88888}, {"timestamp": 2000},
}

func TestAfterRandomChangesASessionEqualsANewOne(t *testing.T) {
	hook := func(ctx context.Context, c caelus.NewConn) error {
		return c.Exec(ctx, "SET @hook=?, lock_wait_timeout=77", "set")
	}
	for name, c := range map[string]struct {
		params      []string
		hook        func(context.Context, caelus.NewConn) error
		initConnect string
		replica     bool
	}{
		"plain":          {},
		"DSN":            {params: []string{"collation=utf8mb4_unicode_ci", "time_zone=%27%2B02%3A00%27", "sql_mode=%27TRADITIONAL%27"}},
		"OnConnect":      {hook: hook},
		"init_connect":   {initConnect: "'SET @init=1, div_precision_increment=7'"},
		"any OnConnect":  {hook: func(ctx context.Context, c caelus.NewConn) error { return c.Exec(ctx, "SELECT 'set' INTO @hook") }},
		"replica":        {replica: true},
		"behind a proxy": {params: paths["behind a proxy"], hook: hook},
		"compressed":     {params: paths["compressed"]},
	} {
		t.Run(name, func(t *testing.T) {
			r := dbtest.New(t, 2)
			if !r.Server.IsMySQL57() {
				r.Exec("CREATE ROLE IF NOT EXISTS tester; GRANT tester TO " + r.User)
			}
			if c.initConnect != "" {
				r.SetGlobal("init_connect", c.initConnect)
			}
			cfg, ctx := harness.Config(r, 1, c.params...), t.Context()
			if cfg.OnConnect, cfg.Logger = c.hook, new(harness.Log).Logger(); c.replica {
				cfg.Hosts[0].Replicas, ctx = []string{dbtest.NewRelay(t, r.Server.Addr).Addr}, caelus.WithReplica(ctx)
			}
			pool, _ := harness.Pool(t, cfg)
			connect := func(ctx context.Context, schema int) *sql.Conn {
				db := harness.Must(pool.Shard(schema))(t).OpenDB()
				t.Cleanup(func() { _ = db.Close() })
				conn := harness.Must(db.Conn(ctx))(t)
				harness.Check(t, conn.PingContext(ctx))
				return conn
			}
			look := func() map[string]string {
				conn := connect(ctx, 0)
				defer conn.Close()
				return visibleState(t, conn)
			}
			want, random := look(), rand.New(rand.NewPCG(12, 0))
			for range 60 {
				var did []string
				for range 1 + random.IntN(2) {
					vars := contextVars[random.IntN(len(contextVars))]
					conn := connect(caelus.WithVars(ctx, vars), random.IntN(2))
					did = append(did, fmt.Sprint("borrow with ", vars))
					for range 1 + random.IntN(3) {
						change := sessionChanges[random.IntN(len(sessionChanges))]
						_, err := conn.ExecContext(ctx, change)
						did = append(did, fmt.Sprintf("%s (%v)", change, err))
					}
					_, _ = conn.ExecContext(ctx, "DO 0") // so that no set-up is a lone one
					harness.Check(t, conn.Close())
				}
				got := look()
				if maps.DeleteFunc(got, func(name, value string) bool { return want[name] == value }); len(got) > 0 {
					t.Fatalf("after\n\t%s\nthe session differs in %q", strings.Join(did, "\n\t"), got)
				}
			}
		})
	}
}

func TestChangesCostNoDialAndUndoneOnesNoStatement(t *testing.T) {
	t.Parallel()
	f := open(t, 1, cacheAll)
	f.want(f.dbs[0], f.Schemas[0], readWho, 1)
	for _, change := range []string{"SET @user_id=1", "SELECT GET_LOCK(DATABASE(), 1)", "SELECT 1 INTO @n"} {
		f.borrow(0, change)
		f.want(f.dbs[0], f.Schemas[0], readWho, 1) // which takes the variables back
		f.wantPrepares(0, func() { f.want(f.dbs[0], f.Schemas[0], readWho, 1) })
	}
	for _, change := range []string{"SET time_zone='+01:00'", "CREATE TEMPORARY TABLE x (i INT)", "LOCK TABLES t READ"} {
		f.borrow(0, change)
		f.wantUnlocked(0)
		f.want(f.dbs[0], f.Schemas[0], readWho, 1)
	}
	if f.wantDials(1); f.stats().Cleanups != (caelus.Cleanups{Undo: 3, Reset: 3}) {
		t.Errorf("the clean-ups are %+v", f.stats().Cleanups)
	}
}

func TestALockEndsWithItsLeaseThoughNobodyBorrowsNext(t *testing.T) {
	eachPath(t, 1, func(t *testing.T, f *fleet) {
		f.borrow(0, "SELECT GET_LOCK(DATABASE(), 1), GET_LOCK(DATABASE(), 1)")
		if f.Int("SELECT IS_FREE_LOCK(?)", f.Schemas[0]) != 1 {
			t.Error("the lock is still held")
		}
	})
}

func TestOnConnectThatDoesMoreThanSetRunsAgainAfterAResetAndItsFailureRetiresTheConnection(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	var runs atomic.Int32
	cfg := harness.Config(r, 1)
	cfg.OnConnect = func(ctx context.Context, c caelus.NewConn) error {
		if runs.Add(1) == 3 {
			panic("the third run")
		}
		return c.Exec(ctx, "SELECT ? INTO @run", runs.Load())
	}
	_, db := harness.Pool(t, cfg)
	ctx := caelus.WithShard(t.Context(), 0)
	for _, want := range []string{"2", "4"} {
		harness.Must(db.ExecContext(ctx, "CREATE TEMPORARY TABLE x SELECT 1"))(t)
		_, _ = db.ExecContext(ctx, "DO 0") // which hears of the lost set-up
		harness.Want(ctx, t, db, want, "SELECT @run")
	}
	if r.Relay.Dials() != 2 {
		t.Errorf("dialled %d times; want 2", r.Relay.Dials())
	}
}

const signIn = "CREATE PROCEDURE sign_in(id INT) SET @user_id=id; CREATE FUNCTION enter(id INT) RETURNS INT DETERMINISTIC RETURN @user_id:=id"

func TestWhatAProcedureSetsReachesNoOtherSchema(t *testing.T) {
	eachPath(t, 2, func(_ *testing.T, f *fleet) {
		f.define(0, signIn)
		f.run(f.dbs[0], "CALL sign_in(?)", 42)
		f.want(f.dbs[1], "", "SELECT @user_id")
	})
}

func TestResetSessionsSaysWhatIsTrusted(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string][2]string{"seen": {"42", "43"}, "changed": {"", ""}, "always": {"", ""}} {
		f := open(t, 2, "pool_reset_sessions="+mode)
		f.define(0, signIn)
		for i, call := range []string{"CALL sign_in(42)", "SELECT enter(43)"} {
			f.run(f.dbs[0], call)
			f.want(f.dbs[1], want[i], "SELECT @user_id")
		}
		f.wantDials(1)
	}
}

func TestCallsOnOneSchemaNeedNoReset(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	f.define(0, signIn)
	kept := harness.Must(f.dbs[0].Prepare("CALL sign_in(?)"))(t)
	call := func() { harness.Must(kept.Exec(1))(t) }
	call()
	if trips := f.trips(call); len(trips) > 1 || f.stats().Cleanups.Reset > 0 {
		t.Errorf("a second call sent %q", trips)
	}
}

func TestALostElectionFailsNoOtherCall(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	winner := harness.Must(f.Server.Admin.Conn(t.Context()))(t)
	defer winner.Close()
	f.want(winner, "1", "SELECT GET_LOCK(?, 0)", f.User)
	defer f.run(winner, "DO RELEASE_LOCK(?)", f.User)
	for i := range 4 {
		ctx := caelus.WithShard(t.Context(), 0)
		conn := harness.Must(f.routed.Conn(ctx))(t)
		harness.Want(ctx, t, conn, "0", "SELECT GET_LOCK(?, 0)", f.User)
		harness.Check(t, conn.Close())
		harness.Want(caelus.WithShard(ctx, i%2), t, f.routed, f.Schemas[i%2], readWho, 1)
	}
}

func TestALostSetUpFailsOnlyACallOnItsOwnRoute(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	in := func(shard int) context.Context { return caelus.WithShard(t.Context(), shard) }
	harness.Must(f.routed.ExecContext(in(0), "SET @a=1"))(t)
	harness.Want(in(1), t, f.routed, f.Schemas[1], readWho, 1)
	_, err := f.routed.ExecContext(in(0), "DO @a")
	harness.WantError(t, err, caelus.ErrSessionState)
}

func TestAnotherBorrowersLastGTIDIsRefused(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	for _, variable := range []string{"@@last_gtid", "@@SESSION.last_gtid", "@@last_insert_id", "@@identity"} {
		harness.WantError(t, f.try(f.dbs[0], "SELECT "+variable), caelus.ErrSessionState)
	}
}

func TestNoStatementLetsAnotherSchemasFoundRowsThrough(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	f.define(1, "CREATE FUNCTION how_many() RETURNS INT DETERMINISTIC RETURN FOUND_ROWS()")
	f.define(1, "CREATE VIEW counted AS SELECT FOUND_ROWS() AS n")
	for _, first := range []string{
		"", "CREATE TABLE IF NOT EXISTS made (a INT)", "DO 1", "SELECT 1 LIMIT 0", "SELECT v FROM t LIMIT 0", "SELECT v FROM t WHERE FALSE", "SELECT MAX(id) FROM t", "SELECT missing", "-- nothing",
		"SELECT 1 UNION SELECT 2 LIMIT 0", "UPDATE t SET v=1 WHERE id=1", "DELETE FROM t WHERE id=0", "SET @a=1",
		"DELETE FROM t WHERE who='select'", "/* select */ DELETE FROM t WHERE id=0", "INSERT INTO t (id) VALUES (1)",
	} {
		for _, read := range []string{"SELECT FOUND_ROWS()=77", "SELECT how_many()=77", "SELECT FOUND_ROWS()=77 AND ROW_COUNT()<9", "SELECT n=77 FROM counted"} {
			f.run(f.dbs[0], "SELECT SQL_CALC_FOUND_ROWS id FROM t WHERE id<=77 LIMIT 1")
			conn := f.conn(1)
			if first != "" {
				_ = f.try(conn, first) // it may fail
			} else if strings.Contains(read, "FOUND_ROWS") {
				read = "SELECT how_many()=77" // the other is refused as a lease's first statement
			}
			if got := f.text(conn, read); got != "0" {
				t.Errorf("after %s, %s is %s", first, read, got)
			}
			harness.Check(t, conn.Close())
		}
	}
}
