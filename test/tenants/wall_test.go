package tenants

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	h "github.com/caelus/caelus/test/harness"
)

const denied = 1142

// wantWall reads a neighbour's table as a text and with an argument, and then the caller's own.
func wantWall(ctx context.Context, t *testing.T, q h.Queryer, own, neighbour string) {
	t.Helper()
	theirs := "SELECT who FROM " + dbtest.Quote(neighbour) + ".t WHERE id = "
	wantNumber(t, own+": a text", q.QueryRowContext(ctx, theirs+"1").Scan(new(string)), denied)
	wantNumber(t, own+": a prepared statement", q.QueryRowContext(ctx, theirs+"?", 1).Scan(new(string)), denied)
	h.Want(ctx, t, q, own, h.ReadWho, 1)
}

func TestNoWayOfRunningAStatementReachesAnotherTenant(t *testing.T) {
	for _, param := range []string{
		"pool_statement_cache=auto", "pool_statement_cache=16", "pool_statement_cache=0", "interpolateParams=true",
		"compress=true", "pool_reset_sessions=seen", "pool_reset_sessions=always", "pool_autocommit_groups=true",
	} {
		t.Run(param, func(t *testing.T) {
			r := dbtest.New(t, 2)
			_, db := h.Pool(t, withRoles(r, 1, param))
			ofFirst := "SELECT who FROM " + r.Schemas[0] + ".t WHERE id = ?"
			kept := h.Must(db.PrepareContext(t.Context(), ofFirst))(t)
			defer kept.Close()
			for turn := range 6 {
				own, neighbour := r.Schemas[turn%2], r.Schemas[1-turn%2]
				ctx := caelus.WithSchema(t.Context(), own)
				// The first tenant caches a text that names its table, and the second then runs that text.
				for range 2 {
					for _, row := range []func() *sql.Row{
						func() *sql.Row { return db.QueryRowContext(ctx, ofFirst, 1) },
						func() *sql.Row { return kept.QueryRowContext(ctx, 1) },
					} {
						if err := row().Scan(new(string)); own == r.Schemas[0] {
							h.Check(t, err)
						} else {
							wantNumber(t, "a cached statement", err, denied)
						}
					}
				}
				wantWall(ctx, t, db, own, neighbour)
			}
			for turn := range 4 {
				own, neighbour := r.Schemas[turn%2], r.Schemas[1-turn%2]
				ctx := caelus.WithSchema(t.Context(), own)
				tx := h.Must(db.BeginTx(ctx, nil))(t)
				_, err := tx.ExecContext(ctx, "UPDATE "+neighbour+".t SET v = ?", 100)
				wantNumber(t, "a transaction's first statement", err, denied)
				h.Must(tx.ExecContext(ctx, "UPDATE t SET v = v + 1 WHERE id = 1"))(t)
				wantWall(ctx, t, tx, own, neighbour)
				h.Check(t, tx.Commit())
			}
			for _, schema := range r.Schemas {
				if sum := r.Int("SELECT SUM(v) FROM " + schema + ".t"); sum != 2 {
					t.Errorf("%s has %d", schema, sum)
				}
			}
		})
	}
}

func TestDropInHandlesHaveTheWallToo(t *testing.T) {
	r := dbtest.New(t, 2)
	r.UseRoles()
	dbs := h.DropIns(t, r, "pool_schema_role="+dbtest.SchemaRole, "pool_max_conns=1")
	for turn := range 4 {
		wantWall(t.Context(), t, dbs[turn%2], r.Schemas[turn%2], r.Schemas[1-turn%2])
	}
}

