package sessions

import (
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const readWhoAsText = "SELECT who FROM t WHERE id=1"

func TestASwitchGoesWithTheStatementThatNeedsIt(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	harness.Check(t, f.dbs[0].Ping())
	text := func(i int) func() { return func() { f.want(f.dbs[i], f.Schemas[i], readWhoAsText) } }
	bound := func(i int) func() { return func() { f.want(f.dbs[i], f.Schemas[i], readWho, 1) } }

	f.wantTrips(text(0), readWhoAsText)
	f.wantTrips(text(1), together(reset, f.use(1), readWhoAsText))
	f.wantTrips(bound(1), fresh(readWho))
	f.wantTrips(bound(0), together(reset, f.use(0), fresh(readWho)))
	f.wantTrips(bound(1), together(reset, f.use(1), fresh(readWho)))
	f.wantTrips(text(1), readWhoAsText)
}

func TestCachedStatementSeesItsOwnSchemaAfterAnother(t *testing.T) {
	f := open(t, 2, cacheAll, "pool_reset_sessions=seen")
	for i, name := range f.Schemas {
		f.define(i, "CREATE VIEW seen AS SELECT * FROM t; CREATE TABLE "+name+" (id INT);"+
			"CREATE FUNCTION whose(n INT) RETURNS TEXT DETERMINISTIC RETURN '"+name+"';"+
			"CREATE PROCEDURE tell(n INT) SELECT who FROM t WHERE id=n")
	}
	for _, query := range []string{
		readWho,
		"SELECT DATABASE() FROM DUAL WHERE ?",
		"SELECT who FROM seen WHERE id=?",
		"SELECT whose(?)",
		"CALL tell(?)",
		"SELECT table_name FROM information_schema.tables WHERE table_schema=DATABASE() AND table_name LIKE 'u%' AND ?",
	} {
		for _, i := range []int{0, 0, 1, 1, 0, 0, 1, 0} {
			f.want(f.dbs[i], f.Schemas[i], query, 1)
		}
		// The server prepares a statement again by itself when its table has changed.
		f.define(0, "ALTER TABLE t FORCE; FLUSH TABLES")
		f.wantPrepares(0, func() { f.want(f.dbs[0], f.Schemas[0], query, 1) })
	}
}

func TestKeptStatementWithNoArgumentsSeesEachCallsSchema(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	for i, name := range f.Schemas {
		f.define(i, "CREATE TABLE "+name+" (id INT)")
	}
	for _, query := range []string{readWhoAsText, "SELECT DATABASE()", "SHOW TABLES LIKE 'u%'"} {
		stmt := harness.Must(f.routed.Prepare(query))(t)
		for _, i := range []int{0, 1, 0, 1, 0} {
			var got string
			if err := stmt.QueryRowContext(caelus.WithShard(t.Context(), i)).Scan(&got); err != nil || got != f.Schemas[i] {
				t.Errorf("%s = %q, %v; want %q", query, got, err, f.Schemas[i])
			}
		}
	}
}

func TestCachedWriteLandsInItsOwnSchema(t *testing.T) {
	t.Parallel()
	f := open(t, 2)
	for _, i := range []int{0, 1, 0, 0} {
		f.run(f.dbs[i], bump, 1)
	}
	f.wantCommitted(0, 1, 3)
	f.wantCommitted(1, 1, 1)
}

func TestBorrowersOwnUseLastsForItsLeaseOnly(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(other string) string{
		"plain":          func(other string) string { return "USE " + other },
		"in a comment":   func(other string) string { return "/*! use `" + other + "` */" },
		"after another":  func(other string) string { return "DO 1; USE " + other },
		"before a fault": func(other string) string { return "USE " + other + "; SELECT * FROM missing" },
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, 2, "multiStatements=true")
			conn := f.conn(0)
			f.want(conn, f.Schemas[0], readWho, 1)
			_ = f.try(conn, use(f.Schemas[1])) // what it did shows below
			f.want(conn, f.Schemas[1], readWho, 1)
			f.want(conn, f.Schemas[1], readWhoAsText)
			harness.Check(t, conn.Close())
			f.want(f.dbs[0], f.Schemas[0], readWhoAsText)
			f.want(f.dbs[0], f.Schemas[0], readWho, 1)
		})
	}
}

