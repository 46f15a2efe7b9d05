package tenants

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/roles"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func roleExists(r *dbtest.Rig, schema string) bool {
	return r.Int("SELECT COUNT(*) FROM mysql.user WHERE CAST(User AS BINARY) = ?", []byte("rw_"+schema)) == 1
}

// signUp gives a new tenant the table that a rig's schemas have.
func signUp(t *testing.T, tenant *caelus.Shard) {
	t.Helper()
	h.Check(t, tenant.Create(t.Context()))
	h.Must(tenant.Exec(t.Context(), "CREATE TABLE t (id INT, who BLOB)"))(t)
	h.Must(tenant.Exec(t.Context(), "INSERT INTO t VALUES (1, ?)", []byte(tenant.Name())))(t)
}

func TestATenantsRoleComesAndGoesWithItsSchema(t *testing.T) {
	r := dbtest.New(t, 0)
	pool, db := h.Pool(t, withRoles(r, 2))
	// Unescaped, the first three would each open the fourth.
	tenants := []string{r.User + "_1_2", r.User + "_%", r.User + `_\112`, r.User + "_112", r.User + "_é`'@; --"}
	for _, name := range tenants {
		signUp(t, tenantOf(t, pool, name))
	}
	if got := h.Must(pool.Schemas(t.Context()))(t); !slices.Equal(got, slices.Sorted(slices.Values(tenants))) {
		t.Errorf("Schemas = %q", got)
	}
	for _, name := range slices.Delete(slices.Clone(tenants), 3, 4) {
		ctx, tenant := caelus.WithSchema(t.Context(), name), tenantOf(t, pool, name)
		wantNumber(t, "creating it again", tenant.Create(ctx), 1007)
		wantWall(ctx, t, db, name, tenants[3])

		h.Check(t, tenant.Drop(ctx))
		if schemaExists(r, name) || roleExists(r, name) {
			t.Errorf("%s has left its schema or its role", name)
		}
		h.WantError(t, db.QueryRowContext(ctx, h.ReadWho, 1).Scan(new(string)), caelus.ErrUnknownSchema)
		h.WantError(t, tenant.Drop(ctx), caelus.ErrUnknownSchema)
		signUp(t, tenant)
		wantWall(ctx, t, db, name, tenants[3])
	}
}

func TestCreateAndDropCanBeRepeatedWhereverTheyFailed(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, db := h.Pool(t, withRoles(r, 1))
	failing := func(prefix string, call func() error) {
		t.Helper()
		r.Relay.Intercept(func(c testdb.Command) testdb.Action {
			if c.Runs() && strings.HasPrefix(c.Text, prefix) {
				return testdb.Action{Fault: testdb.DropCommand}
			}
			return testdb.Action{}
		})
		defer r.Relay.Intercept(nil)
		if call() == nil {
			t.Fatalf("no error without its %s", prefix)
		}
	}
	for i, step := range []string{"CREATE ROLE", "GRANT", "GRANT ALL", "CREATE DATABASE"} {
		name := fmt.Sprint(r.User, "_new", i)
		tenant := tenantOf(t, pool, name)
		failing(step, func() error { return tenant.Create(t.Context()) })
		signUp(t, tenant)
		wantWall(caelus.WithSchema(t.Context(), name), t, db, name, r.Schemas[0])

		failing([]string{"DROP ROLE", "DROP DATABASE"}[i%2], func() error { return tenant.Drop(t.Context()) })
		h.Check(t, tenant.Drop(t.Context()))
		if schemaExists(r, name) || roleExists(r, name) {
			t.Errorf("%s has left its schema or its role", name)
		}
	}
}

func TestCreateGivesAnExistingSchemaItsRole(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, db := h.Pool(t, withRoles(r, 1))
	name := r.User + "_older"
	r.AddSchema(name)
	wantNumber(t, "Create", tenantOf(t, pool, name).Create(t.Context()), 1007)
	wantWall(caelus.WithSchema(t.Context(), name), t, db, name, r.Schemas[0])
}

func TestNoNameGainsAnotherRolesRights(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, db := h.Pool(t, withRoles(r, 1))
	r.Exec(fmt.Sprintf("CREATE ROLE rw_%[1]s_all; GRANT SELECT ON `%[1]s\\_%%`.* TO rw_%[1]s_all", r.User))
	for _, name := range []string{r.User + "_all", r.Schemas[0] + "\t"} {
		if err := tenantOf(t, pool, name).Create(t.Context()); err == nil || schemaExists(r, name) {
			t.Errorf("creating %q gave %v", name, err)
		}
		if db.QueryRowContext(caelus.WithSchema(t.Context(), name), "SELECT who FROM "+r.Schemas[0]+".t").Scan(new(string)) == nil {
			t.Errorf("%q read another tenant", name)
		}
	}
	if err := tenantOf(t, pool, r.Schemas[0]+"\t").Drop(t.Context()); err == nil || !roleExists(r, r.Schemas[0]) {
		t.Errorf("dropping a name that differs by a space gave %v", err)
	}
}

