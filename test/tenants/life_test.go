package tenants

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestANewTenantHoldsAnyTextUnlessTheCallerSaysOtherwise(t *testing.T) {
	r := dbtest.New(t, 0)
	pool, db := h.Pool(t, byPattern(r, 1))
	const collation = "SELECT DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = DATABASE()"
	create := func(name string, options ...caelus.CreateOption) context.Context {
		t.Helper()
		h.Check(t, tenantOf(t, pool, r.User+name).Create(t.Context(), options...))
		return caelus.WithSchema(t.Context(), r.User+name)
	}
	h.Want(create("_latin", caelus.CharacterSet("latin1")), t, db, "latin1_swedish_ci", collation)
	h.Want(create("_bin", caelus.Collation("utf8mb4_bin")), t, db, "utf8mb4_bin", collation)
	h.Want(create("_both", caelus.CharacterSet("latin1"), caelus.Collation("latin1_bin")), t, db, "latin1_bin", collation)
	wantNumber(t, "SQL for a character set", tenantOf(t, pool, r.User+"_x").Create(t.Context(), caelus.CharacterSet("latin1 COLLATE latin1_bin")), 1115)

	r.SetGlobal("collation_server", "utf8mb4_unicode_ci")
	pool, db = h.Pool(t, byPattern(r, 1))
	h.Want(create("_like_the_rest"), t, db, "utf8mb4_unicode_ci", collation)

	r.Exec("SET GLOBAL character_set_server = latin1")
	pool, db = h.Pool(t, byPattern(r, 1))
	ctx := create("_emoji")
	h.Must(db.ExecContext(ctx, "CREATE TABLE a (s TEXT)"))(t)
	h.Must(db.ExecContext(ctx, "INSERT INTO a VALUES (?)", "😀"))(t)
	h.Want(ctx, t, db, "😀", "SELECT s FROM a")
}

func TestDropEndsTheTenantsWorkAndNoOneElses(t *testing.T) {
	r := dbtest.New(t, 2)
	pool, _ := h.Pool(t, byPattern(r, 4))
	ctx := h.Within(t, 20*time.Second)
	leaving, staying := tenantOf(t, pool, r.Schemas[0]), tenantOf(t, pool, r.Schemas[1])
	var open []*caelus.Tx
	for _, tenant := range []*caelus.Shard{leaving, staying} {
		tx := h.Must(tenant.Begin(ctx))(t)
		h.Must(tx.Exec(ctx, "UPDATE t SET v = 1 WHERE id = 1"))(t)
		open = append(open, tx)
	}
	blocked := make(chan error, 1)
	go func() {
		_, err := leaving.Exec(ctx, "UPDATE t SET v = SLEEP(30) WHERE id = 2")
		blocked <- err
	}()
	dbtest.Eventually(t, "the statement runs", func() bool {
		return r.Int("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER = ? AND INFO LIKE '%SLEEP%'", r.User) == 1
	})

	h.Check(t, leaving.Drop(ctx))
	h.WantError(t, <-blocked, caelus.ErrConnLost)
	h.WantError(t, open[0].Commit(ctx), caelus.ErrConnLost)
	h.Check(t, open[1].Commit(ctx))
	if schemaExists(r, r.Schemas[0]) || r.Int("SELECT SUM(v) FROM "+r.Schemas[1]+".t") != 1 {
		t.Error("the wrong tenant's data is there")
	}
	h.WantError(t, leaving.Drop(ctx), caelus.ErrUnknownSchema)
}

func TestDropNeedsNoConnectionBackFromTheTenant(t *testing.T) {
	r := dbtest.New(t, 2)
	pool, db := h.Pool(t, byPattern(r, 2))
	ctx := h.Within(t, 20*time.Second)
	leaving := tenantOf(t, pool, r.Schemas[0])
	open := []*caelus.Tx{h.Must(leaving.Begin(ctx))(t), h.Must(leaving.Begin(ctx))(t)}
	h.Must(open[0].Exec(ctx, "UPDATE t SET v = 1 WHERE id = 1"))(t)

	h.Check(t, leaving.Drop(ctx))
	staying := caelus.WithSchema(ctx, r.Schemas[1])
	h.Want(staying, t, db, r.Schemas[1], "SELECT DATABASE()")
	h.WantError(t, open[0].Commit(ctx), caelus.ErrConnLost)
	_ = open[1].Rollback(ctx)
	h.Want(staying, t, db, r.Schemas[1], "SELECT DATABASE()")
	h.Check(t, pool.Shutdown(ctx))
}

func TestDropWorksBehindAPauseAndLeavesItInPlace(t *testing.T) {
	r := dbtest.New(t, 1)
	cfg := byPattern(r, 1)
	cfg.Hosts[0].Schemas = nil
	cfg.Resolver = func(ctx context.Context, _ string) (string, error) { return "db1", ctx.Err() }
	pool, _ := h.Pool(t, cfg)
	tenant := tenantOf(t, pool, r.Schemas[0])
	resume := h.Must(tenant.Pause(t.Context()))(t)
	defer resume()
	h.Check(t, tenant.Drop(h.Within(t, 20*time.Second)))
	if schemaExists(r, r.Schemas[0]) {
		t.Error("the schema is still there")
	}
	_, err := tenant.Exec(h.Within(t, 50*time.Millisecond), "DO 1")
	h.WantError(t, err, caelus.ErrAcquireTimeout)
}