func TestSessionChangeIsSentInTheLeasesSchemaAndNeverCached(t *testing.T) {
	t.Parallel()
	const set = "SET time_zone = '+01:00', @who = (SELECT who FROM t WHERE id=?)"
	f := open(t, 2)
	for range 2 {
		f.want(f.dbs[0], f.Schemas[0], readWho, 1)
		f.want(f.dbs[1], f.Schemas[1], readWho, 1)
		conn := f.conn(0)
		f.wantTrips(func() { f.run(conn, set, 1) }, together(reset, f.use(0), fresh(set)))
		f.want(conn, f.Schemas[0], "SELECT @who")
		f.wantTrips(func() { f.want(conn, f.Schemas[0], readWho, 1) }, fresh(readWho))
		f.wantTrips(func() { f.want(conn, f.Schemas[0], readWhoAsText) }, readWhoAsText)
		harness.Check(t, conn.Close())
	}
}

// The server would keep such a statement in the schema that it was prepared in.
func TestStatementPreparedBeforeAUseNeverRunsInTheNewSchema(t *testing.T) {
	t.Parallel()
	for _, handle := range []string{"shard", "routed", "routed, after a first call"} {
		t.Run(handle, func(t *testing.T) {
			f := open(t, 2)
			ctx, db := caelus.WithShard(t.Context(), 0), f.routed
			if handle == "shard" {
				db = f.dbs[0]
			}
			conn := harness.Must(db.Conn(ctx))(t)
			defer conn.Close()
			if handle == "routed, after a first call" {
				harness.Check(t, conn.PingContext(ctx))
			}
			stmt := harness.Must(conn.PrepareContext(ctx, bump))(t)
			harness.Must(conn.ExecContext(ctx, f.use(1)))(t)
			_, err := stmt.ExecContext(ctx, 1)
			harness.WantError(t, err, caelus.ErrSessionState)
			f.wantCommitted(1, 1, 0)
		})
	}
}

func TestDroppedSchemaServesAgainOnceItIsBack(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	f.want(f.dbs[0], f.Schemas[0], readWho, 1)
	f.run(f.dbs[0], "DROP DATABASE "+f.Schemas[0])
	harness.WantError(t, f.try(f.dbs[0], readWho, 1), caelus.ErrUnknownSchema)
	f.Exec("CREATE DATABASE " + f.Schemas[0])
	f.define(0, "CREATE TABLE t SELECT 1 AS id, 'new' AS who")
	f.want(f.dbs[0], "new", readWho, 1)
	f.want(f.dbs[0], "new", readWhoAsText)
}

func TestLeaseWithNoSchemaNeverGetsOne(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	f := &fleet{Rig: r, t: t}
	tenant := harness.Open(t, "caelus", r.DSN(r.Schemas[0], "pool_max_conns=1"))
	none := harness.Open(t, "caelus", r.DSN("", "pool_max_conns=1"))
	for _, check := range []func(){
		func() { f.want(none, "", "SELECT DATABASE()") },
		func() { f.want(none, "", "SELECT DATABASE() FROM DUAL WHERE ?", 1) },
		func() { f.wantNumber(f.try(none, bump, 1), 1046) },
		func() { _, err := none.Prepare(bump); f.wantNumber(err, 1046) },
		func() { f.transact(none, "UPDATE "+r.Schemas[0]+".t SET v=v+1 WHERE id=2 AND DATABASE() IS NULL") },
	} {
		f.run(tenant, bump, 1)
		check()
	}
	f.wantCommitted(0, 1, 5)
	f.wantCommitted(0, 2, 1)
	dbtest.Eventually(t, "one connection is left", func() bool { return r.Threads() == 1 })
}