func TestWithoutAnAdminRoleTheCatalogSaysWhatIsMissing(t *testing.T) {
	r := dbtest.New(t, 1)
	r.UseRoles()
	pool, _ := h.Pool(t, byPattern(r, 1, "pool_schema_role="+dbtest.SchemaRole))
	tenant := tenantOf(t, pool, r.Schemas[0])
	_, listErr := pool.Schemas(t.Context())
	for _, err := range []error{listErr, tenant.Create(t.Context()), tenant.Drop(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), "needs admin_role") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnAdminRoleThatSeesNothingGivesNoEmptyList(t *testing.T) {
	r := dbtest.New(t, 0)
	pool, _ := h.Pool(t, withRoles(r, 1))
	if names, err := pool.Schemas(t.Context()); len(names) > 0 || err != nil {
		t.Errorf("with no tenants, Schemas = %q, %v", names, err)
	}
	r.AddSchema(r.User + "_a")
	r.Exec("REVOKE ALL PRIVILEGES, GRANT OPTION FROM " + r.AdminRole())
	pool, _ = h.Pool(t, byPattern(r, 1, r.RoleParams()...))
	if names, err := pool.Schemas(t.Context()); err == nil || !strings.Contains(err.Error(), "may not see") {
		t.Errorf("Schemas = %q, %v", names, err)
	}
}

func TestAServerThatIgnoresEscapesIsNamedAsTheCause(t *testing.T) {
	r := dbtest.New(t, 1)
	if !r.IgnoresEscapes() {
		t.Skip("this server honours them")
	}
	r.GrantRoles()
	pool, _ := h.Pool(t, byPattern(r, 1, r.RoleParams()...))
	h.WantError(t, tenantOf(t, pool, r.User+"_new").Create(t.Context()), roles.ErrEscapesIgnored)
	if names, err := pool.Schemas(t.Context()); err == nil || schemaExists(r, r.User+"_new") {
		t.Errorf("Schemas = %q, %v", names, err)
	}
}

func TestUnderPartialRevokesCreateDoesNotEscapeTheName(t *testing.T) {
	if shared := dbtest.Shared(t); !shared.IsMySQL() || shared.IsMySQL57() {
		t.Skip("only MySQL 8 has partial_revokes")
	}
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--partial-revokes=ON"}}), 1)
	pool, db := h.Pool(t, withRoles(r, 1))
	r.Exec("GRANT " + roles.SchemaPrivileges + " ON *.* TO " + r.AdminRole() + " WITH GRANT OPTION")
	name := r.User + "_new"
	signUp(t, tenantOf(t, pool, name))
	wantWall(caelus.WithSchema(t.Context(), name), t, db, name, r.Schemas[0])
}

func TestCreateGivesNoRightBackToATenant(t *testing.T) {
	r := dbtest.New(t, 0)
	pool, _ := h.Pool(t, withRoles(r, 1))
	name := r.User + "_a"
	tenant := tenantOf(t, pool, name)
	signUp(t, tenant)
	for _, privileges := range []string{"CREATE ROUTINE", "ALL"} {
		r.Exec(fmt.Sprintf("REVOKE %s ON `%s\\_a`.* FROM rw_%s", privileges, r.User, name))
		wantNumber(t, "Create", tenant.Create(t.Context()), 1007)
		if r.Int("SELECT COUNT(*) FROM mysql.db WHERE User = ? AND Create_routine_priv = 'Y'", "rw_"+name) != 0 {
			t.Errorf("after a revoke of %s, the role may create routines again", privileges)
		}
	}
}

func TestANameTooLongForAGrantIsNamedAsTheCause(t *testing.T) {
	r := dbtest.New(t, 0)
	pool, _ := h.Pool(t, withRoles(r, 1))
	name := r.User + strings.Repeat("_", 32)
	err := tenantOf(t, pool, name).Create(t.Context())
	if err == nil || !strings.Contains(err.Error(), "counts twice") || roleExists(r, name) {
		t.Errorf("Create gave %v", err)
	}
}

func TestADropThatAForeignKeyRefusesLosesNothing(t *testing.T) {
	for name, configure := range map[string]func(*dbtest.Rig, int, ...string) caelus.Config{"one account": byPattern, "roles": withRoles} {
		t.Run(name, func(t *testing.T) {
			r := dbtest.New(t, 0)
			pool, _ := h.Pool(t, configure(r, 1))
			schema := r.User + "_a"
			tenant := tenantOf(t, pool, schema)
			signUp(t, tenant)
			r.Exec(fmt.Sprintf("CREATE TABLE %[1]s.p (id INT PRIMARY KEY); CREATE TABLE %[1]s.`é` (id INT PRIMARY KEY); "+
				"CREATE TABLE %[1]s.c (id INT, FOREIGN KEY (id) REFERENCES %[1]s.p (id))", schema))
			// The admin role cannot see the second schema.
			for other, parent := range map[string]string{r.User + "_b": "p", "x" + r.User: "é"} {
				r.Exec(fmt.Sprintf("CREATE DATABASE %[1]s; CREATE TABLE %[1]s.c (id INT, FOREIGN KEY (id) REFERENCES %s.`%s` (id))", other, schema, parent))
				err := tenant.Drop(t.Context())
				if err == nil || !strings.Contains(err.Error(), "foreign key") {
					t.Fatalf("with a key from %s, Drop gave %v", other, err)
				}
				h.Must(tenant.Exec(t.Context(), "INSERT INTO t (id) SELECT c.id FROM c, p, `é`"))(t)
				if r.Int("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = ? AND engine = 'InnoDB'", schema) != 4 {
					t.Error("a table has changed its engine")
				}
				r.Exec("DROP DATABASE " + other)
			}
			h.Check(t, tenant.Drop(t.Context()))
			if schemaExists(r, schema) || roleExists(r, schema) {
				t.Error("the schema or its role is left")
			}
		})
	}
}