func TestAPoolThatMissedAMoveDoesNotDropTheOldCopy(t *testing.T) {
	r, other := dbtest.New(t, 0), dbtest.Start(t, testdb.Options{})
	r.SeedOn(other)
	for _, server := range []*testdb.Server{r.Server, other} {
		h.Must(server.Admin.Exec("GRANT EVENT ON *.* TO " + r.User))(t)
	}
	cfg := byPattern(r, 2)
	cfg.Hosts = append(cfg.Hosts, caelus.Host{Name: "db2", Addr: other.Addr})
	mover, _ := h.Pool(t, cfg)
	stale, _ := h.Pool(t, cfg)
	name := r.User + "_a"
	tenant := tenantOf(t, mover, name)
	h.Check(t, tenant.Create(t.Context()))
	h.Must(tenant.Exec(t.Context(), "CREATE TABLE a (i INT)"))(t)
	h.Check(t, tenant.Move(t.Context(), "db2", &caelus.MoveOptions{Copy: func(context.Context, caelus.MoveTables) error { return nil }}))
	if err := tenantOf(t, stale, name).Drop(t.Context()); err == nil || !strings.Contains(err.Error(), "has left host db1") || !schemaExists(r, name) {
		t.Errorf("a stale pool's Drop gave %v", err)
	}
	h.Check(t, tenant.Drop(t.Context()))
}

func TestADropWhoseContextHasEndedStopsNothing(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, _ := h.Pool(t, byPattern(r, 2))
	tenant := tenantOf(t, pool, r.Schemas[0])
	tx := h.Must(tenant.Begin(t.Context()))(t)
	h.Must(tx.Exec(t.Context(), "UPDATE t SET v = 1"))(t)
	h.WantError(t, tenant.Drop(h.Within(t, 0)), context.DeadlineExceeded)
	h.Check(t, tx.Commit(t.Context()))
}

func TestNoConnectionMissesThatATenantHasGone(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, _ := h.Pool(t, byPattern(r, 3))
	tenant := tenantOf(t, pool, r.Schemas[0])
	onEachConnection := func(check func(error)) {
		for range 3 {
			conn := h.Must(tenant.Acquire(t.Context()))(t)
			defer conn.Release()
			_, err := conn.Exec(t.Context(), "DO ?", 1)
			check(err)
		}
	}
	onEachConnection(func(err error) { h.Check(t, err) })
	h.Check(t, tenant.Drop(t.Context()))
	onEachConnection(func(err error) { h.WantError(t, err, caelus.ErrUnknownSchema) })
	h.Check(t, tenant.Create(t.Context()))
	onEachConnection(func(err error) { h.Check(t, err) })
}

func TestAMigrationReportsItsProgressAndWhatBecameOfEachTenant(t *testing.T) {
	r := dbtest.New(t, 0)
	pool, _ := h.Pool(t, byPattern(r, 1))
	tenants := append([]string{"stranger"}, names(r.User+"_", 1999)...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	broken := errors.New("broken")
	var reports []caelus.Progress
	err := pool.ForEachSchema(ctx, tenants, func(ctx context.Context, tenant *caelus.Shard) error {
		if tenant.Name() == tenants[100] {
			cancel()
		}
		if strings.HasSuffix(tenant.Name(), "5") || strings.HasSuffix(tenant.Name(), "6") {
			return broken
		}
		return ctx.Err()
	}, caelus.OnProgress(func(p caelus.Progress) { reports = append(reports, p) }))

	var result *caelus.ForEachError
	if !errors.As(err, &result) {
		t.Fatal(err)
	}
	if result.Succeeded != 79 || len(result.Failed) != 21 || len(result.Interrupted) != 1 || len(result.NotStarted) != 1899 ||
		result.Interrupted[0].Schema != tenants[100] || result.NotStarted[0].Schema != tenants[101] || result.Failed[0].Schema != "stranger" {
		t.Errorf("got %v", err)
	}
	for _, cause := range []error{broken, context.Canceled, caelus.ErrUnknownSchema} {
		h.WantError(t, err, cause)
	}
	lines := strings.Split(err.Error(), "\n")
	if lines[0] != "caelus: of 2000 schemas, 79 succeeded, 21 failed, 1 interrupted, 1899 not started" || len(lines) != 15 {
		t.Errorf("the text is\n%v", err)
	}
	last := caelus.Progress{Done: 101, Total: 2000, Failed: 22, Shard: -1, Schema: tenants[100], Err: context.Canceled}
	if len(reports) != 101 || reports[100] != last {
		t.Errorf("the last of %d reports is %+v", len(reports), reports[len(reports)-1])
	}
}