func TestTheWallHoldsOnAReplicaForTenantsThatSignUpLater(t *testing.T) {
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true, Flags: []string{"--log-bin-trust-function-creators=1", "--binlog-format=ROW"}}), dbtest.Start(t, testdb.Options{})
	r := dbtest.NewOn(t, primary, 1)
	cfg := withRoles(r, 1, "pool_replica_fallback=false")
	h.Check(t, replica.ReplicateFrom(t.Context(), primary))
	cfg.Hosts[0].Replicas = []string{replica.Addr}
	pool, db := h.Pool(t, cfg)
	old, young := r.Schemas[0], r.User+"_young"
	tenant := tenantOf(t, pool, young)
	h.Check(t, tenant.Create(t.Context()))
	h.Must(tenant.Exec(t.Context(), "CREATE TABLE t (id INT, who TEXT)"))(t)
	h.Must(tenant.Exec(t.Context(), "CREATE TRIGGER sign BEFORE INSERT ON t FOR EACH ROW SET NEW.who = DATABASE()"))(t)
	h.Must(tenant.Exec(t.Context(), "INSERT INTO t (id) VALUES (?)", 1))(t)
	h.Check(t, replica.CatchUp(h.Within(t, 20*time.Second), primary))
	onReplica := func(schema string) context.Context { return caelus.WithReplica(caelus.WithSchema(t.Context(), schema)) }
	for range 2 {
		wantWall(onReplica(old), t, db, old, young)
		wantWall(onReplica(young), t, db, young, old)
		h.Want(onReplica(young), t, db, "1", "SELECT @@read_only + 0")
	}
	h.Check(t, tenant.Drop(t.Context()))
	h.Check(t, replica.CatchUp(h.Within(t, 20*time.Second), primary))
	h.WantError(t, db.QueryRowContext(onReplica(young), h.ReadWho, 1).Scan(new(string)), caelus.ErrUnknownSchema)
}

func TestRolesCostNoTripAndNoDial(t *testing.T) {
	const calls = 200
	r := dbtest.New(t, 8)
	_, db := h.Pool(t, withRoles(r, 1))
	visit := func(n int) {
		for i := range n {
			schema := r.Schemas[i%len(r.Schemas)]
			ctx := caelus.WithSchema(t.Context(), schema)
			h.Want(ctx, t, db, schema, h.ReadWho, 1)
			h.Want(ctx, t, db, schema, "SELECT who FROM t LIMIT 1")
		}
	}
	visit(2 * len(r.Schemas))
	r.Relay.ResetCounts()
	visit(calls / 2)
	// The pool's own look at the server may fall among the calls.
	if trips, dials := r.Relay.Trips(), r.Relay.Dials(); trips < calls || trips > calls+3 || dials != 0 {
		t.Errorf("%d calls took %d trips and %d dials", calls, trips, dials)
	}
}

func TestNothingRunsWhereTheRoleCannotBeSet(t *testing.T) {
	for _, param := range []string{"pool_statement_cache=auto", "pool_statement_cache=16", "interpolateParams=true", "compress=true"} {
		t.Run(param, func(t *testing.T) {
			r := dbtest.New(t, 2)
			pool, _ := h.Pool(t, withRoles(r, 1, param))
			// Only the missing role then stands between the second tenant and the first one's table.
			r.Exec(fmt.Sprintf("DROP ROLE rw_%[2]s; GRANT ALL ON %[2]s.* TO rw_%[1]s", r.Schemas[0], r.Schemas[1]))
			first, roleless := handleOf(t, pool, r.Schemas[0]), handleOf(t, pool, r.Schemas[1])
			write := "UPDATE " + r.Schemas[0] + ".t SET v = v + "
			inTx := func() error {
				tx, err := roleless.Begin()
				if err != nil {
					return err
				}
				_, err = tx.Exec(write + "1")
				_, _ = tx.Exec(write+"?", 1) // a caller that ignores the first error must get no further
				_ = tx.Commit()
				return err
			}
			for _, call := range []func() error{
				func() error { _, err := roleless.Exec(write + "1"); return err },
				func() error { _, err := roleless.Exec(write+"?", 1); return err },
				inTx,
			} {
				h.Must(first.Exec(write+"?", 0))(t)
				h.WantError(t, call(), caelus.ErrUnknownSchema)
				h.WantError(t, call(), caelus.ErrUnknownSchema)
			}
			if sum := r.Int("SELECT SUM(v) FROM " + r.Schemas[0] + ".t"); sum != 0 {
				t.Errorf("%d rows were written", sum)
			}
		})
	}
}

func TestWhateverCouldSwitchRoleIsRefused(t *testing.T) {
	r := dbtest.New(t, 2)
	pool, _ := h.Pool(t, withRoles(r, 1))
	db := handleOf(t, pool, r.Schemas[0])
	role := "rw_" + r.Schemas[1]
	for _, text := range []string{
		"SET ROLE $r", "set/**/role `$r`", "SET ROLE ALL", "SET ROLE DEFAULT", "-- hi\nSET ROLE $r", "/*!50000 SET ROLE $r */",
		"/*M! SET ROLE $r */", "SET /*!ROLE*/ $r", "SET @a = 1, ROLE $r", "SET ROLE $r, @a = 1", "SET STATEMENT max_join_size = 9 FOR SET ROLE $r",
		"SET DEFAULT ROLE $r", "GRANT $r TO rw_" + r.Schemas[0], "SET STATEMENT max_join_size = 9 FOR GRANT $r TO PUBLIC",
		"EXECUTE IMMEDIATE 'SET ROLE $r'", "PREPARE s FROM 'SET ROLE $r'", "SET STATEMENT max_join_size = 9 FOR EXECUTE IMMEDIATE 'SET ROLE $r'",
		"BEGIN NOT ATOMIC SET ROLE $r; END", "IF 1 THEN SET ROLE $r; END IF", "REPEAT SET ROLE $r; UNTIL 1 END REPEAT",
		"DO 1; SET ROLE $r", "SELECT 'a'; SET ROLE $r -- '",
	} {
		text = strings.ReplaceAll(text, "$r", role)
		conn := h.Must(db.Conn(t.Context()))(t)
		h.Want(t.Context(), t, conn, r.Schemas[0], h.ReadWho, 1)
		r.Relay.Record()
		_, execErr := conn.ExecContext(t.Context(), text)
		stmt, prepareErr := conn.PrepareContext(t.Context(), text)
		if prepareErr == nil {
			_, prepareErr = stmt.Exec()
			h.Check(t, stmt.Close())
		}
		if execErr == nil || prepareErr == nil || h.Number(execErr) != 0 {
			t.Errorf("%q gave %v, and prepared, %v; want the pool's refusal", text, execErr, prepareErr)
		}
		for _, c := range r.Relay.Commands() {
			if c.Runs() && strings.Contains(c.Text, role) {
				t.Errorf("%q was run", c.Text)
			}
		}
		wantWall(t.Context(), t, conn, r.Schemas[0], r.Schemas[1])
		h.Check(t, conn.Close())
	}
}

func TestOrdinaryTextsThatMentionRolesAreNotRefused(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, _ := h.Pool(t, withRoles(r, 1))
	db := handleOf(t, pool, r.Schemas[0])
	for _, text := range []string{
		"CREATE TABLE users (role TEXT)", "INSERT INTO users SET role = 'SET ROLE x; EXECUTE'", "UPDATE users SET role = 'a';",
		"CREATE TRIGGER stamp BEFORE INSERT ON users FOR EACH ROW BEGIN SET NEW.role = 'b'; SET NEW.role = 'c'; END",
		"CREATE PROCEDURE add_user() BEGIN INSERT INTO users VALUES ('d'); DO 1; END", "CALL add_user()",
		"CREATE SQL SECURITY INVOKER VIEW roles AS SELECT role FROM users",
	} {
		if _, err := db.Exec(text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	h.Want(t.Context(), t, db, "a,c", "SELECT GROUP_CONCAT(role ORDER BY role) FROM roles")
}

func TestARoleThatAProcedureSetsEndsWithItsCall(t *testing.T) {
	for _, param := range []string{"pool_statement_cache=auto", "pool_statement_cache=16", "interpolateParams=true", "compress=true"} {
		t.Run(param, func(t *testing.T) {
			r := dbtest.New(t, 2)
			pool, _ := h.Pool(t, withRoles(r, 1, param))
			own, neighbour := r.Schemas[0], r.Schemas[1]
			r.Exec(fmt.Sprintf("CREATE PROCEDURE %s.switch_role(fail BOOL) SQL SECURITY INVOKER BEGIN "+
				"SET ROLE rw_%s; IF fail THEN SIGNAL SQLSTATE '45000'; END IF; END", own, neighbour))
			db := handleOf(t, pool, own)
			conn := func() (session, func() error) { c := h.Must(db.Conn(t.Context()))(t); return c, c.Close }
			pooled := func() (session, func() error) { return db, func() error { return nil } }
			for _, open := range []func() (session, func() error){pooled, conn} {
				s, end := open()
				for _, fail := range []bool{false, true, false} {
					h.Want(t.Context(), t, s, own, h.ReadWho, 1)
					if _, err := s.ExecContext(t.Context(), "CALL switch_role(?)", fail); (err != nil) != fail {
						t.Errorf("the call gave %v", err)
					}
					wantWall(t.Context(), t, s, own, neighbour)
				}
				h.Check(t, end())
			}

			tx := h.Must(db.Begin())(t)
			h.Must(tx.Exec("UPDATE t SET v = 1 WHERE id = 1"))(t)
			h.Must(tx.Exec("CALL switch_role(?)", false))(t)
			wantWall(t.Context(), t, tx, own, neighbour)
			h.Check(t, tx.Rollback())
			h.Want(t.Context(), t, db, "0", "SELECT SUM(v) FROM t")
		})
	}
}

// A session is a *sql.DB or a *sql.Conn.
type session interface {
	h.Queryer
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func TestTheAdminRoleNeverReachesATenant(t *testing.T) {
	r := dbtest.New(t, 2)
	cfg := withRoles(r, 1)
	cfg.Hosts[0].Schemas = append(cfg.Hosts[0].Schemas, "information_schema")
	pool, db := h.Pool(t, cfg)
	theirs := "SELECT who FROM " + r.Schemas[1] + ".t LIMIT 1"
	for range 2 {
		h.Must(pool.Schemas(t.Context()))(t)
		wantWall(caelus.WithSchema(t.Context(), r.Schemas[0]), t, db, r.Schemas[0], r.Schemas[1])
		h.Must(pool.Schemas(t.Context()))(t)
		if db.QueryRowContext(caelus.WithSchema(t.Context(), "information_schema"), theirs).Scan(new(string)) == nil {
			t.Error("a call for the catalog's schema ran under admin_role")
		}
	}
	// A handle with no schema has no role, and so must not inherit one.
	params := []string{"pool_schema_role=" + dbtest.SchemaRole, "pool_max_conns=1"}
	h.Want(t.Context(), t, h.Open(t, "caelus", r.DSN(r.Schemas[1], params...)), r.Schemas[1], theirs)
	if h.Open(t, "caelus", r.DSN("", params...)).QueryRow(theirs).Scan(new(string)) == nil {
		t.Error("a handle with no schema read a tenant")
	}
}

func TestTheWallHoldsUnderLoadAndCancels(t *testing.T) {
	r := dbtest.New(t, 6)
	_, db := h.Pool(t, withRoles(r, 3, "pool_statement_cache=8"))
	h.Parallel(6, func(worker int) {
		random := rand.New(rand.NewPCG(1, uint64(worker)))
		for range 150 {
			own, target := r.Schemas[random.IntN(6)], r.Schemas[random.IntN(2)]
			ctx, cancel := context.WithTimeout(caelus.WithSchema(t.Context(), own), time.Duration(random.IntN(5000))*time.Microsecond)
			var who string
			err := db.QueryRowContext(ctx, "SELECT who FROM "+target+".t WHERE id = ?", 1).Scan(&who)
			cancel()
			if own != target && err == nil || own == target && h.Number(err) == denied {
				t.Errorf("%s read %s: %q, %v", own, target, who, err)
			}
		}
	})
	wantWall(caelus.WithSchema(t.Context(), r.Schemas[2]), t, db, r.Schemas[2], r.Schemas[0])
}

// The account keeps its own rights here, so a statement that was sent would run.
func TestThePoolDoesNotRunWhereItCannotEnforceRoles(t *testing.T) {
	wantRefusal := func(t *testing.T, r *dbtest.Rig) {
		_, openErr := caelus.Open(t.Context(), byPattern(r, 1, r.RoleParams()...))
		db := h.DropIns(t, r, r.RoleParams()...)[0] // sql.Open never connects
		_, execErr := db.Exec("UPDATE t SET v = 1")
		for _, err := range []error{openErr, execErr, db.Ping()} {
			if err == nil || !strings.Contains(err.Error(), "schema_role") {
				t.Errorf("got %v; want an error that names schema_role", err)
			}
		}
		if r.Int("SELECT SUM(v) FROM "+r.Schemas[0]+".t") != 0 {
			t.Error("the statement ran")
		}
	}
	t.Run("behind a proxy", func(t *testing.T) {
		r := dbtest.New(t, 1)
		mimic.NewProxySQL(r.Relay)
		wantRefusal(t, r)
	})
	t.Run("on MySQL 5.7", func(t *testing.T) {
		r := dbtest.New(t, 1)
		if !r.Server.IsMySQL57() {
			t.Skip("this server has roles")
		}
		wantRefusal(t, r)
	})
}
